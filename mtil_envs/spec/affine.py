"""Affine maps of observations and actions that give the same bits on every processor."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Affine:
    """x @ matrix + offset, in float64. A stack of maps has one for each row of x."""

    matrix: np.ndarray
    offset: np.ndarray | float = 0.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        # A matrix product would add in an order of the processor's choosing.
        return np.multiply(x[..., None], self.matrix, dtype=float).sum(axis=-2) + self.offset


def rescaled(standard: Affine, mean: np.ndarray, scale: np.ndarray) -> Affine:
    """The map that standardises, applies `standard`, and scales back."""
    return Affine(standard.matrix / scale[:, None] * scale, standard(-mean / scale) * scale + mean)
