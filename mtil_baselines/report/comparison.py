"""What is shown of the methods on one suite or on the main grid: its leaderboards, and the notes that go with them."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.benchmark.method import TUNED
from mtil_baselines.benchmark.scores import KEY, Results, core_minutes
from mtil_baselines.benchmark.statistics import summarize
from mtil_baselines.report.content import Item, Plot, Section, Table
from mtil_baselines.report.curves import Panel, curves_figure
from mtil_baselines.report.figures import short_name
from mtil_baselines.report.leaderboard import HARM_REFERENCES, Leaderboard, SuiteFacts
from mtil_baselines.report.names import OURS
from mtil_baselines.report.targets import WorstTarget
from mtil_baselines.suites.catalog import SUITES, shipped_results, shortfall, suite_in, unexpected_data
from mtil_baselines.suites.suite import CEILING, Suite
from mtil_envs.ids import ENV_IDS

_LEGEND = "The best is bold, and ties with it are underlined: their paired difference has 0 in its 95% interval."
_BY_TARGET = "Where each method fails: its worst targets, and its lead on every target."
_VALIDATION = "validation targets"  # as `shortfall` says it
_PAPER_METHODS = ("bc", "mtbc")
_SETTING = ["id", "T", "N", "M"]


class Comparison(ABC):
    """A method is ranked on a task or id only if it has every score that was planned there.

    `column` is "task" or "env", and `order` lists its values as the tables show them.
    """

    def __init__(self, results: Results, experiment: str, column: str, order: Sequence[str]) -> None:
        self._results, self._own = results, results.own
        missing = {series[1:]: counts for series, counts in results.missing.items() if series[0] == experiment}
        places = {name: place for place, name in enumerate(order)}
        scores = results.tables[experiment].sort_values(column, key=lambda names: names.map(places), kind="stable")
        complete = ~pd.MultiIndex.from_frame(scores[[column, "method"]]).isin(list(missing))
        self._scores = scores.assign(task=scores[column].map(short_name))[complete]
        too_weak = self._scores["normalized_return"].isna()
        self._ranked = self._scores[~too_weak]

        # All that keeps these numbers from standing beside another lab's.
        self.notes = list(results.notes)
        for (task, method), (lacking, planned) in missing.items():
            self.notes.append(
                f"Not ranked: {method} on {short_name(task)} lacks {lacking:,} of its {planned:,} scores."
            )
        for task, targets in self._scores[too_weak].groupby("task")["target"]:
            self.notes.append(f"Left out of {task}, as too weak to score: targets {targets.unique().tolist()}.")

    @staticmethod
    def of(results: Results, experiment: str) -> "Comparison":
        suite = suite_in(results, experiment)
        return _OnSuite(results, experiment, suite) if suite else _OnGrid(results, experiment, "env", ENV_IDS)

    @property
    @abstractmethod
    def boards(self) -> list[tuple[Leaderboard, Table]]:
        """Each leaderboard of methods by task, with its table."""

    @abstractmethod
    def tables(self, wide: bool) -> list[Table]:
        """Those for a paper."""

    @abstractmethod
    def plain(self, further: Collection[str] = ()) -> str:
        """For a terminal. That of a suite leaves the `further` baselines out."""

    @abstractmethod
    def section(self) -> Section:
        """For the report."""

    def last_board(self) -> Leaderboard:
        if not self.boards:
            raise ValueError(" ".join(["there is nothing to show.", *self.notes]))
        return self.boards[-1][0]

    def figure(self) -> Figure:
        return self.last_board().figure()

    def by_setting(self, subjects: Sequence[str], scores: pd.DataFrame | None = None) -> pd.DataFrame:
        """A leaderboard for each setting of the subjects. A method without sources is in all that have its M."""
        parts = []
        for (task, m), rows in (self._ranked if scores is None else scores).groupby(["task", "M"]):
            source_sizes = rows.loc[rows["T"] > 0, ["T", "N"]].drop_duplicates().to_numpy().tolist()
            for t, n in source_sizes or [(0, 0)]:
                setting = rows[((rows["T"] == t) & (rows["N"] == n)) | (rows["T"] == 0)]
                if setting["method"].isin(subjects).any():
                    details = Leaderboard(setting, {}, subjects).details(task)
                    parts.append(pd.DataFrame([[task, t, n, m]], columns=_SETTING).merge(details, how="cross"))
        if not parts:
            return pd.DataFrame()
        return pd.concat(parts).sort_values(_SETTING, kind="stable", ignore_index=True)

    def _plain(self, tables: Sequence[Table], footer: str) -> str:
        return "\n".join([*(table.plain() + "\n" for table in tables if len(table.cells)), footer, *self.notes])


class _OnSuite(Comparison):
    def __init__(self, results: Results, experiment: str, suite: Suite) -> None:
        super().__init__(results, experiment, "task", [task.name for task in suite.tasks])
        self._suite = suite
        self._file_name = experiment.replace("suite-1", "suite", 1) if suite.name == "1" else experiment
        self._is_ceiling = (self._ranked["method"].str.removesuffix(OURS) == CEILING) & ~self._ranked["method"].isin(
            self._own
        )
        rivals = self._ranked[~self._is_ceiling]
        usual_sizes = rivals["task"].map({task.name: task.M for task in suite.tasks})
        is_curve = (rivals["M"] != usual_sizes)[usual_sizes.notna()].any() or (
            rivals.groupby("task")["M"].nunique() > 1
        ).any()
        self._sizes = sorted(set(rivals["M"])) if is_curve else []
        reasons = pd.Series({name: shortfall(suite, rows) for name, rows in self._scores.groupby("method")}, dtype=str)
        self._is_validation = any(_VALIDATION in reason for reason in reasons)
        partial = reasons[~reasons.isin(["", _VALIDATION])]
        self._is_partial = not partial.empty
        for reason, methods in partial.groupby(partial):
            whose = "" if len(methods) == len(reasons) else f" ({', '.join(methods.index)})"
            self.notes.append(f"Partial: {reason}{whose}.")
        if self._sizes:
            self.notes.append("These scores are at other sizes M of the target than the suite's own.")
        if self._is_validation:
            self.notes.append("These scores are on the validation targets: tune on them, and report the test targets'.")
        for method, rows in unexpected_data(suite, self._scores).groupby("method"):
            self.notes.append(
                f"Other data than the suite's: {method} on {', '.join(rows['task'].unique())}. Another MuJoCo or "
                "processor can cause this; `--data` takes an export from a machine where the checksums hold."
            )

    def _facts(self, size: int | None) -> SuiteFacts:
        families = {**shipped_results().blocks, **self._results.blocks}
        families = {short_name(env_id).lower(): family for env_id, family in families.items()}
        sources = {task.name: short_name(task.source_env_id or task.env_id).lower() for task in self._suite.tasks}
        caveats = {"validation": self._is_validation, "partial": self._is_partial, f"M = {size}": size is not None}
        scores = self._scores if size is None else self._scores[self._scores["M"] == size]
        return SuiteFacts(
            groups={task.name: task.group for task in self._suite.tasks if task.group},
            source_families={task: families.get(name, name) for task, name in sources.items()},
            core_minutes=core_minutes(scores).to_dict(),
            caveat=", ".join(word for word, holds in caveats.items() if holds),
        )

    @cached_property
    def boards(self) -> list[tuple[Leaderboard, Table]]:
        """Of a curve, there is one for each M."""
        if self._ranked.empty:
            return []
        return [self._board(size) for size in self._sizes] or [self._board(None)]

    def _board(self, size: int | None) -> tuple[Leaderboard, Table]:
        scores = self._ranked if size is None else self._ranked[(self._ranked["M"] == size) | self._is_ceiling]
        board = Leaderboard(scores, self._results.blocks, self._own, self._facts(size))
        caption = " ".join([f"Suite {self._suite.name}: {self._suite.scores}.", _LEGEND, _about_harm(board)])
        name = self._file_name if size is None else f"{self._file_name}-M{size}"
        return board, board.shown_table(name, " ".join([caption, *self.notes]))

    def figure(self) -> Figure:
        """Of a curve, each task's score against M."""
        if len(self._sizes) < 2:
            return super().figure()
        units = {task.name: task.unit for task in self._suite.tasks}
        summary = summarize(self._ranked[~self._is_ceiling])
        panels = [
            Panel(f"{task}, M in {units[task]}" if task in units else task, dict(list(rows.groupby("method"))))
            for task, rows in summary.groupby("task")
        ]
        return curves_figure(panels, x="M", x_label="the target's demonstrations M", y_label=self._suite.scores)

    def tables(self, wide: bool) -> list[Table]:
        return [table for _, table in self.boards]

    def _leads(self) -> list[Table]:
        """If a lab's method has a rival."""
        caption = "The lead of each of your methods in the headline, paired on seeds and targets."
        tables = [board.shown_leads(f"{table.name}-leads", caption) for board, table in self.boards]
        return [table for table in tables if min(table.cells.shape) > 1]

    def plain(self, further: Collection[str] = ()) -> str:
        footer = [
            f"Suite {self._suite.name}, {self._suite.scores}, by {self._results.versions}.",
            "* is the best, and ~ ties with it within the 95% interval.",
            *(_about_harm(board) for board, _ in self.boards[:1]),
        ]
        hidden = self.boards[-1][0].hidden(further) if self.boards else []
        if hidden:
            footer.append(f"--all-baselines, or result.table, also has {', '.join(hidden)}.")
        tables = [table.without_rows(hidden) for table in (*self.tables(wide=True), *self._leads())]
        return self._plain(tables, "\n".join(footer))

    def _video_command(self, method: str, worst: WorstTarget) -> str:
        """Empty for a lab's suite or task, whose definition the command would need."""
        if self._suite.name not in SUITES or worst.task not in (task.name for task in self._suite.tasks):
            return ""
        name = "MODULE:CLASS" if method in self._own else shlex.quote(method.removesuffix(OURS))
        target = f"--task {worst.task} --seed {worst.seed} --target {worst.target}"
        return f"mtil video --suite {self._suite.name} {target} --method {name}"

    def section(self) -> Section:
        items: list[Item] = []
        if self._sizes:
            items += [Plot(self._file_name, "The score against the size of the target.", self.figure)]
            items += [*self.tables(wide=True), *self._leads()]
        for board, table in [] if self._sizes else self.boards:
            plot = Plot(table.name, "The headline is the mean over tasks, each clipped to [0, 1].", board.figure)
            by_target = board.by_target(f"{table.name}-targets", _BY_TARGET, self._video_command)
            items += [plot, table, *self._leads(), by_target]
        title = (
            f"Suite {self._suite.name}" + ", validation targets" * self._is_validation + ", by M" * bool(self._sizes)
        )
        return Section(title, " ".join(self.notes), items)


def _about_harm(board: Leaderboard) -> str:
    if board.harm_reference:
        return f"Harm is the most by which a method is below {board.harm_reference} on any task."
    return "Harm is not shown: it needs the baseline {} in the table, or {} or {} for pixels.".format(*HARM_REFERENCES)


class _OnGrid(Comparison):
    def _best_forms(self) -> pd.DataFrame:
        """Without the rows of a baseline whose tuned twin has the same ones. The paper's two stay."""
        scores = self._ranked
        baselines = ~scores["method"].isin([*self._own, *_PAPER_METHODS])
        twins = scores[baselines & scores["method"].str.endswith(TUNED)]
        outdone = pd.MultiIndex.from_frame(twins[KEY].assign(method=twins["method"].str.removesuffix(TUNED)))
        return scores[~(baselines & pd.MultiIndex.from_frame(scores[KEY]).isin(outdone))]

    @cached_property
    def boards(self) -> list[tuple[Leaderboard, Table]]:
        """At the largest T and N, one for each M / |D| that a lab's methods have, or else that most methods have."""
        if self._ranked.empty:
            return []
        scores = self._best_forms()
        for column in ("T", "N"):
            scores = scores[(scores[column] == scores.groupby("env")[column].transform("max")) | (scores["T"] == 0)]
        if scores.groupby("env")["M"].nunique().max() == 1:
            sizes = pd.Series(" or ".join(map(str, sorted(set(scores["M"])))), scores.index)
        else:
            dataset_sizes = scores["env"].map(lambda env: self._results.envs[env][0])
            sizes = (scores["M"] / dataset_sizes).map("{:g}|D|".format)
        most_methods = scores.groupby(sizes)["method"].nunique().max()
        boards = []
        for size, rows in scores.groupby(sizes):
            shown = rows["method"].isin(self._own).any() if self._own else rows["method"].nunique() == most_methods
            if shown:
                board = Leaderboard(rows, self._results.blocks, self._own)
                caption = f"Normalised returns at M = {size} and T = {rows['T'].max()}. {_LEGEND}"
                boards.append((board, board.shown_table(f"methods-M{size.replace('|', '')}", caption)))
        return boards

    def tables(self, wide: bool) -> list[Table]:
        if wide:
            return [table for _, table in self.boards]
        return [Table("leaderboard", " ".join(self.notes), self.by_setting(self._own, self._best_forms()))]

    def plain(self, further: Collection[str] = ()) -> str:
        return self._plain(self.tables(wide=False), f"By {self._results.versions}.")

    def section(self) -> Section:
        items: list[Item] = []
        for board, table in self.boards:
            plot = Plot(table.name if items else "methods", table.caption.removesuffix(_LEGEND), board.figure)
            items += [plot, replace(table, folded=True)]
            if self._own:
                items.append(replace(board.by_target(f"{table.name}-targets", _BY_TARGET), folded=True))
        for number, name in enumerate(self._own, 1):
            cells = self.by_setting([name], self._best_forms())
            items.append(Table(f"leaderboard-{number}", f"{name} against the others.", cells))
        if len(cells := self.by_setting(["mtbc"])):
            items.append(Table("leaderboard-mtbc", "MTBC against every form of the others.", cells, folded=True))
        text = "Paired on seeds, targets and start states. IQM is the interquartile mean."
        return Section("Leaderboard", " ".join([text, *self.notes]), items)
