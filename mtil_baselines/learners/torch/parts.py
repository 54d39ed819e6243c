"""A network on windows in which each task has three small parts of its own.

In the order in which they act, those are a change to the inputs, an embedding that is added to the first layer, and a
linear map of each action. The change to the inputs is either a gate on each, or a linear map of them all. The first
axis of a part, and of a batch, is the task.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from scipy.special import expit

from mtil_baselines.learners.torch import Tensor, Tensors, torch
from mtil_baselines.learners.torch.fit import linear, tensor
from mtil_baselines.learners.torch.sequence import (
    EMBEDDING_SIZE,
    Weights,
    batches_at_once,
    initial_layers,
    layers_named,
    through,
)
from mtil_baselines.learners.windows import Episodes
from mtil_envs.policies.chunk_policy import ChunkScaling
from mtil_envs.spec.actions import ActionSpace

_HIDDEN_LAYERS = 3
_WIDEST_MAP = 128  # a map grows with the square of its width
_GATE_NOISE = 0.5
_STEPS_OF_AN_EPISODE = 8  # in a batch


class Steps(NamedTuple):
    """Scaled steps. Any output between the two bounds is right, and they differ only for an action at its limit."""

    inputs: Tensor
    lowest: Tensor
    highest: Tensor

    def at(self, rows: np.ndarray) -> "Steps":
        index = torch.as_tensor(rows.ravel(), device=self.inputs.device)
        return Steps(*(table.index_select(0, index).unflatten(0, rows.shape) for table in self))


@dataclass(frozen=True, eq=False)
class ScaledEpisodes:
    """Gives the steps of some episodes in a scaling's units, on a device."""

    data: Episodes
    scaling: ChunkScaling
    space: ActionSpace
    device: str

    def steps(self, rows: np.ndarray) -> Steps:
        """The tensors have the leading axes of `rows`."""
        inputs, outputs = self.data.scaled(rows.ravel(), self.scaling)
        lowest = highest = outputs
        if isinstance(self.space, spaces.Box):
            chunks = self.data.chunks(rows.ravel(), self.scaling.chunk)
            lowest = np.where((chunks <= self.space.low).reshape(outputs.shape), -np.inf, outputs)
            highest = np.where((chunks >= self.space.high).reshape(outputs.shape), np.inf, outputs)
        return Steps(*(tensor(table.reshape(*rows.shape, -1), self.device) for table in (inputs, lowest, highest)))

    def batches(self, size: int, earliness: float, rng: np.random.Generator) -> Iterator[tuple[Steps, Tensor]]:
        """Endless batches of a few steps from each of some random episodes, with the number of each one's task."""
        data = self.data
        shape = batches_at_once(size, self.scaling), max(1, size // _STEPS_OF_AN_EPISODE)
        while True:
            episodes = data.episode_of(rng.integers(len(data), size=shape))
            rows = data.rows_at(episodes[..., None], rng.random((*shape, _STEPS_OF_AN_EPISODE)) ** earliness)
            tasks = torch.as_tensor(data.tasks[episodes], device=self.device)
            yield from zip(map(Steps, *self.steps(rows)), tasks, strict=True)


def initial_weights(rng: np.random.Generator, scaling: ChunkScaling, hidden: int) -> Weights:
    inputs = len(scaling.whitening)
    directions = rng.uniform(-1, 1, (EMBEDDING_SIZE, hidden)) / np.sqrt(inputs + EMBEDDING_SIZE)
    layers = initial_layers(rng, "encoder", [inputs, *[hidden] * _HIDDEN_LAYERS, scaling.chunk_mean.size])
    return layers | {"directions": directions}


def initial_parts(rng: np.random.Generator, scaling: ChunkScaling, tasks: int, names: Collection[str]) -> Weights:
    """An embedding, and those of the named parts that suit the data.

    Inputs with differences between things get gates and no map, since a task is about few of the things.
    """
    inputs, actions = len(scaling.whitening), scaling.chunk_mean.shape[1]
    parts = {"embedding": rng.normal(0, 0.1, (tasks, 1, EMBEDDING_SIZE))}
    if len(scaling.pairs):
        parts["gates"] = np.ones((tasks, 1, inputs))
    elif inputs <= _WIDEST_MAP:
        parts["input_map"] = np.zeros((tasks, inputs + 1, inputs))
    if actions <= _WIDEST_MAP:
        parts["output_map"] = np.zeros((tasks, actions + 1, actions))
    return {name: part for name, part in parts.items() if name == "embedding" or name in names}


def outputs(weights: Tensors, parts: Tensors, inputs: Tensor, rng: np.random.Generator | None = None) -> Tensor:
    """With `rng`, noise takes the place of what a gate shuts out, so that the network cannot scale it up again."""
    if "input_map" in parts:
        inputs = inputs + linear(inputs, parts["input_map"])
    if "gates" in parts:
        openings = parts["gates"].sigmoid()
        inputs = inputs * openings
        if rng:
            noise = inputs.new_tensor(rng.standard_normal(inputs.shape, np.float32))
            inputs = inputs + _GATE_NOISE * (1 - openings) * noise
    first, *later = layers_named(weights, "encoder")
    sums = through([first], inputs) + parts["embedding"] @ weights["directions"]
    chunks = through(later, torch.nn.functional.silu(sums))
    if "output_map" not in parts:
        return chunks
    actions = chunks.reshape(len(chunks), -1, parts["output_map"].shape[-1])
    return (actions + linear(actions, parts["output_map"])).view(chunks.shape)


def errors(predicted: Tensor, steps: Steps, classes: int) -> Tensor:
    """Each task's mean absolute error or, with `classes` discrete actions, its cross-entropy."""
    if classes:
        log_probabilities = predicted.unflatten(-1, (-1, classes)).log_softmax(-1)
        return -(log_probabilities * steps.lowest.unflatten(-1, (-1, classes))).sum(-1).mean((1, 2))
    return (predicted - predicted.detach().clamp(steps.lowest, steps.highest)).abs().mean((1, 2))


def mean_error(
    weights: Tensors, parts: Tensors, steps: Steps, tasks: Tensor, classes: int, rng: np.random.Generator | None = None
) -> Tensor:
    """Over a batch whose rows are of these tasks."""
    their_parts = {name: part.index_select(0, tasks) for name, part in parts.items()}
    return errors(outputs(weights, their_parts, steps.inputs, rng), steps, classes).mean()


def folded(weights: Weights, parts: Weights) -> list[np.ndarray]:
    """The plain layers of the first task in `parts`."""
    first, *middle, last = layers_named(weights, "encoder")
    matrix, bias = first[:-1], first[-1] + parts["embedding"][0, 0] @ weights["directions"]
    if "gates" in parts:
        matrix = matrix * expit(parts["gates"][0].T)
    if "input_map" in parts:
        change = parts["input_map"][0] @ matrix
        matrix, bias = matrix + change[:-1], bias + change[-1]
    if "output_map" in parts:
        change, offset = parts["output_map"][0, :-1], parts["output_map"][0, -1]
        by_action = last.reshape(len(last), -1, len(offset))
        by_action = by_action + by_action @ change
        by_action[-1] += offset
        last = by_action.reshape(last.shape)
    return [np.vstack([matrix, bias]), *middle, last]
