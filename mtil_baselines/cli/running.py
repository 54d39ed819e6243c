"""What `mtil run` and `mtil suite` share: where a request runs, and where its scores go."""

import argparse
import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from matplotlib.figure import Figure

from mtil_baselines.benchmark.scores import Results, file_name
from mtil_baselines.cli import options
from mtil_baselines.report.figures import save_figure
from mtil_baselines.runner.attempts import Shard
from mtil_baselines.runner.backends import Cluster, Processes
from mtil_baselines.runner.cost import forecast
from mtil_baselines.runner.plan import Request
from mtil_baselines.runner.run import plan_run, run
from mtil_baselines.runner.store import Store
from mtil_baselines.runner.workers import worker_count
from mtil_baselines.scoring.planning import on_device


def _shard(text: str) -> Shard:
    index, _, count = (part.strip() for part in text.partition("/"))
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise argparse.ArgumentTypeError(f"a shard is i/n with i from 0 to n - 1, got {text!r}")
    return Shard(int(index), int(count))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--resume", action="store_true", help="also reuse, and add to, the stored scores of your own method or family")
    add("--dry-run", action="store_true", help="print the plan and an estimate of its time, and run nothing")
    add("--quiet", action="store_true", help="print nothing but errors")
    add("--device", help="where the baselines in torch train, such as cuda (default: cpu, where scores repeat)")
    options.add_experts_folder(parser)
    place = parser.add_mutually_exclusive_group()
    options.add_workers(place)
    place.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add("--shard", type=_shard, default="0/1", metavar="i/n", help="run part i of n, counted from 0")


def execute(request: Request, arguments: argparse.Namespace, show: Callable[[Results], Figure | None]) -> None:
    """`show` prints the results, and returns their figure if they have one."""
    request = on_device(request, arguments.device)
    if arguments.dry_run:
        _print_forecast(request, arguments)
        return
    backend = Cluster(arguments.scheduler) if arguments.scheduler else Processes(arguments.workers)
    _, results, failure = run(request, arguments.out, backend, arguments.shard, arguments.resume, quiet=arguments.quiet)
    table = arguments.out / file_name(request.experiment)
    table.with_suffix(".png").unlink(missing_ok=True)  # it is of an earlier command
    with redirect_stdout(io.StringIO() if arguments.quiet else sys.stdout):
        if figure := show(results):
            save_figure(figure, table.with_suffix(".png"))
        print(f"Wrote {table}; `mtil report {arguments.out}` draws every figure and table.")
    if failure:
        raise failure


def _print_forecast(request: Request, arguments: argparse.Namespace) -> None:
    workers = worker_count(arguments.workers)
    table = forecast(*plan_run(request, Store(arguments.out), arguments.shard, arguments.resume))
    print(table.to_string(index=False, float_format="{:.1f}".format))
    minutes = table["core-minutes"].sum()
    print(f"To run: about {minutes / 60:.2f} core-hours, or {minutes / workers:.0f} min with --workers {workers}")
    if own := [name for name, entry in request.entries.items() if entry.own]:
        print(f"That leaves out the training of {', '.join(own)}")
