"""Which episodes are trained on, and which are held out to measure the error."""

from dataclasses import dataclass, replace

import numpy as np

from mtil_baselines.own_data.naming import counted
from mtil_baselines.own_data.task import Task

FEWEST_SOURCE_EPISODES = 3  # of a source that holds one out
TARGET_SHARE = 0.2
MOST_MEASURED = 50  # episodes


@dataclass(frozen=True, eq=False)
class Split:
    """A task, its episodes to train on, those to measure the error on, and words for the latter."""

    whole: Task
    training: Task
    measured: Task
    description: str
    is_held_out: bool = True


def evenly_spaced(positions: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of them, from early and late in the recording alike."""
    count = min(count, len(positions))
    return positions[(2 * np.arange(count) + 1) * len(positions) // (2 * count)]


def trainable(task: Task) -> Task:
    """Without the episodes that its file keeps for validation."""
    if task.validation.all():
        raise ValueError(f"{task.name} keeps all of its episodes for validation, and none for training")
    return task.select(np.flatnonzero(~task.validation)) if task.validation.any() else task


def split_source(task: Task, share: float) -> Split:
    if task.validation.any():
        return _by_validation(task)
    if share == 0 or task.episode_count < FEWEST_SOURCE_EPISODES:
        return _nothing_held_out(task)
    count = int(np.clip(round(share * task.episode_count), 1, task.episode_count - 1))
    return _holding_out(task, evenly_spaced(np.arange(task.episode_count), count))


def split_target(task: Task, seen: np.ndarray) -> Split:
    """An episode whose checksum is in `seen` was a source, so it tells nothing about new ones."""
    assert task.checksums is not None
    unseen = np.flatnonzero(~np.isin(task.checksums, seen))
    if task.validation.any() and np.isin(np.flatnonzero(task.validation), unseen).all():
        return _by_validation(task)
    if task.validation.any() or not len(unseen):
        return _nothing_held_out(trainable(task))
    if task.episode_count == 1:
        return _holding_out_the_end(task)
    return _holding_out(task, evenly_spaced(unseen, max(1, int(TARGET_SHARE * task.episode_count))))


def _by_validation(task: Task) -> Split:
    held = np.flatnonzero(task.validation)
    return Split(task, trainable(task), task.select(held), f"the file's {counted(len(held), 'validation episode')}")


def _holding_out(task: Task, held: np.ndarray) -> Split:
    training = task.select(np.delete(np.arange(task.episode_count), held))
    return Split(task, training, task.select(held), f"{len(held)} of {task.episode_count} episodes")


def _holding_out_the_end(task: Task) -> Split:
    steps = len(task)
    cut = steps - int(TARGET_SHARE * steps)
    if cut == steps:
        return _nothing_held_out(task)
    in_two = task.cut_at(np.array([cut]))
    return replace(_holding_out(in_two, np.array([1])), description=f"the last {steps - cut} steps of the one episode")


def _nothing_held_out(task: Task) -> Split:
    measured = task.select(evenly_spaced(np.arange(task.episode_count), MOST_MEASURED))
    return Split(task, task, measured, "episodes that it was trained on", is_held_out=False)
