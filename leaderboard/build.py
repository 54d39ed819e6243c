"""Write the tables of docs/leaderboard.md, from the entries in this folder and the shipped scores. It runs no entry."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mtil_baselines.methods.catalog import FURTHER_BASELINES
from mtil_baselines.report.comparison import Comparison
from mtil_baselines.report.content import Ranked, cell_text
from mtil_baselines.scoring.entries.folder import LeaderboardEntry, read_entry
from mtil_baselines.suites.catalog import DEFAULT_SUITE, SUITES, shipped_results, suite_scores
from mtil_baselines.suites.suite import Suite

FOLDER = Path(__file__).resolve().parent
PAGE = FOLDER.parent / "docs" / "leaderboard.md"
START, END = "<!-- leaderboard/build.py writes from here -->\n", "<!-- to here -->\n"


def escaped(text: str) -> str:
    """So that a lab's text stays text in Markdown."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def table(suite: Suite, entries: Sequence[LeaderboardEntry]) -> str:
    by_name = {entry.name: entry for entry in entries}
    if len(by_name) < len(entries):
        raise ValueError(f"two entries on suite {suite.name} have the same name")
    shipped = shipped_results(suite)
    tables = [shipped.tables[suite.experiment], *(entry.scores for entry in entries)]
    scores = pd.concat([each for each in tables if len(each)], ignore_index=True)
    results = replace(shipped, tables={suite.experiment: scores}, own=list(by_name))
    board = Comparison.of(results, suite.experiment).last_board()
    cells = board.table().set_index("method").drop(board.hidden(FURTHER_BASELINES))
    cells = cells.drop(columns=[task.name for task in suite.tasks], errors="ignore")
    rows = [["method", "by", *cells.columns], ["---"] * (2 + cells.shape[1])]
    for name, figures in zip(cells.index, cells.astype(object).to_numpy(), strict=True):
        rows.append([*_name_and_authors(name, by_name.get(name)), *map(_figure, figures)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _name_and_authors(name: str, entry: LeaderboardEntry | None) -> tuple[str, str]:
    if entry is None:
        return f"`{name}`", "mtil"
    return f"[{escaped(name)}]({entry.url})" if entry.url else escaped(name), escaped(entry.authors)


def _figure(cell: object) -> str:
    return f"**{cell_text(cell)}**" if isinstance(cell, Ranked) and cell.mark else cell_text(cell)


def page(folder: Path = FOLDER) -> str:
    """The page as it should be, with a table for each suite that has test scores. The default suite comes first."""
    entries = [read_entry(path) for path in sorted(folder.iterdir()) if path.is_dir() and path.name != "__pycache__"]
    sections = []
    for suite in sorted(SUITES.values(), key=lambda suite: suite.name != str(DEFAULT_SUITE)):
        its_entries = [entry for entry in entries if entry.suite == suite]
        if its_entries or len(suite_scores(suite)):
            sections.append(f"## Suite `{suite.name}`: {suite.scores}\n\n{table(suite, its_entries)}")
    text = PAGE.read_text("utf-8")
    return "\n".join([text[: text.index(START)] + START, *sections, text[text.index(END) :]])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    print(f"Wrote {PAGE}")
