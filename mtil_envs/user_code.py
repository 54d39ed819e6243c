"""Imports a module that a user names, as in `my_module:MyMethod` or `my_module:MyFamily`."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

import cloudpickle


def import_module(name: str) -> ModuleType:
    """Also from the working folder. The module then travels by value, so workers need no copy of its file."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(name.removesuffix(".py"))
    except Exception as error:
        raise ImportError(f"cannot import {name!r}: {type(error).__name__}: {error}") from error
    if module.__name__.partition(".")[0] not in ("mtil_baselines", "mtil_envs"):
        cloudpickle.register_pickle_by_value(module)
    return module
