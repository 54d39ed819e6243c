"""A checksum of a lab's object: of its values, its code, and the globals that this code names.

It is the same in any process and folder. It only reads, so a part that it cannot read is named, and costs no more than
computing again.
"""

import copyreg
import hashlib
import io
import os
import sys
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from mtil_baselines.benchmark.method import OUR_PACKAGES
from mtil_baselines.runner.identity import digest
from mtil_baselines.runner.lab.bytecode import code_checksum, names_in
from mtil_baselines.runner.lab.modules import import_root, is_labs, package_of

_PLAIN = (type(None), bool, int, float, complex)
# The objects of these modules lead out of the program, or remember what can be worked out again.
_WITHOUT_STATE = ("_thread", "_queue", "_csv", "os", "queue", "socket", "logging", "threading", "weakref", "tqdm")
_SET_BY_PYTHON = frozenset(
    "__builtins__ __cached__ __loader__ __spec__ __file__ __path__ __warningregistry__ __package__ __doc__ __dict__ "  # noqa: SIM905
    "__weakref__ __slotnames__ __firstlineno__ __static_attributes__ __annotations__ __dataclass_fields__ "
    "__dataclass_params__ __abstractmethods__ _abc_impl".split()
)
# Compiled libraries open such files themselves, where no record of a call's reads can see it.
_READ_UNSEEN = (".h5", ".hdf5", ".parquet", ".safetensors", ".onnx")
_ABSENT = "absent"


class Global(NamedTuple):
    checksum: str
    value: Any


@dataclass
class Fingerprint:
    """`checksum` has all that the other fields were found in.

    Attributes:
        globals: Those of the lab's modules and classes, by names such as "module:Class.attribute".
        definitions: The lab's classes and functions, by their names.
        imports: The modules that its functions import as they run.
        libraries: The installed packages that it names.
        library_settings: A checksum of the plain values in those that it, or a function that it calls, names.
        unreadable: The parts whose state it could not read.
        unforkable: The parts that a fork would lose or share: running threads, and shared memory.
    """

    checksum: str = ""
    globals: dict[str, Global] = field(default_factory=dict)
    definitions: dict[str, Any] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    libraries: set[str] = field(default_factory=set)
    library_settings: str = ""
    unreadable: list[str] = field(default_factory=list)
    unforkable: list[str] = field(default_factory=list)

    def changed_globals(self, other: "Fingerprint") -> list[str]:
        """The innermost come first."""
        ours, theirs = ({name: each.checksum for name, each in side.globals.items()} for side in (self, other))
        return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]


def fingerprint(value: Any, package: str = "") -> Fingerprint:
    """The installed `package`, if one is named, counts as the lab's."""
    reader = _Reader(package)
    found = reader.found
    try:
        found.checksum = reader.read(value)
        in_libraries = _Reader(package)
        settings = sorted(reader.library_values.items())
        found.library_settings = digest([(name, in_libraries.read(each)) for name, each in settings])
    except RecursionError:
        found.unreadable.append("a structure that is nested too deeply")
    return found


class _Reader:
    def __init__(self, package: str) -> None:
        self.found = Fingerprint()
        self.library_values: dict[str, Any] = {}
        self._package = package
        self._checksums: dict[int, tuple[str, Any]] = {}  # by id, with the object, so that the id stays its own
        self._followed: set[FunctionType] = set()
        self._roots: set[str] = set()

    def read(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if type(value) is str or isinstance(value, PurePath):
            return self._text(str(value))
        if id(value) not in self._checksums:
            self._checksums[id(value)] = f"within itself: {type(value).__qualname__}", value
            self._checksums[id(value)] = digest(type(value).__qualname__, self._content(value)), value
        return self._checksums[id(value)][0]

    def _each(self, values: Iterable[Any]) -> list[str]:
        return [self.read(value) for value in values]

    def _text(self, text: str) -> str:
        """A path counts from the folder of the lab's code."""
        content = ""
        if text.endswith(_READ_UNSEEN) and os.path.isfile(text):  # noqa: PTH113 (it takes any text)
            with Path(text).open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        root = max((root for root in self._roots if (text + os.sep).startswith(root + os.sep)), key=len, default="")
        return repr(text.removeprefix(root)) + content

    def _content(self, value: Any) -> object:
        kind = type(value)
        if kind in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if kind in (list, tuple):
            return self._each(value)
        if kind in (set, frozenset):
            return sorted(self._each(value))
        if kind in (dict, MappingProxyType):
            return self._each(value), self._each(value.values())
        if isinstance(value, np.ndarray) and kind.__module__ == "numpy":
            return self._array(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            return code_checksum(value)
        if isinstance(value, property):
            return self._each([value.fget, value.fset])
        if isinstance(value, cached_property):
            return self.read(value.func)
        return self._object(value)

    def _array(self, array: np.ndarray) -> object:
        if isinstance(array, np.memmap) and array.mode in ("r+", "w+"):
            self.found.unforkable.append("a numpy.memmap that can be written to")
        if array.dtype.hasobject:
            return self.read(array.tolist())
        return str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()

    def _tensor(self, tensor: Any) -> object:
        if tensor.device.type == "cpu" and tensor.layout == sys.modules["torch"].strided and tensor.is_shared():
            self.found.unforkable.append("a tensor in shared memory")
        numbers = tensor.detach().cpu().to_dense().flatten().contiguous().view(sys.modules["torch"].uint8)
        return str(tensor.dtype), tuple(tensor.shape), tensor.requires_grad, self._array(numbers.numpy())

    def _object(self, value: Any) -> object:
        """By what a pickle would hold of it, or else by its attributes."""
        kind = type(value)
        if isinstance(value, threading.Thread) and value.is_alive():
            self.found.unforkable.append(f"the running thread {value.name}")
        if isinstance(value, io.IOBase | threading.Thread) and not isinstance(value, io.BytesIO | io.StringIO):
            return None
        if package_of(str(kind.__module__)) in _WITHOUT_STATE:
            return None
        attributes = getattr(value, "__dict__", {})
        if not self._is_labs_class(kind) and callable(wrapped := _wrapped_function(value, attributes)):
            return self.read(wrapped)  # as by numba, JAX or a cache, whose own state is no part of the result
        try:
            if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
                return self._tensor(value)
            reduced = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
        except Exception:  # whatever an object's own way of pickling raises
            if not attributes and not isinstance(value, BuiltinFunctionType):
                self.found.unreadable.append(f"a {kind.__qualname__}")
            return self._each([kind, dict(attributes)])
        if isinstance(reduced, str):
            return reduced
        return self._each([*reduced[:3], *(list(items or ()) for items in reduced[3:5])])

    def _is_labs_class(self, cls: type) -> bool:
        """One that its module does not have was made as the program ran."""
        module = sys.modules.get(str(cls.__module__))
        if module is None or is_labs(vars(module), self._package):
            return True
        is_made_by_python_code = any(isinstance(member, FunctionType) for member in vars(cls).values())
        return is_made_by_python_code and cls.__module__ == "builtins"

    def _class(self, cls: type) -> object:
        if not self._is_labs_class(cls):
            self._note_library(str(cls.__module__))
            return cls.__module__, cls.__qualname__
        if module := sys.modules.get(cls.__module__):
            self._note_root(module)
        name = self._define(cls)
        members = sorted(vars(cls).keys() - _SET_BY_PYTHON)
        return name, self._each(cls.__bases__), [self._global(f"{name}.{each}", vars(cls)[each]) for each in members]

    def _function(self, function: FunctionType) -> object:
        namespace, code = function.__globals__, function.__code__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        is_the_labs = is_labs(namespace, self._package)
        closure = [_content_of(cell) for name, cell in cells if is_the_labs or "cache" not in name]
        if not is_the_labs:
            self._note_library(str(namespace.get("__name__")))
            self._note_settings_of(function)
            is_made_as_it_ran = "<locals>" in code.co_qualname
            return namespace.get("__name__"), code.co_qualname, self._each(closure if is_made_as_it_ran else ())
        self._define(function)
        names = names_in(code)
        self.found.imports.update(_absolute(each, namespace) for each in names.imports)
        paths = [(name,) for name in sorted(namespace.keys() - _SET_BY_PYTHON)] if ("globals",) in names.paths else []
        named = [self._path(namespace, path) for path in (*names.paths, *paths) if path[0] not in _SET_BY_PYTHON]
        state = [function.__defaults__, function.__kwdefaults__, vars(function), *closure]
        return code_checksum(code), self._each(state), named

    def _module(self, module: ModuleType) -> object:
        """As a whole, but without its submodules, which count where the code names them."""
        if not is_labs(vars(module), self._package):
            self._note_library(module.__name__)
            return module.__name__
        self._note_root(module)
        members = {name: each for name, each in vars(module).items() if name not in _SET_BY_PYTHON}
        own = [name for name, each in members.items() if each is not sys.modules.get(f"{module.__name__}.{name}", ...)]
        return [(name, self._global(f"{module.__name__}:{name}", members[name])) for name in sorted(own)]

    def _path(self, namespace: Mapping[str, Any], path: tuple[str, ...]) -> str:
        """A global or, if that is a module, the member of it that the code takes."""
        name, *attributes = path
        value = namespace.get(name, _ABSENT)
        if isinstance(value, ModuleType) and attributes and attributes[0] in vars(value):
            return self._path(vars(value), tuple(attributes))
        owner = str(namespace.get("__name__"))
        if is_labs(namespace, self._package):
            return self._global(f"{owner}:{name}", value)
        self._note_library(owner)
        if isinstance(value, FunctionType):
            self._note_settings_of(value)
        elif _is_third_party(owner) and not isinstance(value, type | ModuleType):
            self.library_values[f"{owner}:{name}"] = value
        return name

    def _global(self, name: str, value: Any) -> str:
        checksum = self.read(value)
        self.found.globals[name] = Global(checksum, value)
        return checksum

    def _define(self, definition: Any) -> str:
        """Two of one name, as a function may make, are both left out."""
        name = f"{definition.__module__}:{definition.__qualname__}"
        if isinstance(definition, type) or "<" not in name:
            is_first = self.found.definitions.setdefault(name, definition) is definition
            self.found.definitions[name] = definition if is_first else None
        return name

    def _note_root(self, module: ModuleType) -> None:
        if root := import_root(module):
            self._roots.update([str(root), str(root.resolve())])

    def _note_library(self, module: str) -> None:
        if _is_third_party(module):
            self.found.libraries.add(package_of(module))

    def _note_settings_of(self, function: FunctionType) -> None:
        """The plain globals that a library's function names, or another of its module that it calls."""
        namespace = function.__globals__
        if function in self._followed or not _is_third_party(owner := str(namespace.get("__name__"))):
            return
        self._followed.add(function)
        for name, *_ in names_in(function.__code__).paths:
            value = namespace.get(name)
            if isinstance(value, FunctionType) and value.__globals__ is namespace:
                self._note_settings_of(value)
            elif name not in _SET_BY_PYTHON and _is_plain(value):
                self.library_values[f"{owner}:{name}"] = value


def _is_third_party(module: str) -> bool:
    return package_of(module) not in (*OUR_PACKAGES, *sys.stdlib_module_names)


def _is_plain(value: Any, depth: int = 3) -> bool:
    """A number or a text, or some of those in a container or a namespace."""
    if type(value) in (*_PLAIN, str):
        return True
    if callable(value) or isinstance(value, ModuleType) or not depth:
        return False
    members = getattr(value, "__dict__", value)
    parts = members.values() if isinstance(members, dict) else members if type(members) in (list, tuple) else [...]
    return all(part is not ... and _is_plain(part, depth - 1) for part in parts)


def _wrapped_function(value: Any, attributes: Mapping[str, Any]) -> Any:
    if isinstance(value, staticmethod | classmethod):
        return value.__func__
    return attributes.get("py_func") or attributes.get("__wrapped__")


def _content_of(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _absolute(name: str, namespace: Mapping[str, Any]) -> str:
    """Of a relative import, it is the whole package."""
    return package_of(str(namespace.get("__name__"))) if name.startswith(".") else name
