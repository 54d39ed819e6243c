"""What a page is made of, and its tables as text."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.benchmark.statistics import Interval

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a line break, LaTeX would take these for its options
)


_PLAIN_MARKS = {"best": "{}*", "tied": "{}~", "": "{} "}
_LATEX_MARKS = {"best": r"\textbf{{{}}}", "tied": r"\underline{{{}}}", "": "{}"}


@dataclass(frozen=True)
class Ranked(Interval):
    mark: str = ""  # "best", or "tied" with it
    brief: bool = False  # shown without its interval


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    caption: str
    draw: Callable[[], Figure]  # late, so that one figure at a time is in memory
    folded: bool = False


@dataclass(frozen=True)
class Table:
    """A cell is text, a number, an `Interval`, or None."""

    name: str
    caption: str
    cells: pd.DataFrame
    folded: bool = False

    def text(self) -> pd.DataFrame:
        return self.cells.astype(object).map(cell_text)

    def plain(self) -> str:
        marked = self.cells.astype(object).map(lambda cell: _marked(cell, cell_text(cell), _PLAIN_MARKS))
        return str(marked.to_string(index=False))

    def numbers(self) -> pd.DataFrame:
        """For a CSV: a column of intervals becomes three."""
        columns = {}
        for name, column in self.cells.items():
            if not any(isinstance(cell, Interval) for cell in column):
                columns[name] = column
                continue
            columns[name] = column.map(lambda cell: getattr(cell, "value", cell or None))
            for end in ("low", "high"):
                columns[f"{name}: {end}"] = column.map(lambda cell, end=end: getattr(cell, end, None))
        return pd.DataFrame(columns)

    def latex(self, versions: str) -> str:
        """A tabular for the booktabs package, with its caption and the `versions` in a comment."""
        header, *rows = (
            " & ".join(_marked(cell, cell_text(cell).translate(_LATEX), _LATEX_MARKS) for cell in row) + r" \\"
            for row in (self.cells.columns, *self.cells.astype(object).to_numpy())
        )
        comment = " ".join(["%", *self.caption.split(), "By", *versions.split()]) + "."
        begin = rf"\begin{{tabular}}{{{'l' * self.cells.shape[1]}}}"
        body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([begin + " " + comment, *body, r"\end{tabular}", ""])


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    items: list[Plot | Table]


def cell_text(cell: object) -> str:
    if pd.isna(cell):
        return "not measured"
    if isinstance(cell, Ranked) and cell.brief:
        cell = cell.value
    return f"{cell:z.2f}" if isinstance(cell, float | Interval) else str(cell)


def _marked(cell: object, text: str, marks: dict[str, str]) -> str:
    return marks[cell.mark].format(text) if isinstance(cell, Ranked) else text
