"""A network on windows in which each task has three small parts of its own.

In the order in which they act, those are a change to the inputs, an embedding that is added to the first layer, and a
linear map of each action. The change to the inputs is either a gate on each, or a linear map of them all. The first
axis of a part, and of a batch, is the task.
"""

from collections.abc import Collection, Iterator

import numpy as np
from scipy.special import expit

from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.torch import Tensor, Tensors, Weights, torch
from mtil_baselines.learners.torch.batch import Batch, batches_at_once, window_batch
from mtil_baselines.learners.torch.fit import linear
from mtil_baselines.learners.torch.sequence import EMBEDDING_SIZE, initial_layers, layers_named, through
from mtil_envs.policies.chunk_policy import ChunkScaling
from mtil_envs.spec.actions import ActionSpace

_HIDDEN_LAYERS = 3
_WIDEST_MAP = 128  # a map grows with the square of its width
_GATE_NOISE = 0.5
_STEPS_OF_AN_EPISODE = 8  # in a batch


def episode_batches(
    data: Episodes,
    size: int,
    earliness: float,
    rng: np.random.Generator,
    scaling: ChunkScaling,
    device: str,
    space: ActionSpace,
) -> Iterator[Batch]:
    """Endless batches of a few steps from each of some random episodes. The last three are as for `window_batch`."""
    shape = batches_at_once(size, scaling), max(1, size // _STEPS_OF_AN_EPISODE), 1
    while True:
        rows = rng.integers(len(data), size=shape).repeat(_STEPS_OF_AN_EPISODE, -1)
        yield from window_batch(data, data.redrawn(rows, rng, earliness), scaling, device, space)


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


def mean_error(weights: Tensors, parts: Tensors, batch: Batch, rng: np.random.Generator | None = None) -> Tensor:
    """Over a batch in which the steps along the second axis are of one task."""
    assert batch.tasks is not None
    their_parts = {name: part.index_select(0, batch.tasks[:, 0]) for name, part in parts.items()}
    return batch.errors(outputs(weights, their_parts, batch.inputs, rng)).mean((1, 2)).mean()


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
