"""A network on cameras in which a task's embedding chooses the keypoints, and scales each hidden unit.

That is feature-wise linear modulation, or FiLM (Perez et al., 2018). A keypoint can so follow whichever thing the task
is about, and the layers behind it learn one way to grasp from all the sources.

An embedding is pooled by attention from a task's *tokens*, which are rows of features. Their last column is 1, or 0 in
the rows that only pad them to one length.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtil_baselines.learners.torch import Tensor, Tensors, Weights, torch
from mtil_baselines.learners.torch.fit import initial_layer, linear
from mtil_baselines.learners.torch.keypoints import initial_encoder, keypoints
from mtil_baselines.learners.torch.sequence import EMBEDDING_SIZE, initial_layers, layers_named, through, with_embedding
from mtil_envs.policies.chunk_policy import ChunkScaling

UNDECAYED = ("filters", "maps", "pooling")
_HEADS, _HIDDEN_LAYERS, _FILTERS = 4, 3, 32
_FEATURE_NOISE = 0.3  # on the gain of each of an image's features


@dataclass(frozen=True, eq=False)
class Steps:
    """A row for each step: every camera's whitened features, and the scaled states and chunks."""

    features: Sequence[Tensor]
    states: Tensor
    chunks: Tensor


def initial_weights(
    rng: np.random.Generator, scaling: ChunkScaling, whitenings: np.ndarray, token_size: int, count: int, hidden: int
) -> Weights:
    """For `count` keypoints of each camera. `whitenings` has the layer that gives each camera's features."""
    cameras, _, features = whitenings.shape
    map_changes = [initial_layer(rng, EMBEDDING_SIZE, _FILTERS * count)[:-1] / 2 for _ in range(cameras)]
    widths = [len(scaling.whitening) + EMBEDDING_SIZE, *[hidden] * _HIDDEN_LAYERS, scaling.chunk_mean.size]
    return {
        **initial_encoder(rng, cameras, features, _FILTERS, count),
        **initial_layers(rng, "layer", widths),
        "map_changes": np.stack(map_changes),
        "gains": np.zeros((_HIDDEN_LAYERS, EMBEDDING_SIZE, hidden)),
        "pooling": initial_layer(rng, token_size, EMBEDDING_SIZE + _HEADS)[:-1] / 10,
    }


def embeddings_of(weights: Tensors, tokens: Tensor) -> Tensor:
    """A row for each task. Each head attends to the tokens in its own way, and gives a part of the embedding."""
    values, scores = (tokens @ weights["pooling"]).split([EMBEDDING_SIZE, _HEADS], -1)
    attention = scores.masked_fill(tokens[..., -1:] == 0, -torch.inf).softmax(-2)
    return (values.unflatten(-1, (_HEADS, -1)) * attention[..., None]).sum(-3).flatten(-2)


def outputs(weights: Tensors, steps: Steps, embeddings: Tensor, rng: np.random.Generator | None = None) -> Tensor:
    """With an embedding for each step. With `rng`, the features get noise."""
    inputs = [steps.states]
    for camera, features in enumerate(steps.features):
        if rng:
            features = features * features.new_tensor(
                rng.normal(1, _FEATURE_NOISE, (len(features), 1, 1, features.shape[-1]))
            )
        changes = (embeddings @ weights["map_changes"][camera]).unflatten(-1, (_FILTERS, -1))
        inputs.append(keypoints(weights["filters"][camera], weights["maps"][camera] + changes, features))
    values = torch.cat([*inputs, embeddings], -1)
    *hidden, last = layers_named(weights, "layer")
    for layer, gains in zip(hidden, weights["gains"], strict=True):
        values = torch.nn.functional.silu(through([layer], values) * (1 + embeddings @ gains))
    return linear(values, last)


def folded(weights: Weights, embedding: np.ndarray) -> tuple[Weights, list[np.ndarray]]:
    """The plain keypoints and the plain layers of the task with this embedding."""
    maps = weights["maps"] + (embedding @ weights["map_changes"]).reshape(weights["maps"].shape)
    *hidden, last = with_embedding(layers_named(weights, "layer"), embedding)
    scaled = [layer * (1 + embedding @ gains) for layer, gains in zip(hidden, weights["gains"], strict=True)]
    return {"filters": weights["filters"], "maps": maps}, [*scaled, last]
