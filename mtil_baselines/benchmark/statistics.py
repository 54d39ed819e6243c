"""Figures with 95% intervals. Scores that share a seed share an encoder, and those that share a target its difficulty.

The jackknife gives a variance over seeds and one over targets: for a mean, their mean squares over the number of
scores. Each is widened by its own t quantile (Banerjee's interval), which covers however the two compare.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from scipy.stats import trim_mean

SETTING = ["env", "method", "T", "N", "M"]


@dataclass(frozen=True)
class Interval:
    """The ends are NaN where there is no interval: with one seed, or one target."""

    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """0 if the interval holds zero, or if there is none."""
        return int(self.low > 0) - int(self.high < 0)

    def __format__(self, spec: str) -> str:
        ends = "no interval" if math.isnan(self.low) else f"{self.low:{spec}}, {self.high:{spec}}"
        return f"{self.value:{spec}} [{ends}]"


class Jackknife:
    """`weights` has a row of ones, then a row without each seed, then a row without each target."""

    def __init__(self, seeds: pd.Series | pd.Index, targets: pd.Series | pd.Index) -> None:
        codes = [pd.factorize(labels, sort=True)[0] for labels in (seeds, targets)]
        kept = [each != np.arange(each.max() + 1)[:, None] for each in codes]
        self.weights, self._seeds = np.vstack([np.ones(len(seeds)), *kept]), len(kept[0])

    def interval(self, figures: np.ndarray) -> Interval:
        """From the figure under each row of `weights`."""
        value, squares = float(figures[0]), 0.0
        for without in np.split(figures[1:], [self._seeds]):
            freedom = len(without) - 1
            squares += stdtrit(freedom, 0.975) ** 2 * freedom * without.var() if freedom else math.nan
        return Interval(value, value - math.sqrt(squares), value + math.sqrt(squares))


def mean_with_interval(values: pd.Series) -> Interval:
    """Of values indexed by seed and target. An unfinished run leaves holes, which count for nothing."""
    values = values.dropna()
    jackknife = Jackknife(values.index.get_level_values(0), values.index.get_level_values(1))
    with np.errstate(invalid="ignore"):  # nothing is left without the only seed
        return jackknife.interval(jackknife.weights @ values.to_numpy(float) / jackknife.weights.sum(axis=1))


def paired(scores: pd.DataFrame) -> pd.Series:
    """Normalised returns by seed and target, without the targets that are too weak to score.

    A target is named with its id: variant 30 of one has nothing to do with variant 30 of another.
    """
    targets = scores["env"].astype(str).str.cat(scores["target"].astype(str), sep=" ").rename("target")
    return scores.groupby(["seed", targets])["normalized_return"].mean().dropna()


def difference(first: pd.Series, second: pd.Series) -> Interval | None:
    """Paired on the seeds and targets that both have. None if there are none."""
    gaps = (first - second).dropna()
    return mean_with_interval(gaps) if len(gaps) else None


def summarize(scores: pd.DataFrame) -> pd.DataFrame:
    """One row per setting."""
    setting = [column for column in ("task", *SETTING, "stride") if column in scores]
    scored = scores.dropna(subset="normalized_return").set_index(["seed", "target"])
    rows = [
        [*values, group["return"].mean(), *vars(mean_with_interval(group["normalized_return"])).values()]
        for values, group in scored.groupby(setting)
    ]
    return pd.DataFrame(rows, columns=[*setting, "return", "normalized_return", "low", "high"])


def interquartile_mean(values: pd.Series) -> float:
    return float(trim_mean(values, 0.25))
