"""Cleans the tasks that are trained on together. Each stage leaves a note on what it did."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mtil_baselines.learners.learner import check_amount
from mtil_baselines.own_data.cleaning.angles import with_continuous_angles
from mtil_baselines.own_data.cleaning.cameras import without_broken_videos
from mtil_baselines.own_data.cleaning.demonstrated import without_failures, without_steps_of_a_policy
from mtil_baselines.own_data.cleaning.idle import without_idle_steps
from mtil_baselines.own_data.cleaning.positions import with_positions
from mtil_baselines.own_data.cleaning.rates import at_one_rate
from mtil_baselines.own_data.naming import as_names, counted
from mtil_baselines.own_data.task import Task

KEEPABLE = ("idle", "failed", "policy")


@dataclass(frozen=True)
class Cleaning:
    """What a user chose, as `fit` describes it. A bad value is a ValueError."""

    keep: Collection[str] = ()
    rate: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "keep", as_names(self.keep))
        if unknown := set(self.keep) - set(KEEPABLE):
            raise ValueError(f"keep takes some of {', '.join(KEEPABLE)}; got {min(unknown)!r}")
        if self.rate is not None:
            check_amount("rate", self.rate)


def clean(tasks: Sequence[Task], cleaning: Cleaning) -> list[Task]:
    """The tasks have the same columns and action space."""
    tasks = [replace(task, checksums=_episode_checksums(task)) for task in tasks]
    if gaps := sum(int(task.starts_a_stretch.sum()) - task.episode_count for task in tasks):
        tasks[0] = tasks[0].with_notes(f"The episodes have {counted(gaps, 'gap')} in time, which nothing learns across")
    if "failed" not in cleaning.keep:
        tasks = without_failures(tasks)
    tasks = without_broken_videos(tasks)
    if "policy" not in cleaning.keep:
        tasks = without_steps_of_a_policy(tasks)
    tasks = with_continuous_angles(tasks)
    tasks = with_positions(tasks)
    tasks = at_one_rate(tasks, cleaning.rate)
    return tasks if "idle" in cleaning.keep else without_idle_steps(tasks)


def _episode_checksums(task: Task) -> np.ndarray:
    digests = [hashlib.blake2b(task.observations[rows].tobytes(), digest_size=8).digest() for rows in task.episodes()]
    return np.frombuffer(b"".join(digests), "<u8")
