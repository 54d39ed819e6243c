"""The lake's moves, and exact returns by dynamic programming."""

from collections.abc import Sequence

import numpy as np

from mtil_envs.spec.definition import Act, Definition
from mtil_envs.spec.simulator import Params

SIDE = 8
CELLS = SIDE * SIDE
LEFT, DOWN, RIGHT, UP, STAY = range(5)

_rows, _columns = np.divmod(np.arange(CELLS), SIDE)
# NEIGHBOUR[direction, cell] is where a move ends. Walls block.
NEIGHBOUR = np.array(
    [
        np.clip(_rows + down, 0, SIDE - 1) * SIDE + np.clip(_columns + right, 0, SIDE - 1)
        for down, right in ((0, -1), (1, 0), (0, 1), (-1, 0), (0, 0))
    ]
)
# DIRECTION[action] is where it goes as intended, after a clockwise slip, and after the other slip.
DIRECTION = np.array([[move, (move - 1) % 4, (move + 1) % 4] for move in (LEFT, DOWN, RIGHT, UP)] + [[STAY] * 3])


def encode(cells: np.ndarray, goals: np.ndarray | float) -> np.ndarray:
    observations = np.zeros((len(cells), CELLS + 1), np.float32)
    observations[np.arange(len(cells)), cells] = 1
    observations[:, CELLS] = goals / CELLS
    return observations


def exact_return(params: Params, horizon: int, actions: np.ndarray | None = None) -> float:
    """The expected return of taking `actions[cell]` in each cell or, with None, the optimum."""
    intended, clockwise = params["p_intended"], params["p_clockwise"]
    chances = np.array([intended, clockwise, 1 - intended - clockwise])
    rewards = np.arange(CELLS) == params["goal"]
    values = np.zeros(CELLS)
    for _ in range(horizon):
        action_values = chances @ (rewards + values)[NEIGHBOUR[DIRECTION]]
        values = action_values.max(axis=0) if actions is None else action_values[actions, np.arange(CELLS)]
    return float(values[int(params["start"])])


class LakeOracle:
    """Grades a policy by its exact expected return, as a share of the optimum."""

    def __init__(self, definition: Definition, variant: int | None) -> None:
        self._params, self._horizon = definition.family.params(variant), definition.family.horizon

    def __call__(self, policy: Act, seeds: Sequence[int], returns: np.ndarray) -> float:
        actions = policy(encode(np.arange(CELLS), self._params["goal"]))
        return exact_return(self._params, self._horizon, actions) / exact_return(self._params, self._horizon)
