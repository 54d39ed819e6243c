"""Adapt what `mtil fit` wrote to your demonstrations of a target task, and save the policy."""

import argparse

from mtil_baselines.cli import options, policy_output
from mtil_baselines.own_data.prior import load_prior

NAME = "transfer"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_prior_and_target(parser)
    add = parser.add_argument
    policy_output.add_arguments(parser)
    add("--method", metavar="MODULE:CLASS", help="your own method, if the prior is of one")
    add("--updates", type=int, help="of the adaptation (default: the method's own)")
    options.add_settings(parser)
    add("--seed", type=int, default=0, help="default: 0")


def execute(arguments: argparse.Namespace) -> None:
    picture = policy_output.checked_picture(arguments, [arguments.prior, arguments.target])
    prior = load_prior(arguments.prior, arguments.method)
    known = [name.lower() for name in prior.inputs + prior.outputs]
    for name in (name for _, value in arguments.limit if isinstance(value, dict) for name in value):
        if known and name not in known:  # before any training
            raise ValueError(f"--limit names {name!r}, and the prior has {', '.join(dict.fromkeys(known))}")
    policy = prior.transfer(
        arguments.target,
        **options.target_reading(arguments),
        updates=arguments.updates,
        settings=options.settings(arguments),
        seed=arguments.seed,
        picture=picture,
    )
    policy_output.write(policy, arguments)
