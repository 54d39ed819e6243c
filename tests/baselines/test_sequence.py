"""`chunked` and `flow`: what they choose from the data, what they learn, and their policy in NumPy."""

from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

from mtil_baselines import baseline
from mtil_baselines.learners import windows
from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.pairs import NO_PAIRS
from mtil_baselines.learners.torch import sequence, torch
from mtil_baselines.learners.torch.fit import linear
from mtil_envs import Demonstrations, demonstrations, load_policy
from mtil_envs.policies.chunk_policy import time_features, window_features
from mtil_envs.registry import lookup

pytestmark = pytest.mark.newest_only
both = pytest.mark.parametrize("name", ["chunked", "flow"])


def box(size):
    return spaces.Box(-np.inf, np.inf, (size,))


def task(observations, actions, space=None):
    """From arrays of (episodes, steps, width). Its final observations are NaN, as those of a lab's files may be."""
    episodes, steps, width = np.shape(observations)
    actions = np.reshape(actions, (episodes * steps, *np.shape(actions)[2:]))
    flat = np.float32(observations).reshape(-1, width)
    ends, finals = steps * np.arange(1, episodes + 1), np.full((episodes, width), np.nan)
    return Demonstrations(flat, actions, ends, finals, box(width), space or box(actions.shape[1]))


def small(name, pretrain_updates=300, **changes):
    method = baseline(name)
    learner = replace(method.learner, hidden=32, batch_size=64, learning_rate=0.01)
    return replace(method, pretrain_updates=pretrain_updates, learner=learner, **{"updates": 30} | changes)


def trained(method, data):
    return method.adapt(method.pretrain([data], 0), data, 0)


def waves(period, episodes=8, steps=100):
    phases = np.random.default_rng(0).uniform(0, 7, (episodes, 1, 1))
    angles = phases + 2 * np.pi * np.arange(steps)[:, None] / period
    return task(np.concatenate([np.sin(angles), np.cos(angles)], -1), np.sin(angles))


def reaching(goal, episodes):
    """A point that covers a tenth of the way to the goal in each step."""
    starts = np.random.default_rng(episodes).uniform(-1, 1, (episodes, 1, 2))
    points = goal + (starts - goal) * 0.9 ** np.arange(30)[:, None]
    return task(points, 0.1 * (goal - points))


def test_windows_and_chunks_stay_in_their_episode():
    steps = np.arange(6.0).reshape(2, 3, 1)
    data = Episodes.of([task(steps, 10 * steps), task(steps[:1, :1] + 6, steps[:1, :1] + 60)])
    rows = np.arange(7)
    assert data.windows(rows, 2)[..., 0].tolist() == [[0, 0], [1, 0], [2, 1], [3, 3], [4, 3], [5, 4], [6, 6]]
    assert data.chunks(rows, 2)[:, 1, 0].tolist() == [10, 20, 20, 40, 50, 50, 60]
    assert data.tasks[data.episode_of(rows)].tolist() == [0] * 6 + [1]


def test_a_subset_keeps_whole_episodes_with_their_tasks_until_its_limit():
    steps = np.arange(12.0).reshape(2, 2, 3, 1)
    subset = Episodes.of([task(each, -each) for each in steps]).subset(8, np.random.default_rng(0))
    assert subset.ends.tolist() == [3, 6, 8]
    firsts = subset.observations[[0, 3, 6], 0]
    assert len(set(firsts)) == 3
    np.testing.assert_array_equal(subset.observations[:, 0], (firsts[:, None] + np.arange(3)).ravel()[:8])
    np.testing.assert_array_equal(subset.actions, -subset.observations)
    np.testing.assert_array_equal(subset.tasks, firsts // 6)


@pytest.mark.parametrize(
    ("period", "resting_columns", "play", "chunk"), [(50, 3, 4, 8), (12, 3, 2, 8), (6, 3, 1, 1), (12, 0, 1, 1)]
)
def test_in_a_slow_scene_smoother_actions_are_played_for_longer(period, resting_columns, play, chunk):
    """A wave's autocorrelation is cos(2 pi lag / period), and it must be 0.75."""
    data = waves(period)
    resting = np.random.default_rng(0).normal(size=(8, resting_columns)).repeat(100, axis=0)
    observations = np.hstack([data.observations, resting], dtype=np.float32)
    data = replace(data, observations=observations, observation_space=box(2 + resting_columns))
    prior = small("flow", 1).pretrain([replace(data, final_observations=observations[:8])], 0)
    assert (prior.play, prior.scaling.chunk) == (play, chunk)


def test_tasks_whose_mean_actions_differ_do_not_make_a_fast_scene_look_smooth():
    sources = [replace(waves(10), actions=waves(10).actions + offset) for offset in (-5, 5)]
    assert windows.steps_to_play(Episodes.of(sources), 8) == 1


def test_the_pairs_on_the_tabletop_are_the_same_coordinate_of_the_hand_and_the_blocks():
    lift_of_block = {lookup("Tabletop").family.params(variant)["block"]: variant for variant in range(1, 200, 14)}
    lifts = [demonstrations("Tabletop", variant, episodes=16) for variant in lift_of_block.values()]
    pairs = windows.meeting_pairs(Episodes.of(lifts))
    hand_and_blocks = (0, 4, 7, 10)
    expected = {
        (first + axis, second + axis) for first, second in combinations(hand_and_blocks, 2) for axis in range(3)
    }
    assert set(map(tuple, pairs.columns.tolist())) == expected


def test_columns_with_one_range_are_no_pair_unless_they_meet():
    first, second, third = np.random.default_rng(0).uniform(size=(3, 20, 100, 1))
    third[:, 50:] = first[:, 50:]
    data = Episodes.of([task(np.concatenate([first, second, third], -1), first)])
    pairs = windows.meeting_pairs(data)
    assert pairs.columns.tolist() == [[0, 2]]
    np.testing.assert_allclose(pairs.units, 0.3 * np.sqrt(2 / 12), rtol=0.05)
    features = window_features(np.array([[3.0, 0.0, 1.0]]), np.zeros(3, bool), pairs.columns, np.array([2.0]))
    np.testing.assert_allclose(features, [3, 0, 1, np.log(1 + np.sqrt(2))])


def test_a_fraction_of_an_episode_is_a_row_of_that_episode():
    steps = np.zeros((2, 10, 1))
    data = Episodes.of([task(steps, steps)])
    rng = SimpleNamespace(random=lambda shape: np.array([0, 0.99, 0, 0.5]))
    assert data.redrawn(np.array([3, 0, 19, 10]), rng).tolist() == [0, 9, 10, 15]
    assert data.redrawn(np.array([3, 0, 19, 10]), rng, earliness=2).tolist() == [0, 9, 10, 12]


def test_an_earlier_observation_is_added_only_if_the_present_one_does_not_show_the_motion():
    data = waves(50)  # a sine, and a cosine that is its velocity
    positions_alone = replace(data, observations=data.observations[:, :1], observation_space=box(1))
    assert [small("chunked", 1).pretrain([each], 0).scaling.history for each in (data, positions_alone)] == [1, 2]


def test_settings_override_what_the_data_suggests():
    method = small("flow", 1, history=3, chunk=5, updates=1)
    prior = method.pretrain([waves(10)], 0)
    assert (prior.scaling.history, prior.scaling.chunk, prior.play) == (3, 5, 1)
    assert replace(method, play=5).adapt(prior, waves(10), 0).play == 5
    with pytest.raises(ValueError, match="play must be at most the chunk's 5 actions, got 6"):
        replace(method, chunk=None, play=6).adapt(prior, waves(10), 0)


@pytest.mark.parametrize(
    "change", [{"play": 0}, {"chunk": 2.5}, {"angles": "no"}, {"variance_floor": 0}, {"temperature": -1}, {"replay": 1}]
)
def test_a_bad_setting_is_named(change):
    with pytest.raises(ValueError, match=f"^{next(iter(change))} must be"):
        replace(baseline("flow"), **change)


def test_only_a_column_that_wraps_around_is_an_angle():
    time = np.linspace(0, 1, 200).reshape(2, 100, 1)
    columns = [20 * time % (2 * np.pi), 20 * time % (2 * np.pi) - np.pi, 6.2 * time, 20 * time, 6.2 * (time > 0.5)]
    data = Episodes.of([task(np.concatenate(columns, -1), time)])
    assert windows.wrapping_angles(data).tolist() == [True, True, False, False, False]


def test_scaling_whitens_the_inputs_and_takes_the_present_position_out_of_a_commanded_one():
    rng = np.random.default_rng(0)
    hand = rng.normal(500, 100, (50, 40, 1))
    observations = np.concatenate([hand, hand + rng.normal(0, 20, hand.shape), 1e-17 * rng.normal(size=hand.shape)], -1)
    actions = np.concatenate([hand + rng.normal(0, 3, hand.shape), rng.normal(0, 7, hand.shape)], -1)
    data, rows = Episodes.of([task(observations, actions)]), np.arange(2000)
    scaling = windows.chunk_scaling(data, 1, 1, np.zeros(3, bool), NO_PAIRS, 1e-6)
    inputs = scaling.inputs(data.windows(rows, 1))
    np.testing.assert_allclose(np.cov(inputs.T), np.diag([1, 1, 0]), atol=0.01)
    np.testing.assert_allclose(scaling.chunk_scale, [[3, 7]], rtol=0.1)
    assert not scaling.chunk_slopes[:, 1].any()
    chunks = data.chunks(rows, 1)
    np.testing.assert_allclose(scaling.chunks(inputs, scaling.outputs(inputs, chunks)), chunks, atol=1e-9)


@pytest.mark.slow
@both
def test_one_episode_is_enough_to_reach_a_new_goal_from_anywhere(name):
    goals = np.random.default_rng(0).uniform(-1, 1, (9, 2))
    method = small(name, 600, history=1)
    prior = method.pretrain([reaching(goal, 8) for goal in goals[1:]], 0)
    policy = replace(method, updates=100).adapt(prior, reaching(goals[0], 1), 0)
    points = np.random.default_rng(1).uniform(-1, 1, (20, 2))
    for _ in range(40):
        points = points + policy(points)
    assert np.linalg.norm(points - goals[0], axis=1).mean() < 0.1


@pytest.mark.slow
def test_a_flow_takes_either_of_two_ways_and_not_their_mean():
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(2000, 1, 1))
    policy = trained(small("flow", 800), task(observations, rng.choice([-1.0, 1.0], (2000, 1, 1), p=[0.3, 0.7])))
    actions = policy(observations[:500, 0])
    assert (np.abs(np.abs(actions) - 1) < 0.2).mean() > 0.85
    assert 0.6 < (actions > 0).mean() < 0.95


@pytest.mark.slow
@both
def test_discrete_actions_that_start_anywhere_are_learnt(name):
    observations = np.random.default_rng(0).uniform(-1, 1, (1, 600, 2))
    data = task(observations, 5 + (observations > 0).sum(-1), spaces.Discrete(3, start=5))
    assert (trained(small(name, 600), data)(data.observations) == data.actions).mean() > 0.93


@pytest.fixture(scope="module", params=["chunked", "flow"])
def policy(request):
    return trained(small(request.param, 5, updates=2, history=2, play=4), waves(50))


def play(policy, episodes):
    policy.start_episodes(len(episodes))
    return np.stack([policy(step) for step in episodes.swapaxes(0, 1)], 1)


EPISODES = np.random.default_rng(0).normal(size=(5, 9, 2)).astype(np.float32)


def test_a_policy_plays_part_of_a_chunk_and_then_looks_again(policy):
    actions = play(policy, EPISODES)
    np.testing.assert_allclose(actions[:, :4], policy.plan(EPISODES[:, [0, 0]], 0)[:, :4], rtol=1e-6)
    np.testing.assert_allclose(actions[:, 4:8], policy.plan(EPISODES[:, [4, 3]], 4)[:, :4], rtol=1e-6)


def test_an_episode_does_not_depend_on_its_batch_or_on_earlier_ones(policy):
    together = play(policy, EPISODES)
    policy.start_episodes(1)
    np.testing.assert_array_equal([policy(step) for step in EPISODES[3]], together[3])
    first, _ = policy.predict(EPISODES[2, :1], episode_start=np.array([True]))
    np.testing.assert_array_equal(first[0], together[2, 0])
    with pytest.raises(ValueError, match=r"call start_episodes\(5\)"):
        policy(EPISODES[:, 0])


def test_a_stored_policy_acts_the_same(policy, tmp_path):
    policy.save(tmp_path / "policy.npz")
    np.testing.assert_array_equal(play(load_policy(tmp_path / "policy.npz"), EPISODES), play(policy, EPISODES))


def test_the_policy_in_numpy_is_the_flow_that_torch_trained():
    method = small("flow", 5, temperature=0, flow_steps=2, history=2)
    prior = method.pretrain([waves(50)], 0)
    policy = method.policy(prior.weights, prior.embeddings[0], prior.scaling, box(1), 1)
    inputs = prior.scaling.inputs(EPISODES[:, :2])
    weights = {name: torch.tensor(array) for name, array in prior.weights.items()}
    conditioned = torch.tensor(np.hstack([inputs, prior.embeddings[[0] * 5]]), dtype=torch.float32)
    context = sequence.through(sequence.layers_named(weights, "encoder"), conditioned)
    first, *later = sequence.layers_named(weights, "denoiser")

    def estimate(noisy, time):
        times = torch.tensor(time_features(np.full(5, time, np.float32)))
        sums = context + linear(torch.cat([noisy, times], 1), first)
        return sequence.through(later, torch.nn.functional.silu(sums))

    expected = estimate(estimate(torch.zeros(5, prior.scaling.chunk), 0) / 2, 0.5).numpy()
    np.testing.assert_allclose(policy.plan(EPISODES[:, :2]), prior.scaling.chunks(inputs, expected), atol=1e-5)


@both
def test_a_seed_repeats_one_step_is_enough_and_another_width_is_refused(name):
    method, one_step = small(name, 3, updates=2), waves(50).first(1)
    first, second = (trained(method, one_step)(EPISODES[0]) for _ in range(2))
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)
    with pytest.raises(ValueError, match=r"sizes \(2, 1\), the target's \(2, 2\)"):
        method.adapt(method.pretrain([one_step], 0), reaching(0, 1), 0)


@pytest.mark.parametrize(("period", "updates"), [(50, 8000), (10, 4000)])
def test_pretraining_is_shorter_where_actions_are_not_smooth(period, updates, monkeypatch):
    counts = []
    monkeypatch.setattr(sequence, "run_adam", lambda loss, weights, count, learner: counts.append(count))
    baseline("chunked").pretrain([waves(period, episodes=300)], 0)
    assert counts == [updates]
