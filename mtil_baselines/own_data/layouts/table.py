"""A table in text, as programs and spreadsheets write it: a row of names, and then a row for each step."""

import csv
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from mtil_baselines.own_data.arrays import assemble
from mtil_baselines.own_data.boundaries import Mark, is_measurement, mark_of
from mtil_baselines.own_data.choice import Entry, choose, looks_chosen
from mtil_baselines.own_data.layouts.numbers import as_flags, as_numbers, decimal_mark, is_number, parsed
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.task import Task, check_size

SUFFIXES = (".csv", ".tsv", ".txt")

_SEPARATORS = (",", ";", "\t", "|")
_SPACES = " "  # any number of them, as numpy.savetxt writes by default
_LINES_SEARCHED = 100  # for the row of names
_CELLS_AT_ONCE = 20_000
_FEWEST_ROWS_AT_ONCE = 200


@dataclass(frozen=True)
class _Header:
    names: list[str]
    separator: str  # of the steps' cells
    lines: int  # that come before the first step


def recognizes(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in SUFFIXES


def read(path: Path, naming: Naming) -> Task:
    check_size(path.stat().st_size)
    with _open(path) as file:
        header = _find_header(list(islice(file, _LINES_SEARCHED)), naming)
    choice = choose([Entry(name) for name in header.names if name], naming, is_table=True)
    chosen = [entry.name for entry in choice.entries]
    # A column of lengths repeats its episode's length in each row, and adds nothing.
    marks = [name for name in choice.left_out if mark_of(name) not in (None, Mark.LENGTHS, Mark.SPLITS)]
    columns = _read_columns(path, header, chosen, marks)
    return assemble(str(path), choice, columns, {name: columns[name] for name in marks})


def _open(path: Path, skipped_lines: int = 0) -> TextIO:
    """Numbers are the same in every 8-bit encoding, so a byte that is no UTF-8 can only be in a text."""
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    file = path.open(encoding=encoding, errors="replace")
    for _ in range(skipped_lines):
        file.readline()
    return file


def _cells(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        line = " ".join(line.split())
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error as error:
        raise ValueError(f"it is no table: {error}") from error


def _find_header(lines: Sequence[str], naming: Naming) -> _Header:
    """Titles and remarks may come first. The row of names is the one with the most names that we know."""
    candidates = []
    for number, line in enumerate(lines):
        uncommented = re.sub(r"^\s*#+\s*(?=[\w\"])", "", line)  # as numpy.savetxt writes it
        for separator in [each for each in _SEPARATORS if each in line] or [_SPACES]:
            names = _cells(uncommented, separator)
            texts = [name for name in names if name and not is_number(name)]
            known = sum(looks_chosen(name, naming) or mark_of(name) is not None for name in texts)
            if len(texts) > 1 or (texts and known and len(names) > 1):
                rank = known, separator != _SPACES, len(texts), -number
                candidates.append((rank, _Header(names, separator, number + 1)))
    if not candidates:
        raise ValueError("it has no row that names its columns: add one, such as obs_0,obs_1,action_0")
    _, header = max(candidates, key=lambda candidate: candidate[0])
    return _with_first_step(header, lines)


def _with_first_step(header: _Header, lines: Sequence[str]) -> _Header:
    """Passes over a row of units. numpy.savetxt may separate the numbers otherwise than the names that it was given."""
    below = [(number, line) for number, line in enumerate(lines) if number >= header.lines and line.strip()]
    for number, line in below[:2]:
        separators = [header.separator] if header.separator in line else [*_SEPARATORS, _SPACES]
        separator = max(separators, key=lambda each: len(_cells(line, each)))
        if any(map(is_number, _cells(line, separator))):
            return replace(header, separator=separator, lines=number)
    return header


def _chunks(path: Path, header: _Header, decimal: str | None) -> Iterator[pd.DataFrame]:
    """Some rows at a time, labelled by their numbers in the file. The columns are labelled by their positions.

    A column is text unless all its cells are plain numbers with this decimal mark. With None, all are text.
    """
    width = len(header.names)
    with _open(path, header.lines) as file:
        try:
            with pd.read_csv(
                file,
                sep=r"\s+" if header.separator == _SPACES else header.separator,
                decimal=decimal or ".",
                header=None,
                names=range(width + 1),  # one more, to catch a row with more cells than names
                index_col=False,
                dtype=None if decimal else str,
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                chunksize=max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // width),
            ) as reader:
                while (chunk := _next_chunk(reader)) is not None:
                    chunk.index += header.lines + 1
                    yield _checked_rows(chunk, width)
        except pd.errors.ParserError as error:
            raise ValueError(f"its rows do not fit its {width} names; counting from the first step: {error}") from error


def _next_chunk(reader: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.ParserWarning)  # of extra cells, which `_checked_rows` refuses
        return next(reader, None)


def _checked_rows(chunk: pd.DataFrame, width: int) -> pd.DataFrame:
    """Without empty rows and remarks."""
    if all(dtype.kind not in "biuf" for dtype in chunk.dtypes):
        cells = np.char.strip(chunk.to_numpy(str).astype("U3"))
        is_remark = np.isin(cells[:, 0], ("", "```", "#")) | np.char.startswith(cells[:, 0], "# ")
        chunk = chunk[~(is_remark & (cells[:, 1:] == "").all(axis=1))]
    extra = chunk[width].astype(str).str.strip()
    if len(overfull := extra[extra != ""]):
        raise ValueError(
            f"row {overfull.index[0]} has more cells than the {width} names. "
            "If its numbers have decimal commas, separate the cells with semicolons"
        )
    return chunk


def _read_columns(path: Path, header: _Header, chosen: list[str], marks: list[str]) -> dict[str, np.ndarray]:
    position = {name: index for index, name in enumerate(header.names)}
    named = {position[name]: name for name in chosen}
    texts = (chunk[list(named)].rename(columns=named) for chunk in _chunks(path, header, decimal=None))
    decimal = decimal_mark(texts, header.separator)
    texts.close()
    with _open(path, header.lines) as file:
        most_steps = sum(1 for line in file if line.strip())
    columns = {name: np.empty(most_steps, np.int32) for name in chosen + marks}
    mark_kinds = {name: mark_of(name) for name in marks}
    episode_numbers: dict[str, int] = {}
    steps = 0
    for chunk in _chunks(path, header, None if decimal == header.separator else decimal):
        for name in columns if len(chunk) else ():
            cells = chunk[position[name]].rename(name)
            if mark_kinds.get(name) is Mark.ID and not is_measurement(name, cells.to_numpy()):
                values = _numbered(cells, episode_numbers)
            elif mark_kinds.get(name) in (Mark.ID, Mark.COUNTER):
                values = parsed(cells, decimal).astype(float)  # float32 is too coarse for a clock
            elif (mark := mark_kinds.get(name)) and mark.is_judgement:
                values = as_flags(cells, decimal)
            elif name in marks:
                values = as_numbers(cells.replace("", "0"), decimal)  # a flag may be written only where it is set
            else:
                values = as_numbers(cells, decimal)
            if values.dtype.kind == "f":
                columns[name] = columns[name].astype(values.dtype, copy=False)
            columns[name][steps : steps + len(chunk)] = values
        steps += len(chunk)
    if not steps:
        raise ValueError("it is empty: it needs a row of names, and a row for each step")
    return {name: column[:steps] for name, column in columns.items()}


def _numbered(ids: pd.Series, numbers: dict[str, int]) -> np.ndarray:
    """Ids may be texts. They are numbered as they first appear, and `numbers` keeps those seen so far."""
    codes, distinct = pd.factorize(ids)
    texts = [re.sub(r"[.,]0*$", "", str(each).strip()) for each in distinct]
    if "" in texts:
        raise ValueError(f"row {ids.index[codes == texts.index('')][0]} has no {ids.name}")
    return np.array([numbers.setdefault(f"{ids.name} {text}", len(numbers)) for text in texts], np.int32)[codes]
