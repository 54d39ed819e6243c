"""Arguments that several subcommands share."""

import argparse
from pathlib import Path

ID_HELP = "such as CheetahRun or mtil/CheetahRun-v0"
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
