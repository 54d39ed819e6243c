"""The paper's five estimates of task diversity, as pure functions on arrays. An undefined one is NaN."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, logsumexp


def mean_loss(outputs: np.ndarray, actions: np.ndarray) -> float:
    """The KL from a deterministic expert: cross-entropy for integer actions, else the mean squared error."""
    outputs = np.asarray(outputs, float)
    if actions.dtype.kind in "iu":
        return float(-log_softmax(outputs, axis=1)[np.arange(len(actions)), actions].mean())
    return float(np.square(outputs - actions).mean())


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
    squares = [
        np.square(ours - theirs, dtype=float).sum() for ours, theirs in zip(encoder, expert_encoder, strict=True)
    ]
    return _mean_over_least([1.0], [np.sqrt(sum(squares))])


def fold_normalizer(
    weights: np.ndarray, bias: np.ndarray, mean: np.ndarray, std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The layer that does on raw inputs what the given one does on (input - mean) / std."""
    return weights / std[:, None], bias - (mean / std) @ weights


def _mean_over_least(numerators: ArrayLike, denominators: ArrayLike) -> float:
    least = float(np.min(denominators))
    return float(np.asarray(numerators).mean()) / least if least else float("nan")
