"""A batch of observations is an array with a row for each, or a dictionary of such arrays: its named *features*."""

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
        return {name: function(*(batch[name] for batch in batches)) for name in batches[0]}
    return function(*batches)


def arrays_of(batch: Any) -> list[np.ndarray]:
    """In the order of their names, if they have any."""
    return [batch[name] for name in sorted(batch)] if isinstance(batch, Mapping) else [batch]


def features_of(batch: Any) -> dict[str, Feature]:
    """In the order of their names."""
    arrays = dict(sorted(batch.items())) if isinstance(batch, Mapping) else {UNNAMED: batch}
    return {name: Feature("image" if _are_images(rows) else "state", rows.shape[1:]) for name, rows in arrays.items()}


def _are_images(rows: np.ndarray) -> bool:
    return rows.dtype == np.uint8 and rows.ndim == 4 and rows.shape[-1] == 3


def images_of(batch: Any) -> dict[str, Any]:
    """Those of each camera, in the order of their names."""
    return {name: batch[name] for name, feature in features_of(batch).items() if feature.kind == "image"}


def states_of(batch: Any) -> np.ndarray:
    """All the other features side by side, in the order of their names."""
    arrays = arrays_of(batch)
    states = [rows.reshape(len(rows), -1) for rows in arrays if not _are_images(rows)]
    return np.hstack([np.zeros((len(arrays[0]), 0), np.float32), *states])
