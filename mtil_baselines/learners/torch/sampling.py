"""Draws row numbers into the steps of some tasks, which are laid end to end."""

from collections.abc import Sequence

import numpy as np

from mtil_envs.data.demos import Demonstrations

_ALL_TASKS = slice(None)
_SHORTEST_SEGMENT, _LONGEST_SEGMENT = 8, 200
_SHARE_FROM_EPISODE_START = 0.5
_TARGET_BATCH, _LEAST_TARGET_BATCH = 256, 16


class Sampler:
    """Each draw has the shape (tasks, count)."""

    def __init__(self, tasks: Sequence[Demonstrations], rng: np.random.Generator) -> None:
        self._rng = rng
        self._task_sizes = np.array([[len(task)] for task in tasks])
        self._task_starts = np.cumsum(self._task_sizes)[:, None] - self._task_sizes
        lengths = np.concatenate([np.diff(task.episode_ends, prepend=0) for task in tasks])
        # These two have an entry for each step.
        self._episode_lengths = lengths.repeat(lengths)
        self._episode_starts = (np.cumsum(lengths) - lengths).repeat(lengths)

    def steps(self, count: int, tasks: np.ndarray | slice = _ALL_TASKS, earliness: float = 1.0) -> np.ndarray:
        """Steps that lie at the fraction u^earliness of an episode, for a uniform u.

        An exponent above 1 favours early steps. Late in an episode the state itself gives the task away, so a policy
        that is trained there can ignore what it is told of the task, and never learns to reach that state.
        """
        sizes = self._task_sizes[tasks]
        rows = self._task_starts[tasks] + (self._rng.random((len(sizes), count)) * sizes).astype(int)
        fractions = self._rng.random(rows.shape) ** earliness
        return self._episode_starts[rows] + (fractions * self._episode_lengths[rows]).astype(int)

    def segments(self, count: int, tasks: np.ndarray) -> np.ndarray:
        """Evenly spaced steps from one segment of an episode, which stand in for a target's few demonstrations."""
        first = self.steps(1, tasks)
        first = np.where(self._rng.random(first.shape) < _SHARE_FROM_EPISODE_START, self._episode_starts[first], first)
        length = np.exp(self._rng.uniform(np.log(_SHORTEST_SEGMENT), np.log(_LONGEST_SEGMENT), first.shape))
        length = np.minimum(length, self._episode_starts[first] + self._episode_lengths[first] - first)
        return first + ((np.arange(count) + self._rng.random(first.shape)) / count * length).astype(int)


def target_batch(rng: np.random.Generator, steps: int, candidates: int) -> np.ndarray:
    """A batch of a target's steps, repeated for each candidate that is being fitted. More candidates get fewer."""
    size = max(_LEAST_TARGET_BATCH, _TARGET_BATCH // candidates)
    return np.tile(np.arange(steps) if steps <= size else rng.choice(steps, size, replace=False), (candidates, 1))


def evenly_spaced_batch(steps: int, candidates: int) -> np.ndarray:
    """A full batch of evenly spaced steps, repeated for each candidate, on which to compare them."""
    return np.tile(np.arange(0, steps, 1 + steps // _TARGET_BATCH), (candidates, 1))
