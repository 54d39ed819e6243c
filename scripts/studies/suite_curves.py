"""Score against M on every task of suite 1, or against T at a fixed total of data. Prints and draws the means."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mtil_baselines import SuiteTask, baseline, evaluate_suite, suite_scores
from mtil_baselines.benchmark.statistics import summarize
from mtil_baselines.report.curves import Panel, curves_figure
from mtil_baselines.report.figures import save_figure
from mtil_baselines.suites import suite_1

METHODS = "hierarchical", "mtbc-tuned", "bc-tuned"
LARGEST_M = 1000


def further_points(task: SuiteTask, axis: str) -> list[SuiteTask]:
    """All but the task itself, whose scores ship."""
    if axis == "M":
        points = [replace(task, M=size) for size in (int(round((task.M * LARGEST_M) ** 0.5, -1)), LARGEST_M)]
    elif task.name in ("goals", "many"):
        points = [replace(task, T=count, N=task.T * task.N // count) for count in (1, 4, 16, 64, 256)]
    else:
        points = []
    return [replace(each, name=f"{task.name}-{axis}{getattr(each, axis)}") for each in points if each != task]


def scores_along(axis: str, tasks: list[SuiteTask], **setting: Any) -> pd.DataFrame:
    points = {point: task.name for task in tasks for point in further_points(task, axis)}
    methods = {name: baseline(name) for name in METHODS}
    run = evaluate_suite(methods, suite=1, tasks=list(points), **setting)
    scores = run.scores.assign(task=run.scores["task"].map({point.name: name for point, name in points.items()}))
    same_cells = suite_scores(1).merge(scores[["task", "method", "seed", "target"]].drop_duplicates())
    return pd.concat([scores, same_cells])


def panel(task: str, rows: pd.DataFrame, axis: str) -> Panel:
    curves = {name: rows[rows["method"] == name] for name in METHODS}
    levels = {name: curve for name, curve in curves.items() if not curve[axis].any()}
    return Panel(task, {name: curve for name, curve in curves.items() if name not in levels}, levels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axis", choices=("M", "T"))
    parser.add_argument("--out", type=Path, default=Path("curves"), metavar="DIR", help="default: curves")
    parser.add_argument("--workers", type=int, metavar="COUNT", help="default: this process alone")
    parser.add_argument("--resume", action="store_true", help="reuse what DIR has of the same code")
    parser.add_argument("--tasks", nargs="+", choices=[task.name for task in suite_1.TASKS], help="default: all")
    parser.add_argument("--seeds", type=int, default=2, help="default: 2")
    parser.add_argument("--targets", type=int, default=5, help="default: 5")
    arguments = parser.parse_args()
    axis = arguments.axis
    tasks = [task for task in suite_1.TASKS if further_points(task, axis)]
    tasks = [task for task in tasks if not arguments.tasks or task.name in arguments.tasks]
    setting = {name: getattr(arguments, name) for name in ("seeds", "targets", "workers", "resume")}
    scores = scores_along(axis, tasks, folder=arguments.out, **setting)
    # Without sources, every T repeats the same scores.
    summary = summarize(scores.drop_duplicates(["task", "method", "T", "M", "seed", "target"]))
    print(summary.pivot(index=["task", axis], columns="method", values="normalized_return").round(2).to_string())
    # The bands of two seeds would fill the panels.
    summary["low"] = summary["high"] = summary["normalized_return"]
    panels = [panel(task.name, summary[summary["task"] == task.name], axis) for task in tasks]
    save_figure(curves_figure(panels, axis), arguments.out / f"suite_{axis}.png")
