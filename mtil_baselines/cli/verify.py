"""Check that an entry is complete and on the suite's data. Then, if you agree, run a random slice of it again."""

import argparse
import sys
from pathlib import Path

from mtil_baselines.cli import options
from mtil_baselines.runner.workers import worker_count
from mtil_baselines.scoring.entries.folder import read_entry
from mtil_baselines.scoring.entries.verify import rerun_slice, warning

NAME = "verify"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="what `mtil entry` wrote")
    consent = parser.add_mutually_exclusive_group().add_argument
    consent("--run-code", action="store_true", help="run the entry's code without asking")
    consent("--check-only", action="store_true", help="stop before the rerun, and so run none of its code")
    add("--partial", action="store_true", help="accept an entry that has only a part of the suite")
    add("--targets", type=int, metavar="COUNT", help="run only so many of each task (default: as many as it takes)")
    add("--slice-seed", type=int, metavar="NUMBER", help="draw the same slice again (default: a new one)")
    add("--data", type=Path, metavar="DIR", help="an export, in place of the data that would be made here")
    options.add_workers(parser)


def execute(arguments: argparse.Namespace) -> int:
    entry, workers = read_entry(arguments.folder, arguments.partial), worker_count(arguments.workers)
    extent = f"partial ({entry.shortfall})" if entry.shortfall else "complete"
    print(f"{entry.name} on suite {entry.suite.name}: unchanged and {extent}.")
    print(entry.data_note or "Every score is made from the suite's data.")
    if arguments.check_only:
        print("None of its code was run, so its scores are not verified.")
        return 0
    print(warning(entry), flush=True)
    if not (arguments.run_code or _agrees()):
        raise ValueError("the scores are not verified, since nothing was run. --run-code agrees to run the code")
    verdict = rerun_slice(entry, arguments.targets, arguments.slice_seed, workers, arguments.data)
    print(verdict)
    return 0 if verdict else 1


def _agrees() -> bool:
    if not sys.stdin.isatty():
        return False
    print("Run it? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
