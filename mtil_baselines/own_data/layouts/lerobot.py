"""A LeRobot data set of version 2 or 3, or one Parquet file. Needs the `robots` extra."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtil_baselines import extras
from mtil_baselines.own_data.arrays import ClipOf, assemble
from mtil_baselines.own_data.boundaries import Mark, episode_order, mark_of
from mtil_baselines.own_data.choice import Choice, Entry, choose
from mtil_baselines.own_data.layouts import parquet
from mtil_baselines.own_data.layouts.lerobot_meta import Meta, read_meta
from mtil_baselines.own_data.layouts.videos import StoredImages, VideoFile, colour_shape
from mtil_baselines.own_data.naming import Naming, counted, listed
from mtil_baselines.own_data.step_marks import Outcome
from mtil_baselines.own_data.task import Task
from mtil_envs.data.frames import Clip

_BOOKKEEPING = ("index", "episode_index", "frame_index", "task_index", "timestamp")
_RATE_TOLERANCE = 0.02
_MOST_RATE_RATIO = 20  # beyond this, the timestamps are not in seconds


def recognizes(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() == ".parquet"
    return (path / "meta" / "info.json").is_file() or any(path.glob("data/chunk-*/*.parquet")) or _is_lance(path)


def _is_lance(folder: Path) -> bool:
    return folder.suffix == ".lance" or any(folder.glob("*.lance")) or any(folder.glob("data/*.lance"))


def read(path: Path, naming: Naming) -> Task:
    if path.is_dir() and _is_lance(path) and not any(path.glob("data/*/*.parquet")):
        raise ValueError("it is stored as Lance, which mtil does not read: give the data set's copy in Parquet")
    extras.require("robots", "reading LeRobot's data")
    meta = read_meta(path)
    files, leftovers = ([path], []) if path.is_file() else meta.data_files()
    empty = [file for file in files if not parquet.row_count(file)]
    if not (files := [file for file in files if file not in empty]):
        raise ValueError("it is empty: it has no steps")
    task = _task_of_files(files, meta, naming.with_cameras_by_default())
    for reason, left_out in (("not being listed in meta/", leftovers), ("having no steps", empty)):
        if left_out:
            names = listed(file.relative_to(path) for file in left_out)
            task = task.with_notes(f"Left out of {path} for {reason}: {names}")
    return _with_stated_rate(task, meta)


class _Rows(NamedTuple):
    """The data set's files and, for each of their rows, the number of its file and of its episode, and its time."""

    files: list[Path]
    file_numbers: np.ndarray
    episodes: np.ndarray
    times: np.ndarray | None


def _camera(camera: Entry, meta: Meta, rows: _Rows) -> ClipOf:
    def in_a_video(episode: np.ndarray) -> Clip:
        path, start = meta.video_of(camera.name, int(rows.episodes[episode[0]]))
        video = VideoFile(path, colour_shape(camera.shape) or ())
        # Some recorders write a frame for each row at a nominal rate, and give the rows the wall clock's times.
        if meta.has_a_file_for_each_episode and len(frame_times := video.frame_times()) == len(episode):
            return Clip(video, frame_times)
        if rows.times is None and not meta.info.get("fps"):
            raise ValueError(f"it has no timestamp and no fps, by which to match {camera.name}: pass --cameras none")
        times = np.arange(len(episode)) / meta.info["fps"] if rows.times is None else rows.times[episode].astype(float)
        return Clip(video, start + times)

    @cache
    def column_of(file: Path) -> StoredImages:
        return StoredImages(f"{file}: {camera.name}", (file,), partial(parquet.image_column, file, camera.name))

    def in_the_table(episode: np.ndarray) -> Clip:
        number = rows.file_numbers[episode[0]]
        return Clip(column_of(rows.files[number]), episode - np.searchsorted(rows.file_numbers, number))

    return in_a_video if meta.info.get("features", {}).get(camera.name, {}).get("dtype") == "video" else in_the_table


def _task_of_files(files: list[Path], meta: Meta, naming: Naming) -> Task:
    features = meta.info.get("features", {})
    copies = [name for name, feature in features.items() if "copy_of" in (feature.get("info") or {})]
    entries = [entry for entry in parquet.entries_of(files[0], features) if entry.name not in copies]
    choice = choose(entries, naming, is_table=not any(entry.shape for entry in entries))
    mark_entries = _mark_entries(entries, choice)
    arrays = parquet.read_columns(files, choice.entries + mark_entries)
    marks = {entry.name: arrays.pop(entry.name).ravel() for entry in mark_entries}
    file_numbers = np.arange(len(files)).repeat([parquet.row_count(file) for file in files])
    numbers = marks.get("episode_index", file_numbers)
    if "episode_index" in marks or len(files) > 1:  # two files may use one number for different episodes
        marks["episode_index"] = np.unique(numbers, return_inverse=True)[1] + len(numbers) * file_numbers
    rows = _Rows(files, file_numbers, numbers, marks.get("timestamp"))
    task = assemble(
        str(meta.folder),
        choice,
        arrays,
        marks,
        cameras={each.key: _camera(each, meta, rows) for each in choice.cameras},
    )
    del arrays
    task = replace(task, left_out={name: why for name, why in task.left_out.items() if name not in _BOOKKEEPING})
    order = episode_order(marks, len(numbers))
    in_order = slice(None) if order is None else order
    if "task_index" in marks:
        task.steps["task"] = marks["task_index"][in_order]
        texts = meta.instructions()
        task = replace(
            task, instructions={n: texts.get(n, f"task {n}") for n in np.unique(task.steps["task"]).tolist()}
        )
    return _with_listed_episodes(task, numbers[in_order][task.episode_ends - 1], meta) if meta.info else task


def _mark_entries(entries: list[Entry], choice: Choice) -> list[Entry]:
    scalars = [entry for entry in entries if entry.name in choice.left_out and entry.is_flat and entry.width == 1]
    needless = (Mark.END_FLAG, Mark.ID) if any(entry.name == "episode_index" for entry in scalars) else ()
    return [
        entry
        for entry in scalars
        if entry.name in ("episode_index", "task_index") or mark_of(entry.name) not in (None, *needless)
    ]


def _with_listed_episodes(task: Task, numbers: np.ndarray, meta: Meta) -> Task:
    """With what meta/ says of each episode. `numbers` has those that the rows give them."""
    task = replace(task, validation=meta.is_validation(numbers))
    successes = meta.successes
    for number, rows in zip(numbers.tolist(), task.episodes(), strict=True):
        if number in successes:
            task.steps["outcome"][rows] = Outcome.SUCCEEDED if successes[number] else Outcome.NOT_SUCCEEDED
    is_listed = np.isin(numbers, list(meta.episodes))
    if meta.episodes and not meta.has_a_file_for_each_episode and not is_listed.all():
        unlisted = f"{counted((~is_listed).sum(), 'episode')} with the episode_index {listed(numbers[~is_listed])}"
        if not is_listed.any():
            raise ValueError(f"its meta/ lists none of its {unlisted}")
        task = task.select(np.flatnonzero(is_listed))
        task = task.with_notes(f"Left out of {meta.folder} for not being listed in meta/: {unlisted}")
        numbers = numbers[is_listed]
    return task.with_notes(*meta.compare_with_rows(numbers, task.episode_lengths))


def _with_stated_rate(task: Task, meta: Meta) -> Task:
    """A recorder that cannot keep up still writes the rate that it aimed at, so the timestamps come first."""
    stated = meta.info.get("fps")
    if not isinstance(stated, int | float) or stated <= 0:
        return task
    if task.rate is None or not 1 / _MOST_RATE_RATIO < task.rate / stated < _MOST_RATE_RATIO:
        return replace(task, rate=float(stated))
    if abs(task.rate / stated - 1) <= _RATE_TOLERANCE:
        return replace(task, rate=float(stated))
    return task.with_notes(
        f"In {meta.folder}, meta/info.json gives {stated:g} Hz and the timestamps {task.rate:.4g} Hz, which is taken"
    )
