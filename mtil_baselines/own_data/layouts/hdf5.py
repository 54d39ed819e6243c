"""HDF5 with a row for each step, as D4RL and ACT write it, or a group for each episode, as robomimic and ManiSkill do.

Links to other files are never followed.
"""

import numbers
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mtil_baselines.own_data.arrays import (
    StoredArray,
    has_no_steps,
    in_memory,
    task_of_arrays,
    task_of_episodes,
    unreadable,
)
from mtil_baselines.own_data.boundaries import EPISODE_WORD, Mark, mark_of
from mtil_baselines.own_data.choice import ACTION, CAMERA
from mtil_baselines.own_data.layouts.videos import StoredImages
from mtil_baselines.own_data.naming import Naming, counted, listed, natural_key, plain
from mtil_baselines.own_data.task import VALIDATION_SPLITS, Task

_LONGEST_TEXT = 512  # bytes. A longer string for each step is an image file.
_ELSEWHERE = "is a link to something that the file itself does not hold"
_CAUSES = {  # by words of HDF5's own message
    "truncated": "it is only partly downloaded or written",
    "signature": "it is no HDF5 file",
    "lock": "another program is writing to it",
    "already open": "another program is writing to it, or was killed while it did",
}
# ACT stores JPEG files as rows of bytes, and ManiSkill keeps each camera's matrices beside its images.
_CAMERA_GROUP = re.compile(r"(^|/)(images?|sensor_data|sensor_param|camera_param)/")


def recognizes(path: Path) -> bool:
    return path.is_file() and (h5py.is_hdf5(path) or path.suffix.lower() in (".h5", ".hdf5"))


def read(path: Path, naming: Naming) -> Task:
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        cause = next((cause for sign, cause in _CAUSES.items() if sign in str(error)), "HDF5 cannot open it")
        raise ValueError(f"{cause}: {error}") from error
    with file:
        top = _members(file)
        inner = next((member for name, member in top.items() if plain(name) == "data"), None)
        members = _members(inner) if isinstance(inner, h5py.Group) else top
        if not any(_is_episode(name, member) for name, member in members.items()):
            arrays = _arrays(members) | _judgements(file)
            is_acts = any(plain(name).startswith("observations/images/") for name in arrays)
            task = task_of_arrays(str(path), arrays, naming.with_cameras_by_default() if is_acts else naming)
        else:
            task = _task_of_groups(str(path), members, _members(top.get("mask")), naming)
        return replace(task, rate=task.rate or _stated_rate(file.attrs) or _stated_rate(getattr(inner, "attrs", {})))


def _stated_rate(attributes: Mapping[str, Any]) -> float | None:
    """As fps, or among the settings of robomimic's simulator."""
    control = re.search(r'"control_freq": *([\d.]+)', str(attributes.get("env_args")))
    rate = float(control[1]) if control else attributes.get("fps")
    return float(rate) if isinstance(rate, numbers.Real) and float(rate) > 0 else None


def _judgements(episode: Any) -> dict[str, StoredArray]:
    """Isaac Lab keeps an episode's success as an attribute of its group."""
    names = [name for name in episode.attrs if mark_of(name) in (Mark.SUCCESS, Mark.FAILURE)]
    return in_memory({name: episode.attrs[name] for name in names})


def _task_of_groups(name: str, members: dict[str, Any], masks: dict[str, Any], naming: Naming) -> Task:
    if linked := [key for key, member in members.items() if member is None]:
        raise ValueError(f"its {listed(linked)} {_ELSEWHERE}: copy the episodes into one file, or give their folder")
    names = sorted((key for key, member in members.items() if _is_episode(key, member)), key=natural_key)
    with_steps = []

    def episodes() -> Any:
        for key in names:
            arrays = _arrays(_members(members[key])) | _judgements(members[key])
            if not has_no_steps(arrays):
                with_steps.append(key)
            _check_recorded_observations(key, arrays, naming)
            yield key, arrays

    task = task_of_episodes(name, episodes(), naming)
    if others := [key for key in members.keys() - names if key != "mask"]:
        task = task.with_notes(f"Left out for being no episode: {listed(sorted(others))}")
    return _with_masks(task, with_steps, masks)


def _check_recorded_observations(episode: str, arrays: dict[str, StoredArray], naming: Naming) -> None:
    """ManiSkill and robomimic publish files with the simulator's states alone, from which observations are replayed."""
    states = [name for name in arrays if re.match("(env_)?states", name)]
    if states and not naming.observation_keys and not any(plain(name).startswith("obs") for name in arrays):
        raise ValueError(
            f"its {episode} has the simulator's states and no observations: replay it to record some, or choose with "
            f"--observation-keys, or observation_keys= in Python, from {listed(states)}"
        )


def _with_masks(task: Task, episodes: list[str], masks: dict[str, Any]) -> Task:
    """robomimic's masks list the episodes of each split."""
    kept_out: set[str] = set()
    for name, mask in masks.items():
        if plain(name) in VALIDATION_SPLITS:
            stored = _describe(name, mask)
            if stored.obstacle:
                raise ValueError(f"its mask/{name} {stored.obstacle}")
            kept_out.update(each.decode() if isinstance(each, bytes) else str(each) for each in stored.load().ravel())
    if absent := kept_out - set(episodes):
        task = task.with_notes(f"Its masks list {counted(len(absent), 'episode')} that it lacks")
    if unused := [name for name in masks if plain(name) not in ("train", *VALIDATION_SPLITS)]:
        task = task.with_notes(f"These masks were not applied: {listed(unused)}")
    return replace(task, validation=np.array([episode in kept_out for episode in episodes]))


def _is_episode(name: str, member: Any) -> bool:
    if re.fullmatch(rf"{EPISODE_WORD}[_-]?\d+", plain(name)):
        return not isinstance(member, h5py.Dataset)
    is_other_group = re.fullmatch("(next_)?(obs|observations?)|infos?", plain(name))
    return isinstance(member, h5py.Group) and not is_other_group and any(map(ACTION.is_whole, member))


def _members(group: Any) -> dict[str, Any]:
    """In the file's order. A link that leads out of the file, or nowhere, gives None."""
    if not isinstance(group, h5py.Group):
        return {}
    return {name: _follow(group, name) for name in group}


def _follow(group: Any, name: str) -> Any:
    link = group.get(name, getlink=True)
    if isinstance(link, h5py.HardLink):
        return group[name]
    if not isinstance(link, h5py.SoftLink):
        return None
    member = group.file
    for step in posixpath.join(group.name, link.path).strip("/").split("/"):
        if not isinstance(member, h5py.Group) or not isinstance(member.get(step, getlink=True), h5py.HardLink):
            return None
        member = member[step]
    return member


def _arrays(members: dict[str, Any], prefix: str = "", above: tuple[Any, ...] = ()) -> dict[str, StoredArray]:
    """Those in groups too, by their paths. `above` has the groups on the way, since links can lead in a circle."""
    arrays = {}
    for name, member in members.items():
        if not isinstance(member, h5py.Group):
            arrays[prefix + name] = _describe(prefix + name, member)
        elif member not in above:
            arrays |= _arrays(_members(member), f"{prefix}{name}/", (*above, member))
    return arrays


def _describe(name: str, member: Any) -> StoredArray:
    if not isinstance(member, h5py.Dataset) or member.external or member.is_virtual:
        return unreadable(_ELSEWHERE)
    holds_files = h5py.check_vlen_dtype(member.dtype) == np.uint8 or member.dtype.itemsize > _LONGEST_TEXT
    obstacle = CAMERA if holds_files or _CAMERA_GROUP.search(name) else ""
    return StoredArray(member.shape or (), member.dtype, partial(_load, member), obstacle, partial(_video, member))


def _video(dataset: Any) -> StoredImages:
    """ACT's recorder, which writes compress_len, hands OpenCV's encoder red first where that expects blue."""
    path = Path(dataset.file.filename)
    is_reversed = dataset.ndim < 3 and "compress_len" in dataset.file
    return StoredImages(f"{path}: {dataset.name}", (path,), partial(_opened, path, dataset.name), is_reversed)


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    try:
        with h5py.File(path, "r") as file:
            yield file[name]
    except OSError as error:
        raise ValueError(f"is damaged: {error}") from error


def _load(dataset: Any) -> np.ndarray:
    try:
        return np.asarray(dataset[()])
    except OSError as error:
        pipeline = dataset.id.get_create_plist()
        filters = [pipeline.get_filter(index)[0] for index in range(pipeline.get_nfilters())]
        if lacking := [number for number in filters if not h5py.h5z.filter_avail(number)]:
            raise ValueError(
                f"its {dataset.name} is compressed with HDF5's filter {lacking[0]}, which h5py lacks: "
                "save it with gzip, or import hdf5plugin first"
            ) from error
        raise ValueError(f"its {dataset.name} is damaged: {error}") from error
