import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from mtil_envs import BangBang, DiscreteActions


class Echo(gym.Env):
    observation_space = action_space = spaces.Box(np.float32([-1, 0, -3]), np.float32([1, 2, 5]))

    def step(self, action):
        return action, 0.0, False, False, {}


def test_bang_bang_reads_the_first_actuator_from_the_highest_bit():
    env = BangBang(Echo())
    assert env.action_space == spaces.Discrete(8)
    assert [env.step(action)[0].tolist() for action in (0, 1, 4, 6)] == [
        [-1, 0, -3],
        [-1, 0, 5],
        [1, 0, -3],
        [1, 2, -3],
    ]


def test_a_flat_table_serves_one_actuator():
    assert DiscreteActions(gym.make("Pendulum-v1"), [-2, 0.5]).action(1).tolist() == [0.5]


@pytest.mark.parametrize(
    ("name", "index", "action"),
    [("CheetahRun", 0b100010, [1, -1, -1, -1, 1, -1]), ("WalkerWalk", 0b000001, [-1, -1, -1, -1, -1, 1])]
    + [("Pendulum", i, [a]) for i, a in enumerate([-2, -1, -1 / 2, -1 / 4, -1 / 8, 0, 1 / 8, 1 / 4, 1 / 2, 1, 2])],
)
def test_a_discrete_id_plays_its_twins_action(name, index, action):
    discrete, twin = (gym.make(f"mtil/{name}{suffix}-v0", variant=6) for suffix in ("Discrete", ""))
    discrete.reset(seed=0)
    twin.reset(seed=0)
    np.testing.assert_array_equal(discrete.step(index)[0], twin.step(np.float32(action))[0])


@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (lambda: BangBang(gym.make("CartPole-v1")), "Box action space"),
        (lambda: DiscreteActions(Echo(), [[0, 0]]), "rows of shape"),
        (lambda: DiscreteActions(Echo(), [[0, 3, 0]]), "outside"),
    ],
)
def test_a_wrapper_that_cannot_work_says_why(wrap, cause):
    with pytest.raises(ValueError, match=cause):
        wrap()
