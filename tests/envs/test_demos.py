import gymnasium as gym
import numpy as np
import pytest

import mtil_envs
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import episode_returns, random_returns, start_seeds
from mtil_envs.spec.seeds import Purpose

CHEETAH = "mtil/CheetahRun-v0"


@pytest.fixture(scope="module")
def data():
    return mtil_envs.demonstrations(CHEETAH, 3, 2300)


def test_replaying_the_actions_in_a_single_environment_gives_the_rest(data):
    assert data.episode_ends.tolist() == [1000, 2000, 2300]
    np.testing.assert_array_equal(data.actions, mtil_envs.load_expert(CHEETAH, 3)(data.observations))
    env = gym.make(CHEETAH, variant=3)
    for rows, seed, final in zip(data.episodes(), data.episode_seeds, data.final_observations, strict=True):
        first, _ = env.reset(seed=int(seed))
        observations, rewards, *_ = zip(*(env.step(action) for action in data.actions[rows]), strict=True)
        np.testing.assert_array_equal([first, *observations], [*data.observations[rows], final])
        np.testing.assert_allclose(rewards, data.rewards[rows], atol=1e-12)


@pytest.mark.parametrize("n", [1, 1000, 1001])
def test_a_smaller_set_is_a_prefix_of_a_larger_one(data, n):
    small = mtil_envs.demonstrations(CHEETAH, 3, n)
    assert len(small) == small.episode_ends[-1] == n
    np.testing.assert_array_equal(small.observations, data.observations[:n])
    np.testing.assert_array_equal(small.actions, data.actions[:n])


def test_another_seed_gives_other_episodes(data):
    assert not np.array_equal(mtil_envs.demonstrations(CHEETAH, 3, 5, seed=1).observations, data.observations[:5])


def test_demonstrations_scores_and_checkpoints_share_no_start_state(data):
    seeds = [
        *data.episode_seeds,
        *start_seeds(lookup(CHEETAH), 3),
        *start_seeds(lookup(CHEETAH), 3, Purpose.CHECKPOINT),
    ]
    assert len(set(seeds)) == 3 + 30 + 30


def test_a_batch_weighs_each_episode_as_a_plain_loop_does():
    expert, env, seeds = mtil_envs.load_expert(CHEETAH, 3), gym.make(CHEETAH, variant=3), [5, 6, 7]
    expected = np.zeros(3)
    for episode, seed in enumerate(seeds):
        observation, truncated = env.reset(seed=seed)[0], False
        while not truncated:
            observation, reward, _, truncated, _ = env.step(expert(observation))
            expected[episode] += reward
    np.testing.assert_allclose(episode_returns(lookup(CHEETAH), 3, expert, seeds), expected)


@pytest.mark.parametrize("name", ["Pendulum", "FrozenLake"])
def test_a_random_episode_does_not_depend_on_its_neighbours(name):
    together = random_returns(lookup(name), 0, range(6))
    assert together.tolist() == [random_returns(lookup(name), 0, [seed])[0] for seed in range(6)]
