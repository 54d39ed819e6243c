"""From named arrays, as people save them, to steps and episodes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mtil_baselines.own_data.naming import Naming
from mtil_envs import storage
from mtil_envs.spec.actions import ActionSpace

MAX_WIDTH = 4096  # of an observation or an action, and the number of discrete actions

_OBSERVATIONS = ("observations", "observation", "obs")
_ACTIONS = ("actions", "action", "acts")
_END_FLAGS = ("dones", "done", "terminals", "terminations", "truncations", "timeouts")
FLAGS = ("episode_starts", *_END_FLAGS)
_BOUNDARIES = ("episode_ends", "episode_lengths", *FLAGS)
NAMES = (*_OBSERVATIONS, *_ACTIONS, *_BOUNDARIES, "indices")
LAYOUTS = (
    "mtil reads an .npz of observations and actions, imitation's .npz or folder, HDF5 as D4RL or robomimic write it, "
    "a .csv with a row for each step, and Minari data sets"
)


@dataclass(frozen=True, eq=False)
class Steps:
    """A task whose action space may not be known yet."""

    name: str
    observations: np.ndarray  # float32, a row per step
    actions: np.ndarray  # a row per step, as stored
    episode_ends: np.ndarray
    action_space: ActionSpace | None = None
    naming: Naming = field(default_factory=Naming)  # of a file whose observations were put together


def check_size(size: int) -> None:
    if size > storage.MAX_UNPACKED_BYTES:
        raise ValueError(f"it holds more than {storage.MAX_UNPACKED_BYTES >> 20} MiB")


@contextmanager
def errors_of(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def steps_of(name: str, arrays: Mapping[str, Any], action_space: ActionSpace | None = None) -> Steps:
    """`arrays` has lower-case names."""
    with errors_of(name):
        observations, actions = _rows(arrays, _OBSERVATIONS), _rows(arrays, _ACTIONS)
        ends = _episode_ends(arrays, len(actions), len(observations))
        if ends is not None and len(observations) == len(actions) + len(ends):
            observations = np.delete(observations, ends + np.arange(len(ends)), axis=0)
        if len(observations) != len(actions):
            hint = "; for a final observation after each episode, add episode_ends" * (ends is None)
            raise ValueError(f"it has {len(observations)} observations and {len(actions)} actions{hint}")
    ends = np.array([len(actions)]) if ends is None else ends
    return Steps(name, np.ascontiguousarray(observations, np.float32), actions, ends, action_space)


def _rows(arrays: Mapping[str, Any], names: tuple[str, ...]) -> np.ndarray:
    found = [name for name in names if name in arrays]
    if not found:
        raise ValueError(f"it has no array called {' or '.join(names)}. {LAYOUTS}")
    array, kind = np.asarray(arrays[found[0]]), names[0]
    if array.dtype.kind not in "biuf":
        raise ValueError(f"its {kind} are not numbers")
    if array.size == 0:
        raise ValueError(f"it is empty: it has no {kind}")
    if array.ndim not in (1, 2) or array.size > MAX_WIDTH * len(array):
        raise ValueError(f"its {kind} must be flat, a row of at most {MAX_WIDTH} a step; got shape {array.shape}")
    rows = array.reshape(len(array), -1)
    if len(bad := np.flatnonzero(~(np.abs(rows, dtype=float) <= np.finfo(np.float32).max).all(axis=1))):
        raise ValueError(f"its {kind} hold NaN, infinity or a number too large for float32, first in row {bad[0]}")
    if any(not np.array_equal(array, arrays[other]) for other in found[1:]):
        raise ValueError(f"it has {' and '.join(found)}, which differ")
    return rows


def _episode_ends(arrays: Mapping[str, Any], steps: int, observations: int) -> np.ndarray | None:
    """One past each episode's last step, or None if no boundaries are given."""
    given = {name: np.asarray(arrays[name]).ravel() for name in _BOUNDARIES if name in arrays}
    if not given and "indices" in arrays and observations == steps + np.size(arrays["indices"]) + 1:
        given["episode_ends"] = np.append(arrays["indices"], steps)  # imitation's points between episodes
    for name, values in given.items():
        if values.dtype.kind not in "biuf" or not (np.abs(values, dtype=float) < 2**53).all() or (values % 1).any():
            raise ValueError(f"its {name} are not whole numbers")
        if name in FLAGS and (len(values) != steps or not np.isin(values, (0, 1)).all()):
            raise ValueError(f"its {name} must be a 0 or 1 for each of the {steps} actions")
    readings = {}
    for name in given.keys() & {"episode_ends", "episode_lengths"}:
        ends = (given[name] if name == "episode_ends" else given[name].cumsum()).astype(np.int64)
        if len(ends) and ends[-1] == observations == steps + len(ends):  # they count the final observations too
            ends -= np.arange(1, len(ends) + 1)
        if not len(ends) or ends[-1] != steps or (np.diff(ends, prepend=0) < 1).any():
            raise ValueError(f"its {name} do not divide the {steps} actions into episodes")
        readings[name] = ends
    if "episode_starts" in given:
        readings["episode_starts"] = np.union1d(np.flatnonzero(given["episode_starts"][1:]) + 1, [steps])
    if flags := [given[name] for name in _END_FLAGS if name in given]:
        ends = np.union1d(np.flatnonzero(np.any(flags, axis=0)) + 1, [steps])
        # Flags that mark terminations alone miss the episodes that ran out of time.
        if not (readings and all(np.isin(ends, other).all() for other in readings.values())):
            readings["end flags"] = ends
    if len({each.tobytes() for each in readings.values()}) > 1:
        raise ValueError(f"its {' and '.join(sorted(readings))} disagree")
    return next(iter(readings.values()), None)
