"""What a call returns: its tables, and the way back from any score to its data, its policy and its video."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from mtil_baselines.benchmark.protocol import Cell
from mtil_baselines.benchmark.scores import EPISODE_LISTS, KEY, Results, without_empty_columns
from mtil_baselines.report.comparison import Comparison
from mtil_baselines.report.content import FEWER_SCORES, Section, numbers
from mtil_baselines.report.figures import save_figure
from mtil_baselines.report.page import write_report
from mtil_baselines.runner import work
from mtil_baselines.runner.plan import Score
from mtil_baselines.runner.rebuild import Rebuilder
from mtil_baselines.scoring.entries.folder import write_entry
from mtil_baselines.scoring.planning import listed
from mtil_envs.data.demos import Demonstrations
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import start_seeds
from mtil_envs.spec.definition import Act
from mtil_envs.storage import PathLike

Row: TypeAlias = pd.Series | Mapping[str, Any]
Sections: TypeAlias = Callable[[Results], Sequence[Section]]  # further ones of a report


class Evaluation:
    """What `evaluate` and `evaluate_suite` return. Print it for the leaderboard.

    In its DataFrames, a figure comes with the ends of its 95% interval or, from two seeds, with their range. `data`,
    `policy` and `video` take one row of `scores`, `baselines` or `episodes`, such as `result.worst`.

    Attributes:
        scores: The single scores of your methods, with the columns of `scores.csv`.
        baselines: Those of the baselines.
        notes: All that keeps these numbers from standing beside another lab's. Empty if nothing does.
        versions: Those of mtil and MuJoCo that made the scores.
    """

    def __init__(
        self,
        results: Results,
        rebuilder: Rebuilder | None = None,
        sections: Sections | None = None,
        further: Sequence[str] = (),
    ) -> None:
        [(self._experiment, scores)] = results.tables.items()
        self._results, self._rebuilder, self._sections = results, rebuilder, sections
        self._comparison, self._further = Comparison.of(results, self._experiment), further
        own = scores["method"].isin(results.own)
        self.scores: pd.DataFrame = without_empty_columns(scores[own]).reset_index(drop=True)
        self.baselines: pd.DataFrame = without_empty_columns(scores[~own]).reset_index(drop=True)
        self.notes: list[str] = self._comparison.notes
        self.versions: str = results.versions

    @property
    def headline(self) -> float:
        """Your method's mean over the tasks or ids that were run. With several methods, a ValueError: see `table`."""
        name, means = self._own_name(None, 'take result.table["headline"]'), self.table.iloc[:, 0]
        return float(means[name if name in means else name + FEWER_SCORES])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method: its mean over the tasks or ids, and on each. Of several M, it is of the last."""
        return numbers(self._comparison.last_board().table()).set_index("method")

    @property
    def sweep(self) -> pd.DataFrame:
        """A row for each of your methods: its name, a column for each of its settings, and then its row of `table`.

        A setting is an attribute with a plain value. With several M, there is a row for each, and a column `M`.
        `pandas.concat` joins those of several results.
        """
        boards, parts = self._comparison.boards, []
        for board, _ in boards:
            means = numbers(board.table()).rename_axis(columns=None)
            means["method"] = means["method"].str.removesuffix(FEWER_SCORES)
            parts.append(means.assign(M=board.size) if len(boards) > 1 else means)
        means = pd.concat(parts)
        values = pd.DataFrame(
            [self._results.made_with[name]["values"] for name in self._results.own], self._results.own
        )
        values = values.rename(columns=lambda name: f"{name} (setting)" if name in means else name)
        return values.rename_axis("method").reset_index().merge(means).dropna(axis=1, how="all")

    @property
    def leads(self) -> pd.DataFrame:
        """The paired lead of each of your methods over every other, in that overall mean."""
        return numbers(self._comparison.last_board().leads())

    @property
    def leaderboard(self) -> pd.DataFrame:
        """In each setting, every method's mean and interquartile mean, and your paired lead over it."""
        return numbers(self._comparison.by_setting(self._results.own))

    @property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode of your methods: where its score is, then the columns below.

        `episode` counts from 0, and `start_seed` gives its start state as `env.reset(seed=start_seed)`. `return` is the
        sum of its rewards, and `length` its number of steps. `success` is missing where a family defines none.
        """
        return self._episodes.copy()

    @cached_property
    def _episodes(self) -> pd.DataFrame:
        scores = self._results.episodes[self._experiment]
        place = [name for name in ("task", *KEY) if name in self.scores]
        rows = []
        for score in scores[scores["method"].isin(self._results.own)].to_dict("records"):
            definition = lookup(score["env"])
            returns, lengths = (score[name] for name in EPISODE_LISTS)
            for episode, seed in enumerate(start_seeds(definition, score["target"])[: len(returns)]):
                success = returns[episode] > 0 if definition.family.ends_on_success else None
                rows.append([*map(score.get, place), episode, seed, returns[episode], lengths[episode], success])
        table = pd.DataFrame(rows, columns=[*place, "episode", "start_seed", "return", "length", "success"])
        return table.astype({"success": "boolean"})

    @property
    def worst(self) -> pd.Series:
        """The row of `scores` with the lowest normalised return."""
        return self.scores.loc[self.scores["normalized_return"].idxmin()]

    def data(self, score: Row) -> tuple[list[Demonstrations], Demonstrations]:
        """The sources and the target of a score, as its method was given them."""
        rebuilder, found = self._find(score)
        return rebuilder.data(found)

    def policy(self, score: Row) -> Act:
        """The policy of a score, made again from the method as it was when it was scored.

        It plays the score's episodes, and warns if it does not earn the same, as a method that is not seeded may not.
        """
        rebuilder, found = self._find(score)
        return rebuilder.policy(found, self._scored(score)["return"])

    def video(self, score: Row, path: PathLike, *, episode: int | None = None, steps: int | None = None) -> Path:
        """Draw one of a score's episodes beside the expert's, as .gif, .webp or, with the `video` extra, .mp4.

        It is the `episode` that is named here or in the row, or else the one with the lowest return. `steps` draws only
        so many. It warns as `policy` does.
        """
        rebuilder, found = self._find(score)
        episode = score.get("episode") if episode is None else episode
        rebuilder.video(found, self._scored(score)["return"], Path(path), episode, steps)
        return Path(path)

    def write_entry(
        self,
        folder: PathLike,
        *,
        name: str | None = None,
        authors: str = "",
        url: str = "",
        files: Iterable[PathLike] = (),
        made_by: str | None = None,
        partial: bool = False,
    ) -> Path:
        """Write an entry for the leaderboard: the method's source, its scores and the versions.

        Args:
            folder: A new or an empty one.
            name: Which of your methods, if there are several.
            authors: For the leaderboard's page.
            url: Of a paper or a repository.
            files: Further files that the method reads. Its own modules are found by themselves.
            made_by: The method as "module:NAME", if its class's arguments cannot be read from its attributes.
            partial: Accept a part of the suite, to try it out.

        Raises:
            ValueError: If the scores are not the suite's test scores, or the files do not give the scored method.
                To see that, it computes one score again from a copy of those files, and names what they lack.
        """
        name = self._own_name(name, "pass one as name=")
        method = made_by or self._working_rebuilder().method(name)
        write_entry(self._results, name, method, Path(folder), authors, url, files, partial)
        return Path(folder)

    def to_latex(
        self,
        wide: bool = False,
        *,
        rows: Sequence[str] | None = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """The printed table as a tabular for the booktabs package.

        Args:
            wide: Set methods against ids or tasks, as a suite's table always does: the best is bold, and ties with it
                are underlined. There is then a tabular for each M, at the largest T and N.
            rows: The methods to show, in this order. The best and the ties are still those among all.
            caption: As LaTeX. With it, the result is a whole `table` environment.
            label: For references to that table.
        """
        if label is not None and caption is None:
            raise ValueError("a label needs a caption")
        tables = self._comparison.tables(wide)
        if rows is not None:
            tables = [table.with_rows(listed(rows)) for table in tables]
        body = "\n".join(table.latex(self.versions) for table in tables)
        if caption is None:
            return body
        labels = [] if label is None else [rf"\label{{{label}}}"]
        return "\n".join(
            [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", *labels, body + r"\end{table}", ""]
        )

    def save_figure(self, path: PathLike) -> None:
        """Draw `table` or, with several M on a suite, the curves, as .png, .pdf or .svg. An OSError if it cannot."""
        save_figure(self._comparison.figure(), Path(path))

    def report(self, out: PathLike) -> Path:
        """Write what `mtil report` does into the folder, and return the page's path. An OSError if it cannot."""
        further = self._sections(self._results) if self._sections else ()
        return write_report(self._results, Path(out), further)

    def __repr__(self) -> str:
        return self._comparison.plain(self._further)

    def __getstate__(self) -> dict[str, Any]:
        """A pickled result, as another process sends it, has its tables and none of the lab's code."""
        return vars(self) | {"_rebuilder": None}

    def _own_name(self, name: str | None, advice: str) -> str:
        names = self._results.own
        if name in names or (name is None and len(names) == 1):
            return name or names[0]
        raise ValueError(f"this result has the methods {', '.join(map(repr, names))}: {advice}")

    def _working_rebuilder(self) -> Rebuilder:
        if self._rebuilder is None:
            raise ValueError("a result that was pickled or copied has its tables alone, and not your method")
        return self._rebuilder

    def _scored(self, row: Row) -> pd.Series:
        """The one score that agrees with all that the row says of its place."""
        if not isinstance(row, pd.Series | Mapping):
            raise ValueError(f"name a score by one row, such as result.scores.iloc[0]; got {type(row).__name__}")
        scores = self._results.tables[self._experiment] if "method" in row else self.scores
        place = {name: row[name] for name in ("task", *KEY) if name in row and name in scores}
        for name, value in place.items():
            scores = scores[scores[name] == value]
        if len(scores) != 1:
            raise ValueError(f"this result has {len(scores)} scores with {place}, where the row must name one")
        return scores.iloc[0]

    def _find(self, row: Row) -> tuple[Rebuilder, Score]:
        rebuilder, score = self._working_rebuilder(), self._scored(row)
        cell = Cell(score["seed"], score["T"], score["N"], score["target"], score["M"], stride=1)
        found = rebuilder.find(score.get("task", score["env"]), score["method"], cell)
        sources, target = rebuilder.data(found)
        if work.checksum([target], work.checksum(sources)) != score["data_checksum"]:
            warnings.warn("this machine makes other data than that score was made from", stacklevel=3)
        return rebuilder, found
