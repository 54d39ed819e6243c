"""What a file says of its steps besides their numbers: when each was taken, by whom, and how its episode went."""

import re
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from mtil_baselines.own_data.boundaries import TIME_UNITS, Mark, mark_of, words_of

STEP = np.dtype(
    [
        ("is_after_gap", bool),  # steps of its episode are missing before it
        ("is_after_pause", bool),  # idle steps were cut before it
        ("by_policy", bool),
        ("outcome", np.int8),  # of its episode
        ("task", np.int32),  # the number that a LeRobot folder gives its task
    ]
)
GAP = 1.75  # times the usual time between two steps

_LEAST_RISING_SHARE = 0.8  # of the steps, for a column to be a clock
_FEWEST_TIMED_STEPS = 5
_USUAL_SECONDS = 5e-4, 2.0  # between two steps, where a clock does not name its unit


class Outcome(IntEnum):
    UNMARKED = 0
    SUCCEEDED = 1
    NOT_SUCCEEDED = 2  # many recorders have a flag for success, and never set it
    FAILED = 3


def are_flags(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf" and bool(((values == 0) | (values == 1)).all())


def read_steps(marks: Mapping[str, np.ndarray], ends: np.ndarray) -> tuple[np.ndarray, float | None]:
    """A `STEP` for each step, and how many a second has if a clock tells."""
    lengths = np.diff(ends, prepend=0)
    steps, rate = np.zeros(ends[-1], STEP), None
    flags: dict[Mark | None, np.ndarray] = {}
    for name, values in marks.items():
        mark = mark_of(name)
        if mark is Mark.COUNTER and len(values) == len(steps) and values.dtype.kind in "iuf":
            gaps, interval = _gaps(name, values, ends)
            steps["is_after_gap"] |= gaps
            rate = rate or _rate(name, values, interval)
        elif mark and mark.is_judgement and are_flags(values) and len(values) in (len(steps), len(ends)):
            for_each_step = values if len(values) == len(steps) else values.repeat(lengths)
            flags[mark] = flags.get(mark, False) | for_each_step.astype(bool)
    if Mark.BY_PERSON in flags:
        steps["by_policy"] = ~flags[Mark.BY_PERSON]
    elif Mark.BY_POLICY in flags:
        steps["by_policy"] = flags[Mark.BY_POLICY]
    outcomes = np.full(len(ends), Outcome.NOT_SUCCEEDED if Mark.SUCCESS in flags else Outcome.UNMARKED)
    if Mark.SUCCESS in flags:
        outcomes[np.logical_or.reduceat(flags[Mark.SUCCESS], ends - lengths)] = Outcome.SUCCEEDED
    if Mark.FAILURE in flags:
        has_failed = np.logical_or.reduceat(flags[Mark.FAILURE], ends - lengths)
        has_recovered = flags[Mark.SUCCESS][ends - 1] if Mark.SUCCESS in flags else np.zeros(len(ends), bool)
        outcomes[has_failed & ~has_recovered] = Outcome.FAILED
    steps["outcome"] = outcomes.repeat(lengths)
    return steps, rate


def _gaps(name: str, clock: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Which steps do not follow the row before them, and the mean time between those that do."""
    intervals = np.diff(clock, prepend=clock[0]).astype(float)
    is_later = np.ones(len(clock), bool)
    is_later[np.append(0, ends[:-1])] = False
    if not is_later.any() or (intervals[is_later] > 0).mean() < _LEAST_RISING_SHARE:
        return np.zeros(len(clock), bool), None
    usual = np.median(intervals[is_later & (intervals > 0)])
    for episode in np.split(intervals, ends[:-1]):
        if len(episode) > _FEWEST_TIMED_STEPS and not 1 / GAP < (own := np.median(episode[1:])) / usual < GAP:
            raise ValueError(
                f"its episodes have different rates: its {name} usually moves on by {usual:.4g} a step, and in some by "
                f"{own:.4g}. Give those of each rate as a task of their own"
            )
    follows = is_later & (intervals > 0) & (intervals < GAP * usual)
    return is_later & ~follows, float(intervals[follows].mean())


def _rate(name: str, clock: np.ndarray, interval: float | None) -> float | None:
    if interval is None or re.search("step|frame", words_of(name)):
        return None
    if unit := TIME_UNITS.get(words_of(name).rpartition("_")[2]):
        interval *= unit
    elif not ((clock % 1).any() and _USUAL_SECONDS[0] <= interval <= _USUAL_SECONDS[1]):
        return None
    return float(f"{1 / interval:.4g}")
