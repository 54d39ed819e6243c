"""Methods side by side on some tasks or ids, paired on seeds, targets and start states."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.benchmark.headline import Returns, find_blocks, harm, headline, lead
from mtil_baselines.benchmark.statistics import Interval, difference, interquartile_mean, mean_with_interval, paired
from mtil_baselines.report.content import FEWER_SCORES, ByTarget, Cost, Ranked, Table
from mtil_baselines.report.leaderboard_figure import leaderboard_figure
from mtil_baselines.report.names import OURS
from mtil_baselines.report.targets import VideoCommand, method_targets, scores_by_target
from mtil_baselines.suites.suite import CEILING

HARM_REFERENCES = ("bc-tuned", "pixel-bc", "arm-bc")  # for states, for the pixel suite, and for the arm


@dataclass(frozen=True)
class SuiteFacts:
    """What a leaderboard needs to know of a suite, beyond the scores."""

    groups: Mapping[str, str] = field(default_factory=dict)  # of each task that has one
    source_families: Mapping[str, str] = field(default_factory=dict)  # of each task
    core_minutes: Mapping[str, float] = field(default_factory=dict)  # of each method; NaN if unknown
    caveat: str = ""  # why the headline is not the one to report, in a word or two


class Leaderboard:
    """`scores` has one setting for each method and `task`. `families` names, for each id, whose targets it has.

    `suite` is None for the ids of the paper's study. The ceiling comes last, and does not compete.
    """

    def __init__(
        self, scores: pd.DataFrame, families: Mapping[str, str], own: Sequence[str], suite: SuiteFacts | None = None
    ) -> None:
        self._scores, self._own, self._suite = scores, own, suite or SuiteFacts()
        self._title = "headline" if suite else "mean over ids"
        ids = dict(zip(scores["task"], scores["env"], strict=True))
        target_families = {task: families.get(env, env) for task, env in ids.items()}
        self._blocks = find_blocks(
            {task: {family, self._suite.source_families.get(task, family)} for task, family in target_families.items()}
        )
        self._returns = {
            method: {task: paired(each.assign(env=target_families[task])) for task, each in rows.groupby("task")}
            for method, rows in scores.groupby("method")
        }
        baselines = {name.removesuffix(OURS): name for name in self._returns if name not in own}
        self._ceiling = baselines.get(CEILING)
        references = [baselines[name] for name in HARM_REFERENCES if name in baselines]
        self.harm_reference = references[0] if suite and references else None

        self._groups: dict[str, list[str]] = {}
        for task in ids:
            self._groups.setdefault(self._suite.groups.get(task, ""), []).append(task)
        self._tasks = [task for tasks in self._groups.values() for task in tasks]

    @property
    def size(self) -> int:
        """The M of most of its scores."""
        return int(self._scores["M"].mode()[0])

    def _on(self, method: str, tasks: Sequence[str]) -> Returns | None:
        """None unless the method has all those tasks."""
        returns = self._returns[method]
        return {task: returns[task] for task in tasks} if returns.keys() >= set(tasks) else None

    def _means(self, tasks: Sequence[str]) -> dict[str, Interval]:
        return {name: headline(each, self._blocks) for name in self._returns if (each := self._on(name, tasks))}

    def _lead(self, first: str, second: str, tasks: Sequence[str]) -> Interval | None:
        ours, theirs = self._on(first, tasks), self._on(second, tasks)
        return lead(ours, theirs, self._blocks) if ours and theirs else None

    def _lead_on_task(self, first: str, second: str, task: str) -> Interval | None:
        return difference(self._returns[first][task], self._returns[second][task])

    @cached_property
    def _headlines(self) -> dict[str, Interval]:
        return self._means(self._tasks)

    @cached_property
    def _methods(self) -> list[str]:
        """Best first."""
        values = {method: mean.value for method, mean in self._headlines.items()}
        return sorted(self._returns, key=lambda method: (method == self._ceiling, -values.get(method, -1)))

    @property
    def _rivals(self) -> list[str]:
        return [method for method in self._methods if method != self._ceiling]

    def hidden(self, further: Collection[str]) -> list[str]:
        """Those of these baselines that a short table leaves out. It never leaves out the best baseline."""
        baselines = [name for name in self._rivals if name not in self._own]
        return [name for name in baselines[1:] if name.removesuffix(OURS) in further]

    def _with_caveat(self, text: str) -> str:
        return f"{text} ({self._suite.caveat})" if self._suite.caveat else text

    def table(self) -> pd.DataFrame:
        """A row for each method: its headline, groups, harm, cost and tasks, with the best of each mean marked.

        The columns have the same names on a part of a suite. Any caveat is the name of the column index.
        """
        return self._cells.copy()

    @cached_property
    def _cells(self) -> pd.DataFrame:
        counts = {method: sum(map(len, each.values())) for method, each in self._returns.items()}
        labels = [method + FEWER_SCORES * (counts[method] < max(counts.values())) for method in self._methods]
        columns: dict[str, list[Any]] = {"method": labels}
        columns[self._title] = self._ranked(self._headlines, partial(self._lead, tasks=self._tasks), brief=False)
        for group, tasks in self._groups.items():
            if group:
                columns[group] = self._ranked(self._means(tasks), partial(self._lead, tasks=tasks), brief=True)
        if self.harm_reference:
            columns["harm"] = [self._harm(method, self.harm_reference) for method in self._methods]
        if pd.Series(self._suite.core_minutes, dtype=float).notna().any():
            minutes = self._suite.core_minutes
            columns["core-minutes"] = [
                Cost(minutes[name]) if name in self._headlines else None for name in self._methods
            ]
        for task in self._tasks:
            means = {method: mean_with_interval(each[task]) for method, each in self._returns.items() if task in each}
            columns[task] = self._ranked(means, partial(self._lead_on_task, task=task), brief=True)
        return pd.DataFrame(columns).rename_axis(columns=self._suite.caveat or None)

    def _harm(self, method: str, reference: str) -> float | None:
        ours, theirs = self._on(method, self._tasks), self._on(reference, self._tasks)
        return harm(ours, theirs) if ours and theirs else None

    def _ranked(
        self, means: Mapping[str, Interval], lead_of: Callable[[str, str], Interval | None], brief: bool
    ) -> list[Ranked | None]:
        rivals = [method for method in means if method != self._ceiling]
        marks = {}
        for method in rivals if len(rivals) > 1 else ():
            best = max(rivals, key=lambda rival: means[rival].value)
            if means[method].value == means[best].value:
                marks[method] = "best"
            elif (gap := lead_of(best, method)) and gap.low <= 0:  # never without an interval, whose ends are NaN
                marks[method] = "tied"
        return [Ranked(means[name], marks.get(name, ""), brief) if name in means else None for name in self._methods]

    def shown_table(self, name: str, caption: str) -> Table:
        """`table` for a reader: the headline's title has the caveat, and the tasks stand under their groups."""
        cells = self._cells.rename(columns={self._title: self._with_caveat(self._title)})
        return Table(name, caption, cells, headings={task: self._suite.groups.get(task, "") for task in self._tasks})

    def _lead_columns(
        self, methods: Sequence[str], lead_of: Callable[[str, str], Interval | None]
    ) -> dict[str, list[Any]]:
        return {
            f"lead of {subject}": ["" if method == subject else lead_of(subject, method) for method in methods]
            for subject in self._own
            if subject in self._returns
        }

    def leads(self) -> pd.DataFrame:
        """Of each of a lab's methods over every other. Any caveat is where `table` has it."""
        leads = self._lead_columns(self._rivals, partial(self._lead, tasks=self._tasks))
        cells = pd.DataFrame({f"over, in the {self._title}": self._rivals, **leads})
        return cells.rename_axis(columns=self._suite.caveat or None)

    def shown_leads(self, name: str, caption: str) -> Table:
        cells = self.leads()
        first, *others = cells.columns
        cells = cells.rename(columns={first: self._with_caveat(first)})
        return Table(name, caption, cells, headings=dict.fromkeys(others, ""))

    def details(self, task: str) -> pd.DataFrame:
        """One task in full, best first. Every method is held to the seeds and targets of the first of the lab's."""
        cells = next(self._returns[name][task].index for name in self._own if name in self._returns)
        returns = {method: each[task].reindex(cells).dropna() for method, each in self._returns.items()}
        methods = sorted((name for name in returns if len(returns[name])), key=lambda name: -returns[name].mean())
        means = [mean_with_interval(returns[method]) for method in methods]
        middles = [interquartile_mean(returns[method]) for method in methods]
        leads = self._lead_columns(methods, partial(self._lead_on_task, task=task))
        return pd.DataFrame({"method": methods, "mean": means, "IQM": middles, **leads})

    def by_target(self, name: str, caption: str, command: VideoCommand | None = None) -> ByTarget:
        """A lab's methods come first. Each is set against the best other method, and against that of harm."""
        table = scores_by_target(self._scores)[self._methods]
        methods = []
        for method in sorted(self._methods, key=lambda method: method not in self._own):
            others = [rival for rival in self._rivals if rival != method]
            rivals = [rival for rival in others if rival in (others[0], self.harm_reference)]
            methods.append(method_targets(table[[method, *others]], method, rivals, command))
        return ByTarget(name, caption, table.add_prefix("score of ").reset_index(), methods)

    def figure(self, further: Collection[str] = ()) -> Figure:
        """Bars for the headline, and grids of the other columns of `table`. `further` is as for `hidden`."""
        hidden = self.hidden(further)
        shown = [name for name in self._methods if name not in hidden]
        kinds = ["ceiling" if name == self._ceiling else "own" if name in self._own else "baseline" for name in shown]
        return leaderboard_figure(self.shown_table("", "").without_rows(hidden), kinds)
