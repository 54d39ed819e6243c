"""Our selector. Ridge regression on fixed random features stands in for training a network on each choice."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from mtil_baselines.diversity import regression_targets, with_ones
from mtil_baselines.methods.pooled import input_scale
from mtil_envs.data.demos import Demonstrations

_FEATURES = 192
_RIDGE = 1e-3
_STEPS = 4000  # of a task, at most


def _moments(tasks: Sequence[Demonstrations]) -> tuple[np.ndarray, np.ndarray]:
    """For each task's features x and actions y, the means of x x' and of x y'."""
    mean, scale = input_scale(np.concatenate([task.observations for task in tasks]))
    weights = np.random.default_rng(0).normal(size=(len(mean) + 1, _FEATURES)) / np.sqrt(len(mean))
    grams, crosses = [], []
    for task in tasks:
        rows = slice(None, None, 1 + (len(task) - 1) // _STEPS)
        x = with_ones(np.tanh(with_ones((task.observations[rows] - mean) / scale) @ weights))
        count = int(task.action_space.n) if isinstance(task.action_space, spaces.Discrete) else 0
        grams.append(x.T @ x / len(x))
        crosses.append(x.T @ regression_targets(task.actions[rows], count) / len(x))
    return np.array(grams), np.array(crosses)


def best_pooled_sources(sources: Sequence[Demonstrations], target: Demonstrations, count: int) -> list[int]:
    """Adds, one at a time, the source with which a policy fitted to the chosen ones fits the target best."""
    grams, crosses = _moments([*sources, target])

    def target_loss(choice: list[int]) -> float:
        """The squared error, less a constant."""
        gram = grams[choice].mean(axis=0) + _RIDGE * np.eye(_FEATURES + 1)
        head = np.linalg.solve(gram, crosses[choice].mean(axis=0))
        return float((head * (grams[-1] @ head - 2 * crosses[-1])).sum())

    chosen: list[int] = []
    for _ in range(count):
        chosen = min(([*chosen, index] for index in range(len(sources)) if index not in chosen), key=target_loss)
    return chosen
