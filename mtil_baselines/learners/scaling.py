"""Standardised inputs, and the same layer on raw ones."""

import numpy as np


def input_scale(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation. The latter is at least a tenth of the range, or a rare one-hot would blow up."""
    scale = np.maximum(observations.std(axis=0), np.ptp(observations, axis=0) / 10)
    return observations.mean(axis=0), np.where(np.ptp(observations, axis=0) > 0, scale, 1)


def fold_normalizer(
    weights: np.ndarray, bias: np.ndarray, mean: np.ndarray, std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The layer that does on raw inputs what the given one does on (input - mean) / std."""
    return weights / std[:, None], bias - (mean / std) @ weights
