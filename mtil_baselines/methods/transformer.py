"""A transformer that learns in context, after ICRT (Fu et al., 2024) and REGENT (Sridhar et al., 2025).

The *context* is the target's steps, and nothing is trained on them. To act, the policy takes the `neighbours` steps
whose observations are nearest to the present one, and attends to those. As in REGENT, its chunk of actions is

    w x the nearest step's chunk + (1 - w) x the network's, where w = exp(-decay x the distance to that step).

In pretraining, the context is 32 steps of a source, and the network predicts other steps of that source. Half of the
contexts are a segment of one episode, like a short target, and the others are drawn from all episodes, like a long one.

Both papers train large causal transformers on one long sequence. Here there are two small blocks, and the present step
alone attends: each step of the context is encoded once, by itself. The network is told which step is nearest, where
REGENT orders its context, and it sees no rewards. Distances are root mean squares in the whitened inputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.learner import SEQUENCE_LEARNER, Learner
from mtil_baselines.learners.torch import Tensor, Tensors, Weights, sequence, torch
from mtil_baselines.learners.torch.batch import window_batch
from mtil_baselines.learners.torch.fit import as_arrays, run_adam, tensors
from mtil_baselines.learners.torch.sequence import ChunkPrior, layers_named, through
from mtil_baselines.methods.sequence import OnWindows
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.attention_policy import BLOCKS, HEADS, AttentionPolicy
from mtil_envs.spec.seeds import stream_seed

_TASKS_AT_ONCE = 16
_CONTEXT_STEPS = 32  # in pretraining
_LEAST_PROBABILITY = 1e-6
_LEARNER = replace(SEQUENCE_LEARNER, learning_rate=3e-3, weight_decay=0.1, hidden=96)


@dataclass(frozen=True, repr=False)
class Transformer(OnWindows):
    """`transformer`. It has the settings of `OnWindows`, and `earliness` is as in `SequenceBaseline`.

    Attributes:
        neighbours: How many steps of the context it attends to.
        decay: How fast the nearest step's chunk loses its weight as that step gets further away.
    """

    learner: Learner = field(default=_LEARNER, kw_only=True)
    pretrain_updates: int = 4000
    neighbours: int = 64
    decay: float = 5.0
    earliness: float = 2.0

    _prior_type = ChunkPrior
    _usual_chunk: ClassVar[int] = 8
    _longest_play: ClassVar[int] = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learner.hidden % HEADS:
            raise ValueError(f"learner.hidden must be a multiple of the {HEADS} heads, got {self.learner.hidden}")

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> ChunkPrior:
        """The network, trained to act on a source after it is shown a segment of it."""
        data = Episodes.of(sources)
        scaling, play = self._scaling_and_play(data)
        rng = np.random.default_rng(stream_seed("pretraining", seed))
        initial = self._initial_weights(rng, len(scaling.whitening), scaling.chunk_mean.size)
        weights = tensors(initial, self.device)
        queries = max(1, self.learner.batch_size // _TASKS_AT_ONCE)

        def loss(_: int) -> Tensor:
            tasks = rng.integers(len(sources), size=_TASKS_AT_ONCE)
            short, long = np.split(tasks, 2)
            rows = np.vstack([data.draw_segments(rng, short, _CONTEXT_STEPS), data.draw(rng, long, _CONTEXT_STEPS)])
            context = window_batch(data, rows, scaling, self.device)
            batch = window_batch(data, data.draw(rng, tasks, queries, self.earliness), scaling, self.device)
            predicted = self.predict(weights, context.inputs, context.chunks, batch.inputs, data.classes)
            if data.discrete:
                return -(batch.chunks * (predicted + _LEAST_PROBABILITY).log()).sum(-1).mean() / scaling.chunk
            return batch.errors(predicted).mean()

        run_adam(loss, weights.values(), self.pretrain_updates, self.learner)
        return ChunkPrior(scaling, as_arrays(weights), play)

    def adapt(self, prior: ChunkPrior, target: Demonstrations, seed: int) -> AttentionPolicy:
        """The prior's network, with the target's steps as its context. It runs in NumPy alone."""
        data = self._target_episodes(prior, target)
        inputs, chunks = (table.astype(np.float32) for table in data.scaled(np.arange(len(data)), prior.scaling))
        acting = prior.scaling, target.action_space, self.play or prior.play
        return AttentionPolicy(*acting, prior.weights, inputs, chunks, self.neighbours, self.decay)

    def predict(
        self, weights: Tensors, context_inputs: Tensor, context_chunks: Tensor, inputs: Tensor, classes: int
    ) -> Tensor:
        """The chunk at each input or, for discrete actions, its probabilities. Tensors are (tasks, steps, numbers)."""
        context = torch.cat([context_inputs, context_chunks], -1)
        keys, values = map(_by_head, through(layers_named(weights, "context"), context).chunk(2, -1))

        distances = torch.cdist(inputs, context_inputs) / inputs.shape[-1] ** 0.5
        least_distances, rows = distances.topk(min(self.neighbours, context.shape[1]), largest=False)
        is_neighbour = torch.zeros_like(distances, dtype=torch.bool).scatter(-1, rows, True)
        nearest_inputs = context_inputs.take_along_dim(rows[..., :1], 1)
        nearest_chunks = context_chunks.take_along_dim(rows[..., :1], 1)

        def apply(name: str, state: Tensor) -> Tensor:
            return through(layers_named(weights, name), torch.nn.functional.layer_norm(state, state.shape[-1:]))

        present = torch.cat([inputs, nearest_inputs - inputs, nearest_chunks], -1)
        state = through(layers_named(weights, "present"), present)
        for block in range(BLOCKS):
            queries = _by_head(apply(f"block{block}/query", state))
            attended = torch.nn.functional.scaled_dot_product_attention(queries, keys, values, is_neighbour[:, None])
            state = state + through(layers_named(weights, f"block{block}/mix"), attended.transpose(1, 2).flatten(2))
            state = state + apply(f"block{block}/feedforward", state)
        outputs = apply("head", state)
        if classes:
            outputs = outputs.unflatten(-1, (-1, classes)).softmax(-1).flatten(-2)
        return outputs.lerp(nearest_chunks, (-self.decay * least_distances[..., :1]).exp())

    def _initial_weights(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        hidden = self.learner.hidden
        widths = {
            "context": [inputs + outputs, hidden, 2 * hidden],
            "present": [2 * inputs + outputs, hidden],
            "head": [hidden, outputs],
        }
        for block in range(BLOCKS):
            widths[f"block{block}/query"] = [hidden, hidden]
            widths[f"block{block}/mix"] = [hidden, hidden]
            widths[f"block{block}/feedforward"] = [hidden, 2 * hidden, hidden]
        weights: Weights = {}
        for name, its_widths in widths.items():
            weights |= sequence.initial_layers(rng, name, its_widths)
        return weights


def _by_head(values: Tensor) -> Tensor:
    """From (tasks, steps, numbers) to (tasks, heads, steps, numbers of one head)."""
    return values.unflatten(-1, (HEADS, -1)).transpose(1, 2)
