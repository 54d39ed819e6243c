"""What `parts-ensemble` adds to `parts-first`, and its place as the default method."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from mtil_baselines import baseline, extras, fit, load_prior, train
from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.learner import SEQUENCE_LEARNER
from mtil_baselines.learners.pairs import Pairs
from mtil_baselines.learners.torch import torch
from mtil_baselines.learners.torch.fit import run_adam
from mtil_baselines.learners.windows import chunk_scaling
from mtil_baselines.methods.parts_ensemble import _moving_inputs
from mtil_baselines.methods.parts_first import PartsPrior
from mtil_envs import Demonstrations, load_policy

pytestmark = pytest.mark.newest_only
PLANE = spaces.Box(-9, 9, (2,))
POINTS = np.random.default_rng(0).uniform(-1, 1, (20, 2)).astype(np.float32)


def small(**changes):
    method = baseline("parts-ensemble")
    learner = replace(method.learner, hidden=32, batch_size=64, learning_rate=0.02)
    return replace(method, **{"pretrain_updates": 30, "updates": 20, "learner": learner} | changes)


def walks(goal, starts, steps=30):
    """Episodes in which each action is the way to the goal, of which the world carries out a tenth."""
    shares = 0.9 ** np.arange(steps)[:, None]
    paths = np.float32([goal + shares * np.subtract(start, goal) for start in starts])
    observations, ends = paths.reshape(-1, 2), steps * np.arange(1, len(starts) + 1)
    return Demonstrations(observations, np.float32(goal) - observations, ends, paths[:, -1], PLANE, PLANE)


SOURCES = [walks(goal, POINTS) for goal in ([0.5, 0.5], [-0.5, 0.5], [0.0, -0.5])]
TARGET = walks([0.2, 0.0], POINTS[:2])


def member(policy, index):
    return replace(
        policy, **{name: [each[index] for each in getattr(policy, name)] for name in ("encoder", "denoiser")}
    )


def test_the_action_is_the_mean_of_members_that_differ():
    method = small(play=1)
    policy = method.adapt(method.pretrain(SOURCES, 0), TARGET, 0)
    actions = [member(policy, index)(POINTS) for index in range(3)]
    assert not np.allclose(actions[0], actions[1], atol=1e-4)
    np.testing.assert_allclose(policy(POINTS), np.mean(actions, axis=0), atol=1e-5)


def test_one_member_in_a_fast_scene_is_parts_first():
    method = small(members=1, play=1)
    plain = replace(baseline("parts-first"), learner=method.learner, pretrain_updates=30, updates=20, play=1)
    ours, expected = (each.adapt(each.pretrain(SOURCES, 3), TARGET, 3)(POINTS) for each in (method, plain))
    np.testing.assert_array_equal(ours, expected)


def test_from_one_source_the_members_are_flows_and_equal_ones_act_as_one():
    method = small()
    flow = replace(baseline("flow"), learner=method.learner, pretrain_updates=30, updates=20)
    policy, expected = (each.adapt(each.pretrain(SOURCES[:1], 0), TARGET, 0) for each in (method, flow))
    np.testing.assert_array_equal(member(policy, 0)(POINTS), expected(POINTS))
    assert not np.allclose(policy(POINTS), member(policy, 0)(POINTS), atol=1e-4)
    np.testing.assert_allclose(member(policy, [0, 0, 0])(POINTS), member(policy, 0)(POINTS), atol=1e-4)


def test_soap_learns_a_small_difference_of_two_inputs_where_adam_does_not():
    """The answer is 100 times the difference, so the weights must be 100 and -100."""
    common, difference = np.random.default_rng(0).normal(size=(2, 200, 1))
    inputs = torch.tensor(np.hstack([common + 0.005 * difference, common - 0.005 * difference])).float()

    def learnt(soap):
        layer = torch.tensor([[1.0], [0.0]])
        learner = replace(SEQUENCE_LEARNER, learning_rate=3.0, weight_decay=0)
        run_adam(
            lambda _: (inputs @ layer - torch.tensor(difference)).square().mean(), [layer], 300, learner, soap=soap
        )
        return layer[:, 0].tolist()

    assert learnt(soap=True) == pytest.approx([100, -100], abs=2)
    assert learnt(soap=False)[0] < 50


@pytest.mark.slow
def test_made_up_steps_keep_the_sources_way_of_steering_back():
    """The target's one episode runs along the first axis, and twice as fast as the sources. They steer along both."""
    line = walks([0.2, 0.0], [[-1.0, 0.0]])
    target = replace(line, actions=2 * line.actions)
    method = small(pretrain_updates=400, updates=300, play=2, chunk=2, differences=False, parts="embedding")
    prior = method.pretrain(SOURCES, 0)
    beside = line.observations[:15] + np.float32([0, 0.3])

    def error(displacement):
        bold = replace(method, displacement=displacement, replay=0.0, boldness=1.0, largest_step=0.03, jitter=0.0)
        return np.abs(bold.adapt(prior, target, 0)(beside)[:, 1] + 0.3).mean()

    assert error(5.0) < 0.5 * error(0.0)


@pytest.mark.filterwarnings("ignore:the policy is no better")
@pytest.mark.parametrize("count", [1, 3])
def test_it_is_the_default_and_comes_back_from_its_files(count, tmp_path):
    prior = fit(SOURCES[:count], updates=10, settings={"updates": 10})
    assert prior.method == "parts-ensemble"
    prior.save(tmp_path / "prior.npz")
    load_prior(tmp_path / "prior.npz").transfer(TARGET).save(tmp_path / "policy.npz")
    stored = load_policy(tmp_path / "policy.npz")
    assert len(stored.encoder[0]) == 3
    np.testing.assert_array_equal(stored(TARGET.observations), prior.transfer(TARGET)(TARGET.observations))


@pytest.mark.parametrize("call", [fit, train])
def test_without_torch_the_default_names_the_extra_and_a_method_that_needs_none(call, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r'mtbc-tuned needs no torch.*pip install "\.\[torch\]"'):
        call(["never read.npz"])


def test_an_input_moves_if_its_columns_do_within_most_episodes():
    """Columns 0 and 1 move, and column 2 lies elsewhere in each episode. It is nudged in one."""
    observations = np.float32([[0, 0, 0], [1, 1, 0], [0, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, 1]])
    data = Episodes(observations, np.zeros((6, 1)), np.array([2, 4, 6]), np.zeros(3, int), 1)
    scaling = chunk_scaling(data, 1, 1, np.zeros(3, bool), Pairs(np.array([[0, 1], [0, 2]]), np.ones(2)), None)
    prior = PartsPrior(scaling, {}, 4, {}, 0.0, data)
    assert _moving_inputs(prior, data).tolist() == [True, True, False, True, False]
