"""Score methods on the suite, beside the shipped baselines. With no method, show those."""

import argparse
from pathlib import Path

from mtil_baselines.benchmark.protocol import SPLITS, Grid
from mtil_baselines.benchmark.reference import shipped_suite
from mtil_baselines.benchmark.scores import Results
from mtil_baselines.benchmark.suite import SEEDS, TASK_NAMES, suite_grids
from mtil_baselines.cli import options, running
from mtil_baselines.methods.catalog import SUITE_BASELINES
from mtil_baselines.report.figures import save_figure
from mtil_baselines.report.suite import SuiteView
from mtil_baselines.runner.plan import Plan
from mtil_baselines.suite_evaluation import export_suite, suite_plan

NAME = "suite"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--method", nargs="+", action="extend", help=f"module:Class, or {', '.join(SUITE_BASELINES)}")
    _add_part(parser)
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
    add("--tasks", nargs="+", default=TASK_NAMES, metavar="TASK", help=f"{', '.join(TASK_NAMES)}, or module:NAME")
    add("--seeds", type=int, default=SEEDS, metavar="COUNT", help=f"seeds 0 to COUNT - 1 (default: {SEEDS})")
    add("--split", type=str.lower, choices=SPLITS, default="test", help="tune on validation (default: test)")
    add("--targets", type=int, metavar="COUNT", help="the first COUNT variants of the split")


def execute(arguments: argparse.Namespace) -> None:
    grids = suite_grids(arguments.tasks, arguments.seeds, arguments.split, arguments.targets)
    if "export" in arguments:
        export_suite(grids, arguments.export, arguments.workers, arguments.experts)
        print(f"Wrote {len(grids)} tasks to {arguments.export}. Its manifest.json lists the files.")
    elif arguments.method:
        beside = any(":" in name for name in arguments.method)
        running.execute(
            suite_plan(grids, {}, arguments.method, beside, arguments.experts, arguments.data), arguments, _show
        )
    else:
        _show_shipped(grids)


def _show(results: Results, _: Plan, figure: Path) -> None:
    view = SuiteView(results)
    print(view.plain())
    save_figure(view.figure(), figure)


def _show_shipped(grids: list[Grid]) -> None:
    results = shipped_suite(grids)
    if all(table.empty for table in results.tables.values()):
        raise ValueError("no scores ship for that part: name a --method to run")
    print(SuiteView(results).plain())
    print("Score your own with --method my_module:MyMethod.")
