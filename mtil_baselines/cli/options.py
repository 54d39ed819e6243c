"""Arguments that several subcommands share."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mtil_baselines.own_data.cleaning.clean import KEEPABLE
from mtil_baselines.own_data.sources import split_layout
from mtil_envs.storage import require_writable

ID_HELP = "such as CheetahRun or mtil/CheetahRun-v0"
DATA_HELP = (
    "a LeRobot folder, a zarr, an HDF5, .npz or CSV file, a folder of episodes, a Minari data set, or module:PATH"
)
_LONGEST_RANGE = 10_000
_CLEANING = ("task_per", "keep", "rate", "sparse", "cameras")


def variant(text: str) -> int | None:
    if text.strip().lower() == "nominal":
        return None
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f'a variant is an integer >= 0 or "nominal", got {text!r}')
    return int(text)


def variants(text: str) -> list[int | None]:
    first, dash, last = text.partition("-")
    if not (dash and first.isdecimal() and last.isdecimal()):
        return [variant(text)]
    if not 0 <= int(last) - int(first) < _LONGEST_RANGE:
        raise argparse.ArgumentTypeError(f"a range rises, and holds at most {_LONGEST_RANGE} variants; got {text!r}")
    return list(range(int(first), int(last) + 1))


def add_variant(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--variant", type=variant, metavar="K", help='a number, or "nominal" (the default)')


def add_experts_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--experts", type=Path, metavar="DIR", help="your own experts, in place of the shipped ones")


def add_workers(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: one per core)")


def add_prior_and_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prior", metavar="PRIOR", help="the file that mtil fit wrote")
    parser.add_argument("target", metavar="TARGET", help=DATA_HELP)
    add_task(parser)
    _add_cleaning(parser)


def add_task(parser: argparse.ArgumentParser) -> None:
    help_text = "of a target with several: its number, or words of its instruction; may be repeated"
    parser.add_argument("--task", type=_number_or_text, action="append", help=help_text)


def target_reading(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("task", *_CLEANING)}


def _number_or_text(text: str) -> str | int:
    return int(text) if text.strip().isdecimal() else text.strip().lower()


def method(text: str) -> str:
    """A baseline's name in any letter case, or a lab's module:Class as it is."""
    return text if ":" in text else text.lower()


def add_reading(parser: argparse.ArgumentParser) -> None:
    """The flags that settle how demonstrations are read. `reading` gives their values."""
    add = parser.add_argument
    add(
        "--actions",
        type=_number_or_text,
        help="continuous, discrete, or how many discrete ones (default: from the data)",
    )
    add("--observation-keys", nargs="+", default=(), metavar="NAME", help="columns or arrays (default: like obs_0)")
    add("--action-columns", nargs="+", default=(), metavar="NAME", help="columns or arrays (default: like action_0)")
    _add_cleaning(parser)


def _add_cleaning(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cameras", nargs="+", metavar="NAME", help="some, all or none (default: all of LeRobot's or ACT's data)")
    add("--task-per", choices=("file", "folder"), help="what makes a task (default: from the files and their names)")
    add(
        "--keep",
        nargs="+",
        type=str.lower,
        choices=KEEPABLE,
        default=(),
        help="keep idle steps, failed episodes, or steps in which a policy acted (default: leave them out)",
    )
    add("--rate", type=float, metavar="HZ", help="to bring the recordings to, or of those that tell none")
    add(
        "--sparse", nargs="+", default=(), metavar="NAME", help="arrays of a zarr that were written without some chunks"
    )


def reading(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("actions", "observation_keys", "action_columns", *_CLEANING)}


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"a setting is NAME=VALUE, such as play=4; got {text!r}")
    try:
        return name, json.loads(value.lower().replace("none", "null"))
    except ValueError:
        return name, value


def add_settings(parser: argparse.ArgumentParser) -> None:
    help_text = "a setting of the method, such as play=4 or learner.hidden=128; may be repeated"
    parser.add_argument("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=help_text)
    parser.add_argument("--device", help="where torch trains, such as cuda (default: cpu)")


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return dict(arguments.set) | ({"device": arguments.device} if arguments.device else {})


def check_output(out: Path, inputs: Sequence[str]) -> None:
    """Before any training."""
    if out.is_dir():
        raise ValueError(f"--out must name a file, and {out} is a folder")
    if out.exists() and any(path.exists() and out.samefile(path) for _, path in map(split_layout, inputs)):
        raise ValueError(f"--out would overwrite the input {out}")
    require_writable(out.parent)
