"""Where episodes end, from any of the ways in which files say so."""

import re
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache

import numpy as np

from mtil_baselines.own_data.naming import plain

EPISODE_WORD = "(episode|eps?|traj|trajectory|demo|demonstration|rollout|trial)"
TIME_UNITS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}  # in seconds

_FLAG_OF = "(next_|(complementary_)?infos?[_/])?(episode_)?(is_)?"


class Mark(Enum):
    """A kind of array that marks episodes or steps, with the names that it goes by."""

    ID = rf"{EPISODE_WORD}s?_?(ids?|index|indices|idx|num|number|no|nr)?"
    ENDS = rf"{EPISODE_WORD}_?ends?"  # positions, or a flag for each step
    STARTS = rf"{EPISODE_WORD}_?starts?|is_first|first|new_episode"  # likewise
    LENGTHS = rf"({EPISODE_WORD}_?|path_)(lengths?|lens?)|lengths"
    END_FLAG = r"(next_)?(is_)?(dones?|terminals?|terminated|terminations?|truncated|truncations?|timeouts?)|is_last"
    COUNTER = (
        rf"(t|times?|time_?stamps?)(_({'|'.join(TIME_UNITS)}))?"
        r"|(time_?)?steps?|(step|frame)(_?(id|index|idx|num|number))?"
    )
    SPLITS = "indices"  # imitation's positions between episodes
    SUCCESS = rf"{_FLAG_OF}(success(es|ful)?|succeeded)"
    FAILURE = rf"{_FLAG_OF}fail(ed|ures?)?"
    BY_PERSON = rf"{_FLAG_OF}((human_)?interventions?|intervened|intervening|takeover|(human|user)_acting)"
    BY_POLICY = rf"{_FLAG_OF}(policy_acting|autonomous)"

    @property
    def is_judgement(self) -> bool:
        """Whether it tells which steps are demonstrations."""
        return self in (Mark.SUCCESS, Mark.FAILURE, Mark.BY_PERSON, Mark.BY_POLICY)

    @property
    def is_within_episodes(self) -> bool:
        """Whether it says something even of a file that is one episode."""
        return self.is_judgement or self is Mark.COUNTER


def words_of(name: str) -> str:
    """The form in which marks are known: "Time (s)" is "time_s"."""
    return re.sub(r"[-._(\[]+", "_", plain(name)).rstrip(")]").removeprefix("meta/")


@lru_cache(maxsize=4096)  # each episode of a file has the same names
def mark_of(name: str) -> Mark | None:
    return next((mark for mark in Mark if re.fullmatch(mark.value, words_of(name))), None)


def is_measurement(name: str, values: np.ndarray) -> bool:
    """Whether a column that is named like an id, such as eps or trajectory, holds fractions and so is none."""
    if mark_of(name) is not Mark.ID or "episode" in plain(name):
        return False
    return values.dtype.kind == "f" and bool((values % 1).any())


def episode_ends(marks: Mapping[str, np.ndarray], steps: int, observations: int) -> np.ndarray | None:
    """One past each episode's last step, or None if nothing marks episodes. Marks that disagree are a ValueError."""
    stated: dict[str, np.ndarray] = {}
    flags: dict[str, np.ndarray] = {}
    restarts = np.zeros(0, np.int64)
    for name, values in marks.items():
        mark = mark_of(name)
        is_per_step = len(values) == steps
        if mark is Mark.ID and is_per_step:
            stated[name] = _ends_before(values[1:] != values[:-1])
        elif mark is Mark.COUNTER and is_per_step:
            restarts = np.union1d(restarts, _restarts(values))
        elif mark is Mark.SPLITS and observations == steps + len(values) + 1:
            stated[name] = _checked_ends(name, np.append(_whole_numbers(name, values), steps), steps, observations)
        elif mark is Mark.END_FLAG and (is_per_step or "indices" not in marks):  # imitation has a flag an episode
            flags[name] = _flags(name, values, steps)
        elif mark in (Mark.ENDS, Mark.STARTS, Mark.LENGTHS):
            stated[name] = _stated_ends(name, mark, _whole_numbers(name, values), steps, observations)
    flagged = np.any(list(flags.values()), axis=0) if flags else np.zeros(steps, bool)
    if not stated:
        found = np.union1d(_ends_before(flagged[:-1]), restarts)
        return found if flags or len(restarts) else None
    ends = next(iter(stated.values()))
    if any(not np.array_equal(ends, other) for other in stated.values()):
        raise ValueError(f"its {' and '.join(sorted(stated))} disagree on where episodes end")
    if all(mark_of(name) is Mark.ID for name in stated):  # two episodes in a row may have one id
        ends = np.union1d(ends, restarts)
    # Flags may miss an episode that ran out of time, and may stay set from a success to the end of its episode.
    cleared = np.flatnonzero(flagged[:-1] & ~flagged[1:]) + 1
    if not np.isin(cleared, ends).all():
        raise ValueError(f"its {next(iter(stated))} and {', '.join(flags)} disagree on where episodes end")
    return ends


def episode_order(marks: Mapping[str, np.ndarray], steps: int) -> np.ndarray | None:
    """The order of rows that brings each episode's steps together, or None if they are in order already.

    Episodes are interleaved in the log of several environments, and a table's rows may have been shuffled.
    An id also comes back when two logs are joined, but then its steps are counted from the start again.
    """
    per_step = {name: values for name, values in marks.items() if len(values) == steps}
    name = next((name for name in per_step if mark_of(name) is Mark.ID), None)
    if name is None:
        return None
    ids = per_step[name]
    run_ends = _ends_before(ids[1:] != ids[:-1])
    are_together = len(np.unique(ids[run_ends - 1])) == len(run_ends)
    counters = {each: values for each, values in per_step.items() if mark_of(each) is Mark.COUNTER}
    counters = {each: values.astype(float) for each, values in counters.items() if values.dtype.kind in "iuf"}
    # A column that is only called t may be anything, so no rows are sorted by it.
    sorting = next((values for each, values in counters.items() if words_of(each) != "t"), None)
    if are_together and (sorting is None or (np.diff(sorting)[ids[1:] == ids[:-1]] > 0).all()):
        return None
    order = np.argsort(ids, kind="stable") if sorting is None else np.lexsort((sorting, ids))
    if not counters:
        return order if len(run_ends) > steps / 2 else None
    within_episode = ids[order][1:] == ids[order][:-1]
    return order if all((np.diff(values[order])[within_episode] > 0).all() for values in counters.values()) else None


def _ends_before(next_is_first: np.ndarray) -> np.ndarray:
    """From a flag for each step but the last."""
    return np.append(np.flatnonzero(next_is_first) + 1, len(next_is_first) + 1)


def _restarts(counter: np.ndarray) -> np.ndarray:
    """Where it goes back to its first value. Unless it rises everywhere else, it does not count steps."""
    if counter.dtype.kind not in "iuf":
        return np.zeros(0, np.int64)
    restarted = counter[1:] == counter[0]
    rises = counter[1:] > counter[:-1]
    is_counter = rises.any() and (rises != restarted).all()
    return np.flatnonzero(restarted & is_counter) + 1


def _whole_numbers(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "biuf" or not (np.abs(values, dtype=float) < 2**53).all() or (values % 1).any():
        raise ValueError(f"its {name} are not whole numbers")
    return values.astype(np.int64)


def _is_flags(values: np.ndarray, steps: int) -> bool:
    return len(values) == steps and values.dtype.kind in "biuf" and bool(((values == 0) | (values == 1)).all())


def _flags(name: str, values: np.ndarray, steps: int) -> np.ndarray:
    if not _is_flags(values, steps):
        raise ValueError(f"its {name} must be a 0 or 1 for each of the {steps} actions")
    return values.astype(bool)


def _stated_ends(name: str, mark: Mark, values: np.ndarray, steps: int, observations: int) -> np.ndarray:
    if mark is Mark.LENGTHS:
        return _checked_ends(name, values.cumsum(), steps, observations)
    if _is_flags(values, steps):
        return _ends_before(values[1:] if mark is Mark.STARTS else values[:-1])
    if mark is Mark.STARTS and values[:1].tolist() == [0]:
        return _checked_ends(name, np.append(values[1:], steps), steps, observations)
    return _checked_ends(name, values if mark is Mark.ENDS else values[:0], steps, observations)


def _checked_ends(name: str, ends: np.ndarray, steps: int, observations: int) -> np.ndarray:
    if len(ends) and ends[-1] == observations == steps + len(ends):  # they count the final observations too
        ends = ends - np.arange(1, len(ends) + 1)
    if not len(ends) or ends[-1] != steps or (np.diff(ends, prepend=0) < 1).any():
        raise ValueError(f"its {name} do not divide the {steps} actions into episodes")
    return ends
