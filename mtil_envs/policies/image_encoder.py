"""Turns an image into a few points in it (Levine et al., 2016).

1. A fixed *backbone* gives some features at each place of a grid.
2. A layer with a ReLU, and a linear one, turn those into a map for each keypoint.
3. A *spatial softmax* turns each map into weights, and the keypoint is the mean position under those.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from mtil_envs.spec.observations import Feature, images_of, states_of
from mtil_envs.storage import NOT_STORED

PATCH, COLOURS = 2, 3
_BLACK_LEVEL = 4  # is added before the logarithm
SHARPNESS = 4.0  # the factor on the maps before the softmax
REACH = 4.0  # the edges of an image lie at plus and minus this, so that a keypoint varies as a standardised input does

Backbone = Callable[[np.ndarray], np.ndarray]


def colour_patches(images: np.ndarray) -> np.ndarray:
    """Each 2 x 2 pixels' logarithms, less the image's mean of that colour. So tinting the scene changes little."""
    count, height, width, _ = images.shape
    rows, columns = height // PATCH, width // PATCH
    if not rows * columns:
        raise ValueError(f"the encoder needs images of at least {PATCH} x {PATCH}, got {images.shape[1:3]}")
    # NumPy is several times faster along whole rows of pixels than along the three colours.
    logs = np.log(images.reshape(count, height, -1) + np.float32(_BLACK_LEVEL))
    means = logs.mean(axis=1).reshape(count, width, COLOURS).mean(axis=1)
    logs -= np.tile(means, width)[:, None]
    patches = logs[:, : rows * PATCH, : columns * PATCH * COLOURS].reshape(count, rows, PATCH, columns, -1)
    return patches.swapaxes(2, 3).reshape(count, rows, columns, -1)


def grid_positions(rows: int, columns: int) -> np.ndarray:
    sides = (np.linspace(-REACH, REACH, side, dtype=np.float32) for side in (rows, columns))
    return np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, 2)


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
    backbone: Backbone = field(default=colour_patches, metadata=NOT_STORED)

    @classmethod
    def of(cls, weights: Mapping[str, np.ndarray], backbone: Backbone, features: Mapping[str, Feature]) -> Self:
        states, images = (
            {name: np.array(feature.shape, int) for name, feature in features.items() if feature.kind == kind}
            for kind in ("state", "image")
        )
        return cls(weights, states, images, backbone)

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
        return np.hstack([states_of(batch), *map(self.keypoints, images_of(batch).values())]).reshape(*leading, -1)

    def keypoints(self, images: np.ndarray) -> np.ndarray:
        """A row for each image, with the row and the column of each keypoint."""
        features, filters = self.backbone(images), self.weights["filters"]
        count, rows, columns, size = features.shape
        hidden = np.maximum(features.reshape(count, -1, size) @ filters[:-1] + filters[-1], 0)
        weights = softmax(SHARPNESS * self.weights["maps"].T @ hidden.swapaxes(1, 2), axis=-1)
        return (weights @ grid_positions(rows, columns)).reshape(count, -1)
