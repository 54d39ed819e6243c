"""Low-rank adapters, after TAIL (Liu et al., 2024, "Task-specific Adapters for Imitation Learning").

The pretrained network is frozen. On the target, each of its layers W acts as W + A B, where A has `rank` columns and
B starts at zero. Only A, B and the target's embedding are trained, on the target's steps alone.

TAIL adapts the attention of a large transformer that is told its task in words. Here the network is `chunked`'s, every
layer has an adapter, and the task's embedding is fitted as in `chunked`. LoRA's scale, alpha / rank, is 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.torch import Tensor, Tensors, Weights
from mtil_baselines.learners.torch.batch import Batch
from mtil_baselines.learners.torch.fit import initial_layer
from mtil_baselines.learners.torch.sequence import Finetuning, SequencePrior
from mtil_baselines.methods.chunked import Chunked, chunked_pretraining
from mtil_envs.policies.chunk_policy import ChunkPolicy, ChunkScaling
from mtil_envs.spec.actions import ActionSpace


@dataclass(frozen=True, repr=False)
class LoRA(Chunked):
    """`lora`. It has the settings of `SequenceBaseline`, and `rank`, the most that a layer's change can have."""

    step_size: float = 6e-4
    replay: float = 0.0
    rank: int = 8

    shared_pretraining = property(chunked_pretraining)

    def finetuning(self, prior: SequencePrior, target: Episodes, rng: np.random.Generator) -> Finetuning:
        adapters = {}
        for name, layer in prior.weights.items():
            adapters[f"A/{name}"] = initial_layer(rng, len(layer) - 1, self.rank)
            adapters[f"B/{name}"] = np.zeros((self.rank, layer.shape[1]), np.float32)
        return Finetuning(prior.weights | adapters, frozen=prior.weights.keys())

    def losses(self, weights: Tensors, batch: Batch, rng: np.random.Generator) -> Tensor:
        return super().losses(_merged(weights), batch, rng)

    def policy(
        self, weights: Weights, embedding: np.ndarray, scaling: ChunkScaling, space: ActionSpace, play: int
    ) -> ChunkPolicy:
        return super().policy(_merged(weights), embedding, scaling, space, play)


def _merged(weights: Mapping[str, Any]) -> dict[str, Any]:
    """W + A B for each layer, in torch or in NumPy. In pretraining there is no A or B."""
    adapted = [name for name in weights if f"A/{name}" in weights]
    return {name: weights[name] + weights[f"A/{name}"] @ weights[f"B/{name}"] for name in adapted} or dict(weights)
