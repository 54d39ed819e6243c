"""Arguments that several subcommands share."""

import argparse
from pathlib import Path

ID_HELP = "such as CheetahRun or mtil/CheetahRun-v0"


def variant(text: str) -> int | None:
    if text.strip().lower() == "nominal":
        return None
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f'a variant is an integer >= 0 or "nominal", got {text!r}')
    return int(text)


def add_variant(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--variant", type=variant, metavar="K", help='a number, or "nominal" (the default)')


def add_experts_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--experts", type=Path, metavar="DIR", help="your own experts, in place of the shipped ones")


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: one per core)")
