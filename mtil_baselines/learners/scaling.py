"""Standardised inputs and actions, and the same network on raw ones."""

from dataclasses import dataclass, field, replace

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.fit import Examples, Fit
from mtil_envs.policies.network import Network

_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 2 * np.finfo(np.float32).eps, 1e-12


def varies(columns: np.ndarray) -> np.ndarray:
    """Whether each column varies by more than rounding errors do, such as those around a value that should be 0."""
    low, high = columns.min(axis=0), columns.max(axis=0)
    return high - low > np.maximum(_RELATIVE_ROUNDING * np.maximum(-low, high), _ABSOLUTE_ROUNDING)


def mean_and_scale(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scale is the standard deviation, and at least a tenth of the range, or a rare one-hot would blow up."""
    scale = np.maximum(columns.std(axis=0), np.ptp(columns, axis=0) / 10)
    return columns.mean(axis=0), np.where(varies(columns), scale, 1)


def fold_normalizer(
    weights: np.ndarray, bias: np.ndarray, mean: np.ndarray, std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The layer that does on raw inputs what the given one does on (input - mean) / std."""
    return weights / std[:, None], bias - (mean / std) @ weights


@dataclass(frozen=True, eq=False)
class Scaling:
    """The means and scales that standardise some data. Discrete actions are left as they are."""

    input_mean: np.ndarray
    input_scale: np.ndarray
    action_mean: np.ndarray = field(default_factory=lambda: np.zeros(1))
    action_scale: np.ndarray = field(default_factory=lambda: np.ones(1))

    @classmethod
    def of(cls, data: Examples) -> "Scaling":
        actions = () if data.discrete else mean_and_scale(data.actions.astype(float))
        return cls(*mean_and_scale(data.observations.astype(float)), *actions)

    def raw_network(self, network: Network) -> Network:
        """Fold the scaling into a network for standardised data, so that it takes and gives raw numbers."""
        w1, b1 = fold_normalizer(network.w1, network.b1, self.input_mean, self.input_scale)
        head_w, head_b = network.head_w * self.action_scale, network.head_b * self.action_scale + self.action_mean
        return Network(*(array.astype(np.float32) for array in (w1, b1, network.w2, network.b2, head_w, head_b)))

    def standard_examples(self, data: Examples) -> Examples:
        inputs = ((data.observations - self.input_mean) / self.input_scale).astype(np.float32)
        return Examples(inputs, data.actions if data.discrete else self._standard_actions(data.actions))

    def standard_fit(self, fit: Fit) -> Fit:
        """The same fit on standardised data, from a network that does there what the fit's own does on raw data."""
        inputs = -self.input_mean / self.input_scale, 1 / self.input_scale
        inverse = Scaling(*inputs, -self.action_mean / self.action_scale, 1 / self.action_scale)
        tasks = [self.standard_examples(task) for task in fit.tasks]
        bounds = None if fit.bounds is None else self._standard_actions(fit.bounds)
        return replace(fit, tasks=tasks, start=inverse.raw_network(fit.start), bounds=bounds)

    def _standard_actions(self, actions: np.ndarray) -> np.ndarray:
        return ((actions - self.action_mean) / self.action_scale).astype(np.float32)


def scaled_for(fresh: Network, data: Examples, observation_space: spaces.Box) -> Network:
    """Scale initial weights to suit the data's units.

    A constant column has no deviation to tell its unit. A constant input is scaled by the width of its space, and is
    ignored if that is zero or infinite. The output for a constant action starts at that action.
    """
    width = observation_space.high.astype(float) - observation_space.low
    w1 = fresh.w1 / np.where(varies(data.observations), 1, np.where(width > 0, width, np.inf))[:, None]
    kept = data.discrete or varies(data.actions)
    return Scaling.of(data).raw_network(replace(fresh, w1=w1, head_w=fresh.head_w * kept, head_b=fresh.head_b * kept))
