"""Adapt what `mtil fit` wrote to your demonstrations of a target task, and save the policy."""

import argparse
from pathlib import Path

from mtil_baselines.cli import options
from mtil_baselines.own_data.prior import load_prior
from mtil_envs.policies.limits import CHANGEABLE

NAME = "transfer"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_prior_and_target(parser)
    add = parser.add_argument
    add("--out", type=Path, default=Path("policy.npz"), metavar="FILE", help="default: policy.npz")
    add("--method", metavar="MODULE:CLASS", help="your own method, if the prior is of one")
    add("--updates", type=int, help="of the adaptation (default: the method's own)")
    options.add_settings(parser)
    add(
        "--limit",
        type=_limit,
        action="append",
        default=[],
        metavar="[NAME:]KIND=VALUE",
        help="change a limit of all joints or of one, as in step=2 or gripper.pos:high=40; may be repeated",
    )
    add("--seed", type=int, default=0, help="default: 0")


def _limit(text: str) -> tuple[str, float | dict[str, float]]:
    """As a keyword of `with_limits`, and its value."""
    limit, _, number = text.rpartition("=")
    name, _, kind = (part.strip().lower() for part in limit.rpartition(":"))
    if kind not in CHANGEABLE:
        raise argparse.ArgumentTypeError(f"a limit's KIND is one of {', '.join(CHANGEABLE)}; got {text!r}")
    return kind, {name: float(number)} if name else float(number)


def execute(arguments: argparse.Namespace) -> None:
    options.check_output(arguments.out, [arguments.prior, arguments.target])
    prior = load_prior(arguments.prior, arguments.method)
    known = [name.lower() for name in prior.inputs + prior.outputs]
    for name in (name for _, value in arguments.limit if isinstance(value, dict) for name in value):
        if known and name not in known:  # before any training
            raise ValueError(f"--limit names {name!r}, and the prior has {', '.join(dict.fromkeys(known))}")
    policy = prior.transfer(
        arguments.target,
        **options.target_reading(arguments),
        updates=arguments.updates,
        settings=dict(arguments.set),
        seed=arguments.seed,
    )
    for kind, value in arguments.limit:
        policy = policy.with_limits(**{kind: value})
    policy.save(arguments.out)
    print(f"Wrote {arguments.out}")
