"""How well an estimate predicts the normalised return, within each number of source tasks."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.benchmark.statistics import Interval, Jackknife

COEFFICIENTS = ("Pearson", "Spearman", "Kendall")
MEAN = "mean"

Correlation = Interval | str  # or why there is none


def weighted_correlations(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Pearson, Spearman and Kendall's tau-b, for each row of weights, which counts how often each point is taken."""

    def pearson(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = (v - (weights * v).sum(1, keepdims=True) / weights.sum(1, keepdims=True) for v in (a, b))
        return (weights * a * b).sum(1) / np.sqrt((weights * a * a).sum(1) * (weights * b * b).sum(1))

    def over_pairs(values: np.ndarray) -> np.ndarray:
        return ((weights @ values) * weights).sum(1)

    order_x, order_y = np.sign(x - x[:, None]), np.sign(y - y[:, None])
    with np.errstate(invalid="ignore", divide="ignore"):  # what is left can be constant
        kendall = over_pairs(order_x * order_y) / np.sqrt(over_pairs(np.abs(order_x)) * over_pairs(np.abs(order_y)))
        # Points below minus points above is the mid-rank, up to scale.
        return np.array([pearson(x, y), pearson(weights @ order_x, weights @ order_y), kendall])


def correlate(scores: pd.DataFrame, estimate: str) -> dict[tuple[int | str, str], Correlation]:
    """Each coefficient at each T, and its `MEAN` over the T that have one. `scores` holds one id, method and M."""
    scores = scores.dropna(subset="normalized_return")
    if scores.empty:
        return {(MEAN, name): "undefined" for name in COEFFICIENTS}
    jackknife = Jackknife(scores["seed"], scores["target"])
    x, y = scores.reindex(columns=[estimate, "normalized_return"]).to_numpy(float).T
    by_count: dict[int | str, np.ndarray | str] = {}
    for count in sorted(set(scores["T"])):
        rows = (scores["T"].to_numpy() == count) & np.isfinite(x) & np.isfinite(y)
        if rows.any() and min(np.ptp(x[rows]), np.ptp(y[rows])) > 0:
            by_count[count] = weighted_correlations(x[rows], y[rows], jackknife.weights[:, rows])
        else:
            by_count[count] = "constant" if rows.any() else "undefined"
    defined = [each for each in by_count.values() if not isinstance(each, str)]
    reason = min((each for each in by_count.values() if isinstance(each, str)), default="undefined")
    by_count[MEAN] = np.mean(defined, axis=0) if defined else reason
    return {
        (count, name): each if isinstance(each, str) else _clipped(jackknife.interval(each[index]))
        for count, each in by_count.items()
        for index, name in enumerate(COEFFICIENTS)
    }


def _clipped(correlation: Interval) -> Interval:
    value, low, high = np.clip([correlation.value, correlation.low, correlation.high], -1, 1).tolist()
    return replace(correlation, value=value, low=low, high=high)


def scatter_figure(scores: pd.DataFrame, estimates: Mapping[str, str], title: str) -> Figure:
    """A row for each T and a column for each estimate, scaled to [0, 1] in each panel."""
    groups = scores.groupby("T")
    width, height = max(5, 1.6 * len(estimates) + 0.8), 1.2 * len(groups) + 1.2
    figure = Figure(figsize=(width, height))
    # The panels are places on one pair of axes: dozens of real ones take seconds.
    axes = figure.add_axes((0.9 / width, 0.5 / height, 1 - 1 / width, 1 - 1.15 / height), frameon=False)
    low, high = min(0, scores["normalized_return"].min()) - 0.1, max(1, scores["normalized_return"].max()) + 0.1
    points = [np.empty((2, 0))]
    ticks: dict[float, str] = {}
    for row, (count, group) in enumerate(groups):
        heights = (np.r_[0, 1, group["normalized_return"]] - low) / (high - low) * 0.9 - row
        ticks |= {heights[0]: "0", heights[1]: "1"}
        axes.text(-0.18, 0.45 - row, f"T = {count}", rotation=90, ha="center", va="center")
        for place, column in enumerate(estimates):
            values = group.reindex(columns=[column])[column]
            if values.nunique() > 1:
                scaled = (values - values.min()) / (values.max() - values.min())
                points.append(np.array([place + 0.05 + 0.8 * scaled, heights[2:]]))
            else:
                note = "constant" if values.nunique() else "undefined"
                axes.text(place + 0.45, 0.45 - row, note, color="grey", ha="center", va="center")
    frame = np.array([[0, 0.9, 0.9, 0, 0, np.nan], [0, 0, 0.9, 0.9, 0, np.nan]])
    corners = np.ndindex(len(estimates), len(groups))
    axes.plot(*np.hstack([frame + np.c_[[place, -row]] for place, row in corners]), color="black", linewidth=0.8)
    axes.plot(*np.hstack(points), ".", markersize=4, markeredgewidth=0, alpha=0.5)
    for place, name in enumerate(estimates.values()):
        axes.text(place + 0.45, 0.95, name, ha="center", parse_math=False)
    axes.set(xticks=[], xlim=(-0.01, len(estimates) - 0.09), ylim=(0.99 - len(groups), 0.91))
    axes.set_yticks(list(ticks), ticks.values())
    figure.suptitle(title)
    figure.supxlabel("estimate, scaled to [0, 1]", fontsize="medium")
    figure.supylabel("normalised return", fontsize="medium", x=0.005)
    return figure
