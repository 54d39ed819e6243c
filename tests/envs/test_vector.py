import gymnasium as gym
import numpy as np
import pytest

import mtil_envs
from mtil_envs.families import DEFINITIONS
from mtil_envs.ids import GYMNASIUM_1

IDS = [each.id for each in DEFINITIONS]


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.slow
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
            if "final_observation" in info:
                np.testing.assert_equal(list(info["final_observation"]), list(expected[4]["final_observation"]))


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


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.slow
def test_each_episode_draws_a_variant_and_the_fast_path_draws_the_same(env_id):
    setting = {"variants": [None, 3, 41], "observe_params": True, "max_episode_steps": 3}
    fast, slow = (
        mtil_envs.make_vec(env_id, 2, **setting),
        gym.vector.SyncVectorEnv([lambda: gym.make(env_id, **setting)] * 2),
    )
    params = {k: list(gym.make(env_id, variant=None if k < 0 else k).unwrapped.params.values()) for k in (-1, 3, 41)}
    assert fast.observation_space == slow.observation_space
    np.testing.assert_equal(fast.reset(seed=0), slow.reset(seed=0))
    drawn = set()
    for _ in range(16):
        actions = fast.action_space.sample()
        (observations, *_, info), expected = fast.step(actions), slow.step(actions)
        np.testing.assert_array_equal(observations, expected[0])
        assert observations in fast.observation_space
        assert (info.keys(), info["variant"].tolist()) == (expected[4].keys(), expected[4]["variant"].tolist())
        np.testing.assert_allclose(observations[:, -len(params[3]) :], [params[k] for k in info["variant"]], rtol=1e-6)
        drawn |= set(info["variant"])
    assert drawn == {-1, 3, 41}


def test_a_split_names_its_variants():
    env = gym.make("mtil/Pendulum-v0", variants="validation")
    assert {env.reset(seed=seed)[1]["variant"] for seed in range(60)} == set(range(24, 30))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"variants": "train"}, "one of .'source'"),
        ({"variants": []}, "a list of variants"),
        ({"variants": [1, -1]}, "variant must be an integer"),
        ({"variants": [1], "variant": 1}, "either variant"),
        ({"observe_params": True}, "needs variants"),
    ],
)
@pytest.mark.parametrize("make", [gym.make, mtil_envs.make_vec])
def test_a_bad_pool_of_variants_is_named(make, setting, cause):
    with pytest.raises(ValueError, match=cause):
        make("mtil/Pendulum-v0", **setting)


def test_attributes_come_by_slot_or_are_refused():
    envs = mtil_envs.make_vec("Pendulum", variant=[None, 3])
    assert envs.call("params") == envs.get_attr("params") == tuple(envs.params)
    for use in (lambda: envs.call("render"), lambda: envs.set_attr("params", [{}, {}])):
        with pytest.raises(AttributeError, match='vectorization_mode="sync"'):
            use()


@pytest.mark.filterwarnings("ignore:.*to get variables from other wrappers")  # 0.29 warns of its own wrappers
@pytest.mark.parametrize("env_id", IDS)
def test_gymnasiums_vector_wrappers_do_on_the_fast_path_what_they_do_on_its_own_loop(env_id):
    def results(envs):
        wrappers = gym.wrappers.vector if GYMNASIUM_1 else gym.wrappers
        envs = wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(envs)))
        envs.reset(seed=0)
        envs.action_space.seed(0)
        steps = [envs.step(envs.action_space.sample()) for _ in range(9)]
        return np.concatenate([np.ravel(part) for step in steps for part in step[:4]] + [steps[3][4]["episode"]["r"]])

    slow = gym.vector.SyncVectorEnv([lambda: gym.make(env_id, max_episode_steps=4)] * 2)
    np.testing.assert_allclose(results(mtil_envs.make_vec(env_id, 2, max_episode_steps=4)), results(slow), atol=1e-5)


@pytest.mark.skipif(GYMNASIUM_1, reason="only Gymnasium 0.29 steps in two halves")
def test_a_wrapper_that_steps_in_two_halves_gets_the_same_steps():
    plain, wrapped = mtil_envs.make_vec("Pendulum", 2), gym.vector.VectorEnvWrapper(mtil_envs.make_vec("Pendulum", 2))
    np.testing.assert_equal(wrapped.reset(seed=0), plain.reset(seed=0))
    np.testing.assert_equal(wrapped.step(np.ones((2, 1))), plain.step(np.ones((2, 1))))


@pytest.mark.parametrize("name", ["FrozenLake", "CheetahRunDiscrete", "WalkerRewired", "Tabletop"])
@pytest.mark.parametrize("vector", [False, True])
def test_an_option_of_reset_changes_the_variant_for_good_and_keeps_the_overrides(name, vector):
    def make(variant):
        first, value = next(iter(gym.make(env_id).unwrapped.params.items()))
        settings = {"variant": variant, "params": {first: value}}
        return mtil_envs.make_vec(env_id, 2, **settings) if vector else gym.make(env_id, **settings)

    def episode(env, **arguments):
        env.action_space.seed(0)
        return env.reset(**arguments), env.step(env.action_space.sample()), env.unwrapped.params

    env_id = f"mtil/{name}-v0"
    changed, fresh, twin = make(1), make(2), make(1)
    for env in (changed, twin):
        episode(env, seed=0)
    np.testing.assert_equal(episode(changed, options={"variant": 3}), episode(twin, options={"variant": 3}))
    np.testing.assert_equal(episode(changed, seed=4, options={"variant": 2}), episode(fresh, seed=4))
    np.testing.assert_equal(episode(changed), episode(fresh))
    with pytest.raises(ValueError, match="variant must be an integer"):
        changed.reset(options={"variant": -1})
    assert changed.unwrapped.params == fresh.unwrapped.params


def test_with_a_pool_the_option_takes_the_place_of_one_draw():
    env, envs = gym.make("mtil/Pendulum-v0", variants=[1]), mtil_envs.make_vec("Pendulum", 2, variants=[1])
    assert [env.reset(options={"variant": 7})[1]["variant"], env.reset()[1]["variant"]] == [7, 1]
    assert envs.reset(options={"variant": [7, None]})[1]["variant"].tolist() == [7, -1]
    assert envs.reset()[1]["variant"].tolist() == [1, 1]
