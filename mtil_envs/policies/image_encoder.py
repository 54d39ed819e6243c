"""A small convolutional encoder, which turns an image into a few points in it (Levine et al., 2016).

1. Each colour channel is replaced by its logarithm, less the image's mean. So tinting the whole scene changes little.
2. A convolution with a 2 x 2 kernel and a stride of 2, a ReLU, and a 1 x 1 convolution give a map for each keypoint.
3. A *spatial softmax* turns each map into weights, and the keypoint is the mean position under those.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from mtil_envs.spec.observations import images_of, states_of

PATCH, COLOURS = 2, 3
BLACK_LEVEL = 4  # is added before the logarithm
SHARPNESS = 4.0  # the factor on the maps before the softmax
REACH = 4.0  # the edges of an image lie at plus and minus this, so that a keypoint varies as a standardised input does


@dataclass(frozen=True, eq=False)
class ImageEncoder:
    """Turns a dictionary of features into a row: the states, and then each camera's keypoints.

    Attributes:
        weights: The `filters`, whose last row is their bias, and the `maps`.
        states: The shape of each feature that is a state, by its name.
        images: That of each camera's images.
    """

    weights: Mapping[str, np.ndarray]
    states: Mapping[str, np.ndarray]
    images: Mapping[str, np.ndarray]

    def __call__(self, observations: Any) -> np.ndarray:
        """Of one observation, or a batch. One that lacks a feature, or has it in another form, is a ValueError."""
        shapes = {name: tuple(shape.tolist()) for name, shape in {**self.images, **self.states}.items()}
        if not (isinstance(observations, Mapping) and shapes.keys() <= observations.keys()):
            raise ValueError(f"this policy takes a dictionary with {', '.join(map(repr, shapes))}")
        arrays = {name: np.asarray(observations[name], np.float32 if name in self.states else None) for name in shapes}
        leading = arrays[next(iter(self.images))].shape[:-3][:1]  # the size of the batch, if it is one
        for name, array in arrays.items():
            if array.shape != leading + shapes[name]:
                raise ValueError(f"expected {name!r} of shape {leading + shapes[name]}, got {array.shape}")
            if name in self.images and array.dtype != np.uint8:
                raise ValueError(f"expected {name!r} as uint8, from 0 to 255; got {array.dtype}")
        batch = {name: array.reshape(-1, *shapes[name]) for name, array in arrays.items()}
        return np.hstack([states_of(batch), *map(self.keypoints, images_of(batch))]).reshape(*leading, -1)

    def keypoints(self, images: np.ndarray) -> np.ndarray:
        """A row for each image, with the row and the column of each keypoint."""
        count, rows, columns = len(images), images.shape[1] // PATCH, images.shape[2] // PATCH
        logs = np.log(images + np.float32(BLACK_LEVEL))
        logs -= logs.mean(axis=1).mean(axis=1)[:, None, None]
        patches = logs[:, : rows * PATCH, : columns * PATCH].reshape(count, rows, PATCH, columns, PATCH * COLOURS)
        patches = patches.swapaxes(2, 3).reshape(count, rows * columns, -1)
        filters = self.weights["filters"]
        features = np.maximum(patches @ filters[:-1] + filters[-1], 0)
        weights = softmax(SHARPNESS * self.weights["maps"].T @ features.swapaxes(1, 2), axis=-1)
        sides = (np.linspace(-REACH, REACH, side, dtype=np.float32) for side in (rows, columns))
        positions = np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, 2)
        return (weights @ positions).reshape(count, -1)
