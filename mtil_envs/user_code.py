"""A user's code: importing a module that they name, and sending their objects to another process as they are now."""

import importlib
import io
import pickle
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

OUR_PACKAGES = ("mtil_baselines", "mtil_envs")
_REGISTRY_LOCK = threading.RLock()  # cloudpickle's registry is global, and a pool may pickle on a thread of its own
_NAMED_PACKAGES: set[str] = set()
_PROCESS = uuid.uuid4().hex


def import_module(name: str) -> ModuleType:
    """As in `my_module:MyMethod` or `my_module:MyFamily`. It may also lie in the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(name.removesuffix(".py"))
    except Exception as error:
        raise ImportError(f"cannot import {name!r}: {type(error).__name__}: {error}") from error
    _NAMED_PACKAGES.add(_package(module.__name__))
    return module


class Portable:
    """An object that is pickled with the user's modules by value.

    Importing them afresh would lose what was set since, and would need their files on every worker. Once it has left
    its process it stays pickled until it is used, so a process that only passes it on needs none of its libraries.
    """

    def __init__(self, value: Any, home: str | None = None, pickled: bytes | None = None) -> None:
        """The package `home`, by default the value's, counts as the user's even if it is installed."""
        self.home = home or _package(getattr(value, "__module__", None) or "")
        self._value, self._pickled = value, pickled

    @property
    def has_travelled(self) -> bool:
        return self._pickled is not None

    def get(self) -> Any:
        """The object itself or, if it has travelled, a new copy of it."""
        if self._pickled is None:
            return self._value
        reader = pickle.Unpickler(io.BytesIO(self._pickled))
        value, (sender, imported_late) = reader.load(), reader.load()
        if sender != _PROCESS:
            sys.modules.update(imported_late)
        return value

    def __deepcopy__(self, memo: Any) -> "Portable":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None, self.home, self._pickled or _dumps(self._value, self.home))


def _package(module: str) -> str:
    return module.partition(".")[0]


def _user_modules(home: str) -> dict[str, ModuleType]:
    """Those that are loaded from Python files, and belong to no installed library."""
    found = {}
    for name, module in list(sys.modules.items()):
        package = _package(name)
        if (
            type(module) is not ModuleType
            or package in (*OUR_PACKAGES, "__main__")
            or package in sys.stdlib_module_names
        ):
            continue
        file = str(vars(module).get("__file__"))
        installed = "site-packages" in file or "dist-packages" in file
        if file.endswith(".py") and module.__name__ == name and (package in (home, *_NAMED_PACKAGES) or not installed):
            found[name] = module
    return found


@contextmanager
def _by_value(modules: dict[str, ModuleType]) -> Iterator[None]:
    with _REGISTRY_LOCK:
        added = [modules[name] for name in modules.keys() - cloudpickle.list_registry_pickle_by_value()]
        try:
            for module in added:
                cloudpickle.register_pickle_by_value(module)
            yield
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, staying: dict[int, tuple[str, ...]]) -> None:
        super().__init__(file)
        self.packages_named: set[str] = set()
        self._staying = staying

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.packages_named.update(map(_package, value.co_names))
        if id(value) in self._staying:
            return _imported, self._staying[id(value)]
        return super().reducer_override(value)


def _dumps(value: Any, home: str) -> bytes:
    modules = _user_modules(home)

    def dump(staying: dict[int, tuple[str, ...]]) -> bytes:
        writer = _Pickler(buffer := io.BytesIO(), staying)
        writer.dump(value)
        # A function may import these as it runs.
        named = {name: module for name, module in modules.items() if _package(name) in writer.packages_named}
        writer.dump((_PROCESS, named))
        return buffer.getvalue()

    with _by_value(modules):
        try:
            return dump({})
        except Exception:  # whatever an object's own way of pickling raises
            staying = dict(_unpicklable(modules))
        try:
            return dump(staying)
        except Exception as error:
            raise RuntimeError(f"cannot send your code to a worker, so run it without workers: {error}") from error


def _unpicklable(modules: dict[str, ModuleType]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Globals and class attributes such as an open file, and their names. A worker gets its own by importing."""
    for name, module in modules.items():
        members: dict[tuple[str, ...], Any] = {(key,): member for key, member in vars(module).items()}
        for (key,), cls in list(members.items()):
            if isinstance(cls, type) and cls.__module__ == name:
                members |= {(key, attribute): member for attribute, member in vars(cls).items()}
        for path, member in members.items():
            if not (path[-1].startswith(("_abc", "__")) or _is_code(member)):
                try:
                    cloudpickle.dumps(member)
                except Exception:
                    yield id(member), (name, *path)


def _is_code(member: Any) -> bool:
    return callable(member) or isinstance(member, ModuleType | property | classmethod)


def _imported(module: str, *path: str) -> Any:
    return reduce(getattr, path, importlib.import_module(module))
