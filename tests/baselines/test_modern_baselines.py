"""`transformer`, `lora` and `data-retrieval` each learn a toy that suits their idea, and fail it without that idea."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from mtil_baselines import baseline
from mtil_baselines.benchmark.method import shared_pretraining
from mtil_baselines.learners.torch import torch
from mtil_baselines.methods.catalog import make_baseline
from mtil_baselines.methods.data_retrieval import warping_costs
from mtil_baselines.runner.lab.fingerprint import fingerprint
from mtil_envs import Demonstrations, demonstrations

pytestmark = pytest.mark.newest_only
NAMES = "transformer", "lora", "data-retrieval"
LINE = spaces.Box(-9, 9, (1,))


def task(act, steps=300, space=LINE, noise=0.0):
    """One episode of independent points in [-1, 1]."""
    rng = np.random.default_rng(steps)
    observations = rng.permutation(np.linspace(-1, 1, steps, dtype=np.float32))[:, None]
    actions = act(observations) + rng.normal(0, noise, (steps, 1)) if noise else act(observations)
    return Demonstrations(observations, actions, np.array([steps]), observations[-1:], LINE, space)


def small(name, pretrain_updates=200, **changes):
    method = baseline(name)
    learner = replace(method.learner, hidden=24, batch_size=64, learning_rate=0.01)
    budget = {"updates": 150, "step_size": 0.02} if hasattr(method, "updates") else {}
    return replace(method, pretrain_updates=pretrain_updates, learner=learner, **{"play": 1} | budget | changes)


def error(method, prior, act, steps, noise=0.0):
    """The mean absolute error, at other points than those shown."""
    fresh = task(act, 200)
    policy = method.adapt(prior, task(act, steps, noise=noise), 0)
    return np.abs(policy(fresh.observations) - fresh.actions).mean()


@pytest.mark.slow
def test_the_transformer_averages_the_noise_out_of_the_steps_that_it_attends_to():
    method = small("transformer", 300, decay=1000.0)
    prior = method.pretrain([task(lambda x, y=y: 0 * x + y, 300 + i, noise=1.0) for i, y in enumerate(range(-4, 5))], 0)
    assert error(method, prior, lambda x: 0 * x + 1.5, 24, noise=1.0) < 0.4
    assert error(replace(method, neighbours=1), prior, lambda x: 0 * x + 1.5, 24, noise=1.0) > 0.6


def test_the_transformer_follows_the_nearest_step_on_a_task_that_is_like_no_source():
    method = small("transformer", 20)
    prior = method.pretrain([task(lambda x: x)], 0)
    assert error(method, prior, lambda x: np.cos(5 * x), 60) < 0.1
    assert error(replace(method, decay=1e6), prior, lambda x: np.cos(5 * x), 60) > 0.4


@pytest.mark.parametrize("env_id", ["Pendulum", "PendulumDiscrete"])
def test_the_attention_in_numpy_is_torchs_and_does_not_depend_on_the_batch(env_id):
    source, target = (demonstrations(env_id, variant, 40) for variant in range(2))
    method = small("transformer", 3, chunk=3, history=2, play=2, neighbours=5, decay=1.0)
    prior = method.pretrain([source], 0)
    policy = method.adapt(prior, target, 0)
    windows = source.observations.reshape(20, 2, -1)
    inputs = prior.scaling.inputs(windows)
    tables = [torch.tensor(each[None]).float() for each in (policy.context_inputs, policy.context_chunks, inputs)]
    weights = {name: torch.tensor(layer) for name, layer in prior.weights.items()}
    outputs = method.predict(weights, *tables, int(getattr(target.action_space, "n", 0)))[0].numpy()
    np.testing.assert_allclose(policy.plan(windows), prior.scaling.chunks(inputs, outputs), atol=1e-3)
    np.testing.assert_array_equal(policy.plan(windows[7:8])[0], policy.plan(windows)[7])


@pytest.mark.slow
def test_lora_learns_what_no_embedding_can_by_changes_of_low_rank():
    method = small("lora", rank=2)
    prior = method.pretrain([task(lambda x, y=y: x + y) for y in (-1, 1)], 0)
    assert error(method, prior, lambda x: np.cos(4 * x), 40) < 0.15
    assert error(replace(method, step_size=1e-9), prior, lambda x: np.cos(4 * x), 40) > 0.3
    layers = method.adapt(prior, task(np.cos, 40), 0).encoder
    assert [np.linalg.matrix_rank(layers[i] - prior.weights[f"encoder{i}"], tol=1e-4) for i in (1, 2)] == [2, 2]


@pytest.mark.slow
def test_steps_that_are_retrieved_from_the_right_source_fill_the_gaps_in_a_target():
    """The network is not pretrained, so only retrieval can tell it what lies between the target's five steps."""

    def wave(x):
        return np.sin(5 * x) + 3

    method = small("data-retrieval", 1, stretch=1, matches=40, updates=300, action_weight=0.3, relabel=True, replay=0.8)
    prior = method.pretrain([task(wave, 300), task(lambda x: -wave(x), 301)], 0)
    assert error(method, prior, wave, 5) < 0.18
    assert error(replace(method, replay=0.0), prior, wave, 5) > 0.24
    assert error(replace(method, action_weight=0.0), prior, wave, 5) > 0.5


def test_warping_costs_are_the_least_over_all_paths_within_an_episode():
    rng = np.random.default_rng(0)
    stretch, steps, last_rows = rng.normal(size=(4, 2)), rng.normal(size=(12, 2)), np.repeat([4, 11], [5, 7])

    def least(start):
        paths = [start + np.cumsum([0, *moves]) for moves in itertools.product(range(3), repeat=3)]
        return min(np.square(steps[path] - stretch).sum() for path in paths if path[-1] <= last_rows[start])

    np.testing.assert_allclose(warping_costs(stretch, steps, last_rows), [least(start) for start in range(12)])


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_each_learns_discrete_actions_that_start_anywhere(name):
    def side(sign, steps):
        return task(lambda x: 5 + (sign * x[:, 0] > 0), steps, spaces.Discrete(2, start=5))

    method, fresh = small(name, 60), side(-1, 200)
    policy = method.adapt(method.pretrain([side(1, 300), side(-1, 300)], 0), side(-1, 40), 0)
    assert (policy(fresh.observations) == fresh.actions).mean() > 0.9


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_repeats_and_one_step_is_enough(name):
    method, one_step = make_baseline(name, pretrain_updates=2, updates=2), task(np.sin, 1)
    first, second = (method.adapt(method.pretrain([one_step], 4), one_step, 4)([[0.3]]) for _ in range(2))
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("name", "setting", "value"), [("transformer", "decay", -1), ("lora", "rank", 0), ("data-retrieval", "relabel", 1)]
)
def test_a_bad_setting_is_named(name, setting, value):
    with pytest.raises(ValueError, match=f"^{setting} must be"):
        replace(baseline(name), **{setting: value})


def test_lora_and_data_retrieval_share_the_pretraining_of_chunked():
    def identity(name, **changes):
        return fingerprint(shared_pretraining(replace(baseline(name), **changes))).checksum

    assert identity("chunked") == identity("lora", rank=2) == identity("data-retrieval", updates=9)
    assert identity("chunked") != identity("lora", history=3)


@pytest.mark.parametrize(
    "name", ["anil", "adapters", "hierarchical", "chunked", "flow", "lora", "parts-first", "parts-ensemble"]
)
def test_a_shared_pretraining_reads_no_setting_of_the_adaptation(name):
    method, source = make_baseline(name, pretrain_updates=1), task(np.sin)
    expected = method.prior_arrays(method.pretrain([source], 0))
    np.testing.assert_equal(method.prior_arrays(shared_pretraining(method)([source], 0)), expected)
