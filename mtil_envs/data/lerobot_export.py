"""Demonstrations as a LeRobot data set of version 3.0. Needs pyarrow and PyAV, from the `robots` extra."""

import json
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mtil_envs.data.demos import Demonstrations
from mtil_envs.spec.observations import STATE, flatten, images_of, states_of

_FILE = "chunk-000/file-000.parquet"
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_CAMERA_PREFIX = "observation.images."
_ENVIRONMENT_STATE = "observation.environment_state"
_VIDEO_OPTIONS = {"g": "2", "crf": "30", "preset": "12"}  # LeRobot's own, for AV1
_IMAGES_MEASURED = 100


def check_new_folder(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise ValueError(f"{folder} is there already, and is never overwritten: name a new or an empty folder")


def export(
    data: Demonstrations,
    folder: Path,
    task: str,
    fps: int,
    joints: Sequence[str] | None = None,
    robot: str | None = None,
) -> None:
    """Write one task, whose instruction is `task`, into a new folder. It appears whole or not at all.

    Each camera becomes a video. `joints` names the numbers of the state and of the action, where those are the same.
    `robot` is LeRobot's name for it.
    """
    check_new_folder(folder)
    columns = _columns(data, fps)
    cameras = {
        _CAMERA_PREFIX + name.removeprefix("pixels/"): images for name, images in images_of(data.observations).items()
    }
    if not cameras:  # LeRobot's policies need an image or this
        columns[_ENVIRONMENT_STATE] = columns[STATE]
    episodes = _episodes(data, task, list(cameras), fps)
    by_episode = [flatten(_statistics_of(rows, columns, cameras), "stats/") for rows in data.episodes()]
    episodes |= {name: [each[name] for each in by_episode] for name in by_episode[0]}
    with tempfile.TemporaryDirectory(dir=folder.resolve().parent, prefix=".mtil-") as scratch:
        draft = Path(scratch) / "data set"
        _write_table(draft / "data" / _FILE, {name: _arrow_column(values) for name, values in columns.items()})
        _write_table(draft / "meta" / "episodes" / _FILE, episodes)
        pd.DataFrame({"task_index": [0]}, index=pd.Index([task], name="task")).to_parquet(draft / "meta/tasks.parquet")
        _write_json(draft / "meta/info.json", _info(data, _features(columns, cameras, joints), fps, robot))
        _write_json(draft / "meta/stats.json", _statistics_of(slice(None), columns, cameras))
        for name, images in cameras.items():
            # Run by root, the encoder gives its caller real-time priority for good.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(_write_video, (draft / "videos" / name / _FILE).with_suffix(".mp4"), images, fps).result()
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)


def _columns(data: Demonstrations, fps: int) -> dict[str, np.ndarray]:
    """Each as (steps, width)."""
    lengths = data.episode_lengths
    index = np.arange(len(data))
    frame_index = index - np.repeat(data.episode_starts, lengths)
    columns = {STATE: states_of(data.observations), "action": data.actions}
    if data.rewards is not None:
        columns["next.reward"] = data.rewards.astype(np.float32)
    columns |= {
        "timestamp": (frame_index / fps).astype(np.float32),
        "frame_index": frame_index,
        "episode_index": np.repeat(np.arange(len(lengths)), lengths),
        "index": index,
        "task_index": np.zeros_like(index),
    }
    return {name: values.reshape(len(data), -1) for name, values in columns.items()}


def _arrow_column(values: np.ndarray) -> Any:
    """LeRobot stores a feature of one number as a plain column, and a wider one as lists."""
    numbers = pa.array(values.ravel())
    width = values.shape[1]
    return numbers if width == 1 else pa.FixedSizeListArray.from_arrays(numbers, width)


def _episodes(data: Demonstrations, task: str, cameras: Sequence[str], fps: int) -> dict[str, Any]:
    lengths = data.episode_lengths
    first_file = np.zeros_like(lengths)
    in_the_video = {
        "chunk_index": first_file,
        "file_index": first_file,
        "from_timestamp": data.episode_starts / fps,
        "to_timestamp": data.episode_ends / fps,
    }
    return {
        "episode_index": np.arange(len(lengths)),
        "tasks": [[task]] * len(lengths),
        "length": lengths,
        "data/chunk_index": first_file,
        "data/file_index": first_file,
        "dataset_from_index": data.episode_starts,
        "dataset_to_index": data.episode_ends,
        "meta/episodes/chunk_index": first_file,
        "meta/episodes/file_index": first_file,
        **{f"videos/{camera}/{name}": values for camera in cameras for name, values in in_the_video.items()},
    }


def _features(
    columns: dict[str, np.ndarray], cameras: dict[str, np.ndarray], joints: Sequence[str] | None
) -> dict[str, Any]:
    features: dict[str, Any] = {}
    for name, values in columns.items():
        names = None
        if name in (STATE, _ENVIRONMENT_STATE, "action"):
            names = joints or [f"{name}[{index}]" for index in range(values.shape[1])]
        features[name] = {"dtype": values.dtype.name, "shape": [values.shape[1]], "names": names}
    if _ENVIRONMENT_STATE in features:  # our reader then takes it once
        features[_ENVIRONMENT_STATE]["info"] = {"copy_of": STATE}
    for name, images in cameras.items():
        features[name] = {"dtype": "video", "shape": images.shape[1:], "names": ["height", "width", "channels"]}
    return features


def _info(data: Demonstrations, features: dict[str, Any], fps: int, robot: str | None) -> dict[str, Any]:
    episodes = len(data.episode_ends)
    return {
        "codebase_version": "v3.0",
        "robot_type": robot,
        "total_episodes": episodes,
        "total_frames": len(data),
        "total_tasks": 1,
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 500,
        "fps": fps,
        "splits": {"train": f"0:{episodes}"},
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        "features": features,
    }


def _statistics_of(rows: slice, columns: dict[str, np.ndarray], cameras: dict[str, np.ndarray]) -> dict[str, Any]:
    statistics: dict[str, Any] = {name: _statistics(values[rows]) for name, values in columns.items()}
    return statistics | {name: _image_statistics(images[rows]) for name, images in cameras.items()}


def _statistics(values: np.ndarray) -> dict[str, list[float]]:
    """LeRobot's policies normalise their inputs and outputs by these."""
    numbers = values.astype(float)
    statistics = {"min": numbers.min(0), "max": numbers.max(0), "mean": numbers.mean(0), "std": numbers.std(0)}
    statistics |= {name: np.quantile(numbers, share, axis=0) for name, share in _QUANTILES.items()}
    return {name: each.tolist() for name, each in statistics.items()} | {"count": [len(values)]}


def _image_statistics(images: np.ndarray) -> dict[str, Any]:
    """Of each colour, from 0 to 1, in the shape (3, 1, 1)."""
    some = images[:: 1 + len(images) // _IMAGES_MEASURED]
    by_colour = _statistics(some.reshape(-1, 3) / 255)
    del by_colour["count"]
    return {name: np.reshape(each, (3, 1, 1)).tolist() for name, each in by_colour.items()} | {"count": [len(some)]}


def _write_video(path: Path, images: np.ndarray, fps: int) -> None:
    import av

    os.environ.setdefault("SVT_LOG", "1")  # or the encoder prints a page about itself
    path.parent.mkdir(parents=True)
    with av.open(path, "w") as container:
        stream: Any = container.add_stream("libsvtav1", fps, _VIDEO_OPTIONS)
        stream.height, stream.width = images.shape[1:3]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def _write_table(path: Path, columns: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True)
    pq.write_table(pa.table(columns), path)


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=4), "utf-8")
