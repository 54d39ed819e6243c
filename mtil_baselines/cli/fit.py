"""Pretrain a method on your own demonstrations of one task or more."""

import argparse
import warnings
from pathlib import Path

from mtil_baselines.cli import options
from mtil_baselines.own_data.prior import DEFAULT_HELD_OUT, can_be_saved, fit
from mtil_baselines.own_data.settings import DEFAULT_METHOD, find_method

NAME = "fit"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help=options.DATA_HELP)
    add("--out", type=Path, default=Path("prior.npz"), metavar="FILE", help="default: prior.npz")
    add("--method", type=options.method, help=f"a baseline, or module:Class (default: {DEFAULT_METHOD})")
    options.add_reading(parser)
    add("--updates", type=int, help="of pretraining (default: the method's own)")
    options.add_settings(parser)
    add(
        "--held-out",
        type=float,
        default=DEFAULT_HELD_OUT,
        metavar="SHARE",
        help="of each source's episodes, to measure the error on (default: %(default)s)",
    )
    add("--seed", type=int, default=0, help="default: 0")


def execute(arguments: argparse.Namespace) -> None:
    options.check_output(arguments.out, arguments.sources)
    name, method = find_method(arguments.method)
    if not can_be_saved(method):
        warnings.warn(
            f"{name} lacks prior_arrays and read_prior, so its errors are printed and nothing is saved", stacklevel=1
        )
    prior = fit(
        arguments.sources,
        arguments.method,
        **options.reading(arguments),
        updates=arguments.updates,
        settings=options.settings(arguments),
        held_out=arguments.held_out,
        seed=arguments.seed,
    )
    if can_be_saved(method):
        prior.save(arguments.out)
        print(f"Wrote {arguments.out}")
