"""A lab's object as it was when a run began.

A fork has the object itself. Any other process imports the lab's modules from their sources, sets the globals that have
changed since they were imported, and unpickles the object. It must then have the same fingerprint.
"""

import pickle
import pkgutil
import sys
import uuid
import weakref
from collections.abc import Mapping
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from mtil_baselines.runner.lab.fingerprint import Fingerprint, fingerprint
from mtil_baselines.runner.lab.modules import KeptSources, Source, lab_modules, package_of, source_of
from mtil_baselines.runner.lab.pickling import pack, unpack

_TAKEN: weakref.WeakValueDictionary[str, "Snapshot"] = weakref.WeakValueDictionary()  # in this process, or its origin


class Snapshot:
    """The installed `package`, if one is named, counts as the lab's own."""

    def __init__(self, value: Any, package: str = "") -> None:
        self.package, self.value = package, value
        self.fingerprint = fingerprint(value, package)
        self.token = uuid.uuid4().hex
        _TAKEN[self.token] = self
        modules = lab_modules(package)
        self._sources = {name: source for name, module in modules.items() if (source := source_of(module))}
        imported = {package_of(name) for name in self.fingerprint.imports}
        late = fingerprint([module for name, module in modules.items() if package_of(name) in imported], package)
        self._settings = _packed_settings(late) | _packed_settings(self.fingerprint)
        self._checksums = {name: each.checksum for name, each in self.fingerprint.globals.items()}
        self._checksum = self.fingerprint.checksum
        self._packed: bytes | str  # or why it cannot be
        try:
            self._packed = pack(value)
        except pickle.PicklingError as error:
            self._packed = str(error)

    @staticmethod
    def inherited(token: str) -> "Snapshot":
        return _TAKEN[token]

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._packed, str):
            raise RuntimeError(
                f"your code must be sent to a process that is no fork of this one, and cannot be: {self._packed}. "
                "Make that object inside the function that uses it"
            )
        return {name: each for name, each in vars(self).items() if name not in ("value", "fingerprint")}

    def open(self) -> Any:
        """The object. Call it only in a process that serves one call."""
        if not hasattr(self, "value"):
            self._restore()
            if self.fingerprint.checksum != self._checksum:
                now = {name: each.checksum for name, each in self.fingerprint.globals.items()}
                part = next((name for name, was in self._checksums.items() if now.get(name) != was), "the object")
                raise RuntimeError(
                    f"{part} is not the same in a process that is no fork of yours. If its file was edited since you "
                    "imported it, start again. Otherwise make it inside the function that uses it"
                )
        return self.value

    def go_back(self) -> None:
        """In a later fork, undo what has been changed since, as far as a copy can."""
        can_go_back = hasattr(self, "value") and isinstance(self._packed, bytes)
        if can_go_back and fingerprint(self.value, self.package).checksum != self._checksum:
            self._restore()

    def _restore(self) -> None:
        assert isinstance(self._packed, bytes)
        # Several snapshots may be opened in one call, and must then have the same modules.
        is_first = not any(
            isinstance(finder, KeptSources) and finder.sources == self._sources for finder in sys.meta_path
        )
        if is_first:
            import_from(self._sources, in_place_of_loaded=True)
        for name, (checksum, packed) in self._settings.items():
            module, _, path = name.partition(":")
            *owners, attribute = path.split(".")
            owner = pkgutil.resolve_name(f"{module}:{'.'.join(owners)}")
            if fingerprint(vars(owner).get(attribute), self.package).checksum != checksum:
                with suppress(AttributeError):  # the members of an enum cannot be set
                    setattr(owner, attribute, unpack(packed))
        self.value = unpack(self._packed)
        self.fingerprint = fingerprint(self.value, self.package)


def import_from(sources: Mapping[str, Source], in_place_of_loaded: bool = False) -> None:
    for name in sources if in_place_of_loaded else ():
        sys.modules.pop(name, None)
    sys.meta_path.insert(0, KeptSources(sources))


def opened(value: Any) -> Any:
    """Our own objects need no snapshot."""
    return value.open() if isinstance(value, Snapshot) else value


def _packed_settings(found: Fingerprint) -> dict[str, tuple[str, bytes]]:
    """The globals that may have been set since their module was imported, each with its checksum."""
    settings = {}
    for name, (checksum, value) in found.globals.items():
        module, _, path = name.partition(":")
        is_defined_there = isinstance(value, type | FunctionType) and "<" not in value.__qualname__
        can_be_imported = module != "__main__" and module in sys.modules and "<" not in path
        is_data = not (is_defined_there or isinstance(value, ModuleType) or path.endswith("__"))
        if can_be_imported and is_data and _exists(name):
            with suppress(pickle.PicklingError):  # its module may well make the same again
                settings[name] = checksum, pack(value)
    return settings


def _exists(name: str) -> bool:
    try:
        pkgutil.resolve_name(name)
    except AttributeError:
        return False
    return True
