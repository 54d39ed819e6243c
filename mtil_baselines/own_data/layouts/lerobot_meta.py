"""The meta/ of a LeRobot folder, which says what belongs to the data set, and how the rows differ from that."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mtil_baselines.own_data.files import check_readable, is_fetched
from mtil_baselines.own_data.layouts import parquet
from mtil_baselines.own_data.naming import counted, listed, natural_key
from mtil_baselines.own_data.task import VALIDATION_SPLITS, ReadError, errors_of

_OUTCOME_COLUMNS = ("success", "is_success", "episode_success")
_EPISODE_COLUMNS = ("episode_index", "length", "data/chunk_index", "data/file_index", *_OUTCOME_COLUMNS)
_VIDEO_COLUMNS = ("chunk_index", "file_index", "from_timestamp")  # of each camera, in version 3
_USUAL_VIDEO_PATHS = {  # by whether each episode has a file
    True: "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    False: "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
}
_EPISODES_IN_A_CHUNK = 1000


@dataclass(frozen=True)
class Meta:
    """All is empty where there is no meta/.

    Attributes:
        info: That of info.json.
        episodes: The record of each episode that it lists, by its number.
    """

    folder: Path
    info: dict[str, Any] = field(default_factory=dict)
    episodes: dict[int, dict[str, Any]] = field(default_factory=dict)

    @property
    def has_a_file_for_each_episode(self) -> bool:
        return str(self.info.get("codebase_version")).startswith("v2")

    @property
    def successes(self) -> dict[int, bool]:
        """Whether each episode succeeded, for those whose record says."""
        return {
            number: record[column]
            for number, record in self.episodes.items()
            for column in _OUTCOME_COLUMNS
            if record.get(column) in (True, False)
        }

    def is_validation(self, episodes: np.ndarray) -> np.ndarray:
        """A split is a range of episodes, such as "40:50"."""
        kept_out = np.zeros(len(episodes), bool)
        for name, bounds in (self.info.get("splits") or {}).items():
            if name in VALIDATION_SPLITS:
                first, _, end = str(bounds).partition(":")
                kept_out |= (episodes >= int(first or 0)) & (episodes < float(end or "inf"))
        return kept_out

    def instructions(self) -> dict[int, str]:
        """Each task's, if the file of them is fetched."""
        files = [self.folder / "meta" / name for name in ("tasks.parquet", "tasks.jsonl")]
        rows = _records(next(filter(is_fetched, files))) if any(map(is_fetched, files)) else []
        texts = {row.get("task_index"): row.get("task", row.get("__index_level_0__")) for row in rows}
        return {number: text for number, text in texts.items() if isinstance(number, int) and isinstance(text, str)}

    def video_of(self, camera: str, episode: int) -> tuple[Path, float]:
        """The file that has an episode's images, and the time there at which they start."""
        record, column = self.episodes.get(episode, {}), f"videos/{camera}/"
        fields = {name: record.get(column + name) or 0 for name in _VIDEO_COLUMNS}
        fields |= {"video_key": camera, "episode_index": episode}
        fields["episode_chunk"] = episode // (self.info.get("chunks_size") or _EPISODES_IN_A_CHUNK)
        if not self.has_a_file_for_each_episode and record.get(column + "from_timestamp") is None:
            return self.folder / column / f"(meta/ names no file for episode {episode})", 0.0
        pattern = self.info.get("video_path") or _USUAL_VIDEO_PATHS[self.has_a_file_for_each_episode]
        # Not by str.format alone, which would look up whatever attributes the file names.
        path = re.sub(
            r"\{(\w+)(:0?\dd)?\}", lambda each: format(fields.get(each[1], ""), (each[2] or ":")[1:]), str(pattern)
        )
        if Path(path).is_absolute() or ".." in Path(path).parts:
            raise ValueError(f"its meta/info.json names a video outside its folder: {path}")
        return self.folder / path, float(fields["from_timestamp"])

    def data_files(self) -> tuple[list[Path], list[Path]]:
        """The fetched files of data/ that belong to the data set, and those that do not."""
        present = sorted(self.folder.glob("data/*/[!.]*.parquet"), key=natural_key)
        fetched = list(filter(is_fetched, present))
        if not fetched:
            state = "holds only placeholders: run git lfs pull" if present else "has no Parquet files: download it too"
            raise ValueError(f"its data/ {state}")
        if not self.episodes and "total_episodes" not in self.info and len(fetched) < len(present):
            raise ValueError(f"{listed(sorted(set(present) - set(fetched)))} is not fetched: run git lfs pull")
        # A folder that was converted to version 3 may still hold its older files.
        prefix = {"v2": "episode_", "v3": "file-"}.get(str(self.info.get("codebase_version"))[:2], "")
        files = [file for file in fetched if file.name.startswith(prefix)]
        if self.episodes:
            files = self._files_of_listed_episodes(files)
        if not files:
            raise ValueError(f"its data/ has none of the episodes that meta/ lists, and has {listed(fetched)}")
        return files, sorted(set(fetched) - set(files), key=natural_key)

    def _files_of_listed_episodes(self, files: list[Path]) -> list[Path]:
        """Those at the places that meta/ gives, and any other that has a listed episode which those lack."""
        places = {self._place_of(record) for record in self.episodes.values()}
        chosen = {file for file in files if (_number_in(file.parent.name), _number_in(file.stem)) in places}
        if len(chosen) < len(files):
            lacking = self.episodes.keys() - {number for file in chosen for number in _episodes_in(file)}
            for file in files if lacking else ():
                if file not in chosen and (found := lacking & _episodes_in_a_leftover(file)):
                    chosen.add(file)
                    lacking -= found
        return [file for file in files if file in chosen]

    def _place_of(self, record: Mapping[str, Any]) -> tuple[int | None, int | None]:
        """The numbers in the names of an episode's folder and file."""
        if self.has_a_file_for_each_episode:
            number = record["episode_index"]
            return number // (self.info.get("chunks_size") or _EPISODES_IN_A_CHUNK), number
        return record.get("data/chunk_index"), record.get("data/file_index")

    def compare_with_rows(self, numbers: np.ndarray, lengths: np.ndarray) -> list[str]:
        """Notes on how the episodes that were read differ from meta/. Those that are lacking get a warning."""
        notes = []
        distinct, uses = np.unique(numbers, return_counts=True)
        if (uses > 1).any():
            notes.append(f"several episodes have the number {listed(distinct[uses > 1])}, and are kept apart")
        if unlisted := sorted(set(distinct.tolist()) - self.episodes.keys() if self.episodes else ()):
            notes.append(f"files that meta/ lists have rows with the episode_index {listed(unlisted)}, which it lacks")
        if other_lengths := [
            f"episode {number} has {length} in place of {stated}"
            for number, length in zip(numbers.tolist(), lengths.tolist(), strict=True)
            if (stated := self.episodes.get(number, {}).get("length", length)) != length
        ]:
            notes.append(f"the rows are read as they are, and meta/ gives other lengths: {listed(other_lengths)}")
        total = len(self.episodes) or self.info.get("total_episodes", len(numbers))
        if (stated := self.info.get("total_episodes", total)) != total:
            notes.append(f"meta/info.json counts {stated} episodes, and meta/ lists {total}")
        if isinstance(total, int) and len(numbers) < total:
            lacking = f", and lacks {listed(sorted(self.episodes.keys() - set(distinct)))}" if self.episodes else ""
            warnings.warn(
                f"{self.folder}: its data/ has {len(numbers)} of the {counted(total, 'episode')} in its meta/"
                f"{lacking}. Unless the others were deleted on purpose, fetch them, as with git lfs pull",
                stacklevel=2,
            )
        elif len(numbers) != total:
            notes.append(f"meta/ counts {total} episodes, and the rows have {len(numbers)}, all of which are read")
        elif not other_lengths and (stated := self.info.get("total_frames", lengths.sum())) != lengths.sum():
            notes.append(f"meta/info.json counts {stated} frames, and the rows have {lengths.sum()}")
        return [f"In {self.folder}, {note}" for note in notes]


def read_meta(folder: Path) -> Meta:
    file = folder / "meta" / "info.json"
    if not file.is_file() and not file.is_symlink():
        return Meta(folder)
    [info] = _records(file)
    version = str(info.get("codebase_version"))
    if not version.startswith(("v2.", "v3.")):
        raise ValueError(f"it is of LeRobot's version {version}, and mtil reads versions 2 and 3")
    pattern = "meta/episodes.jsonl" if version.startswith("v2") else "meta/episodes/*/[!.]*.parquet"
    of_videos = [f"videos/{camera}/{name}" for camera in info.get("features", {}) for name in _VIDEO_COLUMNS]
    episodes = {}
    for each in sorted(folder.glob(pattern)):
        for record in _records(each, [*_EPISODE_COLUMNS, *of_videos]):
            if not isinstance(record.get("episode_index"), int):
                raise ReadError(f"{each}: it has an episode without an episode_index")
            episodes[record["episode_index"]] = record
    return Meta(folder, info, episodes)


def _records(file: Path, columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """Of a table in Parquet, of JSON with a record on each line, or of JSON with one record."""
    if file.suffix == ".parquet":
        with parquet.opened(file) as table:
            present = columns and [name for name in columns if name in table.schema_arrow.names]
            return list(table.read(present).to_pylist())
    with errors_of(file):
        check_readable(file)
        texts = file.read_bytes().splitlines() if file.suffix == ".jsonl" else [file.read_bytes()]
        records = []
        for line, text in enumerate(texts, 1):
            try:
                records += [dict(json.loads(text))] if text.strip() or len(texts) == 1 else []
            except (ValueError, TypeError) as error:
                raise ValueError(f"it is damaged{f' in line {line}' * (len(texts) > 1)}: {error}") from error
        return records


def _number_in(name: str) -> int | None:
    match = re.fullmatch(r"[a-z]+[_-](\d+)", name)
    return int(match[1]) if match else None


def _episodes_in(file: Path) -> set[int]:
    return {row["episode_index"] for row in _records(file, ["episode_index"]) if "episode_index" in row}


def _episodes_in_a_leftover(file: Path) -> set[int]:
    """A file that meta/ does not name may be anything."""
    try:
        return _episodes_in(file)
    except (ReadError, TypeError):
        return set()
