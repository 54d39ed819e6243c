"""Finds the reader for each source, and makes one task of a folder of episodes."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from mtil_baselines.own_data.boundaries import EPISODE_WORD
from mtil_baselines.own_data.files import LAYOUTS, check_readable
from mtil_baselines.own_data.instructions import split_by_instruction
from mtil_baselines.own_data.layouts import (
    hdf5,
    imitation_folder,
    lerobot,
    minari_dataset,
    npz,
    objects,
    table,
    zarr_store,
)
from mtil_baselines.own_data.naming import Naming, counted, listed, natural_key, plain, without_numbers
from mtil_baselines.own_data.task import Task, errors_of, join
from mtil_envs import storage
from mtil_envs.user_code import import_module

TaskPer = Literal["file", "folder"] | None

_READERS: tuple[Any, ...] = (lerobot, zarr_store, imitation_folder, minari_dataset, hdf5, npz, table)
_TASK_WORD = re.compile("task|source|variant")
_EPISODE_FILE = re.compile(rf"(.*[\W_])?{EPISODE_WORD}[\W_]?(?P<number>\d+)([\W_].*)?")


def read_source(source: Any, name: str, naming: Naming) -> Task:
    """As one task, whatever its steps' instructions. `name` stands in messages for a source that is no path."""
    if not isinstance(source, str | os.PathLike):
        return objects.read(source, name, naming)
    module, path = split_layout(source)
    with errors_of(path):
        if module:
            return objects.read(_own_reader(module)(path), str(path), naming)
        if path.is_file() or (path.is_symlink() and not path.exists()):
            check_readable(path)
        if reader := _reader_of(path):
            task: Task = reader.read(path, naming)
            return task
        if path.is_dir():
            return _read_folder(path, naming)
        if path.exists():
            raise ValueError(f"it has no layout that is known. {LAYOUTS}")
    raise FileNotFoundError(f"{path} is no file, folder or Minari data set")


def split_layout(source: storage.PathLike) -> tuple[str, Path]:
    """The two parts of `my_layout:path`, which names a lab's module. Any other path has no module."""
    module, _, path = str(source).partition(":")
    names_a_module = path and all(map(str.isidentifier, module.split("."))) and not Path(source).exists()
    return (module, Path(path)) if names_a_module and Path(path).exists() else ("", Path(source))


def _own_reader(module: str) -> Any:
    if not callable(read := getattr(import_module(module), "read", None)):
        raise ValueError(f"the module {module!r} needs a function read(path), which returns the episodes")
    return read


def check_task_per(task_per: object) -> None:
    if task_per not in ("file", "folder", None):
        raise ValueError(f'task_per must be "file" or "folder", got {task_per!r}')


def read_sources(sources: Sequence[Any], naming: Naming, task_per: TaskPer = None) -> list[Task]:
    """Files of one episode each that lie in one folder are one task, as after `mtil fit task*/*.csv`."""
    check_task_per(task_per)
    tasks: list[Task] = []
    siblings: dict[Path, list[Task]] = {}
    for index, source in enumerate(sources):
        whole = read_source(source, f"source {index}", naming)
        found = [whole] if task_per == "folder" else split_by_instruction(whole)
        tasks += found
        if isinstance(source, str | os.PathLike) and (path := split_layout(source)[1]).is_file() and len(found) == 1:
            siblings.setdefault(path.parent, []).extend(found)
    for folder, files in siblings.items() if task_per != "file" else ():
        episodes = files if task_per == "folder" else _episodes_among(files, len(siblings))
        if len(episodes) > 1:
            with errors_of(folder):
                joined = join(str(folder), sorted(episodes, key=lambda task: natural_key(task.name)))
            note = "The files of a folder were read as one task, which --task-per file undoes"
            tasks[tasks.index(episodes[0])] = joined.with_notes(note)
            replaced = set(episodes)
            tasks = [task for task in tasks if task not in replaced]
    return tasks


def _episodes_among(files: list[Task], folder_count: int) -> list[Task]:
    """Those of a folder's files that are the episodes of one task, by their names. In doubt, it is a ValueError."""
    single = [task for task in files if task.episode_count == 1]
    if len(single) < 2:
        return []
    stems = {task: plain(Path(task.name).stem) for task in files}
    if all(_EPISODE_FILE.fullmatch(stems[task]) for task in single):
        episodes = [task for task in files if _EPISODE_FILE.fullmatch(stems[task])]
        if len({_EPISODE_FILE.sub(r"\1", stems[task]) for task in episodes}) == 1:  # unlike push_ep1 and lift_ep1
            return episodes
    elif folder_count == 1:
        return []
    elif len({without_numbers(stems[task]) for task in single}) == 1 and not _TASK_WORD.search(stems[single[0]]):
        return single
    raise ValueError(
        f"{listed(task.name for task in single)} hold one episode each, and may be one task or several: "
        "say which with --task-per folder or --task-per file, or task_per= in Python"
    )


def _reader_of(path: Path) -> Any:
    return next((reader for reader in _READERS if reader.recognizes(path)), None)


def _read_folder(folder: Path, naming: Naming) -> Task:
    """Each file holds one episode or more. If some are named as episodes, such as episode_0.hdf5, only those count."""
    present = sorted(folder.glob("[!.]*"), key=natural_key)
    if unfetched := [each.name for each in present if not each.exists()]:
        raise ValueError(f"these links lead nowhere, as when a download is not finished: {listed(unfetched)}")
    files = [each for each in present if each.is_file() and _reader_of(each)]
    files = [each for each in files if each.suffix.lower() != ".txt"] or files  # beside other data, such are remarks
    numbered = {each: match for each in files if (match := _EPISODE_FILE.fullmatch(plain(each.stem)))}
    files = list(numbered) or files
    if not files:
        folders = f" For a task in each of its folders, give {folder}/*." if any(map(Path.is_dir, present)) else ""
        raise ValueError(
            f"it has no file of episodes, and has {listed(each.name for each in present)}.{folders} {LAYOUTS}"
        )
    task = join(str(folder), (read_source(file, "", naming) for file in files))
    if others := sorted(set(present) - set(files), key=natural_key):
        task = task.with_notes(f"Not read in {folder}: {listed(each.name for each in others)}")
    numbers = {int(match["number"]) for match in numbered.values()}
    if numbers and 0 < (gaps := max(numbers) - min(numbers) + 1 - len(numbers)) < 1000 * len(numbers):
        task = task.with_notes(f"The numbers of the files in {folder} skip {counted(gaps, 'episode')}")
    return task
