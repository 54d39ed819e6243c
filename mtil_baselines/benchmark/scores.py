"""The table of scores, and its CSV."""

import csv
import hashlib
import io
import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from mtil_baselines.benchmark.protocol import MAIN
from mtil_envs.storage import check_version, write_atomically

FORMAT_VERSION = 1
SUITE_PREFIX = "suite-"
KEY = ["env", "method", "T", "N", "M", "seed", "target"]
COLUMNS = [*KEY, "return", "normalized_return", "episodes", "settings", "data_checksum"]
ESTIMATES = {
    "approx_kl": "Approx. KL",
    "l2": "L2",
    "data_perf": "Data Perf.",
    "bhattacharyya": "Bhattacharyya",
    "l2_repr_norm": "L2 Repr. Norm",
    "ridge_fit": "Ridge fit",
    "state_overlap": "State overlap",
}
# Processor time: of the whole pretraining that a score is made from, and of its own adaptation and episodes.
# These are the only columns that differ when a run is repeated.
TIMES = ["pretrain_seconds", "score_seconds"]
EPISODE_LISTS = ["episode_returns", "episode_lengths"]  # a job measures these too, but they are no columns
TEXT_COLUMNS = (
    "suite",
    "task",
    "env",
    "method",
    "settings",
    "data_checksum",
    "sources_checksum",
    "versions",
    "variation",
)
_COUNT_COLUMNS = ("T", "N", "M", "seed", "target", "episodes", "stride", "format_version")

# A spreadsheet takes these for the start of a formula. An apostrophe in front keeps the cell text.
_FORMULA_START = r"^(?=[=+\-@\t\n'])"


Group = tuple[str, str, str]  # experiment, id or task, and method


@dataclass(frozen=True)
class Results:
    # The finished scores of each experiment. If folders hold several variations of a suite, each but the one that
    # matters most has a table of its own, such as "suite-2 validation".
    tables: dict[str, pd.DataFrame]
    envs: dict[str, tuple[int, bool]]  # each id's |D|, and whether its actions are discrete
    missing: dict[Group, tuple[int, int]] = field(default_factory=dict)  # how many of how many planned
    notes: list[str] = field(default_factory=list)
    own: list[str] = field(default_factory=list)  # the methods that are a lab's
    blocks: dict[str, str] = field(default_factory=dict)  # for each id, the family whose targets it has
    own_suites: dict[str, Any] = field(default_factory=dict)  # by experiment, the record of a lab's suite
    # By experiment, for the scores that were run here: where each is, and its lists of `EPISODE_LISTS`.
    episodes: dict[str, pd.DataFrame] = field(default_factory=dict)
    # By a lab's method: its code's `fingerprint`, the `values` of its settings, its `device`, what it `reads`, and the
    # `processor` and `libraries` of its latest run.
    made_with: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def versions(self) -> str:
        """Those of mtil and MuJoCo that made the scores."""
        return "; ".join(sorted({each for scores in self.tables.values() for each in scores.get("versions", ())}))

    def files(self) -> dict[str, pd.DataFrame]:
        """The scores by the name of their file. One with several variations tells them apart in a column."""
        files = {}
        for name in map(file_name, self.tables):
            tables = {each: scores for each, scores in self.tables.items() if file_name(each) == name}
            marked = [scores.assign(variation=each.partition(" ")[2] or None) for each, scores in tables.items()]
            has_variations = any(" " in each for each in tables)
            files[name] = pd.concat(marked if has_variations else tables.values())
        return files


def suite_of(experiment: str) -> str | None:
    """Each suite is an experiment of its own, so scores of two suites never meet in a mean or a difference."""
    return experiment.partition(" ")[0].removeprefix(SUITE_PREFIX) if experiment.startswith(SUITE_PREFIX) else None


def without_empty_columns(scores: pd.DataFrame) -> pd.DataFrame:
    """Every table keeps the `COLUMNS`."""
    return scores[[name for name in scores if name in COLUMNS or scores.empty or scores[name].notna().any()]]


def file_name(experiment: str) -> str:
    return "scores.csv" if experiment == MAIN else f"scores-{'suite' if suite_of(experiment) else experiment}.csv"


def core_minutes(scores: pd.DataFrame) -> pd.Series:
    """The processor time that each method took for these scores. It is NaN, for unknown, if one of them has no times.

    A pretraining counts once for each method that uses it, however many targets and tasks it serves. Making the
    demonstrations does not count.
    """
    scores = scores.reindex(columns=["method", "seed", "sources_checksum", *TIMES])
    minutes = dict.fromkeys(scores["method"].unique(), math.nan)
    for method, rows in scores.groupby("method"):
        if rows.notna().all(axis=None):
            pretrainings = rows.groupby(["seed", "sources_checksum"])["pretrain_seconds"].mean()
            minutes[method] = (pretrainings.sum() + rows["score_seconds"].sum()) / 60
    return pd.Series(minutes, dtype=float, name="core-minutes").rename_axis("method")


def to_csv(table: pd.DataFrame, float_format: str | None = None) -> bytes:
    text = table.select_dtypes(exclude="number").columns
    safe = table.copy()
    # The writer does not quote a lone carriage return, which readers take for the end of a row.
    safe[text] = table[text].replace("\r", "\n", regex=True).replace(_FORMULA_START, "'", regex=True)
    return str(safe.to_csv(index=False, lineterminator="\n", float_format=float_format)).encode()


def scores_csv(scores: pd.DataFrame, float_format: str | None = None) -> bytes:
    return to_csv(scores.assign(format_version=FORMAT_VERSION), float_format)


def write_scores(scores: pd.DataFrame, path: Path) -> Path | None:
    """Write the CSV. If that would lose a row of the file at `path`, it is first copied to a name that is returned."""
    content = scores_csv(scores)
    earlier = path.read_bytes() if path.exists() else b""
    copy = None
    if not _rows_without_times(earlier) <= _rows_without_times(content):
        copy = path.with_stem(f"{path.stem}.{hashlib.sha256(earlier).hexdigest()[:8]}")
        write_atomically(copy, earlier)
    write_atomically(path, content)
    return copy


def _rows_without_times(content: bytes) -> set[tuple[str, ...]]:
    rows = csv.DictReader(content.decode(errors="replace").splitlines())
    return {tuple(str(cell) for name, cell in row.items() if name not in TIMES) for row in rows}


def read_scores(path: Path) -> pd.DataFrame:
    """Also as a spreadsheet saves it again: with another separator, decimal commas, empty rows or a title."""
    try:
        scores = _table_in(path.read_text("utf-8-sig")).copy()
    except ValueError as error:
        raise ValueError(f"{path} is no table of mtil's scores as CSV in UTF-8: {error}") from error
    for version in scores.pop("format_version").unique():
        check_version(path, version, FORMAT_VERSION)
    # Before scores named their suite, there was one.
    return scores.assign(suite="1") if "task" in scores and "suite" not in scores else scores


@lru_cache(maxsize=32)  # each call of a sweep reads the shipped files several times
def _table_in(content: str) -> pd.DataFrame:
    header = re.search(r'^.*normalized_return"?([,;\t])', content, re.MULTILINE | re.IGNORECASE)
    if not header:
        raise ValueError("it has no column normalized_return")
    cells = pd.read_csv(io.StringIO(content[header.start() :]), sep=header[1], dtype=str, keep_default_na=False)
    names = {name.lower(): name for name in COLUMNS}
    cells = cells.rename(columns=lambda name: names.get(name.strip().lower(), name.strip().lower()))
    scores = cells.where(cells != "").dropna(how="all", ignore_index=True).apply(_parsed)
    if lacking := [name for name in (*COLUMNS, "format_version") if name not in scores]:
        raise ValueError(f"it has no column {lacking[0]}")
    return scores


def _parsed(column: pd.Series) -> pd.Series:
    if column.name in TEXT_COLUMNS:  # a method may be called "null" or "1"
        return column.replace("^'", "", regex=True)
    numbers = column.replace(",", ".", regex=True).astype(float)
    return numbers.astype(int) if column.name in _COUNT_COLUMNS else numbers
