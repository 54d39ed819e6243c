"""From videos on disk to a policy that sees, on an arm whose goal only its camera shows."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mtil_baselines import BCMethod, ResNet, compare, fit, load_prior, train, with_cameras
from mtil_baselines.learners.torch import image_features, resnet
from mtil_baselines.learners.torch.image_features import Extractor, FeatureTable, augmented
from mtil_baselines.learners.torch.keypoints import points_of
from mtil_baselines.learners.torch.pixel_network import PixelNetwork
from mtil_baselines.learners.torch.resnet import resnet_features
from mtil_baselines.methods.sequence import SequenceBaseline
from mtil_envs import Demonstrations, load_policy
from mtil_envs.data.frames import as_frames

export = pytest.importorskip("mtil_envs.data.lerobot_export").export
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only, pytest.mark.slow]

JOINTS, CAMERA, STEPS = ["pan.pos", "lift.pos"], "observation.images.front", 16
SMALL = {"encoder.side": 48, "encoder.copies": 2}
SMALL_FLAGS = "--set encoder.side=48 --set encoder.copies=2"


def draw(joints, goal):
    image = np.full((64, 80, 3), 120, np.uint8)
    for (row, column), colour in ((goal.astype(int), (220, 30, 30)), (joints.astype(int), (30, 30, 220))):
        image[row : row + 8, column : column + 8] = colour
    return image


def play(command, seed, change=lambda image: image):
    """The goal, and each step's joints, image and command."""
    joints, goal, steps = np.float32([4, 4]), np.random.default_rng(seed).uniform(20, 50, 2), []
    for _ in range(STEPS):
        image = change(draw(joints, goal))
        steps.append((joints, image, np.float32(command(joints, image, goal))))
        joints = joints + np.float32(0.6) * (steps[-1][2] - joints)
    return goal, steps


def record(folder, seeds, offset=0):
    episodes = [play(lambda joints, _, goal: joints + (goal + offset - joints).clip(-7, 7), seed)[1] for seed in seeds]
    joints, images, commands = map(np.array, zip(*(step for steps in episodes for step in steps), strict=True))
    ends = STEPS * np.arange(1, len(seeds) + 1)
    export(
        Demonstrations({"state": joints, "front": images}, commands, ends, None, None, None), folder, "go", 10, JOINTS
    )
    return folder


def miss(policy, offset=0, **change):
    """The median distance from the goal at the end, in pixels. Going to the middle of all goals leaves 12."""
    distances = []
    for seed in range(1000, 1012):
        policy.start_episodes(1)
        goal, steps = play(
            lambda joints, image, _: policy({"observation.state": joints, CAMERA: image}), seed, **change
        )
        distances.append(np.linalg.norm(steps[-1][0] - goal - offset))
    return np.median(distances)


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return record(tmp_path_factory.mktemp("robot") / "data", range(30))


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return record(tmp_path_factory.mktemp("few") / "data", range(50, 54), offset=6)


@pytest.fixture(scope="module")
def prior_file(robot):
    fit([robot], "flow", updates=500, held_out=0, settings={"encoder.side": 64, "encoder.copies": 3}).save(
        robot.parent / "prior.npz"
    )
    return robot.parent / "prior.npz"


@pytest.fixture(scope="module")
def policy_file(robot, prior_file):
    train(robot, prior=prior_file).save(robot.parent / "policy.npz")
    return robot.parent / "policy.npz"


def test_the_policy_goes_where_it_sees_also_in_other_light_and_with_a_nudged_camera(policy_file, robot):
    policy = load_policy(policy_file)
    assert miss(policy) < 3.5
    assert miss(policy, change=lambda image: np.uint8(0.7 * image)) < 3.5
    assert miss(policy, change=lambda image: np.roll(image, 2, axis=1)) < 4.5
    assert miss(train(robot, cameras=[], updates=200)) > 7


def test_a_prior_and_a_few_episodes_give_a_policy_for_another_goal(prior_file, few, mtil):
    assert mtil("train --prior", prior_file, few) == 0
    assert miss(load_policy("policy.npz"), offset=6) < 5


def test_the_command_says_what_it_used_and_goes_on_after_a_kill(few, mtil, monkeypatch, capsys):
    def stop(*_):
        raise KeyboardInterrupt

    command = f"train {few} --updates 20 {SMALL_FLAGS} --limit step=3"
    with monkeypatch.context() as patch:
        patch.setenv("MTIL_CACHE", "another cache")
        assert mtil(f"{command} --out whole.npz") == 0
    with monkeypatch.context() as patch:
        patch.setattr(SequenceBaseline, "pretrain", stop)
        assert mtil(command) == 130
    capsys.readouterr()
    for finished in ((image_features, "resnet_features"), (PixelNetwork, "fitted")):
        monkeypatch.setattr(*finished, None)
    assert mtil(command) == 0
    np.testing.assert_equal(dict(np.load("policy.npz")), dict(np.load("whole.npz")))
    assert (
        f"Trained parts-ensemble on 4 episodes with 64 steps. It takes 2 numbers and the cameras {CAMERA}"
        in capsys.readouterr().err
    )
    assert load_policy("policy.npz").limits.step.tolist() == [3, 3]
    with Image.open("policy-keypoints.png") as picture:
        assert picture.size == (6 * 304, 240)
    with pytest.raises(TypeError):  # another seed is another training
        mtil(f"{command} --seed 1")


def test_the_policy_takes_one_observation_or_a_batch_under_the_robots_names(policy_file):
    joints, images = np.float32([[4, 4], [5, 4]]), np.stack([draw(np.zeros(2), np.array([k, 30])) for k in (25, 45)])
    batch = load_policy(policy_file)({"observation.state": joints, CAMERA: images})
    one = load_policy(policy_file)({"pan.pos": 5, "lift.pos": 4, "pixels": {"front": images[1]}})
    np.testing.assert_array_equal(one, batch[1])


@pytest.mark.parametrize(
    ("cameras", "cause"),
    [
        ({"wrist": np.zeros((64, 80, 3), np.uint8)}, rf"needs one camera '{CAMERA}', of shape \(64, 80, 3\)"),
        ({CAMERA: np.zeros((3, 64, 80), np.uint8)}, r"of shape \(64, 80, 3\).*got \(3, 64, 80\)"),
        ({CAMERA: np.zeros((64, 80, 3), np.float32)}, "as uint8, from 0 to 255; got float32"),
    ],
)
def test_other_images_are_refused_with_what_is_expected(policy_file, cameras, cause):
    with pytest.raises(ValueError, match=cause):
        load_policy(policy_file)({"observation.state": [4, 4], **cameras})


def test_a_saved_policy_needs_neither_torch_nor_the_hub(policy_file):
    code = """import sys, numpy, mtil_envs
mtil_envs.load_policy(sys.argv[1])({"observation.state": [4, 4], "front": numpy.ones((64, 80, 3), "uint8")})
print({"torch", "huggingface_hub", "av"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", code, policy_file], text=True) == "set()\n"


class Blind:
    def pretrain(self, sources, seed):
        return None

    def adapt(self, prior, target, seed):
        return lambda rows: rows[:, :2] + 1


class Brightness(Blind):
    obs_types = ("pixels",)

    def adapt(self, prior, target, seed):
        assert target.features == {CAMERA: ("image", (64, 80, 3)), "observation.state": ("state", (2,))}
        np.testing.assert_array_equal(target.observations[CAMERA].shape, (len(target), 64, 80, 3))
        return lambda seen: seen["observation.state"] + seen[CAMERA].mean(axis=(1, 2, 3))[:, None] / 100


@pytest.mark.filterwarnings("ignore:the policy is no better")
def test_no_policy_is_blind_by_accident(few, prior_file):
    with pytest.raises(ValueError, match=r"Blind takes no images.*with_cameras.*--cameras none"):
        train(few, Blind())
    assert train(few, with_cameras(Blind(), pretrain_updates=2, side=48, copies=1)).cameras == {CAMERA: (64, 80, 3)}
    seen = {"observation.state": [14, 14], "front": np.full((64, 80, 3), 200, np.uint8)}
    assert train(few, Brightness()).with_limits(slack=99)(seen).tolist() == [16, 16]

    states = np.random.default_rng(0).normal(size=(50, 2))
    with pytest.raises(ValueError, match=r"prior was fitted without any.*--cameras none"):
        fit([{"obs": states, "acts": states**2}], updates=5).transfer(few)
    fit([few], cameras=[], updates=5).save("blind.npz")
    assert load_prior("blind.npz").transfer(few).cameras == {}
    with pytest.raises(ValueError, match="have other cameras"):
        load_prior(prior_file).transfer(few, cameras=[])


@pytest.mark.filterwarnings("ignore:the policy is no better")
@pytest.mark.parametrize("method", ["bc-tuned", "mtbc-tuned", "hierarchical", "parts-first", "transformer"])
def test_each_kind_of_baseline_gets_cameras_and_is_saved(few, mtil, method):
    assert mtil(f"fit {few} --method {method} --updates 5 {SMALL_FLAGS}") == 0
    assert mtil(f"transfer prior.npz {few} --updates 5 --set encoder.pretrain_updates=5") == 0
    assert list(load_policy("policy.npz").cameras) == [CAMERA]


def test_compare_sees_too(few, robot):
    methods = {"bc": with_cameras(BCMethod(5), side=48, copies=2)}
    errors = [
        compare([few], methods, episodes=[2], updates=5)["error"][0],
        compare([few], [BCMethod(5)], episodes=[2], cameras=[])["error"][0],
    ]
    assert np.isfinite(errors).all()
    assert errors[0] != errors[1]


def test_the_backbone_is_timms_in_numpy_and_in_torch(monkeypatch):
    """The numbers are timm's own, on the blurred image. `make test-lerobot` compares all of its features."""
    images, stages = np.stack([draw(np.array([8, 16]), np.array([40, 48]))]), ResNet().load()
    features = stages(images)
    assert features.shape == (1, 8, 10, 128)
    assert [features.mean(), features[0, 5, 6].mean(), features.max()] == pytest.approx(
        [0.187013, 0.508062, 7.443350], rel=1e-4
    )
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.bfloat16, 0.15)):
        monkeypatch.setattr(resnet, "_fastest_type", lambda _, dtype=dtype: dtype)
        np.testing.assert_allclose(resnet_features(stages, images, "cpu"), features, atol=tolerance)


def test_a_local_backbone_needs_no_hub_and_another_file_is_refused(few, monkeypatch):
    import huggingface_hub
    from safetensors.torch import save_file

    from mtil_baselines.learners.torch.resnet import REPOSITORY, REVISION

    file = huggingface_hub.hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    with pytest.raises(OSError, match=r"cannot fetch.*encoder\.backbone\.file=FILE"):
        ResNet().load()
    assert len(ResNet(file).load().weights) == 22
    save_file({"conv1.weight": torch.zeros(3)}, "other.safetensors")
    Path("text.safetensors").write_text("no tensors")
    for other in ("other.safetensors", "text.safetensors"):
        with pytest.raises(ValueError, match=f"{other} is not the safetensors of timm's ResNet"):
            ResNet(other).load()


def test_training_sees_the_keypoints_that_the_policy_does(policy_file):
    encoder = load_policy(policy_file).image_encoder
    images = np.stack([image for _, image, _ in play(lambda joints, *_: joints + 4, 0)[1]])
    in_training = points_of(encoder, [as_frames(images, [slice(0, STEPS)])], "cpu")
    assert np.abs(in_training - encoder([images])).mean() < 0.03


def test_a_copy_is_moved_and_lit_within_its_bounds():
    copies = augmented(np.stack([draw(np.array([70, 90]), np.array([28, 36]))] * 200), np.random.default_rng(0))
    _, rows, columns = np.nonzero(copies[..., 0] > 2.0 * copies[..., 1])
    centres = [np.bincount(_, each) / np.bincount(_) for each in (rows - 31.5, columns - 39.5)]
    assert 2 < np.abs(centres).max() < 3.2
    corners = copies[:, :4, :4].mean(axis=(1, 2))
    assert 0.52 * 120 <= corners.min() < 0.65 * 120 < 1.25 * 120 < corners.max() <= 1.45 * 120


def test_the_features_in_memory_have_a_limit_and_stay_with_their_rows():
    images = np.arange(40, dtype=np.uint8)[:, None, None, None] * np.ones((1, 4, 4, 3), np.uint8)
    frames = as_frames(images, [slice(0, 25), slice(25, 40)])
    extractor = Extractor(lambda each: np.float32(each[..., :1]), None, "cpu")
    table = FeatureTable(frames, extractor, copies=1, directions=1, most_bytes=500)
    assert table.rows.tolist() == [*range(0, 25, 3), *range(25, 40, 3)]
    whitened = table.draw(table.rows, np.random.default_rng(0))[:, 0, 0, 0]
    np.testing.assert_allclose((whitened - table.whitening[1]) / table.whitening[0], table.rows, atol=0.05)
