"""The keypoint encoder, and the baselines on it."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from mtil_baselines import TUNED_LEARNER, MTBCMethod, OnKeypoints, PixelBC, PixelFinetune, PixelPooled, baseline, fit
from mtil_baselines.learners.torch.fit import as_arrays, tensors
from mtil_baselines.learners.torch.keypoints import initial_encoder, keypoints
from mtil_baselines.methods.catalog import PIXEL_BASELINES, make_baseline
from mtil_envs import Demonstrations, demonstrations, load_demonstrations, load_policy
from mtil_envs.policies.image_encoder import ImageEncoder, colour_patches
from mtil_envs.sim.pixels import pixel_space_of

pytestmark = [pytest.mark.newest_only, pytest.mark.slow]

SIDE = 12
RED, BLUE = (200, 30, 30), (30, 30, 200)


def squares(colour, episodes, seed, discrete=False):
    """Episodes of one step, with a red square above a blue one. The action is the column of that with this colour."""
    columns = np.random.default_rng(seed).integers(SIDE - 1, size=(episodes, 2))
    images = np.full((episodes, SIDE, SIDE, 3), 120, np.uint8)
    for image, (red, blue) in zip(images, columns, strict=True):
        image[2:4, red : red + 2], image[8:10, blue : blue + 2] = RED, BLUE
    actions = (columns[:, [(RED, BLUE).index(colour)]] / (SIDE - 2) - 0.5).astype(np.float32)
    space = spaces.Box(-1, 1, (1,))
    if discrete:
        actions, space = (actions[:, 0] > 0).astype(int), spaces.Discrete(2)
    seen = {"agent_pos": np.zeros((episodes, 1), np.float32), "pixels": images}
    return Demonstrations(seen, actions, np.arange(episodes) + 1, seen, pixel_space_of((1,), images.shape[1:]), space)


def error(policy, colour, **kind):
    """Ignoring the image gives 0.27, or 0.45 with discrete actions."""
    unseen = squares(colour, 100, 9, **kind)
    policy.start_episodes(100)
    return np.abs(policy(unseen.observations) - unseen.actions).mean()


@pytest.mark.parametrize("shape", [(8, 8), (7, 12)])
def test_the_encoder_is_torchs_own_convolutions_and_a_softmax(shape):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(3, *shape, 3), dtype=np.uint8)
    encoder = tensors(initial_encoder(rng, 1, None, 16, 5) | {"filters": rng.normal(size=(1, 13, 16))}, "cpu")
    [filters], [layer] = encoder["filters"], encoder["maps"]

    logs = torch.tensor(np.log(images + 4.0), dtype=torch.float32).permute(0, 3, 1, 2)
    kernel = filters[:-1].reshape(2, 2, 3, 16).permute(3, 2, 0, 1)
    features = torch.conv2d(logs - logs.mean((2, 3), keepdim=True), kernel, filters[-1], stride=2).relu()
    maps = torch.conv2d(features, 4 * layer.T[..., None, None])
    weights = maps.flatten(2).softmax(-1).view(maps.shape)
    rows = weights.sum(3) @ torch.linspace(-4, 4, shape[0] // 2)
    columns = weights.sum(2) @ torch.linspace(-4, 4, shape[1] // 2)
    expected = torch.stack([rows, columns], -1).flatten(1)
    found = keypoints(filters, layer, torch.tensor(colour_patches(images)))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    np.testing.assert_allclose(ImageEncoder(as_arrays(encoder))([images]), expected, atol=1e-3)


@pytest.mark.parametrize("discrete", [False, True])
def test_bc_reads_the_action_from_the_image(discrete):
    policy = PixelBC(150).adapt(None, squares(RED, 200, 0, discrete), 0)
    assert error(policy, RED, discrete=discrete) < 0.1


@pytest.mark.parametrize(
    "method",
    [PixelFinetune(300, updates=5), OnKeypoints(replace(baseline("mtbc-tuned"), pretrain_updates=500), 300)],
    ids=["fine-tuned", "frozen"],
)
def test_a_few_steps_tell_which_square_matters_and_leave_the_prior_as_it_was(method):
    prior = method.pretrain([squares(RED, 200, 0), squares(BLUE, 200, 1)], 0)
    errors = [error(method.adapt(prior, squares(colour, 20, 2), 0), colour) for colour in (BLUE, RED, BLUE)]
    assert max(errors) < 0.1
    assert errors[0] == errors[2]


def test_pooling_cannot_tell_the_sources_apart():
    method = PixelPooled(200)
    policy = method.adapt(method.pretrain([squares(RED, 200, 0), squares(BLUE, 200, 1)], 0), squares(RED, 20, 2), 0)
    assert min(error(policy, RED), error(policy, BLUE)) > 0.1


def test_bad_settings_and_states_are_refused():
    with pytest.raises(ValueError, match="play must be at most the chunk's 4"):
        PixelBC(play=5)
    with pytest.raises(ValueError, match="PixelBC takes only pixels"):
        OnKeypoints(PixelBC())
    with pytest.raises(ValueError, match="pixel-mtbc takes only pixels"):
        fit([demonstrations("Pendulum", 0, 40)], "pixel-mtbc")


@pytest.mark.parametrize("name", PIXEL_BASELINES)
def test_a_stored_policy_takes_the_same_actions_on_a_batch_and_on_one_observation(name, tmp_path):
    method = make_baseline(name, pretrain_updates=3, updates=3)
    if isinstance(method, OnKeypoints):
        method = replace(method, method=replace(method.method, pretrain_updates=3, updates=3))
    target = squares(RED, 20, 2)
    policy = method.adapt(method.pretrain([squares(RED, 20, 0), squares(BLUE, 20, 1)], 0), target, 0)
    policy.save(tmp_path / "policy.npz")
    expected = policy(target.observations)
    np.testing.assert_array_equal(load_policy(tmp_path / "policy.npz")(target.observations), expected)
    fourth = {feature: rows[3] for feature, rows in target.observations.items()}
    np.testing.assert_allclose(load_policy(tmp_path / "policy.npz")(fourth), expected[3], atol=1e-5)


def test_features_may_have_any_names_and_several_cameras(tmp_path):
    def with_two_cameras(data):
        images = data.observations["pixels"]
        seen = {"front": np.full_like(images, 120), "joints": data.observations["agent_pos"], "wrist": images}
        camera, joints = data.observation_space["pixels"], spaces.Box(-2, 2, (1,))
        space = spaces.Dict(front=camera, joints=joints, wrist=camera)
        return replace(data, observations=seen, final_observations=seen, observation_space=space)

    data = replace(with_two_cameras(squares(RED, 200, 0)), rate=30.0, instruction="follow the red square")
    data.save(tmp_path / "data.npz")
    np.testing.assert_equal(vars(load_demonstrations(tmp_path / "data.npz")), vars(data))
    assert data.features == {
        "front": ("image", (12, 12, 3)),
        "joints": ("state", (1,)),
        "wrist": ("image", (12, 12, 3)),
    }
    unseen = with_two_cameras(squares(RED, 100, 9))
    assert np.abs(PixelBC(150).adapt(None, data, 0)(unseen.observations) - unseen.actions).mean() < 0.1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda seen: seen["pixels"], "takes a dictionary with 'pixels', 'agent_pos'"),
        (lambda seen: {"agent_pos": seen["agent_pos"]}, "needs one camera 'pixels'"),
        (lambda seen: seen | {"pixels": seen["pixels"] / 255}, "as uint8, from 0 to 255; got float64"),
        (lambda seen: seen | {"pixels": seen["pixels"][:, 2:]}, r"\(5, 12, 12, 3\), .*got \(5, 10, 12, 3\)"),
        (
            lambda seen: seen | {"agent_pos": seen["agent_pos"][:2]},
            r"'pixels' of shape \(2, 12, 12, 3\), to go with the states",
        ),
    ],
)
def test_observations_of_another_form_are_refused(change, cause):
    data = squares(RED, 5, 0)
    with pytest.raises(ValueError, match=cause):
        PixelBC(1).adapt(None, data, 0)(change(data.observations))


def test_a_labs_function_acts_behind_the_encoder_and_cannot_be_saved(tmp_path):
    class Widths:
        def pretrain(self, sources, seed):
            return sources[0].observations.shape[1]

        def adapt(self, prior, target, seed):
            return lambda rows: np.full((len(rows), 1), rows.shape[1] / prior / 2)

    method, data = OnKeypoints(Widths(), 1), squares(RED, 5, 0)
    policy = method.adapt(method.pretrain([data], 0), data, 0)
    assert policy(data.observations).tolist() == [[0.5]] * 5
    with pytest.raises(ValueError, match="code of its own"):
        policy.save(tmp_path / "policy.npz")


def test_the_example_of_an_encoder_finds_the_square_and_cannot_be_saved(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "new_encoder.py"))["METHOD"]
    method = replace(example, method=MTBCMethod(500, learner=TUNED_LEARNER), pretrain_updates=200)
    policy = method.adapt(method.pretrain([squares(RED, 200, 0)], 0), squares(RED, 50, 1), 0)
    assert error(policy, RED) < 0.1
    with pytest.raises(ValueError, match="backbone is code of its own"):
        policy.save(tmp_path / "policy.npz")
