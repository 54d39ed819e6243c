"""The table of scores on disk."""

import itertools
from pathlib import Path

import pandas as pd

from mtil_envs.storage import write_atomically

FORMAT_VERSION = 1
KEY = ["env", "method", "T", "N", "M", "seed", "target"]


def write_scores(scores: pd.DataFrame, path: Path) -> Path | None:
    """Write the CSV. Different scores that were at `path` move to a numbered name, which is returned."""
    content = scores.assign(format_version=FORMAT_VERSION).to_csv(index=False, lineterminator="\n").encode()
    moved = None
    if path.exists() and path.read_bytes() != content:
        names = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
        moved = path.rename(next(name for name in names if not name.exists()))
    write_atomically(path, content)
    return moved
