"""What `mtil train` and `mtil transfer` share: the policy's file, its limits and its picture."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mtil_baselines.cli import options
from mtil_envs.policies.limits import CHANGEABLE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("policy.npz"), metavar="FILE", help="default: policy.npz")
    parser.add_argument(
        "--limit",
        type=_limit,
        action="append",
        default=[],
        metavar="[NAME:]KIND=VALUE",
        help="change a limit of all joints or of one, as in step=2 or gripper.pos:high=40; may be repeated",
    )


def _limit(text: str) -> tuple[str, float | dict[str, float]]:
    """As a keyword of `with_limits`, and its value."""
    limit, _, number = text.rpartition("=")
    name, _, kind = (part.strip().lower() for part in limit.rpartition(":"))
    if kind not in CHANGEABLE:
        raise argparse.ArgumentTypeError(f"a limit's KIND is one of {', '.join(CHANGEABLE)}; got {text!r}")
    return kind, {name: float(number)} if name else float(number)


def checked_picture(arguments: argparse.Namespace, inputs: Sequence[str]) -> Path:
    """Where the picture of a policy with cameras goes. It checks `--out` before any training."""
    options.check_output(arguments.out, inputs)
    picture: Path = arguments.out.with_name(f"{arguments.out.stem}-keypoints.png")
    return picture


def write(policy: Any, arguments: argparse.Namespace) -> None:
    for kind, value in arguments.limit:
        policy = policy.with_limits(**{kind: value})
    policy.save(arguments.out)
    print(f"Wrote {arguments.out}")
