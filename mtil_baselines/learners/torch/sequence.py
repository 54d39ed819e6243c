"""The sequence learner: it pretrains a model of chunks of actions, and fine-tunes it on a target.

The model sees a window of observations and an embedding of the task. What it is, and its loss, are left to the method.
Every random number comes from NumPy.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, repeat
from typing import Protocol

import numpy as np

from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.torch import Tensor, Tensors, Weights, torch
from mtil_baselines.learners.torch.batch import Batch, batches_at_once, window_batch
from mtil_baselines.learners.torch.fit import as_arrays, initial_layer, run_adam, tensor, tensors
from mtil_envs.policies.chunk_policy import ChunkScaling
from mtil_envs.policies.chunk_policy import layers_named as layers_named
from mtil_envs.storage import PREFIXED

EMBEDDING_SIZE = 16
_COMPARED_STEPS = 128  # of a target, on which the sources' embeddings are compared
_EMBEDDING_UPDATES, _EMBEDDING_STEP_SIZE = 100, 0.05


class ChunkModel(Protocol):
    """What a method tells the sequence learner."""

    def initial_weights(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        """For a `Batch` with rows of these sizes."""

    def losses(self, weights: Tensors, batch: Batch, rng: np.random.Generator) -> Tensor:
        """The loss of each sample. Its inputs are the whitened window, and then the task's embedding."""


@dataclass(frozen=True, eq=False)
class ChunkPrior:
    """A pretrained model of chunks, all in NumPy."""

    scaling: ChunkScaling
    weights: Weights
    play: int  # how many actions of a chunk the sources' data allows a policy to play


@dataclass(frozen=True, eq=False)
class SequencePrior(ChunkPrior):
    """With what fine-tuning needs of the sources."""

    embeddings: np.ndarray  # a row for each source
    replay: Episodes = field(metadata=PREFIXED)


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


def with_embedding(layers: Sequence[np.ndarray], embedding: np.ndarray) -> list[np.ndarray]:
    """The layers for one task. The embedding is folded into the first bias, so they take the window alone."""
    window_rows, embedding_rows, bias = np.split(layers[0], [-1 - EMBEDDING_SIZE, -1])
    return [np.vstack([window_rows, bias + embedding @ embedding_rows]), *layers[1:]]


@dataclass(frozen=True, eq=False)
class SequenceTrainer:
    """Fits a model to episodes. `device` is torch's name for where it does."""

    model: ChunkModel
    scaling: ChunkScaling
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
            assert new.tasks is not None
            assert old.tasks is not None
            # The target is task 0, and the sources follow it.
            tasks = torch.cat([new.tasks, torch.zeros_like(old.tasks) if plan.relabel else old.tasks + 1])
            inputs, chunks = torch.cat([new.inputs, old.inputs]), torch.cat([new.chunks, old.chunks])
            both = Batch(inputs, chunks, target.classes, tasks=tasks)
            losses = self._losses(weights, torch.cat([embedding, source_embeddings]), both)
            new_losses, old_losses = losses.split_with_sizes([len(new.inputs), len(old.inputs)])
            return new_losses.mean().lerp(old_losses.mean(), replay)

        embedding_learner = replace(learner, learning_rate=_EMBEDDING_STEP_SIZE)
        run_adam(target_loss, [embedding], min(updates, _EMBEDDING_UPDATES), embedding_learner)
        run_adam(mixed_loss if replayed_size else target_loss, [embedding, *trained], updates, learner)
        return as_arrays(weights), embedding[0].cpu().numpy()

    def _nearest_embedding(self, weights: Tensors, embeddings: Tensor, target: Episodes) -> Tensor:
        """A copy of the row with the least loss on the target."""
        batch = window_batch(target, self.rng.permutation(len(target))[:_COMPARED_STEPS], self.scaling, self.device)

        def loss_with(embedding: Tensor) -> float:
            with_same_draws = replace(self, rng=np.random.default_rng(0))
            return float(with_same_draws._losses(weights, embedding, batch).mean())

        return min(embeddings.split(1), key=loss_with).clone()

    def _losses(self, weights: Tensors, embeddings: Tensor, batch: Batch) -> Tensor:
        assert batch.tasks is not None
        inputs = torch.cat([batch.inputs, embeddings.index_select(0, batch.tasks)], 1)
        return self.model.losses(weights, Batch(inputs, batch.chunks, batch.classes), self.rng)

    def _draws(
        self, data: Episodes, size: int, rows: np.ndarray | None = None, earliness: float = 1.0
    ) -> Iterator[Batch]:
        """Endless random batches from these rows, or from all. If they fit in a batch, each batch is all of them.

        With an `earliness` other than 1, a row that is drawn moves to the fraction u^earliness of its episode.
        """
        rows = np.arange(len(data)) if rows is None else rows
        if len(rows) <= size:
            yield from repeat(window_batch(data, rows, self.scaling, self.device))
        shape = batches_at_once(size, self.scaling), size
        while True:
            drawn = rows[self.rng.integers(len(rows), size=shape)]
            if earliness != 1:
                drawn = data.redrawn(drawn, self.rng, earliness)
            yield from window_batch(data, drawn, self.scaling, self.device)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return tensor(array, self.device)
