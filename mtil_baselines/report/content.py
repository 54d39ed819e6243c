"""What a page is made of, and its tables as text."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.benchmark.statistics import Interval, SeedRange
from mtil_baselines.report.names import latex
from mtil_baselines.report.targets import MethodTargets

FEWER_SCORES = " (fewer scores)"  # ends the name of a method that lacks some which another has

_PLAIN_MARKS = {"best": "{}*", "tied": "{}~", "": "{} "}
_LATEX_MARKS = {"best": r"\textbf{{{}}}", "tied": r"\underline{{{}}}", "": "{}"}
_LINE = 80  # characters. So many fit a terminal and, in small type, the page of a one-column article.


@dataclass(frozen=True)
class Ranked:
    mean: Interval
    mark: str = ""  # "best", or "tied" with it
    brief: bool = False  # shown without its interval


@dataclass(frozen=True)
class Cost:
    minutes: float  # of one core; NaN if unknown

    def __str__(self) -> str:
        if math.isnan(self.minutes):
            return "unknown"
        return f"{self.minutes:.1f}" if self.minutes < 10 else f"{self.minutes:.0f}"


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    caption: str
    draw: Callable[[], Figure]  # late, so that one figure at a time is in memory
    folded: bool = False


@dataclass(frozen=True)
class Table:
    """A cell is text, a number, an `Interval`, a `Ranked` one, a `Cost`, or None.

    `headings` lists the columns that may move to further parts if the table is too wide, each with the heading that
    stands above it, which may be empty.
    """

    name: str
    caption: str
    cells: pd.DataFrame
    folded: bool = False
    headings: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """A column that is empty throughout is left out."""
        is_used = [self.cells.empty or any(map(_is_filled, column)) for _, column in self.cells.items()]
        object.__setattr__(self, "cells", self.cells.loc[:, is_used])
        object.__setattr__(self, "headings", {name: text for name, text in self.headings.items() if name in self.cells})

    def with_rows(self, methods: Sequence[str]) -> "Table":
        """Only those of these methods, in their order."""
        names = [name.removesuffix(FEWER_SCORES) for name in self.cells["method"]]
        if unknown := [method for method in methods if method not in names]:
            raise ValueError(f"the table has no row {unknown[0]!r}; it has {', '.join(dict.fromkeys(names))}")
        rows = [row for method in dict.fromkeys(methods) for row, name in enumerate(names) if name == method]
        return replace(self, cells=self.cells.iloc[rows])

    def without_rows(self, methods: Sequence[str]) -> "Table":
        return replace(self, cells=self.cells[~self.cells.iloc[:, 0].str.removesuffix(FEWER_SCORES).isin(methods)])

    def parts(self, line: int = _LINE) -> list[pd.DataFrame]:
        """The cells, broken to fit a line of so many characters. Every part begins with the first column.

        The columns under one heading stay together if they can.
        """
        if not self.headings:
            return [self.cells]
        first, *others = self.cells.columns
        widths = dict(zip(self.cells.columns, _widths(_plain_rows(self.cells)), strict=True))
        room = max(line - widths[first], line // 2)

        def fits(columns: list[str]) -> bool:
            return sum(widths[name] + 1 for name in columns) <= room

        if fits(others):
            return [self.cells]
        staying = [name for name in others if name not in self.headings]
        parts: list[list[str]] = [staying, []]
        for _, names in groupby(self.headings, self.headings.get):
            group = list(names)
            for columns in [group] if fits(group) else [[name] for name in group]:
                if not fits(parts[-1] + columns):
                    parts.append([])
                parts[-1] += columns
        return [self.cells[[first, *columns]] for columns in parts if columns]

    def spans(self, part: pd.DataFrame) -> list[tuple[str, int]]:
        """Each heading above a part's columns, with their number. Empty if none of them has a heading."""
        headings = [self.headings.get(name, "") for name in part.columns]
        return [(heading, len(list(same))) for heading, same in groupby(headings)] if any(headings) else []

    def plain(self) -> str:
        return "\n\n".join(map(self._plain_part, self.parts()))

    def _plain_part(self, part: pd.DataFrame) -> str:
        rows = _plain_rows(part)
        widths = _widths(rows)
        lines = [" ".join(map(str.rjust, row, widths)) for row in rows]
        above, start = [], 0
        for heading, count in self.spans(part):
            width = sum(widths[start : start + count]) + count - 1
            above.append(f" {heading} ".center(width, "-") if heading else " " * width)
            start += count
        return "\n".join([" ".join(above), *lines] if above else lines)

    def latex(self, versions: str) -> str:
        """A tabular for the booktabs package, with its caption and the `versions` in a comment.

        A table with `headings` is in small type. Several parts stand above each other, each as wide as the text.
        """
        comment = " ".join(["%", *self.caption.split(), "By", *versions.split()]).encode("ascii", "replace").decode()
        if not self.headings:
            begin = rf"\begin{{tabular}}{{{'l' * self.cells.shape[1]}}}"
            return "\n".join([f"{begin} {comment}.", *self._latex_rows(self.cells), r"\end{tabular}", ""])
        parts = self.parts()
        kind, width, gap = ("tabular*", r"{\linewidth}", "1pt") if len(parts) > 1 else ("tabular", "", "3pt")
        lines = [rf"\noindent\begin{{tabular}}{{@{{}}c@{{}}}} {comment}."]
        for part in parts:
            columns = r"@{\extracolsep{\fill}}l" + "r" * (part.shape[1] - 1) + "@{}"
            lines.append(rf"\footnotesize\setlength{{\tabcolsep}}{{{gap}}}\begin{{{kind}}}{width}{{{columns}}}")
            lines += [*self._latex_rows(part), rf"\end{{{kind}}} \\ \addlinespace"]
        return "\n".join([*lines, r"\end{tabular}", ""])

    def _latex_rows(self, part: pd.DataFrame) -> list[str]:
        header, *rows = (
            " & ".join(_marked(cell, latex(cell_text(cell)), _LATEX_MARKS) for cell in row) + r" \\"
            for row in (part.columns, *part.astype(object).to_numpy())
        )
        titles, rules, start = [], [], 1
        for heading, count in self.spans(part):
            titles.append(rf"\multicolumn{{{count}}}{{c}}{{{latex(heading)}}}")
            if heading:
                rules.append(rf"\cmidrule{{{start}-{start + count - 1}}}")
            start += count
        above = [" & ".join(titles) + r" \\", "".join(rules)] if titles else []
        return [r"\toprule", *above, header, r"\midrule", *rows, r"\bottomrule"]


@dataclass(frozen=True)
class ByTarget:
    """Where each method fails."""

    name: str
    caption: str
    scores: pd.DataFrame  # for its CSV: a row for each task, seed and target, and a column for each method
    methods: list[MethodTargets]
    folded: bool = False


Item = Plot | Table | ByTarget


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    items: Sequence[Item]


def numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """For a CSV: the ends of a column's intervals, and of its seeds' ranges, become columns of their own."""
    columns = {}
    for name, marked in cells.items():
        column = [cell.mean if isinstance(cell, Ranked) else cell for cell in marked]
        parts = {}
        if any(isinstance(cell, Interval) and not math.isnan(cell.low) for cell in column):
            parts = {f"{name}: low": "low", f"{name}: high": "high"}
        if any(isinstance(cell, SeedRange) for cell in column):
            parts |= {f"{name}: lowest seed": "least", f"{name}: highest seed": "most"}
        columns[name] = list(map(_number, column))
        columns |= {title: [getattr(cell, part, None) for cell in column] for title, part in parts.items()}
    return pd.DataFrame(columns).rename_axis(columns=cells.columns.name)


def _is_filled(cell: object) -> bool:
    return not (pd.isna(cell) or cell == "" or (isinstance(cell, Cost) and math.isnan(cell.minutes)))


def _number(cell: object) -> object:
    if isinstance(cell, Interval):
        return cell.value
    if isinstance(cell, Cost):
        return cell.minutes
    return None if cell == "" else cell


def cell_text(cell: object) -> str:
    if pd.isna(cell):
        return "not measured"
    if isinstance(cell, Ranked):
        cell = cell.mean.value if cell.brief else cell.mean
    return f"{cell:z.2f}" if isinstance(cell, float | Interval) else str(cell)


def _marked(cell: object, text: str, marks: dict[str, str]) -> str:
    return marks[cell.mark].format(text) if isinstance(cell, Ranked) else text


def _plain_rows(cells: pd.DataFrame) -> list[list[str]]:
    """With the header first."""
    rows = (cells.columns, *cells.astype(object).to_numpy())
    return [[_marked(cell, cell_text(cell), _PLAIN_MARKS) for cell in row] for row in rows]


def _widths(rows: list[list[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]
