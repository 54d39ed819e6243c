"""Methods by task or id: one wide table with the best marked, and its figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.benchmark.headline import headline, lead
from mtil_baselines.benchmark.statistics import Interval, difference, mean_with_interval, paired
from mtil_baselines.report.content import Ranked

LEGEND = "The best is bold, and ties with it are underlined: their paired difference has 0 in its 95% interval."
_OWN, _OURS, _ASIDE = "#d55e00", "#2b6ca3", "#a6a6a6"


class Standings:
    """`scores` has one setting for each method and `column`. `blocks` names, for each id, whose targets it has.

    Methods that are `aside` come last, and do not compete.
    """

    def __init__(
        self,
        scores: pd.DataFrame,
        column: str,
        blocks: Mapping[str, str],
        title: str,
        own: Sequence[str] = (),
        aside: Sequence[str] = (),
    ) -> None:
        scores = scores.dropna(subset="normalized_return")
        self._title, self._own, self._aside = title, own, aside
        self._blocks = {name: blocks.get(env, env) for name, env in zip(scores[column], scores["env"], strict=True)}
        self._returns = {
            method: {name: paired(each.assign(env=self._blocks[name])) for name, each in rows.groupby(column)}
            for method, rows in scores.groupby("method")
        }
        whole = {method: each for method, each in self._returns.items() if each.keys() == self._blocks.keys()}
        self.headlines = {method: headline(each, self._blocks) for method, each in whole.items()}
        self._methods = sorted(self._returns, key=self._place)
        sizes = {method: sum(map(len, each.values())) for method, each in self._returns.items()}
        self._labels = {
            method: method + " (fewer scores)" * (size < max(sizes.values())) for method, size in sizes.items()
        }

    def _place(self, method: str) -> tuple[bool, float]:
        return method in self._aside, -self.headlines[method].value if method in self.headlines else np.inf

    def table(self) -> pd.DataFrame:
        def ahead(first: str, second: str) -> Interval | None:
            return lead(self._returns[first], self._returns[second], self._blocks)

        columns = [list(map(self._labels.get, self._methods)), self._ranked(self.headlines, ahead, brief=False)]
        for name in self._blocks:
            returns = {method: each[name] for method, each in self._returns.items() if name in each}
            means = {method: mean_with_interval(values) for method, values in returns.items()}
            columns.append(self._ranked(means, lambda a, b, returns=returns: difference(returns[a], returns[b])))
        return pd.DataFrame(zip(*columns, strict=True), columns=["method", self._title, *self._blocks])

    def _ranked(self, means: Mapping[str, Interval], ahead: Any, brief: bool = True) -> list[Ranked | None]:
        rivals = [method for method in means if method not in self._aside]
        best = max(rivals, key=lambda method: means[method].value, default=None)

        def mark(method: str) -> str:
            if best is None or method not in rivals or len(rivals) == 1:
                return ""
            if means[method].value == means[best].value:
                return "best"
            gap = ahead(best, method)
            return "tied" if gap and gap.low <= 0 else ""

        return [Ranked(**vars(means[m]), mark=mark(m), brief=brief) if m in means else None for m in self._methods]

    def leads(self) -> pd.DataFrame:
        """Of each of a lab's methods over every other, paired."""
        rivals = [method for method in self._methods if method not in self._aside]
        leads = {
            f"lead of {subject}": [
                "" if method == subject else lead(self._returns[subject], self._returns[method], self._blocks)
                for method in rivals
            ]
            for subject in self._own
            if subject in self._returns
        }
        return pd.DataFrame({f"over, in the {self._title}": rivals, **leads})

    def figure(self) -> Figure:
        """Bars for the headline, beside a grid of the means."""
        table, rows = self.table(), np.arange(len(self._methods))
        names = list(self._blocks)
        figure = Figure(figsize=(4.1 + 0.42 * len(names), 1.3 + 0.29 * len(rows)), layout="constrained")
        bars, grid = figure.subplots(1, 2, sharey=True, width_ratios=(2.3, 0.42 * len(names)))
        for row, method in enumerate(self._methods):
            if mean := self.headlines.get(method):
                colour = _OWN if method in self._own else _ASIDE if method in self._aside else _OURS
                bars.barh(row, mean.value, 0.72, color=colour)
                end = min(np.fmax(mean.high, mean.value), 1.04)  # leaves room for the number
                bars.plot([mean.low, end], [row, row], color="black", linewidth=1.1)
                bars.text(end + 0.02, row, f"{mean.value:.2f}", va="center")
        bars.set(xlim=(0, 1.27), xticks=[0, 0.5, 1], xlabel=f"{self._title},\nwith its 95% interval")
        bars.set_yticks(rows, table["method"], parse_math=False)
        bars.spines[["top", "right"]].set_visible(False)
        cells = table.iloc[:, 2:].to_numpy()
        means = np.array([[cell.value if cell else np.nan for cell in row] for row in cells])
        grid.imshow(means, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), cell in np.ndenumerate(cells):
            if cell:
                style: Any = {"color": "white" if cell.value > 0.6 else "black", "size": 8.5}
                weight = "bold" if cell.mark == "best" else "normal"
                grid.text(column, row, f"{cell.value:z.2f}", ha="center", va="center", weight=weight, **style)
        grid.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor", parse_math=False)
        grid.tick_params(length=0)
        grid.spines[:].set_visible(False)
        return figure
