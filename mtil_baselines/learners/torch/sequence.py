"""The sequence learner: it pretrains a model of chunks of actions, and fine-tunes it on a target.

The model sees a window of observations and an embedding of the task. What it is, and its loss, are left to the method.
Every random number comes from NumPy.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, repeat
from typing import NamedTuple, Protocol

import numpy as np

from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.torch import Tensor, Tensors, torch
from mtil_baselines.learners.torch.fit import initial_layer, run_adam, tensor, tensors
from mtil_baselines.learners.windows import Episodes
from mtil_envs.policies.chunk_policy import ChunkScaling
from mtil_envs.policies.chunk_policy import layers_named as layers_named

Weights = dict[str, np.ndarray]

EMBEDDING_SIZE = 16
_COMPARED_STEPS = 128  # of a target, on which the sources' embeddings are compared
_EMBEDDING_UPDATES, _EMBEDDING_STEP_SIZE = 100, 0.05
_PREPARED_NUMBERS = 2**18  # batches are prepared together, as many as have about this many numbers


@dataclass(frozen=True, eq=False)
class Batch:
    """A row for each sample.

    Attributes:
        inputs: The whitened window, followed by the task's embedding.
        chunks: The flattened chunk in the scaling's units. Discrete actions are one-hots.
        classes: How many discrete actions there are, or 0 if actions are continuous.
    """

    inputs: Tensor
    chunks: Tensor
    classes: int


class Samples(NamedTuple):
    """Some steps in the scaling's units, with the number of each one's task. A `Batch` is these with embeddings."""

    inputs: Tensor
    chunks: Tensor
    tasks: Tensor


class ChunkModel(Protocol):
    """What a method tells the sequence learner."""

    def initial_weights(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        """For a `Batch` with rows of these sizes."""

    def losses(self, weights: Tensors, batch: Batch, rng: np.random.Generator) -> Tensor:
        """The loss of each sample."""


@dataclass(frozen=True, eq=False)
class ChunkPrior:
    """A pretrained model of chunks, all in NumPy."""

    scaling: ChunkScaling
    weights: Weights
    play: int  # how many actions of a chunk the sources' data allows a policy to play

    def arrays(self) -> dict[str, np.ndarray]:
        weights = {f"weights/{name}": array for name, array in self.weights.items()}
        return {"weights": np.array(list(self.weights)), "play": np.array(self.play)} | weights | vars(self.scaling)

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "ChunkPrior":
        weights = {str(name): arrays[f"weights/{name}"] for name in arrays["weights"]}
        return ChunkPrior(ChunkScaling.from_arrays(arrays), weights, int(arrays["play"]))


@dataclass(frozen=True, eq=False)
class SequencePrior(ChunkPrior):
    """With what fine-tuning needs of the sources."""

    embeddings: np.ndarray  # a row for each source
    replay: Episodes

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {"embeddings": self.embeddings} | self.replay.arrays("replay/")

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "SequencePrior":
        replay = Episodes.from_arrays(arrays, "replay/")
        return SequencePrior(**vars(ChunkPrior.from_arrays(arrays)), embeddings=arrays["embeddings"], replay=replay)


@dataclass(frozen=True, eq=False)
class Finetuning:
    """What is trained on a target, and beside which steps of the sources.

    Attributes:
        weights: Those to start from.
        frozen: The names of those that stay as they are.
        replayed: The rows of the prior's `replay` to draw from. The default is all.
        relabel: Whether those take the target's embedding in place of their source's.
    """

    weights: Weights
    frozen: Collection[str] = ()
    replayed: np.ndarray | None = None
    relabel: bool = False


def initial_layers(rng: np.random.Generator, name: str, widths: Sequence[int]) -> Weights:
    """Layers from each width to the next, called name0, name1 and so on."""
    return {f"{name}{index}": initial_layer(rng, *sizes) for index, sizes in enumerate(pairwise(widths))}


def through(layers: Sequence[Tensor], values: Tensor) -> Tensor:
    """Apply the layers, with a SiLU between each and the next."""
    for index, layer in enumerate(layers):
        weights, bias = layer.split_with_sizes([len(layer) - 1, 1])
        values = torch.nn.functional.linear(torch.nn.functional.silu(values) if index else values, weights.T, bias[0])
    return values


def batches_at_once(size: int, scaling: ChunkScaling) -> int:
    """How many batches of this size to prepare together."""
    numbers_per_row = len(scaling.whitening) + scaling.chunk_mean.size
    return max(1, _PREPARED_NUMBERS // (size * numbers_per_row))


def cross_entropies(logits: Tensor, batch: Batch) -> Tensor:
    """For each sample, the mean over its chunk of discrete actions."""
    log_probabilities = logits.unflatten(-1, (-1, batch.classes)).log_softmax(-1)
    return -(log_probabilities * batch.chunks.unflatten(-1, (-1, batch.classes))).sum(-1).mean(-1)


def with_embedding(layers: Sequence[np.ndarray], embedding: np.ndarray) -> list[np.ndarray]:
    """The layers for one task. The embedding is folded into the first bias, so they take the window alone."""
    window_rows, embedding_rows, bias = np.split(layers[0], [-1 - EMBEDDING_SIZE, -1])
    return [np.vstack([window_rows, bias + embedding @ embedding_rows]), *layers[1:]]


@dataclass(frozen=True, eq=False)
class SequenceTrainer:
    """Fits a model to episodes. `classes` is as in `Batch`, and `device` is torch's name for where it does."""

    model: ChunkModel
    scaling: ChunkScaling
    classes: int
    rng: np.random.Generator
    device: str

    def pretrain(
        self, sources: Episodes, updates: int, learner: Learner, earliness: float
    ) -> tuple[Weights, np.ndarray]:
        """The weights, and an embedding for each source."""
        sizes = len(self.scaling.whitening) + EMBEDDING_SIZE, self.scaling.chunk_mean.size
        weights = tensors(self.model.initial_weights(self.rng, *sizes), self.device)
        embeddings = self._tensor(self.rng.normal(0, 0.1, (sources.tasks.max() + 1, EMBEDDING_SIZE)))
        draws = self._draws(sources, learner.batch_size, earliness=earliness)

        def loss(_: int) -> Tensor:
            return self._losses(weights, embeddings, next(draws)).mean()

        run_adam(loss, [embeddings, *weights.values()], updates, learner)
        return as_arrays(weights), embeddings.cpu().numpy()

    def finetune(
        self, prior: SequencePrior, plan: Finetuning, target: Episodes, updates: int, learner: Learner, replay: float
    ) -> tuple[Weights, np.ndarray]:
        """The target's weights and embedding.

        The embedding starts as that of the source that fits best, and is fitted alone. Then the plan's weights are,
        and the share `replay` of the loss is on the sources, so that a few episodes do not undo what those taught.
        """
        weights = tensors(plan.weights, self.device)
        trained = [weight for name, weight in weights.items() if name not in plan.frozen]
        source_embeddings = self._tensor(prior.embeddings)
        embedding = self._nearest_embedding(weights, source_embeddings, target)
        target_size = max(1, round((1 - replay) * learner.batch_size))
        replayed_size = learner.batch_size - target_size
        target_draws = self._draws(target, target_size)
        replayed_draws = self._draws(prior.replay, replayed_size, plan.replayed)

        def target_loss(_: int) -> Tensor:
            return self._losses(weights, embedding, next(target_draws)).mean()

        def mixed_loss(_: int) -> Tensor:
            new, old = next(target_draws), next(replayed_draws)
            # The target is task 0, and the sources follow it.
            old = old._replace(tasks=torch.zeros_like(old.tasks) if plan.relabel else old.tasks + 1)
            both = Samples(*map(torch.cat, zip(new, old, strict=True)))
            losses = self._losses(weights, torch.cat([embedding, source_embeddings]), both)
            new_losses, old_losses = losses.split_with_sizes([len(new.tasks), len(old.tasks)])
            return new_losses.mean().lerp(old_losses.mean(), replay)

        embedding_learner = replace(learner, learning_rate=_EMBEDDING_STEP_SIZE)
        run_adam(target_loss, [embedding], min(updates, _EMBEDDING_UPDATES), embedding_learner)
        run_adam(mixed_loss if replayed_size else target_loss, [embedding, *trained], updates, learner)
        return as_arrays(weights), embedding[0].cpu().numpy()

    def _nearest_embedding(self, weights: Tensors, embeddings: Tensor, target: Episodes) -> Tensor:
        """A copy of the row with the least loss on the target."""
        samples = self._samples(target, self.rng.permutation(len(target))[:_COMPARED_STEPS])

        def loss_with(embedding: Tensor) -> float:
            with_same_draws = replace(self, rng=np.random.default_rng(0))
            return float(with_same_draws._losses(weights, embedding, samples).mean())

        return min(embeddings.split(1), key=loss_with).clone()

    def _losses(self, weights: Tensors, embeddings: Tensor, samples: Samples) -> Tensor:
        inputs = torch.cat([samples.inputs, embeddings.index_select(0, samples.tasks)], 1)
        return self.model.losses(weights, Batch(inputs, samples.chunks, self.classes), self.rng)

    def _draws(
        self, data: Episodes, size: int, rows: np.ndarray | None = None, earliness: float = 1.0
    ) -> Iterator[Samples]:
        """Endless random batches from these rows, or from all. If they fit in a batch, each batch is all of them.

        With an `earliness` other than 1, a row that is drawn moves to the fraction u^earliness of its episode.
        """
        rows = np.arange(len(data)) if rows is None else rows
        if len(rows) <= size:
            yield from repeat(self._samples(data, rows))
        batches = batches_at_once(size, self.scaling)
        while True:
            drawn = rows[self.rng.integers(len(rows), size=batches * size)]
            if earliness != 1:
                drawn = data.rows_at(data.episode_of(drawn), self.rng.random(len(drawn)) ** earliness)
            prepared = self._samples(data, drawn)
            yield from map(Samples, *(table.split(size) for table in prepared))

    def _samples(self, data: Episodes, rows: np.ndarray) -> Samples:
        inputs, chunks = data.scaled(rows, self.scaling)
        tasks = torch.as_tensor(data.tasks[data.episode_of(rows)], device=self.device)
        return Samples(self._tensor(inputs), self._tensor(chunks), tasks)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return tensor(array, self.device)


def as_arrays(weights: Tensors) -> Weights:
    return {name: weight.cpu().numpy() for name, weight in weights.items()}
