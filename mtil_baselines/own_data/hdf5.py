"""HDF5 as D4RL writes it, with a row for each step, or as robomimic does, with a group for each episode."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mtil_baselines.own_data.columns import LAYOUTS, NAMES, check_size
from mtil_baselines.own_data.naming import Naming, in_natural_order, plain, require


def read_hdf5(path: Path, naming: Naming) -> tuple[dict[str, Any], Naming]:
    """Its arrays, and the keys that the observations come from."""
    try:
        with h5py.File(path, "r") as file:
            top = _members(file)
            if isinstance(top.get("data"), h5py.Group):
                return _episodes(_members(top["data"]), naming)
            wanted = {name: each for name, each in top.items() if name in NAMES and isinstance(each, h5py.Dataset)}
            if not wanted:
                raise ValueError(f"it has {', '.join(top) or 'nothing'}. {LAYOUTS}")
            _check(wanted.values())
            return {name: each[()] for name, each in wanted.items()}, Naming()
    except OSError as error:
        raise ValueError(f"it is damaged: {error}") from error


def _members(group: Any) -> dict[str, Any]:
    """Without links, which may lead into other files."""
    names = group if isinstance(group, h5py.Group) else ()
    return {plain(name): group[name] for name in names if isinstance(group.get(name, getlink=True), h5py.HardLink)}


def _check(datasets: Iterable[Any]) -> None:
    size = 0
    for each in datasets:
        if not isinstance(each, h5py.Dataset) or each.external or each.is_virtual or not each.shape:
            raise ValueError(f"its {each.name} is no array that the file itself holds")
        size += each.nbytes
    check_size(size)


def _episodes(data: dict[str, Any], naming: Naming) -> tuple[dict[str, Any], Naming]:
    episodes = [_members(data[name]) for name in in_natural_order(data)]
    if not episodes or any(not {"obs", "actions"} <= episode.keys() for episode in episodes):
        raise ValueError(f"each of its episodes needs obs and actions. {LAYOUTS}")
    seen, actions = [_members(episode["obs"]) for episode in episodes], [episode["actions"] for episode in episodes]
    flat = (key for key, each in seen[0].items() if getattr(each, "ndim", 0) in (1, 2))  # and so no images
    if not (keys := naming.observation_keys or in_natural_order(flat)):
        raise ValueError("it has no flat observations")
    for arrays in seen:
        require(keys, list(arrays), "observation key")
    parts = [[arrays[key] for key in keys] for arrays in seen]
    _check([*actions, *(each for part in parts for each in part)])
    for part, taken in zip(parts, actions, strict=True):
        for each in part:
            if each.ndim > 2 or len(each) != len(taken):
                raise ValueError(f"its {each.name} has shape {each.shape}, and needs a flat row for each action")
    return {
        "obs": np.concatenate([np.column_stack([each[()] for each in part]) for part in parts]),
        "acts": np.concatenate([each[()] for each in actions]),
        "episode_lengths": list(map(len, actions)),
    }, Naming(keys)
