"""Means with intervals."""

import numpy as np
import pandas as pd

SETTING = ["method", "T", "N", "M"]
_RESAMPLES = 2000


def mean_with_interval(table: np.ndarray) -> tuple[float, float, float]:
    """The mean of a seeds x targets table, and its 95% bootstrap interval.

    Targets that share a seed share an encoder, so whole rows and whole columns are resampled.
    """
    rng = np.random.default_rng(0)
    seeds, targets = (rng.integers(size, size=(_RESAMPLES, size)) for size in table.shape)
    low, high = np.quantile(table[seeds[:, :, None], targets[:, None, :]].mean(axis=(1, 2)), [0.025, 0.975])
    return float(table.mean()), float(low), float(high)


def summarize(scores: pd.DataFrame) -> pd.DataFrame:
    """One row per setting. Targets whose expert is too weak to score are left out."""
    rows = []
    for setting, group in scores.dropna(subset="normalized_return").groupby(SETTING):
        table = group.pivot(index="seed", columns="target", values="normalized_return").to_numpy()
        rows.append([*setting, group["return"].mean(), *mean_with_interval(table)])
    return pd.DataFrame(rows, columns=[*SETTING, "return", "normalized_return", "low", "high"])
