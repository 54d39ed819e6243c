"""Score a lab's methods on the suite in one call, or export its data."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mtil_baselines.benchmark.method import Method
from mtil_baselines.benchmark.protocol import PRESETS, Grid
from mtil_baselines.benchmark.reference import unexpected_data
from mtil_baselines.benchmark.scores import Results
from mtil_baselines.benchmark.suite import SEEDS, SUITE, SUITE_TASKS, SuiteTask, suite_grids
from mtil_baselines.evaluation import as_path, baseline_entry, entries, listed, named_methods, run_plan
from mtil_baselines.methods.catalog import BASELINES, SUITE_BASELINES, labelled
from mtil_baselines.report.figures import save_figure
from mtil_baselines.report.page import write_report
from mtil_baselines.report.suite import SuiteView
from mtil_baselines.runner.backends import open_backend
from mtil_baselines.runner.export import NoMethod, read_export, write_export
from mtil_baselines.runner.plan import Entry, Plan, make_plan
from mtil_baselines.runner.run import describe, run_units, units_to_run
from mtil_baselines.runner.store import Store
from mtil_envs.storage import PathLike, require_writable

Tasks = str | SuiteTask | Sequence[str | SuiteTask]


class SuiteResult:
    """What `evaluate_suite` returns. Print it for the table.

    Attributes:
        scores: The rows of your methods, with the columns of `suite_scores()`.
        baselines: Those of the baselines.
        table: A row for each method: its headline and its mean on each task, with the ends of their 95% intervals.
        leads: The paired lead of each of your methods over every other, in the headline.
        notes: Why the numbers are not those of the whole suite on its own data. Empty if they are.
        versions: Those of mtil and MuJoCo.
    """

    def __init__(self, results: Results) -> None:
        table, self._results, self._view = results.tables[SUITE], results, SuiteView(results)
        own = table["method"].isin(results.own)
        self.scores: pd.DataFrame = table[own].reset_index(drop=True)
        self.baselines: pd.DataFrame = table[~own].reset_index(drop=True)
        self.table: pd.DataFrame = self._view.table().numbers().set_index("method")
        self.leads: pd.DataFrame = replace(self._view.table(), cells=self._view.standings.leads()).numbers()
        self.notes: list[str] = self._view.notes
        self.versions: str = results.versions

    def to_latex(self) -> str:
        """Methods by task as a tabular for the booktabs package: the best in bold, and ties with it underlined."""
        return self._view.table().latex(self.versions)

    def save_figure(self, path: PathLike) -> None:
        """Write every method on every task, with the headline first, as .png, .pdf or .svg. An OSError if it cannot."""
        save_figure(self._view.figure(), Path(path))

    def report(self, out: PathLike) -> Path:
        """Write what `mtil report` does into the folder, and return the page's path. An OSError if it cannot."""
        return write_report(self._results, Path(out))

    def __repr__(self) -> str:
        return self._view.plain()


def evaluate_suite(
    method: Method | Mapping[str, Method],
    *,
    name: str | None = None,
    tasks: Tasks = SUITE_TASKS,
    seeds: int = SEEDS,
    split: str = "test",
    targets: int | None = None,
    baselines: Sequence[str] | None = None,
    folder: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    experts: PathLike | None = None,
    data: PathLike | None = None,
) -> SuiteResult:
    """Score a method on the suite, and print its headline and each task beside the baselines'.

    Args:
        method: See `Method`. A dict of names and methods scores them all, paired with each other.
        name: A single method's name in the tables. The default is its `name`, or its class's.
        tasks: Names from `SUITE_TASKS`, or tasks of your own.
        seeds: How many, from seed 0.
        split: "test", or "validation" for tuning.
        targets: Only so many of the split's.
        baselines: Their names. They are run where no scores ship. The default is all whose scores do.
        folder: Where the run is stored. Data and our baselines' scores are reused from there.
        resume: Also reuse what the folder has of your methods, whose code must then be the same.
        workers: A number of processes. The default is to stay in this one.
        experts: A folder that `mtil experts` wrote, for a task on a family of your own.
        data: A folder that `mtil suite export` wrote, in place of the data that would be made here.

    Raises:
        ValueError: For a bad argument or an exported file that was changed, before anything runs.
        FileNotFoundError: For a variant that has no expert.
        RuntimeError: If a method failed, naming each target and seed. The other scores finish first.
    """
    own, grids = named_methods(method, name), suite_grids(listed(tasks), seeds, split, targets)
    named = [] if baselines is None else list(map(str, listed(baselines)))
    plan = suite_plan(grids, own, named, baselines is None, as_path(experts), as_path(data))
    result = SuiteResult(run_plan(plan, folder, resume, workers))
    print(result)
    return result


def suite_plan(
    grids: Sequence[Grid],
    own: Mapping[str, Method],
    named: Sequence[str],
    all_shipped: bool,
    experts: Path | None,
    data: Path | None,
) -> Plan:
    """Shipped scores stand in for baselines only beside a lab's method. Named alone, a baseline is run."""
    preset, borrow = PRESETS["standard"], bool(own) or any(":" in name for name in named)
    chosen = entries(own, named, preset, borrow)
    own = {name: entry.method for name, entry in chosen.items() if entry.own}
    for name in SUITE_BASELINES if all_shipped else ():
        chosen.setdefault(
            labelled(name, own), replace(baseline_entry(name, BASELINES[name], True), only_if_shipped=True)
        )
    # The paper's estimates are no part of the suite.
    chosen = {name: replace(entry, measure=None, estimates=None) for name, entry in chosen.items()}
    return make_plan(grids, chosen, SUITE, experts, read_export(data, grids) if data else None)


def export_suite(grids: Sequence[Grid], out: Path, workers: int | None, experts: Path | None) -> None:
    """It says so if the data's checksums are not the shipped ones."""
    plan = make_plan(grids, {"data": Entry(NoMethod())}, SUITE, experts)
    require_writable(out)
    with tempfile.TemporaryDirectory(dir=out) as scratch, open_backend(workers) as backend:
        store = Store(Path(scratch))
        units = [unit for unit in units_to_run(plan.goals(), store) if unit.kind == "data"]
        if failures := run_units(units, store, backend):
            raise RuntimeError(describe(failures))
        checksums = pd.DataFrame(write_export(plan, store, out))
    if len(others := unexpected_data(checksums)):
        print(f"Other data than the suite's on {', '.join(others['task'].unique())}.", file=sys.stderr)
