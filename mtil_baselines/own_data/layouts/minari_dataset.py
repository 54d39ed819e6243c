"""A Minari data set, by its folder or its name. Needs the `minari` extra."""

import json
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gymnasium import spaces

from mtil_baselines import extras
from mtil_baselines.own_data.arrays import in_memory, task_of_episodes
from mtil_baselines.own_data.boundaries import mark_of
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.task import Task


def recognizes(path: Path) -> bool:
    return _data_folder(path) is not None


def read(path: Path, naming: Naming) -> Task:
    extras.require("minari", "reading a Minari data set")
    import minari

    folder = _data_folder(path)
    assert folder is not None
    try:
        stated = json.loads((folder / "metadata.json").read_bytes()).keys()
    except (ValueError, AttributeError) as error:
        raise ValueError(f"its metadata.json is damaged: {error}") from error
    if not {"observation_space", "action_space"} <= stated:
        raise ValueError(
            "its metadata.json lacks observation_space and action_space. Without them Minari would run the "
            "environment that the file names: if you trust it, pass minari.load_dataset(...) in Python"
        )
    try:
        dataset = minari.MinariDataset(folder)
    except (KeyError, AttributeError, AssertionError, ValueError) as error:
        raise ValueError(f"Minari cannot open it: {type(error).__name__}: {error}") from error
    return task_of_dataset(str(path), dataset, naming)


def task_of_dataset(name: str, dataset: Any, naming: Naming) -> Task:
    space = dataset.action_space
    if not isinstance(space, spaces.Box | spaces.Discrete):
        raise ValueError(f"it needs Box or Discrete actions, and has {space}")
    episodes = ((f"episode {episode.id}", in_memory(_arrays_of(episode))) for episode in dataset.iterate_episodes())
    return replace(task_of_episodes(name, episodes, naming), action_space=space)


def _arrays_of(episode: Any) -> dict[str, Any]:
    """Its infos may start with that of the reset."""
    infos = {name: values for name, values in (episode.infos or {}).items() if _is_judgement(name)}
    flags = {name: values[-len(episode.actions) :] for name, values in infos.items()}
    return {"obs": _named(episode.observations), "actions": episode.actions, **flags}


def _is_judgement(name: str) -> bool:
    mark = mark_of(name)
    return mark is not None and mark.is_judgement


def _named(observations: Any) -> Any:
    """The parts of a tuple are named by their positions."""
    if isinstance(observations, tuple):
        observations = dict(enumerate(observations))
    if isinstance(observations, dict):
        return {key: _named(value) for key, value in observations.items()}
    return observations


def _data_folder(path: Path) -> Path | None:
    folders = [path / "data", path]
    if not path.exists() and not path.suffix and find_spec("minari"):
        from minari.storage import get_dataset_path

        folders.append(get_dataset_path(str(path)) / "data")
    # Other folders of episodes have a metadata.json too, but no main_data file or numbered folders beside it.
    for folder in folders:
        if (folder / "metadata.json").is_file() and (any(folder.glob("main_data.*")) or (folder / "0").is_dir()):
            return folder
    return None
