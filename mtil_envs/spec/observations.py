"""A batch of observations is an array with a row for each, or a dictionary of such arrays: its named *features*.

A dictionary may hold further ones. A feature in one of those has a name like "pixels/front".
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

UNNAMED = "observation"  # the one feature of a batch that is an array
STATE = "observation.state"  # the feature that has a recording's numbers, beside its cameras


class Feature(NamedTuple):
    """A part of an observation. An image is `uint8`, as (rows, columns, 3). Anything else is a state."""

    kind: Literal["state", "image"]
    shape: tuple[int, ...]


def map_arrays(function: Callable[..., Any], *batches: Any) -> Any:
    """Call the function on the batches if they are arrays, and otherwise on each of their entries."""
    if isinstance(batches[0], Mapping):
        return {name: map_arrays(function, *(batch[name] for batch in batches)) for name in batches[0]}
    return function(*batches)


def flatten(nested: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """`{"agent": {"qpos": x}}` becomes `{"agent/qpos": x}`."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}/")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _by_name(batch: Any) -> dict[str, Any]:
    return dict(sorted(flatten(batch).items())) if isinstance(batch, Mapping) else {UNNAMED: batch}


def arrays_of(batch: Any) -> list[np.ndarray]:
    """In the order of their names, if they have any."""
    return list(_by_name(batch).values())


def features_of(batch: Any) -> dict[str, Feature]:
    """In the order of their names."""
    arrays = _by_name(batch)
    return {name: Feature("image" if _are_images(rows) else "state", rows.shape[1:]) for name, rows in arrays.items()}


def _are_images(rows: np.ndarray) -> bool:
    return rows.dtype == np.uint8 and rows.ndim == 4 and rows.shape[-1] == 3


def images_of(batch: Any) -> dict[str, Any]:
    """Those of each camera, in the order of their names."""
    return {name: rows for name, rows in _by_name(batch).items() if _are_images(rows)}


def states_of(batch: Any) -> np.ndarray:
    """All the other features side by side, in the order of their names."""
    arrays = arrays_of(batch)
    states = [rows.reshape(len(rows), -1) for rows in arrays if not _are_images(rows)]
    return np.hstack([np.zeros((len(arrays[0]), 0), np.float32), *states])
