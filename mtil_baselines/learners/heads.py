"""Losses in NumPy, and a head on frozen features that is solved outright. That is convex, and done by L-BFGS."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from mtil_baselines.learners.fit import Task, saturation_bounds
from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.scaling import mean_and_scale
from mtil_envs.experts.network import Network
from mtil_envs.spec.actions import ActionSpace

_ITERATIONS = 200
_OUTPUTS_AT_ONCE = 2**22

Loss = Callable[[np.ndarray, slice], tuple[float, np.ndarray]]  # of those rows' outputs, with its gradient in them


def stretches(rows: int, network: Network) -> list[slice]:
    """With thousands of actions, the outputs of all rows at once would not fit in memory."""
    size = max(1, _OUTPUTS_AT_ONCE // network.head_b.shape[1])
    return [slice(first, first + size) for first in range(0, rows, size)]


def solved_head(network: Network, task: Task, space: ActionSpace, learner: Learner, pull: float) -> Network:
    """The network with the one head W that has the least summed loss + pull x |W - the mean of its heads|^2."""
    features, loss_of = with_ones(network.features(task.observations)), summed_loss(task.actions, space, learner)
    mean = np.concatenate([network.head_w, network.head_b[:, None]], axis=1, dtype=float).mean(axis=0)
    unit, basis = _action_unit(task.actions, learner), np.eye(len(mean))
    if learner.standardize:  # on whitened features the search needs few steps, however small the pull
        basis = np.linalg.inv(np.linalg.cholesky(features.T @ features + pull * basis)).T

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        change = basis @ point.reshape(mean.shape)
        loss, gradient = 0.0, 2 * pull * change
        for rows in stretches(len(features), network):
            part, errors = loss_of(features[rows] @ (mean + unit * change), rows)
            loss, gradient = loss + part, gradient + unit * (features[rows].T @ errors)
        return float(loss + pull * change.ravel() @ change.ravel()), (basis.T @ gradient).ravel()

    best = minimize(objective, np.zeros(mean.size), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    head = (mean + unit * (basis @ best.x.reshape(mean.shape))).astype(np.float32)
    return replace(network, head_w=head[None, :-1], head_b=head[-1:])


def summed_loss(actions: np.ndarray, space: ActionSpace, learner: Learner) -> Loss:
    """The learner's cross-entropy or squared error, summed over samples and dimensions."""
    unit, bounds = _action_unit(actions, learner), saturation_bounds(space, learner)

    def squared_error(outputs: np.ndarray, rows: slice) -> tuple[float, np.ndarray]:
        errors = (outputs - actions[rows]) / unit
        if bounds is not None:
            errors[np.where(errors > 0, actions[rows] >= bounds[1], actions[rows] <= bounds[0])] = 0
        return np.square(errors).sum(), 2 * errors / unit

    def cross_entropy(outputs: np.ndarray, rows: slice) -> tuple[float, np.ndarray]:
        log_probabilities, taken = log_softmax(outputs, axis=1), (np.arange(len(outputs)), actions[rows])
        errors = np.exp(log_probabilities)
        errors[taken] -= 1
        return -log_probabilities[taken].sum(), errors

    return squared_error if actions.ndim > 1 else cross_entropy


def _action_unit(actions: np.ndarray, learner: Learner) -> np.ndarray | float:
    return mean_and_scale(actions.astype(float))[1] if learner.standardize and actions.ndim > 1 else 1.0


def mean_loss(outputs: np.ndarray, actions: np.ndarray, bounds: np.ndarray | None = None) -> float:
    """The KL from a deterministic expert: cross-entropy for integer actions, else the mean squared error.

    With `bounds`, the outputs are clipped to them first.
    """
    outputs = np.asarray(outputs if bounds is None else np.clip(outputs, *bounds), float)
    if actions.dtype.kind in "iu":
        return float(-log_softmax(outputs, axis=1)[np.arange(len(actions)), actions].mean())
    return float(np.square(outputs - actions).mean())


def task_loss(network: Network, task: Task, bounds: np.ndarray | None) -> float:
    """The `mean_loss` of the network's first head."""
    parts = [(task.observations[rows], task.actions[rows]) for rows in stretches(len(task.actions), network)]
    losses = [mean_loss(network.outputs(observations), actions, bounds) for observations, actions in parts]
    return float(np.average(losses, weights=[len(actions) for _, actions in parts]))


def with_ones(features: np.ndarray) -> np.ndarray:
    """So that a head's bias is one more row of its weights."""
    return np.hstack([features, np.ones((len(features), 1))])


def regression_targets(actions: np.ndarray, count: int) -> np.ndarray:
    """Continuous actions as they are, and discrete ones, of which there are `count`, one-hot."""
    return actions if actions.ndim > 1 else (actions[:, None] == np.arange(count)).astype(float)
