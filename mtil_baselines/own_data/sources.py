"""Reads one task from a file, a Minari data set, imitation's trajectories, or arrays. Nothing in them is run."""

import json
import math
import os
import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces

from mtil_baselines import extras
from mtil_baselines.own_data.columns import LAYOUTS, NAMES, Steps, check_size, errors_of, steps_of
from mtil_baselines.own_data.csv_table import read_csv
from mtil_baselines.own_data.hdf5 import read_hdf5
from mtil_baselines.own_data.naming import Naming
from mtil_envs.data import demos
from mtil_envs.spec.actions import read_action_space
from mtil_envs.storage import check_version, read_arrays

_OUR_NAMES = ("format", "format_version", "action_count", "action_range", "action_low", "action_high")


def read_steps(source: Any, name: str, naming: Naming | None = None) -> Steps:
    """`name` stands in errors for a source that is no path."""
    if isinstance(source, str | os.PathLike):
        return _from_path(Path(source), naming or Naming())
    if isinstance(source, demos.Demonstrations):
        return steps_of(name, vars(source), source.action_space)
    if isinstance(source, Mapping):
        return steps_of(name, _by_lower_case(name, source))
    if hasattr(source, "iterate_episodes"):
        return _from_minari(name, source)
    if hasattr(source, "next_obs"):  # imitation's Transitions
        return steps_of(name, {"obs": source.obs, "acts": source.acts, "dones": source.dones})
    trajectories = [source] if hasattr(source, "acts") else source
    if isinstance(trajectories, Sequence) and all(hasattr(each, "acts") for each in trajectories):
        return _from_episodes(name, ((each.obs, each.acts) for each in trajectories))
    raise ValueError(
        f"{name}: expected a path, a dict of arrays, a Minari data set or trajectories, got {type(source).__name__}"
    )


def _by_lower_case(name: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    lower: dict[str, Any] = {}
    for key in filter(_is_wanted, arrays):
        plain = key.strip().lower()
        if plain in lower and not np.array_equal(lower[plain], arrays[key]):
            raise ValueError(f"{name}: it has two different arrays called {plain}")
        lower[plain] = arrays[key]
    return lower


def _is_wanted(key: object) -> bool:
    return str(key).strip().lower() in (*NAMES, *_OUR_NAMES)


def _from_path(path: Path, naming: Naming) -> Steps:
    if path.is_file():
        return _from_file(path, naming)
    if (path / "dataset_info.json").is_file():
        return _from_imitation_folder(path)
    folders = [path / "data", path]
    if not path.exists() and not path.suffix and find_spec("minari"):
        from minari.storage import get_dataset_path

        folders.append(get_dataset_path(str(path)) / "data")
    for folder in folders:
        if (folder / "metadata.json").is_file():
            return _from_minari_folder(str(path), folder)
    raise FileNotFoundError(f"{path} is no file, Minari data set or folder of imitation's trajectories")


def _from_file(path: Path, naming: Naming) -> Steps:
    with errors_of(str(path)), path.open("rb") as file:
        if h5py.is_hdf5(path):
            arrays, naming = read_hdf5(path, naming)
        elif path.suffix.lower() in (".csv", ".tsv"):
            check_size(path.stat().st_size)
            arrays, naming = read_csv(path, naming)
        elif path.suffix.lower() == ".npz" or file.read(1) in (b"P", pickle.PROTO):  # the next reader explains those
            arrays = None
        else:
            raise ValueError(f"it has no layout that is known. {LAYOUTS}")
    return _from_npz(path) if arrays is None else replace(steps_of(str(path), arrays), naming=naming)


def _from_npz(path: Path) -> Steps:
    arrays = _by_lower_case(str(path), read_arrays(path, ".npz", _is_wanted))
    if str(arrays.get("format")) != demos.FORMAT.name:
        return steps_of(str(path), arrays)
    check_version(path, np.asarray(arrays.get("format_version")).tolist(), demos.FORMAT.version)
    return steps_of(str(path), arrays, read_action_space(read_arrays(path, demos.FORMAT.name, _OUR_NAMES.__contains__)))


def _from_episodes(name: str, episodes: Iterable[tuple[Any, Any]], action_space: Any = None) -> Steps:
    pairs = [(np.asarray(observations), np.asarray(actions)) for observations, actions in episodes]
    if not pairs:
        raise ValueError(f"{name}: it is empty: it has no episodes")
    if any(observations.ndim == 0 for observations, _ in pairs):
        raise ValueError(f"{name}: its observations must be flat arrays")
    if len({(observations.shape[1:], actions.shape[1:]) for observations, actions in pairs}) > 1:
        raise ValueError(f"{name}: its episodes differ in the shape of their observations or actions")
    if {len(observations) - len(actions) for observations, actions in pairs} not in ({0}, {1}):
        raise ValueError(f"{name}: its episodes have unequal numbers of observations and actions")
    observations, actions = (np.concatenate(arrays) for arrays in zip(*pairs, strict=True))
    lengths = [len(actions) for _, actions in pairs]
    return steps_of(name, {"obs": observations, "acts": actions, "episode_lengths": lengths}, action_space)


def _check_size(name: str, size: int) -> None:
    with errors_of(name):
        check_size(size)


def _folder_size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _from_minari(name: str, dataset: Any) -> Steps:
    observations, actions = dataset.observation_space, dataset.action_space
    if not isinstance(observations, spaces.Box) or not isinstance(actions, spaces.Box | spaces.Discrete):
        raise ValueError(
            f"{name}: it needs flat observations and Box or Discrete actions, has {observations} and {actions}"
        )
    _check_size(name, 4 * int(dataset.total_steps) * (spaces.flatdim(observations) + math.prod(actions.shape or ())))
    return _from_episodes(name, ((each.observations, each.actions) for each in dataset.iterate_episodes()), actions)


def _from_minari_folder(name: str, folder: Path) -> Steps:
    extras.require("minari", "reading a Minari data set")
    import minari

    _check_size(name, _folder_size(folder))
    try:
        # Without them Minari would import and run the environment that the file names.
        if not {"observation_space", "action_space"} <= json.loads((folder / "metadata.json").read_bytes()).keys():
            raise KeyError("it does not state its two spaces")
        dataset = minari.MinariDataset(folder)
    except (KeyError, AttributeError, AssertionError, ValueError) as error:
        raise ValueError(f"{name} is damaged, or no Minari data set: {error}") from error
    return _from_minari(name, dataset)


def _from_imitation_folder(folder: Path) -> Steps:
    extras.require("imitation", "reading imitation's trajectories")
    from datasets import load_from_disk

    _check_size(str(folder), _folder_size(folder))
    # Not by imitation's loader, whose decoding of `infos` can run code.
    rows = load_from_disk(str(folder)).select_columns(["obs", "acts"])
    return _from_episodes(str(folder), ((row["obs"], row["acts"]) for row in rows))
