"""Normalised return against T or M, with intervals. Each function takes rows of `summarize`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mtil_baselines.report.figures import lay_out, panels, short_name

_AXIS_LABELS = {"T": "source tasks T", "M": "target transitions M"}
_LEVEL_STYLES = ("--", "-.", (0, (1, 1)))


@dataclass(frozen=True)
class Panel:
    title: str
    lines: Mapping[str, pd.DataFrame]
    levels: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # of one row, or none
    dashed: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # each in the colour of the line at its position


def curves_figure(
    contents: Sequence[Panel], x: str = "T", columns: int = 4, x_label: str = "", y_label: str = "normalised return"
) -> Figure:
    """A label has the same colour in every panel."""
    figure, all_axes = panels(len(contents), columns)
    labels = dict.fromkeys(label for panel in contents for label in panel.lines)
    colours = {label: f"C{index}" for index, label in enumerate(labels)}
    for axes, panel in zip(all_axes, contents, strict=True):
        _draw(axes, panel, x, colours)
        axes.set_xlabel(x_label or _AXIS_LABELS[x])
        expert = axes.axhline(1, color="grey", linestyle=":")
    expert.set_label("expert")  # in the last panel only, so that it ends the legend
    lay_out(figure, y_label)
    return figure


def _draw_line(axes: Axes, rows: pd.DataFrame, x: str, style: str, colour: str, label: str) -> None:
    if len(rows):
        order = rows[x].to_numpy().argsort()
        places, means, low, high = (
            rows[name].to_numpy(float)[order] for name in (x, "normalized_return", "low", "high")
        )
        axes.plot(places, means, style, markersize=4, color=colour, label=label)
        axes.fill_between(places, low, high, color=colour, alpha=0.13, linewidth=0)
        if len(rows) == 1:
            axes.vlines(places, low, high, color=colour)


def _draw(axes: Axes, panel: Panel, x: str, colours: Mapping[str, str]) -> None:
    for label, rows in panel.lines.items():
        _draw_line(axes, rows, x, "o-", colours[label], label)
    for (label, rows), solid in zip(panel.dashed.items(), panel.lines, strict=False):
        _draw_line(axes, rows, x, "^--", colours[solid], label)
    for (label, rows), style in zip(panel.levels.items(), cycle(_LEVEL_STYLES), strict=False):
        for level in rows.itertuples():
            axes.axhline(level.normalized_return, color="black", linestyle=style, linewidth=1.2, label=label)
            axes.axhspan(level.low, level.high, color="black", alpha=0.07, linewidth=0)
    axes.axhline(0, color="grey", linewidth=0.5)
    means = [
        0,
        1,
        *(mean for rows in (*panel.lines.values(), *panel.levels.values()) for mean in rows["normalized_return"]),
    ]
    axes.set_ylim(min(means) - 0.08, max(means) + 0.08)  # the bands of two seeds would dwarf the lines
    if ticks := sorted({value for rows in panel.lines.values() for value in rows[x]}):
        axes.set_xscale("log", base=2)
        shown = ticks[:: 1 + len(ticks) // 6]
        axes.set_xticks(shown, map(str, shown))
        axes.minorticks_off()
    axes.set_title(panel.title, y=1)


def _by_method(rows: pd.DataFrame, column: str) -> Iterable[tuple[str, pd.DataFrame]]:
    several = rows[column].nunique() > 1
    for (method, value), line in rows.groupby(["method", column]):
        yield (f"{method}, {column} = {value}" if several else method).lstrip("_"), line


def run_figure(summary: pd.DataFrame, columns: int = 5) -> Figure:
    """Whatever one command has run: a panel for each id and M or, with no sources at all, for each id."""
    if not summary["T"].any():
        by_id = summary.assign(stride=summary.get("stride", 1)).groupby("env")
        return curves_figure([Panel(short_name(env), dict(_by_method(rows, "stride"))) for env, rows in by_id], x="M")
    contents = [
        Panel(
            f"{short_name(env)}, M = {size}",
            dict(_by_method(rows[rows["T"] > 0], "N")),
            dict(_by_method(rows[rows["T"] == 0], "N")),
        )
        for (env, size), rows in summary.groupby(["env", "M"])
    ]
    return curves_figure(contents, columns=columns)
