"""An entry's folder. Reading one checks all that can be checked without running its code."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtil_baselines.benchmark.method import Method
from mtil_baselines.benchmark.scores import Results, read_scores, scores_csv, suite_of, without_empty_columns
from mtil_baselines.methods.catalog import BASELINES
from mtil_baselines.report.names import checked_name
from mtil_baselines.scoring.entries.source import MAIN_FILE, Source, imported_libraries, source_of
from mtil_baselines.scoring.entries.trial import try_elsewhere
from mtil_baselines.suites.catalog import SUITES, shortfall, suite_scores
from mtil_baselines.suites.suite import Suite
from mtil_envs.storage import PathLike, check_version, require_writable, write_atomically

FORMAT, FORMAT_VERSION = "mtil entry", 1
RECORD, SCORES, SOURCE = "entry.json", "scores.csv", "source/"
MAX_BYTES = 5 * 2**20
_LONGEST_TEXT = 200
_ROUNDING = 2e-3  # shipped scores have five digits
_SCALE_NOISE = 0.05  # some experts' returns are measured as a run needs them, and differ between processors
_MOST_LEAD = 1.0
_CELL = ["task", "seed", "target"]
_DATA = [*_CELL, "T", "N", "M"]  # what a `data_checksum` is of


class ImpossibleScoreError(ValueError):
    """No method could have earned it."""


@dataclass(frozen=True)
class LeaderboardEntry:
    name: str
    suite: Suite
    authors: str
    url: str
    libraries: Mapping[str, str]  # their versions, when the scores were made
    scores: pd.DataFrame
    source: Source

    @property
    def shortfall(self) -> str:
        """What it lacks of the whole suite. Empty if it is complete."""
        return shortfall(self.suite, self.scores)

    @property
    def data_note(self) -> str:
        """Empty if the data of every score could be held against a shipped checksum."""
        count = (~_is_among(self.scores, suite_scores(self.suite), _DATA)).sum()
        return f"No checksums ship for the data of {count:,} scores, so only a rerun checks it." if count else ""


def write_entry(
    results: Results,
    name: str,
    method: Method | str,
    folder: Path,
    authors: str = "",
    url: str = "",
    files: Iterable[PathLike] = (),
    partial: bool = False,
    label: str | None = None,
) -> None:
    """Of the scores that `results` has under `label`, or else `name`. `method` made them, or is its module:NAME."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} exists already: name a new or an empty folder for the entry")
    label = label or name
    experiments = [each for each, scores in results.tables.items() if (scores["method"] == label).any()]
    experiments = [each for each in experiments if " " not in each] or experiments[:1]  # not its other variations
    if len(experiments) != 1 or suite_of(experiments[0]) not in SUITES:
        raise ValueError(f"an entry is of one of the suites {', '.join(SUITES)}, and {name} has {experiments}")
    suite, scores = SUITES[str(suite_of(experiments[0]))], results.tables[experiments[0]]
    scores = without_empty_columns(scores[scores["method"] == label]).assign(method=name).reset_index(drop=True)

    made_with = results.made_with[label]
    source, root = source_of(method, files, [read.name for read in made_with["reads"] if read.kind == "module"])
    libraries = imported_libraries(source) | made_with["libraries"]
    _check(LeaderboardEntry(name, suite, authors, url, libraries, scores, source), "these scores", partial)
    contents = {SCORES: scores_csv(scores)} | {SOURCE + file: content for file, content in sorted(source.items())}
    _check_size(sum(map(len, contents.values())), "this entry")
    try_elsewhere(source, root, suite.name, scores, made_with)

    record = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "name": name,
        "suite": suite.name,
        "authors": authors,
        "url": url,
        "libraries": libraries,
        "processor": made_with["processor"],
        "device": made_with["device"],
        "files": {file: _sha256(content) for file, content in contents.items()},
    }
    contents[RECORD] = json.dumps(record, indent=1).encode() + b"\n"  # last, so that half an entry is none
    for file, content in contents.items():
        require_writable((folder / file).parent)
        write_atomically(folder / file, content)


def read_entry(folder: PathLike, partial: bool = False) -> LeaderboardEntry:
    """It runs no code of the entry's. Every fault is a ValueError, and so is a part of a suite unless `partial`."""
    folder = Path(folder)
    if not (folder / RECORD).is_file():
        raise FileNotFoundError(f"{folder} has no {RECORD}: it is no entry of mtil's leaderboard")
    contents = _contents(folder)
    record = _parsed_record(contents.pop(RECORD), folder / RECORD)
    for file in sorted(contents.keys() | record["files"].keys()):
        if file not in record["files"]:
            raise ValueError(f"{folder} has the file {file!r}, which its {RECORD} does not list")
        if file not in contents or _sha256(contents[file]) != record["files"][file]:
            raise ValueError(f"{folder}: {file!r} was changed or removed after the entry was made")
    for file in sorted({SCORES, SOURCE + MAIN_FILE} - contents.keys()):
        raise ValueError(f"{folder} lacks {file}")
    source = {file.removeprefix(SOURCE): content for file, content in contents.items() if file.startswith(SOURCE)}
    described = {field: record[field] for field in ("name", "authors", "url", "libraries")}
    entry = LeaderboardEntry(
        **described, suite=SUITES[record["suite"]], scores=read_scores(folder / SCORES), source=source
    )
    _check(entry, str(folder), partial)
    return entry


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{what} has more than {MAX_BYTES >> 20} MiB: an entry holds source and scores, and no weights"
        )


def _contents(folder: Path) -> dict[str, bytes]:
    """Without what Python, git and macOS leave in a folder. A rerun never sees that."""
    contents, size = {}, 0
    for path in folder.rglob("*"):
        file = path.relative_to(folder)
        if any(part in ("__pycache__", ".git", ".DS_Store") or part.startswith("._") for part in file.parts):
            continue
        if path.is_symlink():
            raise ValueError(f"{path} is a link, and an entry holds plain files alone")
        if path.is_file():
            size += path.stat().st_size
            _check_size(size, str(folder))
            contents[file.as_posix()] = path.read_bytes()
    return contents


def _parsed_record(content: bytes, path: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(content)
        if record["format"] != FORMAT:
            raise ValueError(f"{path} is not an {FORMAT} file")
        check_version(path, record["format_version"], FORMAT_VERSION)
        kinds = {"name": str, "suite": str, "authors": str, "url": str, "libraries": dict, "files": dict}
        for field in (field for field, kind in kinds.items() if not isinstance(record[field], kind)):
            raise TypeError(f"its {field} is of the wrong kind")
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
    if record["suite"] not in SUITES:
        raise ValueError(f"{path} is of the suite {record['suite']!r}, and this mtil has {', '.join(SUITES)}")
    return record


def _check(entry: LeaderboardEntry, what: str, partial: bool) -> None:
    if fault := _fault_of_text(entry) or _fault_of_scores(entry):
        raise ValueError(f"{what} cannot be an entry: {fault}")
    if fault := _first_fault(entry.scores, _impossible(entry.scores, suite_scores(entry.suite))):
        raise ImpossibleScoreError(f"{what} cannot be an entry: {fault}")
    if entry.shortfall and not partial:
        raise ValueError(
            f"{what} cannot be an entry, which needs the whole suite: {entry.shortfall}. To try it out on this part, "
            "pass --partial, or partial=True"
        )


def _fault_of_text(entry: LeaderboardEntry) -> str:
    if checked_name(entry.name).lower() in BASELINES:
        return f"{entry.name!r} is the name of a baseline. Score the method under another"
    for text in (entry.authors, entry.url, *entry.source, *entry.libraries, *entry.libraries.values()):
        if not (isinstance(text, str) and text.isprintable() and len(text) <= _LONGEST_TEXT):
            return f"{text!r:.{_LONGEST_TEXT}} is no single line of up to {_LONGEST_TEXT} characters"
    if entry.url and not re.fullmatch(r"https?://[\w.~:/?#@!$&+,;=%-]+", entry.url, re.ASCII):
        return f"its url must be a plain http or https address, got {entry.url!r}"
    return ""


def _fault_of_scores(entry: LeaderboardEntry) -> str:
    if entry.scores.empty or "task" not in entry.scores:
        return "it has no scores on a suite"
    rows, shipped = entry.scores, suite_scores(entry.suite)
    too_weak = _is_among(rows, shipped[shipped["normalized_return"].isna()], ["task", "target"])
    expected = _test_cells(entry.suite)
    faults = {
        "of another method or suite": (rows["method"] != entry.name) | (rows["suite"] != entry.suite.name),
        "listed twice": rows.duplicated(_CELL),
        "not on the suite's test targets, sizes and episodes": ~_is_among(rows, expected, list(expected)),
        "made from other data than the suite's": (
            _is_among(rows, shipped, _DATA) & ~_is_among(rows, shipped, [*_DATA, "data_checksum"])
        ),
        "without a finite value": ~np.isfinite(rows["normalized_return"]) & ~too_weak,
        "on a target that is too weak to score": rows["normalized_return"].notna() & too_weak,
    }
    return _first_fault(rows, faults)


def _impossible(rows: pd.DataFrame, shipped: pd.DataFrame) -> dict[str, pd.Series]:
    """The shipped scores tell where a score is a success rate, and how each target's returns are normalised."""
    score, raw = rows["normalized_return"], rows["return"]
    is_a_rate = (shipped["normalized_return"] == shipped["return"]).groupby(shipped["task"]).all()
    is_a_rate = rows["task"].isin(is_a_rate.index[is_a_rate])
    successes = score * rows["episodes"]
    scales = shipped.dropna(subset="normalized_return").sort_values("return").groupby(["task", "target"])
    least, most = (
        each[["return", "normalized_return"]].reindex(pd.MultiIndex.from_frame(rows[["task", "target"]])).to_numpy().T
        for each in (scales.first(), scales.last())
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        place = (raw - least[0]) / (most[0] - least[0])
    error = (least[1] + place * (most[1] - least[1]) - score).abs()
    is_whole = (successes - successes.round()).abs() < _ROUNDING
    is_a_share = score.between(0, 1) & is_whole & ((score - raw).abs() < _ROUNDING)
    is_off_the_line = (error > _SCALE_NOISE * (1 + place.abs())) | raw.isna()
    return {
        "no success rate of their episodes": is_a_rate & score.notna() & ~is_a_share,
        "not what their `return` gives": ~is_a_rate & score.notna() & is_off_the_line,
        "far above the expert's and every baseline's": score > np.fmax(most[1], 1) + _MOST_LEAD,
    }


def _first_fault(rows: pd.DataFrame, faults: Mapping[str, pd.Series]) -> str:
    for fault, has_it in faults.items():
        for task, seed, target in rows.loc[has_it, _CELL].to_numpy():
            return f"{has_it.sum()} of its scores are {fault}, such as task {task!r}, seed {seed}, target {target}"
    return ""


def _is_among(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> pd.Series:
    known = set(others[columns].itertuples(index=False, name=None))
    return pd.Series([row in known for row in rows[columns].itertuples(index=False, name=None)], rows.index)


def _test_cells(suite: Suite) -> pd.DataFrame:
    """With the sources and without. Unlike a grid, this needs none of the suite's environments."""
    cells = []
    for task, seed in itertools.product(suite.tasks, range(suite.seeds)):
        count = task.target_count("test")
        targets = itertools.islice(itertools.cycle(task.targets_of("test")), seed * count, (seed + 1) * count)
        for target, (t, n) in itertools.product(targets, [(task.T, task.N), (0, 0)]):
            cells.append([task.name, seed, target, t, n, task.M, suite.episode_count(task)])
    return pd.DataFrame(cells, columns=[*_DATA, "episodes"])
