"""What is shown of results on the suite."""

from functools import cached_property

import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.benchmark.headline import shortfall
from mtil_baselines.benchmark.reference import unexpected_data
from mtil_baselines.benchmark.scores import Results
from mtil_baselines.benchmark.suite import CEILING, SUITE, TASK_NAMES, VERSION
from mtil_baselines.report.content import Plot, Section, Table
from mtil_baselines.report.standings import LEGEND, Standings


class SuiteView:
    def __init__(self, results: Results) -> None:
        order = {name: place for place, name in enumerate(TASK_NAMES)}
        scores = results.tables[SUITE].sort_values("task", key=lambda names: names.map(order), kind="stable")
        if scores["normalized_return"].isna().all():
            raise ValueError("there is nothing to show: the expert of every target is too weak to score")
        self._results, self._scores = results, scores
        self.shortfalls = {method: shortfall(rows) for method, rows in scores.groupby("method")}
        title = "headline (partial)" if any(self.shortfalls.values()) else "headline"
        aside = [name for name in (CEILING, f"{CEILING} (mtil)") if name not in results.own]
        self.standings = Standings(scores, "task", results.blocks, title, results.own, aside)

    @cached_property
    def notes(self) -> list[str]:
        """All that keeps these numbers from standing beside another lab's."""
        partial = pd.Series({method: reason for method, reason in self.shortfalls.items() if reason}, dtype=str)
        lines = [
            f"Partial: {reason}" + ("." if len(each) == len(self.shortfalls) else f" ({', '.join(each.index)}).")
            for reason, each in partial.groupby(partial)
        ]
        weak = self._scores[self._scores["normalized_return"].isna()].groupby("task")["target"].unique()
        lines += [f"Left out of {task}, as too weak to score: targets {each.tolist()}." for task, each in weak.items()]
        return lines + [
            f"Other data than the suite's: {method} on {', '.join(rows['task'].unique())}. Another MuJoCo or "
            "processor can cause this; `--data` takes an export from a machine where the checksums hold."
            for method, rows in unexpected_data(self._scores).groupby("method")
        ]

    def table(self) -> Table:
        caption = " ".join([f"Suite {VERSION}: normalised returns.", LEGEND, *self.notes])
        return Table("suite", caption, self.standings.table())

    def leads(self) -> list[Table]:
        leads = self.standings.leads()
        return [Table("suite-leads", "Paired on seeds and targets.", leads)] if min(leads.shape) > 1 else []

    def figure(self) -> Figure:
        return self.standings.figure()

    def plain(self) -> str:
        marks = (
            f"Suite {VERSION}, by {self._results.versions}. * is the best, and ~ ties with it within the 95% interval."
        )
        tables = "\n\n".join(table.plain() for table in (self.table(), *self.leads()))
        return "\n".join([tables, "", marks, *self.notes])

    def section(self) -> Section:
        headlines = self.standings.headlines
        ranked = sorted(headlines.keys() - {CEILING}, key=lambda name: (-headlines[name].value, name))
        named = [name for name in self._results.own if name in headlines] or ranked[:1]
        said = [
            f"{name} has a {'partial ' if self.shortfalls[name] else ''}headline of {headlines[name]:z.2f}."
            for name in named
        ]
        text = " ".join([*said, *self.notes])
        plot = Plot("suite", "The headline is the mean over tasks, each clipped to [0, 1].", self.figure)
        return Section("The suite", text, [plot, self.table(), *self.leads()])
