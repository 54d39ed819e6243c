"""Means with intervals. Targets that share a seed share an encoder, so whole seeds and whole targets are resampled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import trim_mean

SETTING = ["env", "method", "T", "N", "M"]
PAIRING = ["seed", "target"]
_RESAMPLES = 2000


@dataclass(frozen=True)
class Interval:
    """A figure, with its 95% bootstrap interval."""

    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """0 if the interval holds zero."""
        return int(self.low > 0) - int(self.high < 0)

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def resample(shape: tuple[int, ...], count: int = _RESAMPLES) -> tuple[np.ndarray, np.ndarray]:
    """An index into a seeds x targets table, which gives `count` tables like it."""
    rng = np.random.default_rng(0)
    seeds, targets = (rng.integers(size, size=(count, size)) for size in shape[:2])
    return seeds[:, :, None], targets[:, None, :]


def interval(value: float, resampled: np.ndarray) -> Interval:
    defined = resampled[np.isfinite(resampled)]
    low, high = np.quantile(defined, [0.025, 0.975]) if len(defined) else (np.nan, np.nan)
    return Interval(float(value), float(low), float(high))


def mean_with_interval(values: pd.Series) -> Interval:
    """Of values indexed by seed and target. An unfinished run leaves holes, which count for nothing."""
    table = values.unstack().to_numpy()
    index = resample(table.shape)
    sums, counts = np.nan_to_num(table)[index].sum(axis=(1, 2)), np.isfinite(table)[index].sum(axis=(1, 2))
    return interval(values.mean(), sums[counts > 0] / counts[counts > 0])


def paired(scores: pd.DataFrame) -> pd.Series:
    """Normalised returns by seed and target, without the targets that are too weak to score."""
    return scores.groupby(PAIRING)["normalized_return"].mean().dropna()


def difference(first: pd.Series, second: pd.Series) -> Interval | None:
    """Paired on the seeds and targets that both have. None if there are none."""
    gaps = (first - second).dropna()
    return mean_with_interval(gaps) if len(gaps) else None


def summarize(scores: pd.DataFrame) -> pd.DataFrame:
    """One row per setting."""
    setting = [*SETTING, "stride"] if "stride" in scores else SETTING
    rows = [
        [*values, group["return"].mean(), *vars(mean_with_interval(paired(group))).values()]
        for values, group in scores.dropna(subset="normalized_return").groupby(setting)
    ]
    return pd.DataFrame(rows, columns=[*setting, "return", "normalized_return", "low", "high"])


def interquartile_mean(values: pd.Series) -> float:
    return float(trim_mean(values, 0.25))
