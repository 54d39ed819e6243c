"""Each idea of `parts-first` solves a toy that the method fails without it."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from mtil_baselines import baseline
from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.pairs import NO_PAIRS
from mtil_baselines.learners.torch import parts, torch
from mtil_baselines.learners.torch.batch import window_batch
from mtil_baselines.learners.torch.fit import tensors
from mtil_baselines.learners.windows import chunk_scaling
from mtil_envs import Demonstrations, demonstrations
from mtil_envs.policies.chunk_policy import through

pytestmark = pytest.mark.newest_only
PLANE = spaces.Box(-9, 9, (2,))
TURN = np.array([[0.0, 1.0], [-1.0, 0.0]])


def task(act, steps=400, noise=0.0, space=PLANE):
    rng = np.random.default_rng(steps)
    observations = rng.uniform(-1, 1, (steps, 2)).astype(np.float32)
    actions = act(observations) + rng.normal(0, noise, (steps, 2)) if noise else act(observations)
    return Demonstrations(observations, actions, np.array([steps]), observations[-1:], PLANE, space)


def wave(x):
    return np.sin(3 * x + x[:, ::-1])


def small(**changes):
    method = baseline("parts-first")
    learner = replace(method.learner, hidden=32, batch_size=128, learning_rate=0.02)
    return replace(method, **{"pretrain_updates": 500, "learner": learner, "earliness": 1.0} | changes)


def error(method, prior, act, steps, noise=0.0):
    """The mean absolute error, at other points than those shown."""
    fresh = task(act, 300)
    policy = method.adapt(prior, task(act, steps, noise), 0)
    return np.abs(policy(fresh.observations) - fresh.actions).mean()


@pytest.fixture(scope="module")
def waves():
    """With one source, the embedding has learnt nothing of how tasks differ."""
    return small().pretrain([task(wave, 800)], 0)


@pytest.mark.slow
def test_the_output_map_undoes_a_wiring_that_no_source_had(waves):
    method = small(boldness=0.0)
    assert error(method, waves, lambda x: wave(x) @ TURN, 40) < 0.1
    without_map = replace(waves, parts={name: part for name, part in waves.parts.items() if name != "output_map"})
    assert error(method, without_map, lambda x: wave(x) @ TURN, 40) > 0.5


@pytest.mark.slow
def test_the_weights_learn_what_no_part_can(waves):
    assert error(small(), waves, np.square, 200) < 0.06
    assert error(small(boldness=0.0), waves, np.square, 200) > 0.2


@pytest.mark.slow
def test_the_inputs_get_noise_only_where_the_sources_are_of_no_use(waves):
    def actions(act, jitter):
        return small(jitter=jitter, updates=60).adapt(waves, task(act, 30), 0)(task(act, 50).observations)

    assert not np.array_equal(actions(np.square, 1.5), actions(np.square, 0.0))
    np.testing.assert_array_equal(*(actions(lambda x: wave(x) + 0.1 * x, jitter) for jitter in (1.5, 0.0)))


@pytest.mark.slow
def test_the_input_map_is_fitted_only_if_the_sources_needed_theirs(waves):
    def turned(angle):
        return lambda x: wave(x @ (np.cos(angle) * np.eye(2) + np.sin(angle) * TURN))

    prior = small().pretrain([task(turned(angle), 4000 + i) for i, angle in enumerate((-0.6, -0.2, 0.2, 0.6))], 0)
    method = small(boldness=0.0)
    assert error(method, prior, turned(0.4), 200) < 0.1
    assert error(method, waves, turned(0.4), 200) > 0.2


@pytest.mark.slow
def test_the_prior_keeps_the_parts_with_which_it_fits_its_sources():
    """The network can amplify a part that is nearly zero, as it does on the lake."""
    assert (
        small().pretrain([demonstrations("FrozenLake", variant, 2000) for variant in range(4)], 0).source_error < 0.05
    )


@pytest.mark.slow
def test_the_weights_do_not_fit_noise_that_the_sources_had_too():
    method = small()
    prior = method.pretrain([task(wave, 2000 + i, noise=0.6) for i in range(2)], 0)
    policy = method.adapt(prior, task(wave, 60, noise=0.4), 0)
    np.testing.assert_array_equal(policy.encoder[1], prior.weights["encoder1"])
    overconfident = replace(prior, source_error=0.0)
    assert error(method, prior, wave, 60, 0.4) < error(method, overconfident, wave, 60, 0.4)


def test_the_step_size_follows_the_formula():
    method = baseline("parts-first")
    assert method.step_size(error=0.5, source_error=0.3, steps=100) == pytest.approx(1.2e-3 * 10 * 0.4)
    assert method.step_size(error=0.2, source_error=0.3, steps=100) == 0
    assert method.step_size(error=0.5, source_error=0.3, steps=10_000) == 8e-3


@pytest.mark.slow
def test_a_tasks_gates_open_for_the_block_that_it_moves():
    """The three variants lift the red, the green and the blue block."""
    lifts = [demonstrations("Tabletop", variant, episodes=30) for variant in (1, 15, 99)]
    prior = small(pretrain_updates=800).pretrain(lifts, 0)
    openings = 1 / (1 + np.exp(-prior.parts["gates"][:, 0]))
    pairs = prior.scaling.pairs.tolist()
    hand_to_block = [21 + pairs.index([0, column]) for column in (4, 7, 10)]
    assert openings[:, hand_to_block].argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("names", ["gates output_map", "input_map output_map", ""])
def test_the_folded_layers_are_the_network_with_its_parts(names):
    rng = np.random.default_rng(0)
    scaling = chunk_scaling(Episodes.of([task(wave)]), 2, 3, np.zeros(2, bool), NO_PAIRS, None)
    shapes = {"embedding": (1, 16), "gates": (1, 4), "input_map": (5, 4), "output_map": (3, 2)}
    own = {name: rng.normal(size=(1, *shapes[name])) for name in ["embedding", *names.split()]}
    weights, inputs = parts.initial_weights(rng, scaling, 8), rng.normal(size=(5, 4))
    expected = parts.outputs(tensors(weights, "cpu"), tensors(own, "cpu"), torch.tensor(inputs[None]).float())[0]
    np.testing.assert_allclose(through(parts.folded(weights, own), inputs), expected, atol=1e-5)


def test_an_output_past_the_limit_on_which_the_action_lies_is_no_error():
    data = Episodes.of([task(lambda x: 0 * x + [1.0, 0.5], 4)])
    scaling = chunk_scaling(data, 1, 1, np.zeros(2, bool), NO_PAIRS, None)
    batch = window_batch(data, np.arange(4)[None], scaling, "cpu", spaces.Box(-1, 1, (2,)))
    too_high, too_low = (float(batch.errors(torch.full((1, 4, 2), value)).mean()) for value in (1.0, -1.0))
    assert (too_high, too_low) == (0.5, 1.0)


@pytest.mark.slow
def test_it_learns_discrete_actions_that_start_anywhere():
    def side(sign, steps):
        return task(lambda x: 5 + (sign * x[:, 0] > 0), steps, space=spaces.Discrete(2, start=5))

    method, fresh = small(pretrain_updates=60), side(-1, 200)
    policy = method.adapt(method.pretrain([side(1, 300), side(1, 301)], 0), side(-1, 40), 0)
    assert (policy(fresh.observations) == fresh.actions).mean() > 0.9


def test_a_seed_repeats_and_one_step_is_enough():
    method, one_step = small(pretrain_updates=2, updates=2), task(wave, 1)
    first, second = (method.adapt(method.pretrain([one_step], 4), one_step, 4)([[0.3, 0.1]]) for _ in range(2))
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(("setting", "value"), [("parts", "head"), ("boldness", -1.0), ("updates", 0)])
def test_a_bad_setting_is_named(setting, value):
    with pytest.raises(ValueError, match=f"^{setting} must be"):
        replace(baseline("parts-first"), **{setting: value})
