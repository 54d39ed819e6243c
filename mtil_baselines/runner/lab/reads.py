"""What a call of a lab's code imports and reads, and whether all of that is still the same.

Python reports these through its audit events, or they pass through functions that are wrapped here. What another
program or a compiled library reads by itself is not seen.
"""

import builtins
import hashlib
import importlib
import importlib.util
import linecache
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple

from mtil_baselines.benchmark.method import OUR_PACKAGES
from mtil_baselines.runner.identity import digest
from mtil_baselines.runner.lab.bytecode import code_checksum
from mtil_baselines.runner.lab.fingerprint import fingerprint
from mtil_baselines.runner.lab.modules import Source, is_labs, is_library_file, package_of

Kind = Literal["file", "folder", "path", "code", "module", "variable", "library variable", "variables", "library"]

ABSENT = "absent"
_ON_DISK = ("file", "folder", "path")
_NOT_DATA = ("/proc/", "/sys/", "/dev/")
_PASS_ON_A_VARIABLE = ("os", "collections.abc", "_collections_abc", "posixpath", "ntpath", __name__)
_READS_ALL_FOR_ITSELF = ("numba", *OUR_PACKAGES)


class Read(NamedTuple):
    """`state` is a checksum, so that no secret is stored. A module's is followed by its file, if the call loaded it."""

    kind: Kind
    name: str
    state: str

    def is_current(self) -> bool:
        if self.kind != "module":
            return self.state == _STATES[self.kind](self.name)
        checksum, _, file = self.state.partition(" ")
        if self.name in sys.modules:
            return checksum == _module_state(self.name)
        return bool(file)  # whose code is a read of its own

    def __str__(self) -> str:
        if self.kind == "variables":
            return "the environment"
        nouns = {"path": "the file", "code": "the file", "library variable": "the variable"}
        return f"{nouns.get(self.kind, f'the {self.kind}')} {self.name}"


Reads = frozenset[Read]


def first_changed(reads: Iterable[Read]) -> Read | None:
    return next((read for read in sorted(reads) if not read.is_current()), None)


def imported_sources(reads: Collection[Read]) -> dict[str, Source]:
    """Of the modules that the calls loaded, and whose files are still the same."""
    unchanged = {read.name for read in reads if read.kind == "code" and read.is_current()}
    files = {read.name: read.state.partition(" ")[2] for read in reads if read.kind == "module"}
    return {
        name: Source(str(Path(file).absolute()), Path(file).read_bytes())
        for name, file in files.items()
        if file in unchanged
    }


def _file_state(name: str) -> str:
    try:
        with Path(name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ABSENT


def _folder_state(name: str) -> str:
    names = sorted(each.name for each in Path(name).iterdir()) if Path(name).is_dir() else []
    return digest([each for each in names if each != "__pycache__"])


def _code_state(name: str) -> str:
    try:
        return code_checksum(compile(Path(name).read_bytes(), name, "exec", dont_inherit=True))
    except (OSError, SyntaxError, ValueError):
        return ABSENT


def _module_state(name: str) -> str:
    return fingerprint(sys.modules[name], package_of(name)).checksum


def _variable_state(name: str) -> str:
    return digest(os.environ[name]) if name in os.environ else ABSENT


def _library_state(name: str) -> str:
    """To install it again writes its first file anew."""
    try:
        status = Path(importlib.util.find_spec(name).origin).stat()  # type: ignore[union-attr, arg-type]
    except (AttributeError, OSError, TypeError, ValueError):
        return ABSENT
    return digest(status.st_size, status.st_mtime_ns)


_STATES: dict[str, Callable[[str], str]] = {
    "file": _file_state,
    "folder": _folder_state,
    "path": lambda name: "present" if os.path.exists(name) else ABSENT,  # noqa: PTH110 (it takes any text)
    "code": _code_state,
    "variable": _variable_state,
    "library variable": _variable_state,
    "variables": lambda _: digest(sorted(os.environ.items())),
    "library": _library_state,
}


class Recorder:
    """Records for the rest of this process's life, and goes on in its forks."""

    def __init__(self) -> None:
        self.packages: set[str] = set()  # those that are installed, and count as the lab's
        self._states: dict[tuple[Kind, str], str] = {}
        self._written: set[str] = set()
        self._loaded_at_first = set(sys.modules)
        self._looked_at: dict[str, int] = {}  # by package, how many modules were loaded then
        self._folder = Path.cwd()
        self._thread = threading.local()
        sys.addaudithook(self._on_event)
        self._wrap_the_environment()
        os.stat = self._reporting(os.stat, self._on_stat)
        builtins.__import__ = self._reporting_imports(builtins.__import__)
        importlib.import_module = self._reporting_imports(importlib.import_module)

    def run(self, call: Callable[[], Any]) -> tuple[Any, Reads]:
        """Its result, and all reads so far. A file that was read and is gone again was the call's own."""
        result = call()
        with self._paused():
            reads = [Read(kind, name, state) for (kind, name), state in self._states.items()]
            return result, frozenset(read for read in reads if not self._is_scratch(read))

    def changed_modules(self) -> list[str]:
        """Those whose globals are not as they were when the code first imported them."""
        states = {name: state.partition(" ")[0] for (kind, name), state in self._states.items() if kind == "module"}
        with self._paused():
            return [name for name, state in states.items() if name in sys.modules and _module_state(name) != state]

    def note_libraries(self, names: Iterable[str]) -> None:
        with self._paused():
            for name in names:
                self._note("library", name)

    def _is_scratch(self, read: Read) -> bool:
        if read.kind == "path":
            return read.name in self._written or not read.is_current()
        return read.kind in ("file", "folder") and read.state != ABSENT and not (self._folder / read.name).exists()

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """What the recorder itself reads meanwhile is not recorded."""
        self._thread.is_paused = True
        try:
            yield
        finally:
            self._thread.is_paused = False

    def _note(self, kind: Kind, name: str) -> None:
        if (kind, name) not in self._states:
            self._states[kind, name] = _STATES[kind](str(self._folder / name) if kind in _ON_DISK else name)

    def _frames_up_to_the_labs(self) -> list[FrameType]:
        """The innermost comes first. Empty outside the lab's code, in an import, and while a warning quotes a line."""
        frames, frame = [], sys._getframe()
        while frame.f_back and frame.f_code is not Recorder.run.__code__:
            frame = frame.f_back
            if frame.f_code.co_filename.startswith("<frozen importlib") or frame.f_globals is vars(linecache):
                break
            frames.append(frame)
            if self._is_labs(frame.f_globals):
                return frames
        return []

    def _is_labs(self, namespace: dict[str, Any]) -> bool:
        return any(is_labs(namespace, package) for package in ("", *self.packages))

    def _place(self, path: Any) -> str | None:
        """From the working folder, if it is within that. None for what is no data of the lab's."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        full = Path(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100 (it needs no look at the disk)
        if is_library_file(str(full)) or str(full).startswith(_NOT_DATA) or "__pycache__" in full.parts:
            return None
        return (full.relative_to(self._folder) if full.is_relative_to(self._folder) else full).as_posix()

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.listdir", "os.scandir", "exec") or getattr(self._thread, "is_paused", False):
            return
        with self._paused():
            if event == "exec":
                self._on_exec(arguments[0])
            elif (place := self._place(arguments[0] or ".")) and self._frames_up_to_the_labs():
                if event == "open":
                    self._on_open(place, flags=arguments[2])
                else:
                    self._note("folder", place)

    def _on_open(self, place: str, flags: int) -> None:
        path = self._folder / place
        is_overwritten = flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
        if not is_overwritten and place not in self._written and (path.is_file() or not path.exists()):
            self._note("file", place)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(place)

    def _on_exec(self, code: Any) -> None:
        is_a_file = isinstance(code, CodeType) and code.co_name == "<module>" and code.co_filename.endswith(".py")
        if is_a_file and (place := self._place(code.co_filename)) and (self._folder / place).is_file():
            self._states.setdefault(("code", place), code_checksum(code))

    def _on_stat(self, path: Any, *_: Any, **options: Any) -> None:
        if options.get("dir_fd") is None and (place := self._place(path)) and self._frames_up_to_the_labs():
            self._note("path", place)

    def _on_variable(self, _: Any, name: str | None = None) -> None:
        """Without a name, it is all of them."""
        frames = self._frames_up_to_the_labs()
        readers = [
            each for frame in frames if (each := str(frame.f_globals.get("__name__"))) not in _PASS_ON_A_VARIABLE
        ]
        if not readers or (len(readers) > 1 and package_of(readers[0]) in sys.stdlib_module_names):
            return
        if len(readers) > 1 and any(package_of(reader) in _READS_ALL_FOR_ITSELF for reader in readers):
            return
        if name is None:
            self._note("variables", "")
        elif ("variables", "") not in self._states:
            self._note("variable" if len(readers) == 1 else "library variable", name)

    def _wrap_the_environment(self) -> None:
        kind: Any = type(os.environ)
        watched = {
            name: self._reporting(getattr(kind, name), self._on_variable) for name in ("__getitem__", "__iter__")
        }
        os.environ.__class__ = type(kind.__name__, (kind,), watched | {"__module__": "os"})

    def _reporting(self, function: Callable[..., Any], report: Callable[..., None]) -> Any:
        @wraps(function)
        def reporting(*arguments: Any, **options: Any) -> Any:
            if arguments and not getattr(self._thread, "is_paused", False):
                with self._paused():
                    report(*arguments, **options)
            return function(*arguments, **options)

        return reporting

    def _reporting_imports(self, function: Callable[..., Any]) -> Any:
        @wraps(function)
        def reporting(*arguments: Any, **options: Any) -> Any:
            if getattr(self._thread, "is_paused", False) or not self._may_import_the_labs(arguments):
                return function(*arguments, **options)
            module = function(*arguments, **options)
            with self._paused():
                self._on_import(package_of(module.__name__))
            return module

        return reporting

    def _may_import_the_labs(self, arguments: tuple[Any, ...]) -> bool:
        """A library's import statement never does, and there are very many of those."""
        namespace = arguments[1] if len(arguments) > 1 and isinstance(arguments[1], dict) else None
        return self._is_labs(namespace) if namespace else bool(self._frames_up_to_the_labs())

    def _on_import(self, package: str) -> None:
        """All that is loaded of a lab's package can now be reached."""
        if package in (*OUR_PACKAGES, *sys.stdlib_module_names, "__main__") or package not in sys.modules:
            return
        if not self._is_labs(vars(sys.modules[package])):
            self._note("library", package)
        elif self._looked_at.get(package) != len(sys.modules):
            modules = {name: each for name, each in sys.modules.items() if package_of(name) == package}
            if not any(getattr(each.__spec__, "_initializing", False) for each in modules.values()):
                self._looked_at[package] = len(sys.modules)
                for name in modules.keys() - {name for kind, name in self._states if kind == "module"}:
                    self._states["module", name] = f"{_module_state(name)} {self._file_if_new(name)}".rstrip()

    def _file_if_new(self, name: str) -> str:
        """A folder without `__init__.py` has no code, and is always as good as new."""
        file = vars(sys.modules[name]).get("__file__")
        return "" if file and name in self._loaded_at_first else self._place(file) or "."
