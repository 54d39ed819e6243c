import gymnasium as gym
import numpy as np
import pytest

import mtil_envs
from mtil_envs.registry import GYMNASIUM_1


@pytest.mark.parametrize("env_id", mtil_envs.ENV_IDS)
def test_batched_equals_gymnasiums_loop_over_single_environments_through_resets(env_id):
    variants, limit = [None, 4, 4, 41], 60
    fast = mtil_envs.make_vec(env_id, variant=variants, max_episode_steps=limit)
    slow = gym.vector.SyncVectorEnv(
        [lambda v=v: gym.make(env_id, variant=v, max_episode_steps=limit) for v in variants]
    )
    assert (fast.observation_space, fast.action_space) == (slow.observation_space, slow.action_space)
    assert fast.params == [env.unwrapped.params for env in slow.envs]
    fast.action_space.seed(0)
    for seed in (11, None, [5, 0, None, 2]):
        np.testing.assert_array_equal(fast.reset(seed=seed)[0], slow.reset(seed=seed)[0])
        for _ in range(limit + 20):
            actions = fast.action_space.sample()
            (observations, rewards, *flags, info), expected = fast.step(actions), slow.step(actions)
            assert observations.dtype == np.float32
            assert np.array_equal(observations, expected[0])
            assert np.allclose(rewards, expected[1], rtol=0, atol=1e-12)
            assert np.array_equal(flags, expected[2:4])
            assert info.keys() == expected[4].keys()
            if info:
                assert np.array_equal(list(info["final_observation"]), list(expected[4]["final_observation"]))


def test_the_horizon_truncates_a_batch():
    envs = mtil_envs.make_vec("Pendulum", 2)
    envs.reset(seed=0)
    flags = np.array([envs.step(np.zeros((2, 1)))[2:4] for _ in range(200)])
    assert np.argwhere(flags).tolist() == [[199, 1, 0], [199, 1, 1]]


@pytest.mark.parametrize("env_id", ["mtil/CheetahRun-v0", "mtil/PendulumDiscrete-v0"])
def test_gymnasiums_make_vec_gives_the_variant(env_id):
    envs = gym.make_vec(env_id, 2, variant=3, **({} if GYMNASIUM_1 else {"vectorization_mode": "sync"}))
    ours = mtil_envs.make_vec(env_id, 2, variant=3)
    assert isinstance(envs, type(ours)) == GYMNASIUM_1
    np.testing.assert_array_equal(envs.reset(seed=1)[0], ours.reset(seed=1)[0])
    actions = np.ones(ours.action_space.shape, ours.action_space.dtype)
    np.testing.assert_array_equal(envs.step(actions)[0], ours.step(actions)[0])


@pytest.mark.skipif(GYMNASIUM_1, reason="only Gymnasium 0.29 has this mode")
def test_the_mode_that_drops_the_variant_is_refused():
    with pytest.raises(gym.error.Error, match="vector entry point"):
        gym.make_vec("mtil/CheetahRun-v0", 2, vectorization_mode="custom", variant=3)
