"""Figures, drawn with no display."""

import io
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from mtil_envs.storage import write_atomically


def save_figure(figure: Figure, path: Path) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:], dpi=130)
    write_atomically(path, buffer.getvalue())


def source_tasks_figure(summary: pd.DataFrame, title: str) -> Figure:
    """Normalised return against T: a panel for each M, a line for each N, and BC as a level."""
    panels = summary.groupby("M")
    figure = Figure(figsize=(2.5 + 3.5 * len(panels), 4), layout="constrained")
    colours = {n: f"C{index}" for index, n in enumerate(sorted(set(summary["N"]) - {0}, reverse=True))}
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (target_size, panel) in zip(all_axes, panels, strict=True):
        mtbc = panel[panel["method"] == "mtbc"]
        for source_size, line in mtbc.groupby("N"):
            colour = colours[source_size]
            axes.plot(line["T"], line["normalized_return"], "o-", color=colour, label=f"MTBC, N = {source_size}")
            axes.fill_between(line["T"], line["low"], line["high"], color=colour, alpha=0.15, linewidth=0)
        for _, bc in panel[panel["method"] == "bc"].iterrows():
            axes.axhline(bc["normalized_return"], color="black", linestyle="--", label="BC")
            axes.axhspan(bc["low"], bc["high"], color="black", alpha=0.1, linewidth=0)
        axes.axhline(1, color="grey", linestyle=":", label="expert")
        axes.axhline(0, color="grey", linewidth=0.5)
        counts = sorted(set(mtbc["T"]))
        axes.set_xscale("log", base=2)
        axes.set_xticks(counts, map(str, counts))
        axes.minorticks_off()
        axes.set(xlabel="source tasks T", title=f"M = {target_size} target transitions")
        axes.legend(frameon=False)
    all_axes[0].set_ylabel("normalised return (95% interval)")
    figure.suptitle(title)
    return figure
