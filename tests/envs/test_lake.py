import gymnasium as gym
import numpy as np
import pytest

import mtil_envs
from mtil_envs.families.lake_physics import exact_return

LEFT, DOWN, RIGHT, UP, STAY = range(5)


def lake(start, goal=63, p_intended=1.0, p_clockwise=0.0):
    return {"start": start, "goal": goal, "p_intended": p_intended, "p_clockwise": p_clockwise}


@pytest.mark.parametrize(
    ("action", "shares"),
    [
        (LEFT, {26: 0.6, 19: 0.3, 35: 0.1}),
        (DOWN, {35: 0.6, 26: 0.3, 28: 0.1}),
        (RIGHT, {28: 0.6, 35: 0.3, 19: 0.1}),
        (UP, {19: 0.6, 28: 0.3, 26: 0.1}),
        (STAY, {27: 1.0}),
    ],
)
def test_moves_slip_as_often_as_the_parameters_say(action, shares):
    envs = mtil_envs.make_vec("FrozenLake", 2000, params=lake(27, p_intended=0.6, p_clockwise=0.3))
    envs.reset(seed=0)
    visits = envs.step(np.full(2000, action))[0][:, :64].mean(axis=0)
    assert {cell: visits[cell] for cell in np.flatnonzero(visits)} == pytest.approx(shares, abs=0.035)


def test_walls_block_and_each_step_on_the_goal_pays():
    env = gym.make("mtil/FrozenLake-v0", params=lake(7, goal=15), render_mode="ansi")
    assert env.reset(seed=0)[0][64] == 15 / 64
    steps = [env.step(action) for action in (UP, RIGHT, DOWN, STAY, RIGHT, LEFT)]
    assert [(step[0][:64].argmax(), step[1]) for step in steps] == [(7, 0), (7, 0), (15, 1), (15, 1), (15, 1), (14, 0)]
    assert env.render() == ".......S\n......@G\n" + "........\n" * 6


def test_dynamic_programming_gives_the_returns_worked_out_on_paper():
    assert exact_return(lake(0), 200) == 187  # the 14th step is the first to end on the goal
    # From the next cell with p = 1/2: 1/2 x 2, and if it slips into the wall, another 1/2.
    assert exact_return(lake(62, p_intended=0.5, p_clockwise=0.5), 2) == 1.25
    assert exact_return(lake(0), 200, np.full(64, STAY)) == 0


def test_dynamic_programming_agrees_with_simulation():
    params, actions = lake(0, 63, 0.5, 0.2), np.where(np.arange(64) % 8 < 7, RIGHT, DOWN)
    envs = mtil_envs.make_vec("FrozenLake", 1000, params=params)
    observations, returns = envs.reset(seed=0)[0], np.zeros(1000)
    for _ in range(50):
        observations, rewards, *_ = envs.step(actions[observations[:, :64].argmax(axis=1)])
        returns += rewards
    assert returns.mean() == pytest.approx(exact_return(params, 50, actions), abs=3 * returns.std() / 1000**0.5)
