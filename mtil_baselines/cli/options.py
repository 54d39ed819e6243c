"""Arguments that several subcommands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from mtil_envs.storage import require_writable

ID_HELP = "such as CheetahRun or mtil/CheetahRun-v0"
DATA_HELP = "an .npz, HDF5 or CSV file, a Minari data set's name or folder, or a folder of imitation's trajectories"
_LONGEST_RANGE = 10_000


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


def add_variant(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--variant", type=variant, metavar="K", help='a number, or "nominal" (the default)')


def add_experts_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--experts", type=Path, metavar="DIR", help="your own experts, in place of the shipped ones")


def add_workers(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: one per core)")


def add_prior_and_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prior", metavar="PRIOR", help="the file that mtil fit wrote")
    parser.add_argument("target", metavar="TARGET", help=DATA_HELP)


def check_output(out: Path, inputs: Sequence[str]) -> None:
    """Before any training."""
    if out.is_dir():
        raise ValueError(f"--out must name a file, and {out} is a folder")
    if out.exists() and any(Path(path).exists() and out.samefile(path) for path in inputs):
        raise ValueError(f"--out would overwrite the input {out}")
    require_writable(out.parent)
