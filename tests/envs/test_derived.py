"""Ids whose experts follow from others: hidden goals with one teacher, and transforms of any id."""

import math
import pickle
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from dm_control.utils.rewards import tolerance

import mtil_envs
from mtil_envs import demonstrations, load_expert, register_rewired, register_sensors
from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.demos import collect
from mtil_envs.experts import grading
from mtil_envs.families import cheetah_goal, reacher_goal, sensors
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import episode_returns, start_seeds

pytestmark = pytest.mark.usefixtures("forget_own_families")
NEW = ["CheetahGoal", "ReacherGoal", "WalkerRewired", "WalkerSensors"]


def params(name, variant):
    return lookup(name).family.params(variant)


def test_the_rewards_are_those_worked_out_on_paper():
    pace = 0.5 * (1 - 2 / 6) + 0.5 * tolerance(2, margin=1.5)
    assert cheetah_goal.reward(1, 0.3, 3, 0.1) == pytest.approx(pace * (0.4 + 0.6 * tolerance(0.2, margin=0.35)))
    assert (cheetah_goal.reward(3, 0, 3, 0), cheetah_goal.reward(3, -1.21, 3, 0)) == (1, 0)
    assert reacher_goal.reward(np.array([0, 0.05, 0.3])) == pytest.approx([1, 0.225 + 0.7 / math.e, 0])


@pytest.mark.parametrize("name", NEW[:2])
def test_a_goal_changes_the_reward_and_nothing_that_is_seen(name):
    envs = mtil_envs.make_vec(name, variant=[1, 2])
    envs.reset(seed=[7, 7])
    for _ in range(20):
        observations, rewards, *_ = envs.step(np.full(envs.action_space.shape, 0.3))
    np.testing.assert_array_equal(*observations)
    assert rewards[0] != rewards[1]


def test_the_cheetah_with_a_goal_moves_as_the_stock_one():
    ours, stock = gym.make("mtil/CheetahGoal-v0", variant=5), gym.make("mtil/CheetahRun-v0")
    np.testing.assert_array_equal(ours.reset(seed=1)[0], stock.reset(seed=1)[0])
    np.testing.assert_array_equal(ours.step(np.ones(6))[0], stock.step(np.ones(6))[0])


def test_the_reachers_fingertip_is_where_its_angles_put_it_and_goals_lie_on_the_ring():
    sines, cosines, _, tip = np.split(gym.make("mtil/ReacherGoal-v0").reset(seed=3)[0], 4)
    shoulder, wrist = cosines + 1j * sines
    assert complex(*tip) == pytest.approx(0.12 * shoulder * (1 + wrist), abs=1e-6)
    radii = [math.hypot(*params("ReacherGoal", variant).values()) for variant in range(272)]
    assert 0.06 <= min(radii) < 0.07 < 0.19 < max(radii) <= 0.2


@pytest.mark.parametrize("name", NEW[:2])
def test_an_expert_is_the_teacher_that_is_told_the_goal(name):
    observations, goal = demonstrations(name, 1, 50).observations, list(params(name, 10**9).values())
    told = load_expert(f"{name}Teacher")(np.c_[observations, np.tile(goal, (50, 1))])
    np.testing.assert_allclose(load_expert(name, 10**9)(observations), told, atol=1e-4)


@pytest.mark.pinned_only
@pytest.mark.parametrize(("name", "gate"), [("CheetahGoal", 0.8), ("ReacherGoal", 0.7)])
def test_the_teacher_meets_its_gate_on_each_of_the_forty_variants(name, gate):
    definition = lookup(name)
    for variant in range(40):
        returns = episode_returns(definition, variant, load_expert(name, variant), start_seeds(definition, variant))
        assert returns.mean() / definition.family.horizon >= gate, variant


def test_reference_returns_are_computed_once_when_first_asked_for(monkeypatch):
    calls, real = [], grading.random_returns
    monkeypatch.setattr(grading, "random_returns", lambda *given: calls.append(1) or real(*given))
    expert = pickle.loads(pickle.dumps(load_expert("ReacherGoal", 54321)))
    expert(np.zeros(8))
    assert not calls
    definition = lookup("ReacherGoal")
    returns = episode_returns(definition, 54321, expert, start_seeds(definition, 54321)[:5])
    assert expert.normalize(returns) == pytest.approx(1, abs=1e-4)
    assert pickle.loads(pickle.dumps(expert)).random_return < expert.expert_return / 2
    assert len(calls) == 1


def test_a_wire_names_the_action_that_drives_a_motor():
    wiring = dict(zip([f"wire_{i}" for i in range(1, 7)], [2, -3, 1, 4, 6, -5], strict=True))
    ours, body = gym.make("mtil/WalkerRewired-v0", params=wiring), gym.make("mtil/WalkerWalk-v0")
    np.testing.assert_array_equal(ours.reset(seed=1)[0], body.reset(seed=1)[0])
    np.testing.assert_equal(ours.step(np.arange(1, 7) / 10), body.step(np.array([2, -3, 1, 4, 6, -5]) / 10))


def test_the_sensors_are_standardised_turned_shifted_and_scaled_back():
    units = load_expert("WalkerWalk").normalizer
    mean, deviation = np.array([sensors.WALKER_MEAN, sensors.WALKER_DEVIATION])
    np.testing.assert_allclose([mean, deviation], [units.mean, units.std], atol=5e-4)
    values = np.array(list(params("WalkerSensors", 45).values())[14:]).reshape(25, 24)
    assert not np.any(values * 2**20 % 1)
    np.testing.assert_allclose(values[:24] @ values[:24].T, np.eye(24), atol=1e-5)
    # The mean square of a turn's angles is 2 x 0.4^2 x 23 / 24.
    assert np.mean(np.angle(np.linalg.eigvals(values[:24])) ** 2) == pytest.approx(0.31, rel=0.25)
    body = gym.make("mtil/WalkerWalk-v0", variant=45 % 24).reset(seed=2)[0]
    expected = ((body - mean) / deviation @ values[:24] + values[24]) * deviation + mean
    np.testing.assert_allclose(gym.make("mtil/WalkerSensors-v0", variant=45).reset(seed=2)[0], expected, atol=1e-5)


def same_episodes(name, variant, base, body, steps=5):
    """Whether each id's own expert earns the same at each step."""
    rewards = []
    for env_id, k in ((name, variant), (base, body)):
        env, expert = gym.make(lookup(env_id).id, variant=k), load_expert(env_id, k)
        observation, _ = env.reset(seed=3)
        for _ in range(steps):
            observation, reward, *_ = env.step(expert(observation))
            rewards.append(reward)
    assert any(rewards)
    np.testing.assert_allclose(rewards[:steps], rewards[steps:], atol=1e-3)


@pytest.mark.parametrize(("variant", "body"), [(None, None), (39, 39), (40, 16), (271, 7)])
@pytest.mark.parametrize("name", NEW[2:])
def test_a_transformed_walker_has_a_shipped_body_with_its_expert_and_start_states(name, variant, body):
    same_episodes(name, variant, "WalkerWalk", body)
    assert start_seeds(lookup(name), variant) == start_seeds(lookup("WalkerWalk"), body)
    assert load_expert(name, variant).expert_return == load_expert("WalkerWalk", body).expert_return


@pytest.mark.parametrize("base", ["FrozenLake", "Pendulum", "PendulumDiscrete", "ReacherGoal"])
def test_the_transforms_fit_other_ids_and_each_other(base):
    both = register_sensors("Both", register_rewired("Wired", base), deviation=2)
    for name in ("Wired", both):
        same_episodes(name, 42, base, 18, steps=100)
        assert load_expert(name, 42).expert_return == load_expert(base, 18).expert_return


def test_a_labs_family_is_rewired_about_the_middle_of_its_bounds():
    class Lopsided(runpy.run_path(Path(__file__).parents[2] / "examples" / "puck.py")["Puck"]):
        action_space = gym.spaces.Box(np.float32([0, -1]), np.float32([2, 3]))

    mtil_envs.register_family("Lopsided", Lopsided, {"speed": (0.1, 0.3), "wind": (-1, 1)}, horizon=5)
    env = gym.make(register_rewired("Wired", "Lopsided"), params={"wire_1": -2, "wire_2": 1})
    start = env.reset(seed=0)[0]
    np.testing.assert_allclose(env.step([2, 2])[0] - start, 0.2 * np.array([0.5, 3]), atol=1e-6)


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda: gym.make("mtil/WalkerRewired-v0", params={"wire_1": -2}), "no permutation: no wire takes action 1"),
        (lambda: gym.make("mtil/WalkerRewired-v0", params={"wire_3": 0}), "no permutation"),
        (lambda: gym.make("mtil/WalkerRewired-v0", params={"wire_3": 2.5}), "whole number"),
        (lambda: gym.make("mtil/WalkerSensors-v0", params={"turn_3_3": 0}), "singular"),
        (lambda: register_rewired("Again", "WalkerRewired"), "has the parameter 'wire_1' already"),
        (lambda: register_rewired("WalkerSensors", "Pendulum"), "benchmark's own ids"),
        (lambda: register_sensors("Mixed", "Pendulum", mean=[0, 1]), "or 3 of them"),
        (lambda: register_sensors("Mixed", "Pendulum", deviation=0), "above 0"),
        *((lambda name=name: load_expert(name, -1), "variant must be an integer >= 0") for name in NEW),
    ],
)
def test_bad_input_is_named(use, cause):
    with pytest.raises(ValueError, match=cause):
        use()


def test_the_sources_of_a_new_id_are_256_and_hold_no_target():
    assert set(lookup("ReacherGoal").sources) == {*range(24), *range(40, 272)}
    env = gym.make("mtil/ReacherGoal-v0", variants="source")
    assert max(env.reset(seed=seed)[1]["variant"] for seed in range(5)) >= 40


def test_the_demonstrator_is_the_expert_rounded():
    data = demonstrations("CheetahGoal", 3, 200)
    assert not np.any(data.actions * 4096 % 1)
    np.testing.assert_allclose(data.actions, load_expert("CheetahGoal", 3)(data.observations), atol=1.4e-4)


def test_a_noisy_demonstrator_records_the_true_observation_and_repeats_an_episode_alone():
    definition, expert = lookup("ReacherGoal"), load_expert("ReacherGoal", 3)
    one, three = (collect(definition, 3, expert, n, 0, Demonstrator(0.5)) for n in (100, 300))
    np.testing.assert_array_equal(one.actions, three.actions[:100])
    assert np.abs(one.actions - expert(one.observations)).mean() > 0.05
    env = gym.make(definition.id, variant=3)
    env.reset(seed=int(one.episode_seeds[0]))
    np.testing.assert_array_equal([env.step(action)[0] for action in one.actions[:-1]], one.observations[1:])


def test_the_goal_is_drawn():
    def green_columns(speed):
        with gym.make("mtil/CheetahGoal-v0", params={"speed": speed}, render_mode="rgb_array") as env:
            env.reset(seed=0)
            red, green, blue = env.render().astype(int).T
            return np.nonzero((green > red + 40) & (green > blue + 40))[0]

    assert green_columns(-4).mean() < 155 < 165 < green_columns(4).mean()
