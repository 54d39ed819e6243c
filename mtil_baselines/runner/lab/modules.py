"""Which modules are a lab's own, and importing them from sources that were kept."""

import importlib.abc
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from mtil_baselines.benchmark.method import OUR_PACKAGES

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_OUR_FOLDERS = tuple(str(Path(__file__).parents[3] / package) for package in OUR_PACKAGES)


def package_of(module: str) -> str:
    return module.partition(".")[0]


def is_library_file(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path or path.startswith((_STANDARD_LIBRARY, *_OUR_FOLDERS))


def is_labs(namespace: Mapping[str, Any], package: str) -> bool:
    """Whether these are the globals of code that is not installed, or of the installed `package` of a lab's method."""
    top = package_of(str(namespace.get("__name__")))
    place = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
    if top in OUR_PACKAGES:
        return False
    if not isinstance(place, str):
        return top not in sys.stdlib_module_names and (top == "__main__" or top not in sys.modules)
    is_compiled = place.endswith((".so", ".pyd"))
    return not is_compiled and (not is_library_file(place) or (top == package and top not in sys.stdlib_module_names))


def lab_modules(package: str) -> dict[str, ModuleType]:
    """Those that are loaded, but for the running script."""
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType and module.__name__ == name != "__main__" and is_labs(vars(module), package)
    }


def import_root(module: ModuleType) -> Path | None:
    """The folder from which the module is imported."""
    if not (file := vars(module).get("__file__")):
        return None
    path = Path(file).absolute()
    return path.parents[module.__name__.count(".") + (path.name == "__init__.py")]


@contextmanager
def without_lab_modules(package: str = "") -> Iterator[None]:
    """Meanwhile, importing one of the lab's modules runs its file anew."""
    originals = {name: sys.modules.pop(name) for name in lab_modules(package)}
    try:
        yield
    finally:
        for name in lab_modules(package):
            del sys.modules[name]
        sys.modules.update(originals)


class Source(NamedTuple):
    """A module's file as it was. A folder without `__init__.py` has that name, and no code."""

    path: str
    code: bytes


def source_of(module: ModuleType) -> Source | None:
    if file := vars(module).get("__file__"):
        return Source(file, Path(file).read_bytes()) if file.endswith(".py") and Path(file).is_file() else None
    folder = next(iter(vars(module).get("__path__") or ()), None)
    return Source(str(Path(folder, "__init__.py")), b"") if folder else None


class KeptSources(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """In `sys.meta_path`, it imports these modules whatever their files hold by now."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        path = Path(self.sources[name].path)
        folders = [str(path.parent)] if path.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(name, path, loader=self, submodule_search_locations=folders)

    def exec_module(self, module: ModuleType) -> None:
        path, code = self.sources[module.__name__]
        exec(compile(code, path, "exec", dont_inherit=True), vars(module))
