"""What `mtil run` and `mtil suite` share: where a plan runs, and where its scores go."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from mtil_baselines.benchmark.scores import Results, file_name, write_scores
from mtil_baselines.cli import options
from mtil_baselines.runner.backends import open_backend
from mtil_baselines.runner.cost import forecast
from mtil_baselines.runner.folders import read_run
from mtil_baselines.runner.plan import Plan
from mtil_baselines.runner.resume import settle_stored
from mtil_baselines.runner.run import describe, run_units, units_to_run
from mtil_baselines.runner.store import Store
from mtil_baselines.workers import worker_count
from mtil_envs.storage import require_writable


def _shard(text: str) -> tuple[int, int]:
    index, _, count = (part.strip() for part in text.partition("/"))
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise argparse.ArgumentTypeError(f"a shard is i/n with i from 0 to n - 1, got {text!r}")
    return int(index), int(count)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--resume", action="store_true", help="also reuse the stored scores of your own method or family")
    add("--dry-run", action="store_true", help="print the plan and an estimate of its time, and run nothing")
    options.add_experts_folder(parser)
    place = parser.add_mutually_exclusive_group()
    options.add_workers(place)
    place.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add("--shard", type=_shard, default=(0, 1), metavar="i/n", help="run part i of n, counted from 0")


def execute(plan: Plan, arguments: argparse.Namespace, show: Callable[[Results, Plan, Path], None]) -> None:
    """`show` prints the results, and draws them into the file that it is given."""
    workers, out = worker_count(arguments.workers), arguments.out
    if not arguments.dry_run:
        require_writable(out)
    store = Store(out)
    for line in settle_stored(plan, arguments.shard, store, arguments.resume, "--resume"):
        print(line, file=sys.stderr)
    units = units_to_run(plan.goals(arguments.shard), store)
    if arguments.dry_run:
        table = forecast(plan, units, timed=[name for name, entry in plan.entries.items() if not entry.own])
        print(table.to_string(index=False, float_format="{:.1f}".format))
        minutes = table["core-minutes"].sum()
        print(f"To run: about {minutes / 60:.2f} core-hours, or {minutes / workers:.0f} min with --workers {workers}")
        if own := [name for name, entry in plan.entries.items() if entry.own]:
            print(f"That leaves out the training of {', '.join(own)}")
        return

    with open_backend(workers, arguments.scheduler) as backend:
        record = store.record_run(plan.record())
        print(f"{len(plan.scores):,} scores planned; {len(units):,} units to run", file=sys.stderr)
        failures = run_units(units, store, backend)
    results = read_run(record, store)
    scores, table = results.tables[plan.experiment], out / file_name(plan.experiment)
    if results.missing:
        print(f"Incomplete: {len(scores):,} of the {len(plan.scores) + len(plan.borrowed):,} scores are in {out}")
    if len(scores):
        if copy := write_scores(scores, table, results.versions):
            print(f"Earlier scores are kept in {copy}")
        show(results, plan, table.with_suffix(".png"))
        print(f"Wrote {table} and its plot; `mtil report {out}` draws the rest.")
    if failures:
        raise RuntimeError(describe(failures))
