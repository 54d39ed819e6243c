"""Score methods on a suite, beside the shipped baselines. With no method, show those."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.benchmark.protocol import SPLITS
from mtil_baselines.benchmark.scores import Results
from mtil_baselines.cli import options, running
from mtil_baselines.methods.catalog import FURTHER_BASELINES, LEADING_BASELINES
from mtil_baselines.report.comparison import Comparison
from mtil_baselines.runner.backends import Processes
from mtil_baselines.runner.export import AnyMethod, write_export
from mtil_baselines.scoring.planning import SuitePart, further_baselines, listed, request_for, suite_request
from mtil_baselines.suites.catalog import DEFAULT_SUITE, SUITES, find_suite, shipped_results, unexpected_data
from mtil_baselines.suites.suite import Suite

NAME = "suite"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--method",
        nargs="+",
        action="extend",
        help=f"module:Class, or a baseline such as {', '.join(LEADING_BASELINES)}",
    )
    add("--all-baselines", action="store_true", help="print every baseline's scores, and not the leading ones' alone")
    _add_part(parser)
    add("--episodes", type=int, metavar="COUNT", help="of each score (default: each task's own number)")
    add("--M", "-M", nargs="+", type=int, metavar="SIZE", help="of the target, for a curve (default: each task's own)")
    add("--target", nargs="+", type=int, metavar="K", help="only the targets with these numbers")
    add("--data", type=Path, metavar="DIR", help="an export, in place of the data that would be made here")
    running.add_arguments(parser)
    about = "write every task's demonstrations, for a method that trains elsewhere"
    export = parser.add_subparsers(metavar="export DIR").add_parser("export", help=about, description=about)
    export.add_argument("export", type=Path, metavar="DIR")
    _add_part(export)
    options.add_experts_folder(export)
    options.add_workers(export)
    for action in export._actions:  # or its defaults would undo what was given before the word `export`
        action.default = argparse.SUPPRESS


def _add_part(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--suite", type=str.lower, choices=SUITES, default=DEFAULT_SUITE, help=f"default: {DEFAULT_SUITE}")
    add("--tasks", nargs="+", metavar="TASK", help="some of the suite's, or module:NAME (default: all)")
    add("--seeds", type=int, metavar="COUNT", help="seeds 0 to COUNT - 1 (default: the suite's number)")
    add("--split", type=str.lower, choices=SPLITS, default="test", help="tune on validation (default: test)")
    add("--targets", type=int, metavar="COUNT", help="the first COUNT targets of each seed")
    add("--quick", action="store_true", help="the quick setting for tuning: four validation targets of one seed")


def execute(arguments: argparse.Namespace) -> None:
    suite = find_suite(arguments.suite)
    part = SuitePart(*(getattr(arguments, name) for name in SuitePart._fields))
    if arguments.target:
        part = part._replace(targets=arguments.target)
    if arguments.quick:
        part = part.quick(suite)
    if "export" not in arguments and not arguments.method:
        _show_shipped(suite, part, () if arguments.all_baselines else FURTHER_BASELINES)
        return
    if "export" in arguments:
        if part.M or arguments.target:
            raise ValueError("an export takes neither --M nor --target")
        grids = part.grids(suite)
        request = suite_request(suite, grids, {"export": AnyMethod()}, [], False, arguments.experts, None)
        checksums = write_export(request, arguments.export, Processes(arguments.workers))
        if len(others := unexpected_data(suite, pd.DataFrame(checksums))):
            print(f"Other data than the suite's on {', '.join(others['task'].unique())}.")
        print(f"Wrote {len(grids)} tasks to {arguments.export}. Its manifest.json lists the files.")
    else:
        named = arguments.method
        has_own = any(":" in name for name in named)
        request = request_for(suite, part, {}, named, has_own, arguments.experts, arguments.data)
        further = () if arguments.all_baselines else further_baselines(request)
        running.execute(request, arguments, partial(_show, further))


def _show(further: Sequence[str], results: Results) -> Figure | None:
    comparison = Comparison.of(results, *results.tables)
    print(comparison.plain(further))
    return comparison.figure() if comparison.boards else None


def _show_shipped(suite: Suite, part: SuitePart, further: Sequence[str]) -> None:
    """It needs none of the suite's environments."""
    tasks, seeds, split, targets, episodes, sizes = part
    results = shipped_results(suite, split=split)
    scores = results.tables[suite.experiment]
    if tasks:
        scores = scores[scores["task"].isin([suite.task(name).name for name in tasks])]
    if seeds is not None:
        scores = scores[scores["seed"] < seeds]
    if episodes is not None:
        scores = scores[scores["episodes"] == episodes]
    if sizes is not None:
        scores = scores[scores["M"].isin(listed(sizes))]
    if part.named_targets:
        scores = scores[scores["target"].isin(part.named_targets)]
    elif isinstance(targets, int):  # the first so many as a run takes them, which need not be the lowest numbers
        order = {task.name: task.targets_of(split) for task in suite.tasks}
        places = [order[task].index(target) for task, target in zip(scores["task"], scores["target"], strict=True)]
        in_order = scores.iloc[np.argsort(places, kind="stable")]
        scores = in_order.groupby(["task", "method", "seed"]).head(max(0, targets)).sort_index()
    if scores.empty:
        raise ValueError(f"no {split} scores ship for that part of suite {suite.name}: name a --method to run")
    print(Comparison.of(replace(results, tables={suite.experiment: scores}), suite.experiment).plain(further))
    print("Score your own with --method my_module:MyMethod.")
