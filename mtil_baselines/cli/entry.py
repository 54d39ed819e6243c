"""Make an entry for the leaderboard from a folder of results: your method's source, its scores and the versions."""

import argparse
from pathlib import Path

from mtil_baselines.benchmark.method import Method
from mtil_baselines.benchmark.scores import Results
from mtil_baselines.methods.catalog import load_method
from mtil_baselines.runner.attempts import Attempts
from mtil_baselines.runner.folders import read_folders
from mtil_baselines.runner.seeding import seeded
from mtil_baselines.scoring.entries.folder import write_entry

NAME = "entry"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", type=Path, nargs="+", metavar="DIR", help="the results of `mtil suite`, or its shards")
    add("--method", required=True, metavar="module:NAME", help="the method that was scored")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or an empty folder")
    add("--name", help="its name in the results, if that is not the method's own")
    add("--authors", default="", help="for the leaderboard's page")
    add("--url", default="", help="of a paper or a repository")
    add("--files", type=Path, nargs="+", default=(), metavar="FILE", help="further files that the method reads")
    add("--partial", action="store_true", help="accept a part of the suite, to try it out")


def execute(arguments: argparse.Namespace) -> None:
    if ":" not in arguments.method:
        raise ValueError(f"--method names your own method as module:NAME, got {arguments.method!r}")
    results = read_folders(arguments.folders)
    with seeded(0):  # as `mtil suite` makes a method
        its_name, method = load_method(arguments.method)
    name = _checked_name(arguments.name or its_name, results)
    about = {key: getattr(arguments, key) for key in ("authors", "url", "files", "partial")}
    write_entry(results, name, arguments.method, arguments.out, **about, label=_label(results, name, method))
    print(f"Wrote {arguments.out}; `mtil verify {arguments.out}{' --partial' * arguments.partial}` checks it.")


def _label(results: Results, name: str, method: Method) -> str:
    """Of the versions with this name that are of this very method, that which has the most test scores."""
    fingerprint = Attempts().code("", method).fingerprint
    labels = [
        label
        for label, made_with in results.made_with.items()
        if (label == name or label.startswith(f"{name} (earlier run")) and made_with["fingerprint"] == fingerprint
    ]
    tables = [scores for experiment, scores in results.tables.items() if " " not in experiment]
    return max(labels, key=lambda label: sum((scores["method"] == label).sum() for scores in tables), default=name)


def _checked_name(name: str, results: Results) -> str:
    if name not in results.own:
        raise ValueError(f"the results have no method of yours called {name!r}. --name takes one of {results.own}")
    return name
