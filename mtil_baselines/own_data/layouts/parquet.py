"""The columns of Parquet files, with the names of their numbers. Needs the `robots` extra."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mtil_baselines.own_data.choice import CAMERA, Entry
from mtil_baselines.own_data.files import check_readable
from mtil_baselines.own_data.naming import listed
from mtil_baselines.own_data.task import check_size, errors_of

_BATCH_ROWS, _IMAGE_ROWS = 2048, 16
_MAGIC = b"PAR1"  # at both ends of a file


@contextmanager
def opened(file: Path) -> Iterator[Any]:
    """Whatever goes wrong with it is a ValueError that starts with its name."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with errors_of(file):
        check_readable(file)
        _check_ends(file)
        try:
            with pq.ParquetFile(file, pre_buffer=False, buffer_size=2**16) as parquet:
                yield parquet
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"pyarrow cannot read it: {error}") from error


def _check_ends(file: Path) -> None:
    with file.open("rb") as raw:
        if (start := raw.read(32))[: len(_MAGIC)] != _MAGIC:
            raise ValueError(f"it is no Parquet file, and starts with {start!r}")
        raw.seek(-len(_MAGIC), 2)
        if raw.read() != _MAGIC:
            raise ValueError("its end is missing, as when a download or a recording was cut off")


def row_count(file: Path) -> int:
    with opened(file) as parquet:
        return int(parquet.metadata.num_rows)


def entries_of(file: Path, features: dict[str, Any]) -> list[Entry]:
    """The columns in the order of meta/info.json, and the cameras, which are kept in videos."""
    with opened(file) as parquet:
        columns = {column.name: column.type for column in parquet.schema_arrow}
        entries = []
        for name in dict.fromkeys([*features, *columns]):
            feature = features.get(name, {})
            if feature.get("dtype") in ("video", "image"):
                is_depth = (feature.get("info") or {}).get("video.is_depth_map")
                shape = tuple(feature.get("shape", ()))
                entries.append(Entry(name, (*shape[:2], 1) if is_depth else shape, obstacle=CAMERA))
            elif name in columns:
                entries.append(_entry(parquet, name, columns[name], feature.get("names")))
    return entries


def _entry(parquet: Any, name: str, column_type: Any, names: Any) -> Entry:
    from pyarrow import types

    number_type = column_type
    while hasattr(number_type, "value_type"):
        number_type = number_type.value_type
    if types.is_struct(column_type) and "bytes" in [each.name for each in column_type]:
        return Entry(name, obstacle=CAMERA)
    if not (types.is_integer(number_type) or types.is_floating(number_type) or types.is_boolean(number_type)):
        return Entry(name, obstacle=f"holds {column_type}, and no numbers")
    first_row = next(parquet.iter_batches(1, columns=[name]), None)
    if first_row is None:
        raise ValueError("it is empty: it has no steps")
    entry = Entry(name, np.shape(first_row.column(name)[0].as_py()))
    if isinstance(names, dict):  # such as {"motors": [...]}
        names = list(names.values())
    if isinstance(names, list) and names and all(isinstance(each, list) for each in names):
        names = [component for each in names for component in each]
    is_named = isinstance(names, list) and all(isinstance(each, str) for each in names)
    return (
        replace(entry, components=tuple(names)) if is_named and len(set(names)) == len(names) == entry.width else entry
    )


def read_columns(files: Sequence[Path], entries: Sequence[Entry]) -> dict[str, np.ndarray]:
    """A few rows of one column at a time, so that little more than the result is ever in memory."""
    import pyarrow as pa

    steps = sum(map(row_count, files))
    check_size(4 * steps * sum(entry.width for entry in entries))
    arrays: dict[str, np.ndarray] = {}
    start = 0
    for file in files:
        with opened(file) as parquet:
            if lacking := [entry.name for entry in entries if entry.name not in parquet.schema_arrow.names]:
                raise ValueError(f"it lacks {listed(lacking)}, which the first file has")
            for entry in entries:
                row = start
                for batch in parquet.iter_batches(_BATCH_ROWS, columns=[entry.name], use_threads=False):
                    _store(arrays, entry, _numbers(batch.column(entry.name), entry), row, steps)
                    row += batch.num_rows
                pa.default_memory_pool().release_unused()
            start += parquet.metadata.num_rows
    return arrays


def _store(arrays: dict[str, np.ndarray], entry: Entry, values: np.ndarray, start: int, steps: int) -> None:
    if entry.name not in arrays:
        arrays[entry.name] = np.empty((steps, entry.width), values.dtype)
    elif not np.can_cast(values.dtype, arrays[entry.name].dtype):
        arrays[entry.name] = arrays[entry.name].astype(np.result_type(values, arrays[entry.name]))
    arrays[entry.name][start : start + len(values)] = values


def _numbers(column: Any, entry: Entry) -> np.ndarray:
    rows = len(column)
    column = getattr(column, "storage", column)
    for size in entry.shape:
        lengths = column.value_lengths().to_numpy(zero_copy_only=False) if hasattr(column, "value_lengths") else 0
        if np.any(lengths != size):
            raise ValueError(f"its {entry.name} does not have {math.prod(entry.shape)} numbers in every row")
        column = column.flatten()
    if column.null_count:
        raise ValueError(f"its {entry.name} has empty values")
    values: np.ndarray = column.to_numpy(zero_copy_only=False)
    return values.reshape(rows, entry.width)


class _ImageColumn:
    """The bytes of an image file in each row. A slice is read from the start of its row group, a few rows at a time."""

    def __init__(self, parquet: Any, name: str) -> None:
        self._parquet, self._name, self.shape = parquet, name, (parquet.metadata.num_rows,)
        groups = range(parquet.num_row_groups)
        self._group_starts = np.cumsum([0, *(parquet.metadata.row_group(group).num_rows for group in groups)])

    def __getitem__(self, rows: slice) -> list[bytes]:
        start = rows.start or 0
        first_group = int(np.searchsorted(self._group_starts, start, "right")) - 1
        groups = range(first_group, self._parquet.num_row_groups)
        batches = self._parquet.iter_batches(_IMAGE_ROWS, groups, [self._name], use_threads=False)
        cells = (cell for batch in batches for cell in batch.column(0))
        skipped = self._group_starts[first_group]
        return [
            (cell.as_py() or {}).get("bytes") or b"" for cell in islice(cells, start - skipped, rows.stop - skipped)
        ]


@contextmanager
def image_column(file: Path, name: str) -> Iterator[Any]:
    with opened(file) as parquet:
        if name not in parquet.schema_arrow.names:
            raise ValueError(f"it lacks {name}")
        yield _ImageColumn(parquet, name)
