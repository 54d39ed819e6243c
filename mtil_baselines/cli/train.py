"""Make a policy from your recordings of one task, with their cameras. The same command resumes."""

import argparse

from mtil_baselines.cli import options, policy_output
from mtil_baselines.own_data.one_task import train
from mtil_baselines.own_data.settings import DEFAULT_METHOD

NAME = "train"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=options.DATA_HELP)
    policy_output.add_arguments(parser)
    add("--prior", metavar="FILE", help="start from what mtil fit learnt on other tasks")
    add("--method", type=options.method, help=f"a baseline, or module:Class (default: {DEFAULT_METHOD})")
    options.add_task(parser)
    options.add_reading(parser)
    add("--updates", type=int, help="of each stage of the training (default: the method's own)")
    options.add_settings(parser)
    add("--seed", type=int, default=0, help="default: 0")


def execute(arguments: argparse.Namespace) -> None:
    picture = policy_output.checked_picture(arguments, [arguments.data, *filter(None, [arguments.prior])])
    policy = train(
        arguments.data,
        arguments.method,
        prior=arguments.prior,
        task=arguments.task,
        **options.reading(arguments),
        updates=arguments.updates,
        settings=options.settings(arguments),
        seed=arguments.seed,
        picture=picture,
    )
    policy_output.write(policy, arguments)
