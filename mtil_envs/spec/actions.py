"""Action spaces: the one check that every action passes, and their stored form."""

import copy
from collections.abc import Mapping

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

ActionSpace = spaces.Box | spaces.Discrete


def check_actions(actions: ArrayLike, space: ActionSpace, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
    """Return the actions as an array, clipped to a Box, or raise a ValueError that names what is wrong."""
    array = np.asarray(actions)
    expected = batch_shape + (space.shape or ())
    if array.shape != expected:
        raise ValueError(f"expected an action of shape {expected}, got shape {array.shape}")
    if array.dtype.kind not in "iuf":
        raise ValueError(f"an action must be numeric, got {actions!r}")
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError("an action must be finite, got NaN or infinity")
    if isinstance(space, spaces.Box):
        return np.minimum(np.maximum(array, space.low), space.high)
    if array.dtype.kind == "f":
        raise ValueError(f"a discrete action must be an integer, got {array.dtype}")
    first, last = space.start, space.start + space.n - 1
    outside = (array < first) | (array > last)
    if outside.any():
        raise ValueError(f"a discrete action must lie in {first} to {last}, got {array[outside][0]}")
    return array.astype(np.int64, copy=False)


def action_space_arrays(space: ActionSpace) -> dict[str, ArrayLike]:
    """The space as it is stored in a file."""
    if isinstance(space, spaces.Discrete):
        # Another name, so that a reader that knows of no start refuses the file.
        return {"action_range": [space.start, space.n]} if space.start else {"action_count": space.n}
    return {"action_low": space.low, "action_high": space.high}


def read_action_space(arrays: Mapping[str, np.ndarray]) -> ActionSpace:
    if "action_range" in arrays:
        start, count = arrays["action_range"].tolist()
        return spaces.Discrete(count, start=start)
    if "action_count" in arrays:
        return spaces.Discrete(int(arrays["action_count"]))
    return spaces.Box(arrays["action_low"], arrays["action_high"], dtype=np.float32)


def counting_from_zero(space: ActionSpace) -> ActionSpace:
    return spaces.Discrete(int(space.n)) if isinstance(space, spaces.Discrete) else copy.deepcopy(space)
