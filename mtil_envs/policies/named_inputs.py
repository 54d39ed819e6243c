"""A policy's states and images, from the dictionary that a robot or an environment gives."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtil_envs.spec.observations import flatten


def short_name(camera: str) -> str:
    """That of "observation.images.front" is "front"."""
    return re.split("[./]", camera)[-1].strip().lower()


def _entries(observations: Mapping[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): value for name, value in flatten(observations).items()}


def states_in(observations: Mapping[str, Any], inputs: Sequence[str], input_arrays: Sequence[str]) -> np.ndarray:
    """The numbers that a policy's attributes of these names ask for, side by side."""
    if not inputs:
        raise ValueError("this policy's inputs have no names, so it takes an array and no dictionary")
    entries = _entries(observations)
    parts = []
    position = 0
    while position < len(inputs):
        name = inputs[position]
        array = input_arrays[position] if input_arrays else ""
        if array and array.lower() in entries:
            key, width = array, input_arrays.count(array)
        elif name.lower() in entries:
            key, width = name, 1
        else:
            wanted = repr(name) if array in ("", name) else f"{name!r} or {array!r}"
            raise ValueError(f"the observation has no {wanted}; it has {', '.join(entries)}")
        parts.append(_as_columns(key, entries[key.lower()], width))
        position += width
    return _side_by_side(parts)


def images_in(
    observations: Any, cameras: Mapping[str, tuple[int, ...]], batch: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """A batch of each camera's. `batch` is empty for one observation, and else has their number."""
    entries = _entries(observations) if cameras else {}
    short_names = list(map(short_name, cameras))
    found = {}
    for name, shape in cameras.items():
        keys = [name.lower()] if name.lower() in entries else []
        if not keys and short_names.count(short_name(name)) == 1:
            keys = [key for key in entries if short_name(key) == short_name(name)]
        if len(keys) != 1:
            raise ValueError(
                f"the observation needs one camera {name!r}, of shape {shape}; it has {', '.join(entries)}"
            )
        images = np.asarray(entries[keys[0]])
        if images.shape != batch + shape:
            raise ValueError(f"expected {name!r} of shape {batch + shape}, to go with the states; got {images.shape}")
        if images.dtype != np.uint8:
            raise ValueError(f"expected {name!r} as uint8, from 0 to 255; got {images.dtype}")
        found[name] = images.reshape(-1, *shape)
    return found


def _as_columns(name: str, value: ArrayLike, width: int) -> np.ndarray:
    """One observation's numbers as (width,), or a batch's as (rows, width)."""
    array = np.atleast_1d(np.asarray(value, np.float32))
    if array.ndim <= 2 and array.shape[-1] == width:
        return array
    if array.size == width:  # a matrix, such as keypoints
        return array.ravel()
    if array.size == len(array) * width:
        return array.reshape(-1, width)
    raise ValueError(f"expected {width} number(s) for {name!r}, or a batch of them; got shape {array.shape}")


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    if all(part.ndim == 1 for part in parts):
        return np.concatenate(parts)
    batches = [np.atleast_2d(part) for part in parts]
    sizes = {len(batch) for batch in batches}
    if len(sizes) > 1:
        raise ValueError(f"the observation's entries are batches of different sizes: {sorted(sizes)}")
    return np.hstack(batches)
