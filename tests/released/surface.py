"""Prints the names that the docs show, and the commands, as JSON. A release's is kept beside this file."""

import argparse
import dataclasses
import importlib
import inspect
import json
import re
from pathlib import Path
from unittest import mock

import gymnasium as gym

from mtil_baselines.cli.main import main

PACKAGES = ("mtil_envs", "mtil_baselines")
ENTRY_POINTS = ("mtil_envs.registry:make_env", "mtil_envs.vector:make_vec", "mtil_baselines.cli.main:main")


def default_text(value):
    return value.__name__ if inspect.isfunction(value) else repr(value)


def parameters(function):
    """A name, a kind and a default (None if there is none) for each."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else default_text(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def members(cls):
    """What we define, as against what Gymnasium or imitation do."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith(PACKAGES)]
    names = {name for base in ours for name in vars(base) if name in ("__call__", "__len__") or name[0] != "_"}
    names |= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    found = {name: getattr(cls, name, None) for name in sorted(names)}
    return {name: parameters(member) if inspect.isroutine(member) else None for name, member in found.items()}


def names():
    """Each public name's parameters, or None if it takes none."""
    found = {}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            found[path] = parameters(value) if callable(value) and name != "UnstableSimulationError" else None
            if isinstance(value, type):
                found |= {f"{path}.{member}": each for member, each in members(value).items()}
    for entry_point in ENTRY_POINTS:
        found[entry_point] = parameters(gym.envs.registration.load_env_creator(entry_point))
    return found


def documented(found):
    """The exported names, and those of their members that a page shows as code, or an example uses."""
    root = Path(__file__).parents[2]
    pages = "\n".join(page.read_text("utf-8") for page in [*root.glob("*.md"), *root.glob("docs/*.md")])
    code = re.findall(r"```.*?```|`[^`]*`", pages, re.DOTALL)
    code += [file.read_text("utf-8") for file in root.glob("examples/*.*")]
    shown = {"__call__", "__len__", *re.findall(r"\w+", " ".join(code))}
    return {
        name: each
        for name, each in found.items()
        if ":" in name or name.count(".") == 1 or name.split(".")[-1] in shown
    }


def commands():
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        main([])
    [subparsers] = parse.call_args.args[0]._subparsers._group_actions
    return {
        name: {
            flag: {
                "nargs": action.nargs,
                "required": action.required,
                "default": str(action.default),
                "choices": list(action.choices or ()),
            }
            for action in parser._actions
            for flag in action.option_strings or [action.dest]
        }
        for name, parser in subparsers.choices.items()
    }


if __name__ == "__main__":
    print(json.dumps({"names": documented(names()), "commands": commands()}))
