"""Standardised inputs and actions, and the same network on raw ones."""

from dataclasses import dataclass, replace

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.fit import Fit, Task
from mtil_envs.experts.network import Network


def mean_and_scale(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scale is the standard deviation, and at least a tenth of the range, or a rare one-hot would blow up."""
    scale = np.maximum(columns.std(axis=0), np.ptp(columns, axis=0) / 10)
    return columns.mean(axis=0), np.where(np.ptp(columns, axis=0) > 0, scale, 1)


def fold_normalizer(
    weights: np.ndarray, bias: np.ndarray, mean: np.ndarray, std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The layer that does on raw inputs what the given one does on (input - mean) / std."""
    return weights / std[:, None], bias - (mean / std) @ weights


@dataclass(frozen=True, eq=False)
class Units:
    """The means and scales of a fit's data. Discrete actions have 0 and 1."""

    input_mean: np.ndarray
    input_scale: np.ndarray
    action_mean: np.ndarray
    action_scale: np.ndarray

    @classmethod
    def of(cls, data: Task) -> "Units":
        actions = mean_and_scale(data.actions.astype(float)) if data.actions.ndim > 1 else (np.zeros(1), np.ones(1))
        return cls(*mean_and_scale(data.observations.astype(float)), *actions)

    def raw(self, network: Network) -> Network:
        """What a network in these units does, on raw observations and as raw actions."""
        w1, b1 = fold_normalizer(network.w1, network.b1, self.input_mean, self.input_scale)
        head_w, head_b = network.head_w * self.action_scale, network.head_b * self.action_scale + self.action_mean
        return Network(*(array.astype(np.float32) for array in (w1, b1, network.w2, network.b2, head_w, head_b)))

    def standard(self, network: Network) -> Network:
        """The inverse of `raw`."""
        inputs = -self.input_mean / self.input_scale, 1 / self.input_scale
        return Units(*inputs, -self.action_mean / self.action_scale, 1 / self.action_scale).raw(network)

    def task(self, task: Task) -> Task:
        inputs = ((task.observations - self.input_mean) / self.input_scale).astype(np.float32)
        return Task(inputs, task.actions if task.actions.ndim == 1 else self._actions(task.actions))

    def standardized(self, fit: Fit) -> Fit:
        """The same fit in these units."""
        bounds = None if fit.bounds is None else self._actions(fit.bounds)
        return replace(fit, tasks=list(map(self.task, fit.tasks)), start=self.standard(fit.start), bounds=bounds)

    def _actions(self, actions: np.ndarray) -> np.ndarray:
        return ((actions - self.action_mean) / self.action_scale).astype(np.float32)


def fitting_units(fresh: Network, data: Task, observation_space: spaces.Box) -> Network:
    """Initial weights that suit the data's units.

    A constant column has no deviation to tell its unit. An input then takes its space's width, so it is ignored if
    that has none. An action starts at its value.
    """
    width = observation_space.high.astype(float) - observation_space.low
    w1 = fresh.w1 / np.where(np.ptp(data.observations, axis=0) > 0, 1, np.where(width > 0, width, np.inf))[:, None]
    varies = np.ptp(data.actions, axis=0) > 0 if data.actions.ndim > 1 else True
    return Units.of(data).raw(replace(fresh, w1=w1, head_w=fresh.head_w * varies, head_b=fresh.head_b * varies))
