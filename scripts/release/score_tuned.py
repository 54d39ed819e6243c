"""Compute the tuned baselines' shipped scores. The same command resumes, and `ship_reference.py` ships them."""

import argparse
import sys

from mtil_baselines.benchmark.method import TUNED
from mtil_baselines.cli.main import main
from mtil_baselines.methods.catalog import PAPER_BASELINES
from mtil_envs.ids import ENV_IDS
from mtil_envs.registry import lookup


def shipped_settings(name: str, unit: int) -> list[tuple[tuple[int, ...], int, tuple[int, ...]]]:
    """Where a baseline ships at the least, as lists of T, an N and lists of M, for an id whose |D| is `unit`."""
    usual = (unit // 10, unit)
    if name.removesuffix(TUNED) == "bc":
        return [((1,), 8 * unit, (*usual, 2 * unit))]
    if name.removesuffix(TUNED) == "mtbc":
        return [((1, 2, 4, 8, 16), 8 * unit, usual), ((16,), 8 * unit, (2 * unit,)), ((1, 4, 16), unit, (unit,))]
    return [((1, 4, 16), 8 * unit, usual)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `mtil run`.")
    parser.add_argument("--env", nargs="+", default=ENV_IDS, metavar="ID", help="default: all nine")
    tuned = [name for name in PAPER_BASELINES if name.endswith(TUNED)]
    parser.add_argument("--method", nargs="+", default=tuned, choices=tuned, help="default: all")
    arguments, others = parser.parse_known_args()
    for env_id in arguments.env:
        for method in arguments.method:
            for counts, n, sizes in shipped_settings(method, lookup(env_id).dataset_size):
                grid = map(str, ["-T", *counts, "-N", n, "-M", *sizes])
                if status := main(["run", "--env", env_id, "--preset", "standard", "--method", method, *grid, *others]):
                    sys.exit(status)
