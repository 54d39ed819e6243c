"""Trains the keypoints of `ImageEncoder`, whose file describes them, and encodes whole data sets."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.torch import Tensor, Tensors, Weights, torch
from mtil_baselines.learners.torch.fit import CPU, initial_layer, tensors
from mtil_baselines.learners.torch.sequence import through
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.image_encoder import BLACK_LEVEL, COLOURS, PATCH, REACH, SHARPNESS, ImageEncoder
from mtil_envs.spec.observations import images_of, states_of

_CHANNELS = 16
_PIXELS_AT_ONCE = 2**17


def initial_encoder(rng: np.random.Generator, count: int) -> Weights:
    """For this many keypoints.

    Each filter starts as a contrast between colours that ignores brightness. From filters that are wholly random, the
    keypoints often miss one of the things in the scene.
    """
    contrasts = rng.normal(size=(COLOURS, _CHANNELS))
    contrasts -= contrasts.mean(axis=0)
    filters = np.tile(contrasts, (PATCH**2, 1)) / PATCH**2
    return {"filters": np.vstack([filters, np.zeros(_CHANNELS)]), "maps": 3 * initial_layer(rng, _CHANNELS, count)[:-1]}


def keypoints(encoder: Tensors, images: np.ndarray) -> Tensor:
    """A row for each image, with the row and the column of each keypoint."""
    rows, columns = (side // PATCH for side in images.shape[1:3])
    if not rows * columns:
        raise ValueError(f"the encoder needs images of at least {PATCH} x {PATCH}, got {images.shape[1:3]}")
    device = encoder["maps"].device
    logs = torch.tensor(images, device=device).float().add_(BLACK_LEVEL).log_()
    # Torch is several times faster along whole rows of pixels than along the three colours.
    means = logs.mean(1).mean(1)
    logs = logs.flatten(2).sub_(means.repeat(1, images.shape[2])[:, None])
    patches = logs.unfold(1, PATCH, PATCH).unfold(2, PATCH * COLOURS, PATCH * COLOURS)
    features = through([encoder["filters"]], patches.reshape(len(images), rows * columns, -1)).relu_()
    weights = (SHARPNESS * encoder["maps"].T @ features.mT).softmax(-1)
    positions = torch.cartesian_prod(*(torch.linspace(-REACH, REACH, side, device=device) for side in (rows, columns)))
    return (weights @ positions).flatten(1)


def with_states(data: Demonstrations, states: np.ndarray, final_states: np.ndarray) -> Demonstrations:
    """The same episodes, with these rows as their observations."""
    space = spaces.Box(-np.inf, np.inf, states.shape[1:], np.float32)
    return replace(data, observations=states, final_observations=final_states, observation_space=space)


def encoded(encoder: Weights, data: Demonstrations) -> Demonstrations:
    """The episodes with the rows that `ImageEncoder` gives as their observations."""
    weights = tensors(encoder, CPU)

    def rows_of(observations: Any) -> np.ndarray:
        columns = [states_of(observations)]
        for images in images_of(observations):
            count = max(1, _PIXELS_AT_ONCE // (images.shape[1] * images.shape[2]))
            blocks = [keypoints(weights, images[first : first + count]) for first in range(0, len(images), count)]
            columns.append(torch.cat(blocks).numpy())
        return np.hstack(columns)

    return with_states(data, rows_of(data.observations), rows_of(data.final_observations))


def behind_encoder(policy: BasePolicy, encoder: Weights, target: Demonstrations) -> BasePolicy:
    """A policy for encoded rows, made to take the target's features."""
    states, images = (
        {name: np.array(feature.shape, int) for name, feature in target.features.items() if feature.kind == kind}
        for kind in ("state", "image")
    )
    return replace(policy, image_encoder=ImageEncoder(encoder, states, images))
