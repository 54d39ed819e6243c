"""Action chunking, after ACT (Zhao et al., 2023, "Learning Fine-Grained Bimanual Manipulation with Low-Cost Hardware").

A network predicts the next few actions from the last few observations and an embedding of the task. Its loss is the
mean absolute error or, for discrete actions, the cross-entropy.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mtil_baselines.benchmark.method import shared_pretraining
from mtil_baselines.learners.torch import Tensor, Tensors, Weights, sequence
from mtil_baselines.learners.torch.batch import Batch
from mtil_baselines.methods.sequence import SequenceBaseline
from mtil_envs.policies.chunk_policy import ChunkPolicy, ChunkScaling
from mtil_envs.spec.actions import ActionSpace

_HIDDEN_LAYERS = 3


@dataclass(frozen=True, repr=False)
class Chunked(SequenceBaseline):
    """`chunked`. It has the settings of `SequenceBaseline`."""

    _usual_chunk = 8
    _longest_play = 8

    def initial_weights(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        return sequence.initial_layers(rng, "encoder", [inputs, *[self.learner.hidden] * _HIDDEN_LAYERS, outputs])

    def losses(self, weights: Tensors, batch: Batch, rng: np.random.Generator) -> Tensor:
        outputs = sequence.through(sequence.layers_named(weights, "encoder"), batch.inputs)
        return batch.errors(outputs).mean(-1)

    def policy(
        self, weights: Weights, embedding: np.ndarray, scaling: ChunkScaling, space: ActionSpace, play: int
    ) -> ChunkPolicy:
        encoder = sequence.with_embedding(sequence.layers_named(weights, "encoder"), embedding)
        return ChunkPolicy(scaling, space, play, encoder)


def chunked_pretraining(method: Chunked) -> Any:
    """The `shared_pretraining` of a baseline that adapts `chunked`'s prior in another way."""
    return shared_pretraining(Chunked(**{setting.name: getattr(method, setting.name) for setting in fields(Chunked)}))
