"""Picks the subcommand, and turns errors into one line each."""

import argparse
import sys
import warnings
from collections.abc import Sequence

from mtil_baselines.cli import (
    compare,
    demos,
    diversity,
    entry,
    experts,
    fit,
    listing,
    report,
    run,
    suite,
    train,
    transfer,
    verify,
    video,
)
from mtil_baselines.runner.identity import versions

_COMMANDS = (
    suite,
    run,
    report,
    video,
    entry,
    verify,
    listing,
    experts,
    demos,
    train,
    fit,
    transfer,
    compare,
    diversity,
)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"mtil: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("mtil", description="A benchmark for multitask imitation learning.")
    parser.add_argument("--version", action="version", version=versions())
    commands = parser.add_subparsers(required=True, metavar="command")
    for module in _COMMANDS:
        command = commands.add_parser(module.NAME, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    arguments = parser.parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(arguments.execute(arguments) or 0)
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        print(f"mtil: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("mtil: interrupted", file=sys.stderr)
        return 130
