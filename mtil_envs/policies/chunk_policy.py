"""A policy that plans a chunk of actions from its last few observations, and plays some of them before it plans again.

A window is the last few observations, newest first. A chunk is the next few actions. A layer is a matrix whose last row
is its bias. In an ensemble, each layer is a stack of such matrices, with one for each member.
"""

import zlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from gymnasium import spaces
from scipy.special import expit, softmax

from mtil_envs.policies.base_policy import BasePolicy, Observations
from mtil_envs.spec.actions import ActionSpace
from mtil_envs.storage import Arrays, from_arrays, to_arrays

TIME_FEATURES = 4
_Layer = TypeVar("_Layer")


def window_features(windows: np.ndarray, angles: np.ndarray, pairs: np.ndarray, pair_units: np.ndarray) -> np.ndarray:
    """Each window as one row, with a sine and a cosine in place of each angle, and with each pair's difference.

    A difference goes through arcsinh, which keeps small ones exact and squeezes large ones.
    """
    values = np.asarray(windows, float)
    features = [values]
    if angles.any():
        features = [values[..., ~angles], np.sin(values[..., angles]), np.cos(values[..., angles])]
    if len(pairs):
        features.append(np.arcsinh((values[..., pairs[:, 0]] - values[..., pairs[:, 1]]) / pair_units))
    return np.concatenate(features, -1).reshape(*values.shape[:-2], -1)


def time_features(times: np.ndarray) -> np.ndarray:
    """What a flow's denoiser is told of the time, which runs from 0 at the noise to 1 at the chunk."""
    return np.stack([2 * times - 1, np.cos(np.pi * times), np.sin(2 * np.pi * times), np.cos(2 * np.pi * times)], -1)


@dataclass(frozen=True, eq=False)
class ChunkScaling:
    """Turns windows into a network's inputs, and its outputs into chunks. Both may have any leading axes.

    Attributes:
        angles: Which columns of an observation are angles that wrap around.
        pairs: A row for each two columns whose difference is a feature.
        pair_units: The unit of each of those differences.
        input_mean: Of the `window_features`, as (history, features of one observation).
        whitening: The matrix that takes the centred features to the inputs.
        chunk_mean: As (actions in a chunk, numbers in an action). A discrete action is its one-hot.
        chunk_slopes: A linear prediction of the flattened chunk from the inputs. The network gives what that leaves.
        chunk_scale: The deviation of what it leaves, in the shape of `chunk_mean`.
    """

    angles: np.ndarray
    pairs: np.ndarray
    pair_units: np.ndarray
    input_mean: np.ndarray
    whitening: np.ndarray
    chunk_mean: np.ndarray
    chunk_slopes: np.ndarray
    chunk_scale: np.ndarray

    @property
    def history(self) -> int:
        return len(self.input_mean)

    @property
    def chunk(self) -> int:
        return len(self.chunk_mean)

    def inputs(self, windows: np.ndarray) -> np.ndarray:
        features = window_features(windows, self.angles, self.pairs, self.pair_units)
        return (features - self.input_mean.ravel()) @ self.whitening

    def outputs(self, inputs: np.ndarray, chunks: np.ndarray) -> np.ndarray:
        """The outputs that stand for these chunks."""
        flat = chunks.reshape(*chunks.shape[:-2], -1)
        return (flat - self.chunk_mean.ravel() - inputs @ self.chunk_slopes) / self.chunk_scale.ravel()

    def chunks(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The inverse of `outputs`."""
        flat = outputs * self.chunk_scale.ravel() + self.chunk_mean.ravel() + inputs @ self.chunk_slopes
        return flat.reshape(*flat.shape[:-1], *self.chunk_mean.shape)


@dataclass
class _Episodes:
    """What a policy remembers of the episodes that are running."""

    count: int | None = None  # None until they start
    step: int = 0
    windows: np.ndarray = field(default_factory=lambda: np.empty(0))
    chunks: np.ndarray = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class PlanningPolicy(BasePolicy):
    """Call `start_episodes` before each episode, or batch of episodes, and then call the policy once a step.

    An episode's actions depend on its own observations alone, bit for bit, whatever else is in the batch.

    Attributes:
        play: How many actions of a chunk it takes before it plans again.
    """

    scaling: ChunkScaling
    action_space: ActionSpace
    play: int
    _episodes: _Episodes = field(default_factory=_Episodes, init=False, repr=False)

    @property
    def model_inputs(self) -> int:
        return len(self.scaling.angles)

    def start_episodes(self, count: int) -> None:
        super().start_episodes(count)
        self._episodes.count = count
        self._episodes.step = 0

    def act(self, observations: np.ndarray) -> np.ndarray:
        episodes = self._episodes
        if episodes.count is None:
            episodes.count = len(observations)
        if len(observations) != episodes.count:
            raise ValueError(
                f"this policy remembers {episodes.count} running episode(s), and got {len(observations)} "
                f"observation(s): call start_episodes({len(observations)}) first"
            )
        if episodes.step == 0:
            episodes.windows = observations[:, None].repeat(self.scaling.history, axis=1)
        else:
            episodes.windows = np.concatenate([observations[:, None], episodes.windows[:, :-1]], axis=1)
        if episodes.step % self.play == 0:
            episodes.chunks = self.plan(episodes.windows, episodes.step)
        actions = episodes.chunks[:, episodes.step % self.play]
        episodes.step += 1
        if isinstance(self.action_space, spaces.Discrete):
            return actions.argmax(axis=-1) + self.action_space.start
        return np.clip(actions, self.action_space.low, self.action_space.high).astype(self.action_space.dtype)

    def _looks_now(self) -> bool:
        return self.scaling.history > 1 or self._episodes.step % self.play == 0

    def predict(
        self, observation: Observations, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        """As Stable-Baselines3 expects. Episodes that `episode_start` marks must all start together."""
        if episode_start is not None and np.any(episode_start):
            if not np.all(episode_start):
                raise ValueError("this policy's episodes must all start at the same step: use one environment")
            self.start_episodes(np.size(episode_start))
        return self(observation), state

    @abstractmethod
    def plan(self, windows: np.ndarray, step: int = 0) -> np.ndarray:
        """The chunk for each window, before any clipping. The step only varies a flow's noise."""


@dataclass(frozen=True, eq=False)
class ChunkPolicy(PlanningPolicy):
    """Plans with a plain network, or with a flow. An ensemble takes the mean of its members' estimates of the chunk.

    Attributes:
        encoder: Layers with a SiLU between them. Without a denoiser, they give the chunk.
        denoiser: A flow's layers, which estimate the chunk from a noisy one and the time. The encoder's output is added
            to the sums of the first.
        flow_steps: The Euler steps from the noise to the chunk.
        temperature: The deviation of that noise.
    """

    MODEL = "chunk"

    encoder: Sequence[np.ndarray]
    denoiser: Sequence[np.ndarray] = ()
    flow_steps: int = 0
    temperature: float = 0.0

    def plan(self, windows: np.ndarray, step: int = 0) -> np.ndarray:
        # The first extra axis is for the members. With the second each window is multiplied alone, since one product
        # would round differently at another width.
        inputs = self.scaling.inputs(windows[:, None, None])
        outputs = through(self.encoder, inputs.astype(np.float32))
        if self.denoiser:
            noise = np.array([self._noise(window, step) for window in windows])
            outputs = self._follow_flow(outputs, noise[:, None, None])
        return self.scaling.chunks(inputs, outputs.mean(1, keepdims=True))[:, 0, 0]

    def _noise(self, window: np.ndarray, step: int) -> np.ndarray:
        """It is seeded by what the episode shows, so that episodes differ and yet each repeats exactly."""
        rng = np.random.default_rng([step, zlib.crc32(window.tobytes())])
        return self.temperature * rng.standard_normal(self.scaling.chunk_mean.size, np.float32)

    @cached_property
    def _time_biases(self) -> np.ndarray:
        """What the time of each Euler step adds to the denoiser's first sums."""
        times = time_features(np.arange(self.flow_steps, dtype=np.float32) / self.flow_steps)
        biases = through([self.denoiser[0][..., -1 - TIME_FEATURES :, :]], times)
        return np.moveaxis(biases, -2, 0)[..., None, :]

    def _follow_flow(self, context: np.ndarray, noisy: np.ndarray) -> np.ndarray:
        first, *later = self.denoiser
        size = noisy.shape[-1]
        for done, bias in enumerate(self._time_biases):
            estimate = through(later, _silu(context + noisy @ first[..., :size, :] + bias))
            if isinstance(self.action_space, spaces.Discrete):
                estimate = softmax(estimate.reshape(-1, self.action_space.n), axis=-1).reshape(estimate.shape)
            noisy = noisy + (estimate.mean(1, keepdims=True) - noisy) / (self.flow_steps - done)
        return noisy

    def arrays(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {"play": self.play, "flow_steps": self.flow_steps, "temperature": self.temperature}
        for name, layers in (("encoder", self.encoder), ("denoiser", self.denoiser)):
            arrays |= {f"{name}_layers": len(layers)} | {f"{name}{index}": each for index, each in enumerate(layers)}
        return arrays | to_arrays(self.scaling)

    @classmethod
    def from_arrays(cls, arrays: Arrays, action_space: ActionSpace) -> Self:
        def layers(name: str) -> list[np.ndarray]:
            return [arrays[f"{name}{index}"] for index in range(arrays[f"{name}_layers"])]

        flow = layers("denoiser"), int(arrays["flow_steps"]), float(arrays["temperature"])
        return cls(from_arrays(ChunkScaling, arrays), action_space, int(arrays["play"]), layers("encoder"), *flow)


def layers_named(weights: Mapping[str, _Layer], name: str) -> list[_Layer]:
    """Those called name0, name1 and so on."""
    return [layer for key, layer in weights.items() if key.startswith(name)]


def _silu(values: np.ndarray) -> np.ndarray:
    return values * expit(values)


def through(layers: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Apply the layers, with a SiLU between each and the next."""
    for index, layer in enumerate(layers):
        bias = layer[-1] if layer.ndim == 2 else layer[:, -1:]
        values = (_silu(values) if index else values) @ layer[..., :-1, :] + bias
    return values
