"""An 8 x 8 slippery lake with no holes, and a varying start, goal and slip.

Observation (65): the one-hot position, then the goal's index / 64. A cell's index is 8 x row + column.
Action: LEFT, DOWN, RIGHT, UP or STAY. Move a goes as intended with p_intended, in direction (a - 1) mod 4
with p_clockwise, and in direction (a + 1) mod 4 otherwise. STAY never slips. Walls block.
Reward: 1 for each step that ends on the goal.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from mtil_envs.families.lake_physics import CELLS, DIRECTION, NEIGHBOUR, SIDE, LakeOracle, encode
from mtil_envs.sim.single import OneSlotEnv
from mtil_envs.spec.definition import Definition
from mtil_envs.spec.family import Family, Parameter
from mtil_envs.spec.recipe import Gates, Recipe, Training, table_3
from mtil_envs.spec.simulator import NumpySimulator, Params

_CELL_PIXELS = 30


def _draw_variant(_: Sequence[Parameter], uniform: Callable[[], float]) -> Params:
    start = int(uniform() * CELLS)
    goal = (start + 1 + int(uniform() * (CELLS - 1))) % CELLS
    intended = uniform()
    return {"start": start, "goal": goal, "p_intended": intended, "p_clockwise": uniform() * (1 - intended)}


def _check_chances(params: Params) -> None:
    intended, clockwise = params["p_intended"], params["p_clockwise"]
    if intended + clockwise > 1 + 1e-9:
        raise ValueError(f"p_intended + p_clockwise must be at most 1, got {intended:g} + {clockwise:g}")


class LakeSimulator(NumpySimulator):
    def __init__(self, params: Sequence[Params]) -> None:
        super().__init__(params)
        self._starts, self._goals = np.array([(p["start"], p["goal"]) for p in params]).T
        self._thresholds = np.cumsum([(p["p_intended"], p["p_clockwise"]) for p in params], axis=1)
        self._cells = self._starts.copy()

    def reset(self, slots: np.ndarray) -> None:
        self._cells[slots] = self._starts[slots]

    def scatter(self, slots: np.ndarray, rng: np.random.Generator) -> None:
        self._cells[slots] = rng.integers(CELLS, size=len(slots))

    def step(self, actions: np.ndarray) -> np.ndarray:
        draws = np.array([rng.random() for rng in self.rngs])
        slips = (draws[:, None] >= self._thresholds).sum(axis=1)
        self._cells = NEIGHBOUR[DIRECTION[actions, slips], self._cells]
        return (self._cells == self._goals).astype(float)

    def observe(self) -> np.ndarray:
        return encode(self._cells, self._goals)


class LakeEnv(OneSlotEnv):
    def _draw(self) -> np.ndarray | str:
        position = int(self._simulator.observe()[0, :CELLS].argmax())
        if self.render_mode == "ansi":
            marks = {self._params["start"]: "S", self._params["goal"]: "G", position: "@"}
            return "".join(marks.get(cell, ".") + ("\n" if cell % SIDE == SIDE - 1 else "") for cell in range(CELLS))
        colours = {self._params["start"]: "lightslategray", self._params["goal"]: "gold"}
        image = Image.new("RGB", (SIDE * _CELL_PIXELS,) * 2)
        pen = ImageDraw.Draw(image)
        for cell in range(CELLS):
            top, left = (_CELL_PIXELS * index for index in divmod(cell, SIDE))
            pen.rectangle((left, top, left + _CELL_PIXELS, top + _CELL_PIXELS), colours.get(cell, "lightblue"), "white")
            if cell == position:
                pen.circle((left + _CELL_PIXELS / 2, top + _CELL_PIXELS / 2), _CELL_PIXELS / 3, "firebrick")
        return np.array(image)


_CELL, _CHANCE = (0, CELLS - 1), (0.0, 1.0)
FAMILY = Family(
    name="frozen_lake",
    parameters=(
        Parameter("start", 0, _CELL, _CELL),
        Parameter("goal", CELLS - 1, _CELL, _CELL),
        Parameter("p_intended", 1 / 3, _CHANCE, _CHANCE),
        Parameter("p_clockwise", 1 / 3, _CHANCE, _CHANCE),
    ),
    observation_space=spaces.Box(0.0, 1.0, (CELLS + 1,), np.float32),
    action_space=spaces.Discrete(5),
    horizon=200,
    evaluation_episodes=200,
    make_env=partial(LakeEnv, fps=4),
    make_simulator=LakeSimulator,
    render_modes=("rgb_array", "ansi"),
    draw=_draw_variant,
    check_together=_check_chances,
)

# No normaliser: the goal feature is constant in training, so it would blow up on another variant.
_RECIPE = Recipe(
    steps=200_000,
    max_rounds=8,
    envs=256,
    rollout_steps=32,
    episode_steps=32,
    exploring_starts=1.0,
    epochs=3,
    learning_rate=(3e-3, 1e-3),
    gamma=0.9,
    gae_lambda=0.5,
    entropy=0.05,
    beta=0.3,
    logit_scale=0.05,
    normalize_observations=False,
)
_TRAINING = Training(
    nominal=_RECIPE,
    variant=_RECIPE,
    paper=table_3(256, beta=2e-3, normalize_observations=False),
    gates=Gates(0.95, 0.95, 0.95),
    aim=0.98,
)

DEFINITIONS = (Definition("FrozenLake", FAMILY, 500, _TRAINING, oracle=LakeOracle),)
