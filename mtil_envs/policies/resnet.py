"""The first stages of a ResNet with basic blocks (He et al., 2016), whose batch normalisations are folded in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

IMAGE_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255  # ImageNet's
IMAGE_SCALE = np.array([0.229, 0.224, 0.225], np.float32) * 255

Convolve = Callable[[Any, str, int], Any]  # of some values, by the layer with this name, at this stride


def through_stages(names: Mapping[str, object], values: Any, convolve: Convolve, pool: Callable[[Any], Any]) -> Any:
    """In NumPy or in torch. After "blur", the layers have timm's names, such as "layer1.0.conv1"."""
    values = pool(convolve(convolve(values, "blur", 1), "conv1", 2)).clip(min=0)
    for block in sorted(name.removesuffix(".conv2.bias") for name in names if name.endswith(".conv2.bias")):
        halves = f"{block}.downsample.0.bias" in names
        shortcut = convolve(values, f"{block}.downsample.0", 2) if halves else values
        hidden = convolve(values, f"{block}.conv1", 2 if halves else 1).clip(min=0)
        values = (convolve(hidden, f"{block}.conv2", 1) + shortcut).clip(min=0)
    return values


@dataclass(frozen=True, eq=False)
class ResNetStages:
    """A backbone. `weights` has each layer's `bias`, and its `kernel` as (rows, columns, inputs, outputs)."""

    weights: Mapping[str, np.ndarray]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        # One at a time, since a product would round differently at another batch width.
        standard = ((image - IMAGE_MEAN) / IMAGE_SCALE for image in images)
        return np.stack([through_stages(self.weights, image, self._convolve, _max_pool) for image in standard])

    def _convolve(self, values: np.ndarray, name: str, stride: int) -> np.ndarray:
        kernel = self.weights[f"{name}.kernel"]
        side, margin = len(kernel), len(kernel) // 2
        padded = np.pad(values, [(margin, margin), (margin, margin), (0, 0)])
        windows = sliding_window_view(padded, kernel.shape[:3])[::stride, ::stride]
        patches = windows.reshape(-1, side * side * values.shape[-1])
        sums = patches @ kernel.reshape(-1, kernel.shape[-1]) + self.weights[f"{name}.bias"]
        return sums.reshape(*windows.shape[:2], -1)


def _max_pool(values: np.ndarray) -> np.ndarray:
    """Of 3 x 3 places, at a stride of 2."""
    padded = np.pad(values, [(1, 1), (1, 1), (0, 0)], constant_values=-np.inf)
    rows = reduce(np.maximum, (padded[first : first + values.shape[0] : 2] for first in range(3)))
    return reduce(np.maximum, (rows[:, first : first + values.shape[1] : 2] for first in range(3)))
