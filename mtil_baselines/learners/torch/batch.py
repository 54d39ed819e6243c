"""Scaled steps as tensors, and the losses on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.fit import Examples, saturation_bounds
from mtil_baselines.learners.heads import regression_targets
from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.scaling import Scaling
from mtil_baselines.learners.torch import Tensor, torch
from mtil_baselines.learners.torch.fit import tensor
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.chunk_policy import ChunkScaling
from mtil_envs.spec.actions import ActionSpace

_PREPARED_NUMBERS = 2**18  # batches are prepared together, as many as have about this many numbers


@dataclass(frozen=True, eq=False)
class Batch:
    """Steps in a scaling's units, with any leading axes. Index it with row numbers, or go through its first axis.

    Attributes:
        inputs: The network's.
        chunks: The actions that it should predict, flattened. Discrete actions are one-hots.
        classes: How many discrete actions there are, or 0 if actions are continuous.
        correct_range: The lowest correct outputs and then the highest, if one past an action's bound may be correct.
        tasks: The number of each step's task.
        input_changes: From each step to the next.
    """

    inputs: Tensor
    chunks: Tensor
    classes: int
    correct_range: Tensor | None = None
    tasks: Tensor | None = None
    input_changes: Tensor | None = None

    @classmethod
    def end_to_end(cls, batches: Sequence["Batch"]) -> "Batch":
        tables = {name: torch.cat([getattr(each, name) for each in batches]) for name in batches[0]._tables()}
        return cls(classes=batches[0].classes, **tables)

    def __getitem__(self, rows: np.ndarray) -> "Batch":
        index = torch.as_tensor(rows.ravel(), device=self.inputs.device)
        return self._mapped(lambda table: table.index_select(0, index).unflatten(0, rows.shape))

    def __iter__(self) -> Iterator["Batch"]:
        tables = self._tables()
        for parts in zip(*tables.values(), strict=True):
            yield Batch(classes=self.classes, **dict(zip(tables, parts, strict=True)))

    def nearest_correct(self, outputs: Tensor) -> Tensor:
        """The correct outputs that are nearest to these. They differ from the chunks only past a bound."""
        if self.correct_range is None:
            return self.chunks
        return outputs.detach().clamp(*self.correct_range.chunk(2, -1))

    def errors(self, outputs: Tensor) -> Tensor:
        """The absolute error of each number of a chunk, or the cross-entropy of each of its discrete actions."""
        if not self.classes:
            return (outputs - self.nearest_correct(outputs)).abs()
        log_probabilities = outputs.unflatten(-1, (-1, self.classes)).log_softmax(-1)
        return -(log_probabilities * self.chunks.unflatten(-1, (-1, self.classes))).sum(-1)

    def losses(self, outputs: Tensor) -> Tensor:
        """Each step's mean squared error, or its mean cross-entropy."""
        if self.classes:
            return self.errors(outputs).mean(-1)
        return (outputs - self.nearest_correct(outputs)).square().mean(-1)

    def _tables(self) -> dict[str, Tensor]:
        return {name: table for name, table in vars(self).items() if name != "classes" and table is not None}

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(classes=self.classes, **{name: function(table) for name, table in self._tables().items()})


def window_batch(
    data: Episodes, rows: np.ndarray, scaling: ChunkScaling, device: str, space: ActionSpace | None = None
) -> Batch:
    """The windows and chunks at these rows. With a `space`, an output past the bound of its action is correct."""
    inputs, chunks = data.scaled(rows.ravel(), scaling)
    tasks = torch.as_tensor(data.tasks[data.episode_of(rows.ravel())], device=device)
    batch = Batch(tensor(inputs, device), tensor(chunks, device), data.classes, tasks=tasks)
    if isinstance(space, spaces.Box):
        raw = data.chunks(rows.ravel(), scaling.chunk)
        batch = replace(batch, correct_range=tensor(_correct_range(raw, chunks, space.low, space.high), device))
    return batch._mapped(lambda table: table.unflatten(0, rows.shape))


def batches_at_once(size: int, scaling: ChunkScaling) -> int:
    """How many batches of windows of this size to prepare together."""
    numbers_per_row = len(scaling.whitening) + scaling.chunk_mean.size
    return max(1, _PREPARED_NUMBERS // (size * numbers_per_row))


def standard_steps(
    tasks: Sequence[Demonstrations], learner: Learner, device: str, scaling: Scaling | None = None
) -> tuple[Batch, Scaling, Episodes]:
    """All the tasks' single steps, their scaling, and what draws rows of them. The default scaling is their own."""
    data, space = Episodes.of(tasks), tasks[0].action_space
    raw, size = Examples(data.observations, data.actions), data.observations.shape[1]
    scaling = scaling or (Scaling.of(raw) if learner.standardize else Scaling(np.zeros(size), np.ones(size)))
    if len(scaling.input_mean) != size:
        raise ValueError(f"the encoder takes {len(scaling.input_mean)} inputs, the task has {size}")
    standard = scaling.standard_examples(raw)
    changes = np.concatenate([_next_observations(task) for task in tasks]) - raw.observations
    inputs, actions = tensor(standard.observations, device), tensor(regression_targets(standard.actions, space), device)
    batch = Batch(inputs, actions, data.classes, input_changes=tensor(changes / scaling.input_scale, device))
    if (bounds := saturation_bounds(space, learner)) is not None:
        batch = replace(batch, correct_range=tensor(_correct_range(raw.actions, standard.actions, *bounds), device))
    return batch, scaling, data


def _correct_range(raw: np.ndarray, scaled: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    lowest = np.where((raw <= low).reshape(scaled.shape), -np.inf, scaled)
    highest = np.where((raw >= high).reshape(scaled.shape), np.inf, scaled)
    return np.hstack([lowest, highest])


def _next_observations(task: Demonstrations) -> np.ndarray:
    following = np.roll(task.observations, -1, axis=0)
    following[task.episode_ends - 1] = task.final_observations
    return following
