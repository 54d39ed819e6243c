"""A head on frozen features that is pulled toward the source heads. The problem is convex, and solved by L-BFGS."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network

_ITERATIONS = 200


def shrunk_head(network: Network, target: Demonstrations, pull: float) -> Network:
    """The network with the one head W that has the least summed loss + pull x |W - the mean of its heads|^2."""
    features = with_ones(network.features(target.observations))
    mean = np.concatenate([network.head_w, network.head_b[:, None]], axis=1, dtype=float).mean(axis=0)

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        loss, errors = loss_and_gradient(features @ (mean + change.reshape(mean.shape)), target.actions)
        return loss + pull * change @ change, (features.T @ errors).ravel() + 2 * pull * change

    best = minimize(objective, np.zeros(mean.size), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    head = (mean + best.x.reshape(mean.shape)).astype(np.float32)
    return replace(network, head_w=head[None, :-1], head_b=head[-1:])


def loss_and_gradient(outputs: np.ndarray, actions: np.ndarray) -> tuple[float, np.ndarray]:
    """The cross-entropy or the squared error, summed over samples and dimensions, and its gradient in the outputs."""
    if actions.ndim > 1:
        return np.square(outputs - actions).sum(), 2 * (outputs - actions)
    log_probabilities, taken = log_softmax(outputs, axis=1), (np.arange(len(actions)), actions)
    errors = np.exp(log_probabilities)
    errors[taken] -= 1
    return -log_probabilities[taken].sum(), errors


def mean_loss(outputs: np.ndarray, actions: np.ndarray) -> float:
    """The KL from a deterministic expert: cross-entropy for integer actions, else the mean squared error."""
    outputs = np.asarray(outputs, float)
    if actions.dtype.kind in "iu":
        return float(-log_softmax(outputs, axis=1)[np.arange(len(actions)), actions].mean())
    return float(np.square(outputs - actions).mean())


def with_ones(features: np.ndarray) -> np.ndarray:
    """So that a head's bias is one more row of its weights."""
    return np.hstack([features, np.ones((len(features), 1))])


def regression_targets(actions: np.ndarray, count: int) -> np.ndarray:
    """Continuous actions as they are, and discrete ones, of which there are `count`, one-hot."""
    return actions if actions.ndim > 1 else (actions[:, None] == np.arange(count)).astype(float)
