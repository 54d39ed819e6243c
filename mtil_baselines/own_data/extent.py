"""How far the numbers of some recordings range. A policy's limits and a target's rescaling follow from that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtil_baselines.learners.scaling import mean_and_scale, varies
from mtil_baselines.own_data.task import Task
from mtil_envs.policies.limits import NO_INPUT


class Spread(NamedTuple):
    """Each has an entry for each column. The scale is the one by which the baselines standardise it."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray) -> "Spread":
        table = table.astype(float)
        return cls(table.min(axis=0), table.max(axis=0), *mean_and_scale(table))

    @property
    def varies(self) -> np.ndarray:
        return varies(np.stack([self.low, self.high]))

    @property
    def deviation(self) -> np.ndarray:
        return self.scale * self.varies


NO_SPREAD = Spread(*np.zeros((4, 0)))


@dataclass(frozen=True, eq=False)
class Extent:
    """`largest_steps` has each output's largest change from one step to the next.

    Those and `outputs` are empty for discrete actions, and for a prior that did not record them.
    """

    inputs: Spread
    outputs: Spread
    largest_steps: np.ndarray

    @classmethod
    def of(cls, tasks: Sequence[Task]) -> "Extent":
        inputs = Spread.of(np.concatenate([task.observations for task in tasks]))
        if tasks[0].actions.ndim == 1:
            return cls(inputs, NO_SPREAD, np.zeros(0))
        outputs = Spread.of(np.concatenate([task.actions for task in tasks]))
        return cls(inputs, outputs, np.max([_largest_steps(task) for task in tasks], axis=0))

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"extent/{name}": np.array(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Extent":
        return cls(Spread(*arrays["extent/inputs"]), Spread(*arrays["extent/outputs"]), arrays["extent/largest_steps"])


def _largest_steps(task: Task) -> np.ndarray:
    """A position that is the same throughout each episode has had just one step: that from the joint to it."""
    later, starts = task.later_steps, task.episode_starts
    if not len(later):
        return np.full(task.actions.shape[1], np.inf)
    steps = np.abs(np.subtract(task.actions[later], task.actions[later - 1], dtype=float)).max(axis=0)
    if not len(task.positions):
        return steps
    first_steps = np.abs(task.actions[starts] - task.observations[starts][:, task.positions]).max(axis=0)
    return np.where((steps == 0) & (task.positions != NO_INPUT), first_steps, steps)
