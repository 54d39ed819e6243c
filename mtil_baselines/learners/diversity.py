"""Estimates of transfer, the paper's five and two of ours, as pure functions on arrays. An undefined one is NaN."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.special import log_softmax, logsumexp

from mtil_baselines.learners.heads import with_ones
from mtil_baselines.learners.scaling import varies

_RIDGE, _FOLDS, _CLASSES_AT_ONCE = 1e-3, 5, 64
_SOURCE_STRIDE, _TARGET_STATES = 8, 500


def mean_bhattacharyya(logits: np.ndarray, expert_logits: np.ndarray) -> float:
    """The mean over samples of -ln sum_a sqrt(p(a) q(a)), for the two softmaxes."""
    log_p, log_q = (log_softmax(np.asarray(each, float), axis=1) for each in (logits, expert_logits))
    return float(-logsumexp((log_p + log_q) / 2, axis=1).mean())


def approx_kl(source_losses: ArrayLike, target_losses: ArrayLike) -> float:
    """Equation 6: the heads' mean loss on their own sources, over the least loss of a head on the target."""
    return _mean_over_least(source_losses, target_losses)


def bhattacharyya(source_distances: ArrayLike, target_distances: ArrayLike) -> float:
    """Equation 6 with `mean_bhattacharyya` in place of the loss."""
    return _mean_over_least(source_distances, target_distances)


def l2(source_params: ArrayLike, target_params: ArrayLike) -> float:
    """mean_t |e - e_t| / min_t |e - e_t|, with a row of parameters e_t for each source."""
    distances = np.linalg.norm(np.subtract(target_params, source_params), axis=1)
    return _mean_over_least(distances, distances)


def data_performance(source_rewards: ArrayLike, target_reward: float) -> float:
    """mean_t (r - r_t) / min_t (r - r_t), with the mean reward r_t of each source's data."""
    leads = np.subtract(target_reward, source_rewards)
    return _mean_over_least(leads, leads)


def l2_representation_norm(encoder: Sequence[np.ndarray], expert_encoder: Sequence[np.ndarray]) -> float:
    """1 / the Euclidean distance between two encoders' parameters."""
    pairs = zip(encoder, expert_encoder, strict=True)
    distance = np.sqrt(sum(np.square(ours - theirs, dtype=float).sum() for ours, theirs in pairs))
    return _mean_over_least([1.0], [distance])


def ridge_fit(features: np.ndarray, actions: np.ndarray) -> float:
    """Minus the held-out mean squared error of a ridge head on the target's features.

    The folds are blocks of consecutive steps, since a step is nearly a copy of its neighbours.
    """
    if len(features) < _FOLDS:
        return float("nan")
    x = with_ones(features)
    if actions.ndim > 1:
        return -_held_out_squares(x, actions) / actions.size
    classes = np.arange(actions.max() + 1)  # the one-hots of thousands of them would not fit in memory at once
    blocks = np.split(classes, range(_CLASSES_AT_ONCE, len(classes), _CLASSES_AT_ONCE))
    return -sum(_held_out_squares(x, (actions[:, None] == block).astype(float)) for block in blocks) / actions.size


def _held_out_squares(x: np.ndarray, y: np.ndarray) -> float:
    gram, cross, squares = x.T @ x, x.T @ y, 0.0
    for held_x, held_y in zip(np.array_split(x, _FOLDS), np.array_split(y, _FOLDS), strict=True):
        penalty = _RIDGE * (len(x) - len(held_x)) * np.eye(len(gram))
        head = np.linalg.solve(gram - held_x.T @ held_x + penalty, cross - held_x.T @ held_y)
        squares += np.square(held_x @ head - held_y).sum()
    return float(squares)


def thinned_states(sources: Sequence[np.ndarray]) -> np.ndarray:
    """The source states that `state_overlap` looks at."""
    return np.concatenate([observations[::_SOURCE_STRIDE] for observations in sources])


def state_overlap(source_states: np.ndarray, target_states: np.ndarray) -> float:
    """Minus the mean distance from a target state to the nearest source state, in the target's standard deviations."""
    scale = np.where(varies(target_states), target_states.std(axis=0), 1)
    queries = target_states[:: 1 + (len(target_states) - 1) // _TARGET_STATES]
    return -float(KDTree(source_states / scale).query(queries / scale)[0].mean())


def _mean_over_least(numerators: ArrayLike, denominators: ArrayLike) -> float:
    least = float(np.min(denominators))
    return float(np.asarray(numerators).mean()) / least if least else float("nan")
