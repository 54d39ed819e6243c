"""The steps of some tasks in one table, and the ways in which the baselines in torch draw rows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.fit import examples_of_tasks, pooled_examples
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.chunk_policy import ChunkScaling

_SAMPLE_NUMBERS = 2**22  # statistics are taken over as many steps as have about this many numbers
_REPLAYED_NUMBERS = 2**22
_SHORTEST_SEGMENT, _LONGEST_SEGMENT = 8, 200
_SHARE_FROM_EPISODE_START = 0.5
_TARGET_BATCH, _LEAST_TARGET_BATCH = 256, 16


@dataclass(frozen=True, eq=False)
class Episodes:
    """The episodes of some tasks, laid end to end.

    Attributes:
        observations: A row for each step.
        actions: A row for each step or, if they are discrete, a number from 0.
        ends: One past each episode's last step.
        tasks: The number of each episode's task.
        action_size: The numbers in an action, or in the one-hot of a discrete one.
    """

    observations: np.ndarray
    actions: np.ndarray
    ends: np.ndarray
    tasks: np.ndarray
    action_size: int

    @classmethod
    def of(cls, tasks: Sequence[Demonstrations]) -> "Episodes":
        examples = pooled_examples(examples_of_tasks(tasks))
        lengths = [task.episode_lengths for task in tasks]
        numbers = np.arange(len(tasks)).repeat([len(each) for each in lengths])
        ends = np.concatenate(lengths).cumsum()
        space = tasks[0].action_space
        action_size = int(space.n) if isinstance(space, spaces.Discrete) else examples.actions.shape[1]
        return cls(examples.observations, examples.actions, ends, numbers, action_size)

    def __len__(self) -> int:
        return len(self.observations)

    @property
    def discrete(self) -> bool:
        return self.actions.ndim == 1

    @property
    def classes(self) -> int:
        """How many discrete actions there are, or 0 if actions are continuous."""
        return self.action_size if self.discrete else 0

    @cached_property
    def starts(self) -> np.ndarray:
        """Each episode's first step."""
        return np.concatenate([[0], self.ends[:-1]])

    def episode_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, rows, side="right")

    def windows(self, rows: np.ndarray, history: int) -> np.ndarray:
        """The last observations at each row, newest first. An episode's first stands in for those before it."""
        starts = self.starts[self.episode_of(rows)]
        return self.observations[np.maximum(rows[:, None] - np.arange(history), starts[:, None])]

    def chunks(self, rows: np.ndarray, length: int) -> np.ndarray:
        """The actions from each row on, one-hot if discrete. An episode's last stands in for those after it."""
        lasts = self.ends[self.episode_of(rows)] - 1
        steps = np.minimum(rows[:, None] + np.arange(length), lasts[:, None])
        actions = self.actions[steps]
        return (actions[..., None] == np.arange(self.action_size)).astype(float) if self.discrete else actions

    def scaled(self, rows: np.ndarray, scaling: ChunkScaling) -> tuple[np.ndarray, np.ndarray]:
        """A network's inputs at these rows, and the outputs that it should give."""
        inputs = scaling.inputs(self.windows(rows, scaling.history))
        return inputs, scaling.outputs(inputs, self.chunks(rows, scaling.chunk))

    def redrawn(self, rows: np.ndarray, rng: np.random.Generator, earliness: float = 1.0) -> np.ndarray:
        """For each row, the step at the fraction u^earliness of its episode, for a uniform u.

        An exponent above 1 favours early steps. Late in an episode the state itself gives the task away, so a policy
        that is trained there can ignore what it is told of the task, and never learns to reach that state.
        """
        episodes, fractions = self.episode_of(rows), rng.random(rows.shape) ** earliness
        return self.starts[episodes] + (fractions * (self.ends[episodes] - self.starts[episodes])).astype(int)

    def draw(self, rng: np.random.Generator, tasks: np.ndarray, count: int, earliness: float = 1.0) -> np.ndarray:
        """So many random rows of each of these tasks, as (tasks, count)."""
        firsts, ends = self._task_edges[tasks, None], self._task_edges[tasks + 1, None]
        return self.redrawn(firsts + (rng.random((len(tasks), count)) * (ends - firsts)).astype(int), rng, earliness)

    def draw_segments(self, rng: np.random.Generator, tasks: np.ndarray, count: int) -> np.ndarray:
        """As `draw`, but evenly spaced in one segment of an episode. They stand in for a target's few steps."""
        first = self.draw(rng, tasks, 1)
        episodes = self.episode_of(first)
        first = np.where(rng.random(first.shape) < _SHARE_FROM_EPISODE_START, self.starts[episodes], first)
        length = np.exp(rng.uniform(np.log(_SHORTEST_SEGMENT), np.log(_LONGEST_SEGMENT), first.shape))
        length = np.minimum(length, self.ends[episodes] - first)
        return first + ((np.arange(count) + rng.random(first.shape)) / count * length).astype(int)

    @cached_property
    def _task_edges(self) -> np.ndarray:
        """Each task's first row, and then the end. It needs the tasks in order, as `of` gives them."""
        return np.append(self.starts[np.unique(self.tasks, return_index=True)[1]], len(self))

    def for_replay(self, rng: np.random.Generator) -> "Episodes":
        """Those that a prior keeps."""
        return self.subset(_REPLAYED_NUMBERS // (self.observations[0].size + self.actions[0].size), rng)

    def subset(self, most_steps: int, rng: np.random.Generator) -> "Episodes":
        """Episodes in a random order, up to this many steps. The last one may be cut short."""
        lengths = np.diff(self.ends, prepend=0)
        order = rng.permutation(len(lengths))
        order = order[: np.searchsorted(lengths[order].cumsum(), most_steps) + 1]
        rows = np.concatenate([np.arange(self.ends[each] - lengths[each], self.ends[each]) for each in order])
        rows = rows[:most_steps]
        ends = np.minimum(lengths[order].cumsum(), most_steps)
        return Episodes(self.observations[rows], self.actions[rows], ends, self.tasks[order], self.action_size)

    def sample(self, numbers_per_row: int) -> np.ndarray:
        """All rows or, if they would take much memory, a random choice of them."""
        count = max(1000, _SAMPLE_NUMBERS // numbers_per_row)
        return np.random.default_rng(0).permutation(len(self))[:count]


def target_rows(rng: np.random.Generator, steps: int, candidates: int) -> np.ndarray:
    """A batch of a target's steps, repeated for each candidate that is being fitted. More candidates get fewer."""
    size = max(_LEAST_TARGET_BATCH, _TARGET_BATCH // candidates)
    return np.tile(np.arange(steps) if steps <= size else rng.choice(steps, size, replace=False), (candidates, 1))


def evenly_spaced_rows(steps: int, candidates: int) -> np.ndarray:
    """A full batch of evenly spaced steps, repeated for each candidate, on which to compare them."""
    return np.tile(np.arange(0, steps, 1 + steps // _TARGET_BATCH), (candidates, 1))
