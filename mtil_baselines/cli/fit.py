"""Pretrain a baseline on your own demonstrations of several source tasks."""

import argparse
from pathlib import Path

from mtil_baselines.cli import options
from mtil_baselines.own_data.prior import DEFAULT_METHOD, METHODS, fit

NAME = "fit"


def _actions(text: str) -> str | int:
    return int(text) if text.strip().isdecimal() else text.strip().lower()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help=f"one per task: {options.DATA_HELP}")
    add("--out", type=Path, default=Path("prior.npz"), metavar="FILE", help="default: prior.npz")
    add("--method", type=str.lower, choices=METHODS, default=DEFAULT_METHOD, help="default: %(default)s")
    add("--actions", type=_actions, help="continuous, discrete, or how many discrete ones (default: from the data)")
    add("--observation-keys", nargs="+", default=(), metavar="NAME", help="a CSV's columns, or robomimic's keys")
    add("--action-columns", nargs="+", default=(), metavar="NAME", help="a CSV's (default: those like action_0)")
    add("--updates", type=int, help="of pretraining (default: the method's own)")
    add("--seed", type=int, default=0, help="default: 0")


def execute(arguments: argparse.Namespace) -> None:
    options.check_output(arguments.out, arguments.sources)
    settings = {
        name: getattr(arguments, name) for name in ("actions", "observation_keys", "action_columns", "updates", "seed")
    }
    prior = fit(arguments.sources, arguments.method, **settings)
    prior.save(arguments.out)
    for name, loss in zip(prior.source_names, prior.source_losses, strict=True):
        print(f"{name}: loss {loss:.4g}")
    if keys := prior.naming.observation_keys:
        print(f"The observation is {', '.join(keys)}")
    print(f"Wrote {arguments.out}, with actions in {prior.action_space}")
