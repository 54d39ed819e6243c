"""Losses in NumPy, and the best head on frozen features. That is a convex problem, which L-BFGS solves."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from gymnasium import spaces
from scipy.optimize import minimize
from scipy.special import log_softmax

from mtil_baselines.learners.fit import examples_of, saturation_bounds
from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.scaling import mean_and_scale
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.spec.actions import ActionSpace

_ITERATIONS = 200
_OUTPUTS_AT_ONCE = 2**22


def row_blocks(rows: int, network: Network) -> list[slice]:
    """Blocks of rows whose outputs fit in memory, even with thousands of discrete actions."""
    size = max(1, _OUTPUTS_AT_ONCE // network.head_b.shape[1])
    return [slice(first, first + size) for first in range(0, rows, size)]


def solved_head(network: Network, task: Demonstrations, learner: Learner, pull: float) -> Network:
    """The network with the one head W that has the least summed loss + pull x |W - the mean of its heads|^2."""
    examples = examples_of(task)
    features = with_ones(network.features(examples.observations))
    loss_of = summed_loss(task, learner)
    mean = np.concatenate([network.head_w, network.head_b[:, None]], axis=1, dtype=float).mean(axis=0)
    scale = _action_scale(examples.actions, learner)
    basis = np.eye(len(mean))
    if learner.standardize:  # on whitened features the search needs few steps, however small the pull
        basis = np.linalg.inv(np.linalg.cholesky(features.T @ features + pull * basis)).T

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        change = basis @ point.reshape(mean.shape)
        loss, gradient = 0.0, 2 * pull * change
        for rows in row_blocks(len(features), network):
            part, errors = loss_of(features[rows] @ (mean + scale * change), rows)
            loss, gradient = loss + part, gradient + scale * (features[rows].T @ errors)
        return float(loss + pull * change.ravel() @ change.ravel()), (basis.T @ gradient).ravel()

    best = minimize(objective, np.zeros(mean.size), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    head = (mean + scale * (basis @ best.x.reshape(mean.shape))).astype(np.float32)
    return replace(network, head_w=head[None, :-1], head_b=head[-1:])


def summed_loss(task: Demonstrations, learner: Learner) -> Callable[[np.ndarray, slice], tuple[float, np.ndarray]]:
    """A function from the outputs on some of the task's rows to their summed loss, and its gradient in the outputs."""
    actions = examples_of(task).actions
    scale, bounds = _action_scale(actions, learner), saturation_bounds(task.action_space, learner)

    def squared_error(outputs: np.ndarray, rows: slice) -> tuple[float, np.ndarray]:
        errors = (outputs - actions[rows]) / scale
        if bounds is not None:
            errors[np.where(errors > 0, actions[rows] >= bounds[1], actions[rows] <= bounds[0])] = 0
        return np.square(errors).sum(), 2 * errors / scale

    def cross_entropy(outputs: np.ndarray, rows: slice) -> tuple[float, np.ndarray]:
        log_probabilities, taken = log_softmax(outputs, axis=1), (np.arange(len(outputs)), actions[rows])
        errors = np.exp(log_probabilities)
        errors[taken] -= 1
        return -log_probabilities[taken].sum(), errors

    return squared_error if actions.ndim > 1 else cross_entropy


def _action_scale(actions: np.ndarray, learner: Learner) -> np.ndarray | float:
    return mean_and_scale(actions.astype(float))[1] if learner.standardize and actions.ndim > 1 else 1.0


def mean_loss(outputs: np.ndarray, actions: np.ndarray, bounds: np.ndarray | None = None) -> float:
    """The KL from a deterministic expert: cross-entropy for integer actions, else the mean squared error.

    With `bounds`, the outputs are clipped to them first.
    """
    outputs = np.asarray(outputs if bounds is None else np.clip(outputs, *bounds), float)
    if actions.dtype.kind in "iu":
        return float(-log_softmax(outputs, axis=1)[np.arange(len(actions)), actions].mean())
    return float(np.square(outputs - actions).mean())


def task_loss(network: Network, task: Demonstrations, learner: Learner) -> float:
    """The `mean_loss` of the network's first head on a task."""
    data, bounds = examples_of(task), saturation_bounds(task.action_space, learner)
    blocks = row_blocks(len(task), network)
    losses = [mean_loss(network.outputs(data.observations[rows]), data.actions[rows], bounds) for rows in blocks]
    return float(np.average(losses, weights=[len(data.actions[rows]) for rows in blocks]))


def with_ones(features: np.ndarray) -> np.ndarray:
    """Append a column of ones, so that a head's bias is one more row of its weights."""
    return np.hstack([features, np.ones((len(features), 1))])


def regression_targets(actions: np.ndarray, space: ActionSpace) -> np.ndarray:
    """Continuous actions as they are, or the one-hots of discrete ones that count from 0."""
    return (actions[:, None] == np.arange(space.n)).astype(float) if isinstance(space, spaces.Discrete) else actions
