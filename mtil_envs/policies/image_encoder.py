"""Turns an image into a few points in it (Levine et al., 2016).

1. A fixed *backbone* gives some features at each place of a grid.
2. A layer with a ReLU, and a linear one, turn those into a map for each keypoint.
3. A *spatial softmax* turns each map into weights, and the keypoint is the mean position under those.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image
from scipy.special import softmax

from mtil_envs.policies.resnet import ResNetStages
from mtil_envs.storage import from_arrays, prefixed, to_arrays

PATCH, COLOURS = 2, 3
_BLACK_LEVEL = 4  # is added before the logarithm
SHARPNESS = 4.0  # the factor on the maps before the softmax
REACH = 4.0  # the edges of an image lie at plus and minus this, so that a keypoint varies as a standardised input does

_STRIDE = 8  # a scaled image's sides are multiples of this, as a ResNet's second stage needs

Backbone = Callable[[np.ndarray], np.ndarray]
Size = tuple[int, int]  # rows and columns


def scaled_size(shape: Sequence[int], side: int | None) -> Size:
    """That of an image whose shorter side is brought to this length. With None it is as it is."""
    rows, columns = shape[:2]
    if side is None:
        return rows, columns
    strides = side / min(rows, columns) / _STRIDE
    return _STRIDE * max(1, round(rows * strides)), _STRIDE * max(1, round(columns * strides))


def resized(image: np.ndarray, size: Size) -> np.ndarray:
    if image.shape[:2] == size:
        return image
    resampling = Image.Resampling.BOX if size[0] < len(image) else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(image).resize(size[::-1], resampling, reducing_gap=1.0))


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
    """Turns the images of some cameras into their keypoints, each as its row and its column.

    Attributes:
        weights: The `filters`, whose last row is their bias, and the `maps`. The first axis of both is the camera.
        side: The length to which an image's shorter side is scaled first, if any.
    """

    weights: Mapping[str, np.ndarray]
    backbone: Backbone = colour_patches
    side: int | None = None

    @property
    def size(self) -> int:
        """How many numbers it gives."""
        cameras, _, count = self.weights["maps"].shape
        return 2 * cameras * count

    def __call__(self, cameras: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each image of the batches, of which there is one for each camera."""
        return np.hstack([self.keypoints(camera, images) for camera, images in enumerate(cameras)])

    def features(self, images: np.ndarray) -> np.ndarray:
        size = scaled_size(images.shape[1:], self.side)
        return self.backbone(np.stack([resized(image, size) for image in images]))

    def keypoints(self, camera: int, images: np.ndarray) -> np.ndarray:
        features, filters = self.features(images), self.weights["filters"][camera]
        count, rows, columns, width = features.shape
        hidden = np.maximum(features.reshape(count, -1, width) @ filters[:-1] + filters[-1], 0)
        weights = softmax(SHARPNESS * self.weights["maps"][camera].T @ hidden.swapaxes(1, 2), axis=-1)
        return (weights @ grid_positions(rows, columns)).reshape(count, -1).astype(np.float32)

    def arrays(self) -> dict[str, Any]:
        arrays = {"side": np.array(self.side or 0), **self.weights}
        if isinstance(self.backbone, ResNetStages):
            return arrays | prefixed("resnet/", to_arrays(self.backbone))
        if self.backbone is not colour_patches:
            raise ValueError("this backbone is code of its own, which a file never holds: use it in Python")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> Self:
        weights = {name: arrays[f"{prefix}{name}"] for name in ("filters", "maps")}
        side = int(arrays[f"{prefix}side"]) or None
        if weights["filters"].shape[1] == PATCH**2 * COLOURS + 1 and f"{prefix}resnet/weights" not in arrays:
            return cls(weights, colour_patches, side)
        return cls(weights, from_arrays(ResNetStages, arrays, f"{prefix}resnet/"), side)
