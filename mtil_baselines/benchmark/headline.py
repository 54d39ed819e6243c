"""One number over several tasks, and the words that say what part of the suite it covers."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from mtil_baselines.benchmark.protocol import SPLITS
from mtil_baselines.benchmark.statistics import Interval, mean_with_interval
from mtil_baselines.benchmark.suite import SEEDS, TASK_NAMES

Returns = Mapping[str, pd.Series]  # of each task, normalised, by seed and target


def headline(returns: Returns, blocks: Mapping[str, str]) -> Interval:
    """The mean over tasks of each one's mean, clipped to [0, 1]. The interval's width is from unclipped scores."""
    return _around(_point(returns), returns, blocks)


def lead(first: Returns, second: Returns, blocks: Mapping[str, str]) -> Interval | None:
    """The difference of two headlines, on the seeds and targets that both have. None if a task has none."""
    gaps = {task: (first[task] - second[task]).dropna() for task in first.keys() & second.keys()}
    if first.keys() != second.keys() or not all(map(len, gaps.values())):
        return None
    ours, theirs = ({task: each[task][gaps[task].index] for task in gaps} for each in (first, second))
    return _around(_point(ours) - _point(theirs), gaps, blocks)


def _point(returns: Returns) -> float:
    return float(np.mean([np.clip(values.mean(), 0, 1) for values in returns.values()]))


def _around(value: float, returns: Returns, blocks: Mapping[str, str]) -> Interval:
    """Tasks that share their targets are summed first. Such blocks are independent, so their squared widths add."""
    grouped = defaultdict(list)
    for task, values in returns.items():
        grouped[blocks[task]].append(values - values.mean())  # centred, so that a hole in one task counts for nothing
    sums = (mean_with_interval(pd.concat(parts, axis=1).sum(axis=1)) for parts in grouped.values())
    width = math.hypot(*(each.high - each.value for each in sums)) / len(returns)
    return Interval(value, value - width, value + width)


def shortfall(scores: pd.DataFrame) -> str:
    """How one method's scores differ from the whole suite. Empty if they do not."""
    tasks, seeds, targets = (set(scores[column]) for column in ("task", "seed", "target"))
    test, ours = set(SPLITS["test"]), tasks & set(TASK_NAMES)
    lacking = len(tasks) * len(seeds) * len(targets) - len(scores.drop_duplicates(["task", "seed", "target"]))
    reasons = {
        f"{len(ours)} of {len(TASK_NAMES)} tasks": len(ours) < len(TASK_NAMES),
        f"{len(tasks - ours)} of your own": bool(tasks - ours),
        f"{len(seeds)} of {SEEDS} seeds": seeds != set(range(SEEDS)),
        f"{len(targets)} of {len(test)} targets": targets < test,
        "validation targets": not targets <= test,
        f"{lacking} scores missing": lacking > 0,
    }
    return ", ".join(reason for reason, holds in reasons.items() if holds)
