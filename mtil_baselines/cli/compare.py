"""Find out whether pretraining helps on your own demonstrations, and which method does best. It resumes."""

import argparse
from pathlib import Path

import pandas as pd

from mtil_baselines.cli import options
from mtil_baselines.own_data.comparison import (
    DEFAULT_EPISODES,
    DEFAULT_METHODS,
    DEFAULT_TORCH_METHODS,
    LAST_ACTION,
    MEAN_ACTION,
    compare,
)
from mtil_baselines.own_data.naming import counted
from mtil_baselines.runner.workers import worker_count

NAME = "compare"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help=options.DATA_HELP)
    add(
        "--method",
        nargs="+",
        type=options.method,
        help=f"baselines, or module:Class (default: {' '.join(DEFAULT_TORCH_METHODS + DEFAULT_METHODS)})",
    )
    add(
        "--episodes",
        nargs="+",
        type=int,
        default=DEFAULT_EPISODES,
        metavar="N",
        help=f"of a target, to adapt to (default: {' '.join(map(str, DEFAULT_EPISODES))})",
    )
    add("--targets", type=int, metavar="N", help="how many tasks take a turn as the target (default: all)")
    options.add_reading(parser)
    add("--updates", type=int, help="of each pretraining (default: the method's own)")
    add("--seed", type=int, default=0, help="default: 0")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="keeps what is finished (default: results)")
    options.add_workers(parser)


def execute(arguments: argparse.Namespace) -> None:
    errors = compare(
        arguments.data,
        arguments.method,
        episodes=arguments.episodes,
        targets=arguments.targets,
        **options.reading(arguments),
        updates=arguments.updates,
        seed=arguments.seed,
        folder=arguments.out,
        workers=worker_count(arguments.workers),
    )
    print("The error on held-out episodes, by the number of episodes that a method adapts to:")
    print(_table(errors, "error"))
    if not errors["median_error"].equals(errors["error"]):
        print("\nThe error of the median step, which is the better guide and decides:")
        print(_table(errors, "median_error"))
    print()
    for count, rows in errors.groupby("episodes"):
        print(f"From {counted(count, 'episode')}, {_verdict(rows)}.")
    print("A lower error does not always mean more success: try the best few on the task itself.")


def _table(errors: pd.DataFrame, column: str) -> str:
    """The means over the tasks."""
    means = errors.groupby(["method", "episodes"], sort=False)[column].agg(lambda each: each.mean(skipna=False))
    return str(means.unstack(sort=False).rename_axis(index=None).to_string(float_format="{:.3g}".format))


def _verdict(rows: pd.DataFrame) -> str:
    """Of the rows of one number of episodes."""
    by_task = rows.pivot_table(index="task", columns="method", values="median_error", dropna=False).fillna(float("inf"))
    means = by_task.mean().drop([MEAN_ACTION, LAST_ACTION])
    best = means.idxmin()
    mean_errors = rows.groupby("method")["error"].mean()
    if not (mean_errors[means.index] < mean_errors[MEAN_ACTION]).any():
        return "no method is better than the mean action"
    from_scratch = means[means.index.isin(rows["method"][~rows["pretrained"]])]
    if from_scratch.empty or len(from_scratch) == len(means):
        return f"{best} does best"
    if best in from_scratch:
        return f"{best} does best, so pretraining does not help"
    rival = from_scratch.idxmin()
    wins = (by_task[best] < by_task[rival]).sum()
    return f"{best} does best: pretraining beats {rival} on {wins} of {counted(len(by_task), 'task')}"
