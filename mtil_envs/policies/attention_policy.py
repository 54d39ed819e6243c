"""A policy that attends to the nearest of the steps that it was shown. It is `transformer`'s network, in NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mtil_envs.policies.chunk_policy import PlanningPolicy, layers_named, through

BLOCKS, HEADS = 2, 4


@dataclass(frozen=True, eq=False)
class AttentionPolicy(PlanningPolicy):
    """The steps that it was shown are its context.

    Attributes:
        weights: The network's layers, by name.
        context_inputs: The scaled window of each step of the context.
        context_chunks: Its scaled chunk.
        neighbours: How many of those steps it attends to.
        decay: The nearest step's chunk has the weight exp(-decay x its distance), and the network's has the rest.
    """

    MODEL = "attention"

    weights: Mapping[str, np.ndarray]
    context_inputs: np.ndarray
    context_chunks: np.ndarray
    neighbours: int
    decay: float

    @property
    def recorded_steps(self) -> int:
        return len(self.context_inputs)

    def plan(self, windows: np.ndarray, step: int = 0) -> np.ndarray:
        # With the extra axis each window is multiplied alone. One product would round differently at another width.
        inputs = self.scaling.inputs(windows[:, None]).astype(np.float32)
        distances = cdist(inputs[:, 0], self.context_inputs) / np.sqrt(inputs.shape[-1])
        count = min(self.neighbours, len(self.context_inputs))
        rows = distances.argpartition(count - 1, axis=1)[:, :count]
        nearest = distances.argmin(axis=1, keepdims=True)
        nearest_chunks = self.context_chunks[nearest]
        keys, values = (_by_head(table[rows]) for table in self._keys_and_values)

        present = np.concatenate([inputs, self.context_inputs[nearest] - inputs, nearest_chunks], -1)
        state = through(self._layers["present"], present)
        for block in range(BLOCKS):
            queries = _by_head(through(self._layers[f"block{block}/query"], _normalized(state)))
            attention = softmax(queries @ keys.swapaxes(-1, -2) / keys.shape[-1] ** 0.5, axis=-1)
            state = state + through(self._layers[f"block{block}/mix"], (attention @ values).reshape(state.shape))
            state = state + through(self._layers[f"block{block}/feedforward"], _normalized(state))
        outputs = through(self._layers["head"], _normalized(state))
        if isinstance(self.action_space, spaces.Discrete):
            outputs = softmax(outputs.reshape(-1, self.action_space.n), axis=-1).reshape(outputs.shape)
        nearest_weight = np.exp(-self.decay * distances.min(axis=1))[:, None, None]
        return self.scaling.chunks(inputs, outputs + nearest_weight * (nearest_chunks - outputs))[:, 0]

    @cached_property
    def _layers(self) -> dict[str, list[np.ndarray]]:
        """The weights in groups, by their names without the last digit."""
        return {name[:-1]: layers_named(self.weights, name[:-1]) for name in self.weights}

    @cached_property
    def _keys_and_values(self) -> list[np.ndarray]:
        encoded = through(self._layers["context"], np.hstack([self.context_inputs, self.context_chunks]))
        return np.hsplit(encoded, 2)


def _by_head(values: np.ndarray) -> np.ndarray:
    """From (episodes, steps, numbers) to (episodes, heads, steps, numbers of one head)."""
    return values.reshape(*values.shape[:2], HEADS, -1).swapaxes(1, 2)


def _normalized(state: np.ndarray) -> np.ndarray:
    """Layer normalisation, with no weights of its own."""
    size = state.shape[-1]
    centred = state - state.sum(axis=-1, keepdims=True) / size
    return centred / np.sqrt(np.square(centred).sum(axis=-1, keepdims=True) / size + 1e-5)
