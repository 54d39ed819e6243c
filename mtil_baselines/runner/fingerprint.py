"""Checksums of code and settings, so that an edited method is never served its old scores.

A pickle will not do: it names a class without its code or, with cloudpickle, differs from one process to the next.
"""

import dis
import hashlib
import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

import mtil_envs

_PACKAGE = Path(__file__).parents[1]
_OWN_PACKAGES = ("mtil_envs", "mtil_baselines")
_METHODS = "mtil_baselines.methods."


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def engine_checksum() -> str:
    """Of our own code that collects data, trains and scores."""
    files = [*Path(mtil_envs.__file__).parent.rglob("*.py"), *_PACKAGE.glob("learners/*.py")]
    files += [_PACKAGE / "runner" / "work.py", *_PACKAGE.glob("paper/*.py")]
    return digest(sorted(file.read_text("utf-8") for file in files))


def fingerprint(value: object) -> str:
    """Of an object's state, its code, and all that this code names. Installed libraries count by name and version."""
    home = value if inspect.isfunction(value) or inspect.isclass(value) else type(value)
    return _Reader(str(home.__module__).partition(".")[0]).read(value)


class _Reader:
    def __init__(self, home_package: str) -> None:
        self._home_package = home_package  # read in full, even if it is installed
        self._read: dict[int, tuple[object, str]] = {}

    def read(self, value: Any) -> str:
        if type(value) in (type(None), bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) not in self._read:
            self._read[id(value)] = value, "cycle"  # holding the object keeps its id from being used again
            self._read[id(value)] = value, digest(*map(self.read, self._parts(value)))
        return self._read[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return [type(value).__name__, *value]
        if type(value) is dict:
            return ["dict", *value, *value.values()]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(map(self.read, value))]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable]
        if isinstance(value, ModuleType):
            return [value.__name__, self._version(value.__name__) or _members(value)]
        if isinstance(value, type):
            return [value.__qualname__, self._version(value.__module__) or [value.__bases__, _members(value)]]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, cached_property):
            return [value.func]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if hasattr(type(value), "__array__"):
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            return [array.shape, str(array.dtype), array.tolist() if array.dtype.hasobject else array.tobytes()]
        if (wrapped := _wrapped(value)) is not None:
            return [type(value), wrapped]
        with suppress(TypeError):  # an open file or a lock has no state to read
            state = value.__reduce_ex__(4)
            parts = [state] if isinstance(state, str) else state
            return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in parts)]
        return [type(value)]

    def _function(self, function: FunctionType) -> list[Any]:
        if version := self._version(function.__globals__.get("__name__", "")):
            return [function.__qualname__, version, _wrapped(function)]
        instructions = list(_instructions(function.__code__))
        names = sorted({i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        imports = sorted({i.argval for i in instructions if i.opname == "IMPORT_NAME"})
        return [
            function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            [_content(cell) for cell in function.__closure__ or ()],
            {name: function.__globals__.get(name) for name in names},
            [_imported(name, function.__globals__.get("__package__")) for name in imports],
        ]

    def _version(self, module: str) -> str | None:
        """None for a module that is not a library's, and so may have been edited."""
        package = module.partition(".")[0]
        if package in _OWN_PACKAGES:
            return None if module.startswith(_METHODS) else package
        if package in sys.stdlib_module_names:
            return package
        file = getattr(sys.modules.get(module), "__file__", None) or getattr(sys.modules.get(package), "__file__", None)
        if package != self._home_package and {"site-packages", "dist-packages"} & set(Path(file or "").parts):
            return f"{package} {getattr(sys.modules.get(package), '__version__', '')}"
        return None


def _members(owner: type | ModuleType) -> dict[str, Any]:
    """Without what Python adds by itself, such as a file name or a cache."""
    return {
        name: member
        for name, member in sorted(vars(owner).items())
        if name != "_abc_impl" and (not name.startswith("__") or inspect.isfunction(member))
    }


def _wrapped(value: Any) -> Any:
    """The function behind a decorator, such as staticmethod or jax.jit."""
    return getattr(value, "__wrapped__", None) if callable(value) or isinstance(value, classmethod) else None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _content(cell: Any) -> Any:
    with suppress(ValueError):  # not yet assigned
        return cell.cell_contents


def _imported(name: str, package: str | None) -> list[ModuleType]:
    """What an import inside a function may mean: the bytecode holds a relative one without its dots."""
    modules = []
    for candidate in [name, f"{package}.{name}".rstrip(".")] if package else [name]:
        with suppress(ImportError, ValueError):
            modules.append(importlib.import_module(candidate))
    return modules
