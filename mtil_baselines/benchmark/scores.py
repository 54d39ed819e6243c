"""The table of scores, and its CSV."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from mtil_baselines.benchmark.protocol import MAIN
from mtil_envs.storage import check_version, write_atomically

FORMAT_VERSION = 1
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

# A spreadsheet takes these for the start of a formula. An apostrophe in front keeps the cell text.
_FORMULA_START = r"^(?=[=+\-@\t\n'])"


Group = tuple[str, str, str]  # experiment, id or task, and method


@dataclass(frozen=True)
class Results:
    tables: dict[str, pd.DataFrame]  # the finished scores of each experiment
    envs: dict[str, tuple[int, bool]]  # each id's |D|, and whether its actions are discrete
    missing: dict[Group, tuple[int, int]] = field(default_factory=dict)  # how many of how many planned
    notes: list[str] = field(default_factory=list)
    own: list[str] = field(default_factory=list)  # the methods that are a lab's
    versions: str = ""  # of mtil and MuJoCo
    blocks: dict[str, str] = field(default_factory=dict)  # for each id, the family whose targets it has


def file_name(experiment: str) -> str:
    return "scores.csv" if experiment == MAIN else f"scores-{experiment}.csv"


def to_csv(table: pd.DataFrame, float_format: str | None = None) -> bytes:
    text = table.select_dtypes(exclude="number").columns
    safe = table.copy()
    # The writer does not quote a lone carriage return, which readers take for the end of a row.
    safe[text] = table[text].replace("\r", "\n", regex=True).replace(_FORMULA_START, "'", regex=True)
    return str(safe.to_csv(index=False, lineterminator="\n", float_format=float_format)).encode()


def scores_csv(scores: pd.DataFrame, float_format: str | None = None) -> bytes:
    return to_csv(scores.assign(format_version=FORMAT_VERSION), float_format)


def write_scores(scores: pd.DataFrame, path: Path, versions: str) -> Path | None:
    """Write the CSV. If that would lose a row of the file at `path`, it is first copied to a name that is returned."""
    content = scores_csv(scores.assign(versions=versions))
    earlier, copy = path.read_bytes() if path.exists() else b"", None
    if not set(earlier.splitlines()) <= set(content.splitlines()):
        copy = path.with_stem(f"{path.stem}.{hashlib.sha256(earlier).hexdigest()[:8]}")
        write_atomically(copy, earlier)
    write_atomically(path, content)
    return copy


def read_scores(path: Path) -> pd.DataFrame:
    # A method may be called "null" or "1".
    text = ["method", "settings"]
    scores = pd.read_csv(path, dtype=dict.fromkeys([*text, "task"], str), keep_default_na=False, na_values=[""])
    scores[text] = scores[text].replace("^'", "", regex=True)
    for version in scores.pop("format_version").unique():
        check_version(path, version, FORMAT_VERSION)
    return scores.drop(columns="versions", errors="ignore")
