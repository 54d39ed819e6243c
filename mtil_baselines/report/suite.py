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
        ranked = sorted(self.standings.headlines.items(), key=lambda each: -each[1].value)
        named = [each for each in ranked if each[0] in self._results.own] or [
            each for each in ranked if each[0] != CEILING
        ][:1]
        said = [
            f"{name} has a headline of {mean:z.2f}" + " on a part." * bool(self.shortfalls[name])
            for name, mean in named
        ]
        text = " ".join([*(line.removesuffix(".") + "." for line in said), *self.notes])
        plot = Plot("suite", "The headline is the mean over tasks, each clipped to [0, 1].", self.figure)
        return Section("The suite", text, [plot, self.table(), *self.leads()])
