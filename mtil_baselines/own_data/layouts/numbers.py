"""Numbers in a table's cells, as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

_TRUTH = {"true": "1", "false": "0"}
_ANSWERS = {"yes": "1", "y": "1", "no": "0", "n": "0", "": "0"}
_DASHES = str.maketrans(dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-"))
_ACCOUNTANTS_NEGATIVE = re.compile(r"^\((\d[^()]*)\)$|^(\d.*)-$")  # (1.5) or 1.5-
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(decimal: str) -> re.Pattern[str]:
    """Thousands may be grouped by the other mark, a space or an apostrophe."""
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[decimal]} ']\d{{3}})+"
    return re.compile(rf"[-+]?(({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?", re.ASCII)


_NUMBER = {decimal: _pattern(decimal) for decimal in _OTHER_MARK}


def _tidy(cell: object) -> str:
    text = unicodedata.normalize("NFKC", str(cell)).translate(_DASHES).strip().lower()
    text = _ACCOUNTANTS_NEGATIVE.sub(r"-\1\2", text)
    return _TRUTH.get(text, text)


def _possible_marks(cell: object) -> list[str]:
    text = _tidy(cell)
    return [decimal for decimal, pattern in _NUMBER.items() if pattern.fullmatch(text)]


def is_number(cell: str) -> bool:
    return bool(_possible_marks(cell))


def decimal_mark(chunks: Iterable[pd.DataFrame], separator: str) -> str:
    """A point or a comma, by the first number that can be read in one way alone.

    With no such number, 1,234 is a ValueError. So is 1.234 between semicolons, which go with decimal commas.
    """
    doubt = None
    for chunk in chunks:
        for name, cells in chunk.items():
            for row, cell in cells[cells.str.contains("[.,]")].items():
                marks = _possible_marks(cell)
                if len(marks) == 1:
                    return marks[0]
                if marks and doubt is None and ("," in cell or separator == ";"):
                    doubt = f"row {row} has {cell!r} for {name}"
    if doubt:
        raise ValueError(f"{doubt}, which may have decimals or thousands: save it with commas and decimal points")
    return "."


def parsed(cells: pd.Series, decimal: str) -> np.ndarray:
    """With NaN for a cell that is no number."""
    values: np.ndarray = cells.to_numpy()
    return values if values.dtype.kind in "biuf" else np.array([_parse(cell, decimal) for cell in values])


def as_numbers(cells: pd.Series, decimal: str) -> np.ndarray:
    """Float32, or integers if all are written so. A cell that is no finite number is a ValueError."""
    values = parsed(cells, decimal)
    if values.dtype.kind in "biu" and np.abs(values, dtype=float).max() < 2**31:
        return values.astype(np.int32)
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    if not np.isfinite(values).all():
        bad = np.isfinite(values).argmin()
        raise ValueError(
            f"row {cells.index[bad]} has {str(cells.iloc[bad])!r} for {cells.name}, "
            f"and needs a finite number such as -1{decimal}5"
        )
    return values


def as_flags(cells: pd.Series, decimal: str) -> np.ndarray:
    """Also from yes and no. A flag may be written only where it is set, and any other text is NaN."""
    if cells.dtype.kind not in "biuf":
        cells = cells.astype(str).str.strip().str.lower().replace(_ANSWERS)
    return parsed(cells, decimal).astype(np.float32)


def _parse(cell: object, decimal: str) -> float:
    text = _tidy(cell)
    if not _NUMBER[decimal].fullmatch(text):
        return np.nan
    digits = re.sub(f"[{_OTHER_MARK[decimal]} ']", "", text).replace(",", ".")
    return int(digits) if re.fullmatch(r"[-+]?\d{1,18}", digits) else float(digits)
