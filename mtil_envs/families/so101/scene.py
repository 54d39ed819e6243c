"""The model of the arm at its table, and the parts of its observation by name. Lengths are in metres."""

import math
from functools import cache
from pathlib import Path

import mujoco
import numpy as np

from mtil_envs.families.so101.arm import JOINTS, Hand
from mtil_envs.families.so101.things import THINGS
from mtil_envs.families.tabletop.scene import horizontal_distance, point
from mtil_envs.spec.simulator import Params

ROLES = ("thing", "other", "distractor")  # the parameters that name the three things on the table
FIXTURES = ("bowl", "plate", "button", "drawer")
MOVING_FIXTURES, TRAVEL = FIXTURES[2:], np.array([0.01, 0.05])
OBSERVATION_SIZE = len(JOINTS) + 5 + 4 * len(ROLES) + 2 * len(FIXTURES) + len(MOVING_FIXTURES)

_BOWL_SIDES, _BOWL_RADIUS, _BOWL_DEPTH = 8, 0.054, 0.018


def things_on_the_table(params: Params) -> tuple[int, ...]:
    """Their numbers in `THINGS`. They are sorted, so that their order does not tell which one is meant."""
    return tuple(sorted(int(params[role]) for role in ROLES))


def scene_spec(things: tuple[int, ...]) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_string(Path(__file__).with_name("scene.xml").read_text("utf-8"))
    for side in range(_BOWL_SIDES):
        turn = 2 * math.pi * side / _BOWL_SIDES
        spec.body("bowl").add_geom(
            spec.find_default("fixture"),
            pos=[_BOWL_RADIUS * math.cos(turn), _BOWL_RADIUS * math.sin(turn), _BOWL_DEPTH / 2],
            size=[0.003, (_BOWL_RADIUS + 0.003) * math.tan(math.pi / _BOWL_SIDES), _BOWL_DEPTH / 2],
            euler=[0, 0, turn],
            rgba=[0.97, 0.55, 0.15, 1],
        )
    for number in things:
        THINGS[number].add_to(spec)
    return spec


@cache
def physics_model(things: tuple[int, ...]) -> mujoco.MjModel:
    """Without what only shows, it steps faster."""
    spec = scene_spec(things)
    spec.compiler.discardvisual = True
    return spec.compile()


class Scene:
    """A batch of observations. Its parts are views of them."""

    def __init__(self, observations: np.ndarray) -> None:
        self.observations = observations
        self.rows = np.arange(len(observations))
        self.readings = observations[:, :6]
        self.hand = Hand(observations[:, 6:9], observations[:, 9], observations[:, 10])
        self.things = observations[:, 11:20].reshape(-1, len(ROLES), 3)
        self.yaws = observations[:, 20:23]
        self.fixtures = observations[:, 23:31].reshape(-1, len(FIXTURES), 2)
        self.fixture_states = observations[:, 31:33]  # each as a share of its travel

    def thing(self, index: np.ndarray) -> np.ndarray:
        """The position of one thing for each row."""
        return self.things[self.rows, index]

    def fixture(self, name: str, height: np.ndarray | float) -> np.ndarray:
        """The point at this height above it."""
        x, y = self.fixtures[:, FIXTURES.index(name)].T
        return point(x, y, height)

    def state_of(self, name: str) -> np.ndarray:
        return self.fixture_states[:, MOVING_FIXTURES.index(name)]

    def holds(self, index: np.ndarray, width: np.ndarray) -> np.ndarray:
        """Whether the jaws are closed on the thing, which has this width."""
        thing, hand = self.thing(index), self.hand.position
        between_jaws = (horizontal_distance(thing, hand) < 0.025) & (np.abs(thing[:, 2] - hand[:, 2]) < 0.022)
        return between_jaws & (np.abs(self.hand.gap - width) < 0.007)
