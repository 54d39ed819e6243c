"""Trains the keypoints of `ImageEncoder`, whose file describes them, and encodes whole data sets."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.torch import Tensor, Tensors, Weights, torch
from mtil_baselines.learners.torch.fit import initial_layer
from mtil_baselines.learners.torch.sequence import through
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.image_encoder import (
    COLOURS,
    PATCH,
    SHARPNESS,
    Backbone,
    ImageEncoder,
    colour_patches,
    grid_positions,
)
from mtil_envs.spec.observations import map_arrays

_CHANNELS = 16
_PIXELS_AT_ONCE = 2**17


def initial_encoder(rng: np.random.Generator, backbone: Backbone, images: np.ndarray, count: int) -> Weights:
    """For this many keypoints in such images.

    On colours, each filter starts as a contrast that ignores brightness. From filters that are wholly random, the
    keypoints often miss one of the things in the scene.
    """
    if backbone is colour_patches:
        contrasts = rng.normal(size=(COLOURS, _CHANNELS))
        contrasts -= contrasts.mean(axis=0)
        filters = np.vstack([np.tile(contrasts, (PATCH**2, 1)) / PATCH**2, np.zeros(_CHANNELS)])
    else:
        filters = initial_layer(rng, backbone(images[:1]).shape[-1], _CHANNELS)
    return {"filters": filters, "maps": 3 * initial_layer(rng, _CHANNELS, count)[:-1]}


def keypoints(encoder: Tensors, features: np.ndarray) -> Tensor:
    """From a backbone's features, a row for each image, with the row and the column of each keypoint."""
    maps = encoder["maps"]
    hidden = through([encoder["filters"]], torch.as_tensor(features).to(maps).flatten(1, 2)).relu_()
    weights = (SHARPNESS * maps.T @ hidden.mT).softmax(-1)
    return (weights @ maps.new_tensor(grid_positions(*features.shape[1:3]))).flatten(1)


def with_states(data: Demonstrations, states: np.ndarray, final_states: np.ndarray) -> Demonstrations:
    """The same episodes, with these rows as their observations."""
    space = spaces.Box(-np.inf, np.inf, states.shape[1:], np.float32)
    return replace(data, observations=states, final_observations=final_states, observation_space=space)


def encoded(weights: Weights, backbone: Backbone, data: Demonstrations) -> Demonstrations:
    """The episodes with the rows that `ImageEncoder` gives as their observations."""
    encoder = ImageEncoder.of(weights, backbone, data.features)
    count = max(1, _PIXELS_AT_ONCE // max(rows * columns for rows, columns, _ in encoder.images.values()))

    def rows_of(observations: Any, length: int) -> np.ndarray:
        blocks = (itemgetter(slice(first, first + count)) for first in range(0, length, count))
        return np.concatenate([encoder(map_arrays(block, observations)) for block in blocks])

    return with_states(
        data, rows_of(data.observations, len(data)), rows_of(data.final_observations, data.episode_count)
    )
