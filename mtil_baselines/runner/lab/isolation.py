"""Gives each call of a lab's code a process of its own, which the system isolates whole.

An *origin* is a process that does nothing but fork, once for each call. The first origin is a fork of the caller, so it
has the lab's code just as it is there. If the caller cannot be forked safely, it is a new interpreter, and each call
brings the code with it. A call that `keep`s an object becomes an origin itself, for the calls that take that object.
Where the system has no safe fork at all, each call starts a new interpreter.
"""

import gc
import importlib
import io
import json
import os
import pickle
import signal
import socket
import stat
import subprocess
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import cloudpickle
import psutil
from threadpoolctl import ThreadpoolController

from mtil_baselines.runner.lab.modules import is_labs
from mtil_baselines.runner.lab.reads import Reads, Recorder
from mtil_baselines.runner.lab.snapshot import Snapshot
from mtil_baselines.runner.workers import new_pool

HAS_FORK = sys.platform == "linux"  # macOS has one, which its own libraries do not survive
_THREADS_THAT_A_FORK_NEEDS = ("tf_", "cuda", "pt_autograd", "polars", "rayon")  # the first are JAX's too
_SAFE_TO_IMPORT = ("torch", "jax")  # they start no thread and open no GPU until they are used
_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_SECONDS_TO_END = 5
_SOFT_PAUSE = 1
_NEW_ORIGIN = (
    f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as it; it.serve_as_new_origin()"
)


@dataclass
class _ThisProcess:
    recorder: Recorder | None = None
    may_keep: bool = False
    kept: list[Any] = field(default_factory=list)  # its own is the last
    open_files: list[Any] = field(default_factory=list)


_HERE = _ThisProcess()


def can_fork() -> bool:
    """Not once a GPU is in use, or a library that would wait for its threads, since a fork has none of those."""
    if not HAS_FORK:
        return False
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # it may have ended
            if path.read_text().startswith(_THREADS_THAT_A_FORK_NEEDS):
                return False
    return not any(os.path.realpath(path).startswith(("/dev/nvidia", "/dev/kfd")) for path in _descriptors())


def _descriptors() -> list[Path]:
    return list(Path("/proc/self/fd").iterdir())


def recorder() -> Recorder | None:
    """That of this process, if it serves a call."""
    return _HERE.recorder


class Kept:
    """Stands for an object that stayed in the process which made it. A call that takes it is a fork of that process."""

    origin: "_Origin"


def keep(value: Any) -> Kept | None:
    """Within a call. None if this process cannot be an origin."""
    if not (_HERE.may_keep and can_fork()):
        return None
    _HERE.kept.append(value)
    return Kept()


def has_kept() -> bool:
    return bool(_HERE.kept)


def _kept_here() -> Any:
    return _HERE.kept[-1]


class Outcome(NamedTuple):
    value: Any
    reads: Reads


class _Reply(NamedTuple):
    outcome: Outcome | None
    error: BaseException | None
    trace: str
    libraries: list[str]  # those that the call imported


class Isolation:
    """Runs calls that take these snapshots. Close it, or drop it, to end its processes."""

    def __init__(self, snapshots: Collection[Snapshot], may_keep: bool = True, from_the_caller: bool = True) -> None:
        self._packages, self._may_keep = {snapshot.package for snapshot in snapshots}, may_keep
        is_forkable = not any(snapshot.fingerprint.unforkable for snapshot in snapshots)
        self.inherits = from_the_caller and is_forkable and can_fork()
        self._origins: weakref.WeakSet[_Origin] = weakref.WeakSet()
        self._running: set[Future[Outcome]] = set()
        self._pools: list[Any] = []
        self._first: _Origin | None = None
        if HAS_FORK:
            self._first, wait = _fork_an_origin() if self.inherits else _start_an_origin()
            self._origins.add(self._first)
            self._end = weakref.finalize(self, _end, os.getpid(), self._origins, self._running, wait)

    def submit(self, call: Callable[[], Any]) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        try:
            request, origin = pickled_call(call, self._packages, self._may_keep, self.inherits)
        except RuntimeError as error:
            future.set_exception(error)
            return future
        self._running.add(future)
        threading.Thread(target=self._answer, args=(future, request, origin or self._first), daemon=True).start()
        return future

    def run(self, request: bytes, origin: "_Origin | None" = None) -> Outcome:
        """Of a pickled call."""
        if (origin := origin or self._first) is None:
            return _outcome_of(self._in_a_new_interpreter(request))
        with origin.new_fork() as connection:
            try:
                connection.send_bytes(request)
                reply: _Reply = connection.recv()
            except (EOFError, OSError) as error:
                raise BrokenExecutor from error
            for each in {origin, self._first or origin}:
                each.libraries += reply.libraries
            outcome = _outcome_of(reply)
            if kept := _kept_in(outcome.value):
                kept.origin = _Origin(Connection(os.dup(connection.fileno())))
                self._origins.add(kept.origin)
            return outcome

    def _answer(self, future: Future[Outcome], request: bytes, origin: "_Origin | None") -> None:
        try:
            outcome = self.run(request, origin)
        except BaseException as error:
            self._running.discard(future)
            future.set_exception(error)
        else:
            self._running.discard(future)
            future.set_result(outcome)

    def _in_a_new_interpreter(self, request: bytes) -> _Reply:
        self._pools.append(pool := new_pool(1))
        try:
            reply: _Reply = pool.submit(_reply_to, request).result()
            return reply
        finally:
            self._pools.remove(pool)
            pool.shutdown(kill_workers=True)

    def close(self) -> None:
        for pool in list(self._pools):
            pool.shutdown(kill_workers=True)
        if self._first:
            self._end()


def pickled_call(
    call: Callable[[], Any], packages: Collection[str], may_keep: bool = False, inherits: bool = False
) -> tuple[bytes, "_Origin | None"]:
    """And the origin that it needs, if it takes something that was kept."""
    origins = []

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Kept):
                origins.append(value.origin)
                return _kept_here, ()
            if inherits and isinstance(value, Snapshot):
                return Snapshot.inherited, (value.token,)
            return super().reducer_override(value)

    Pickler(file := io.BytesIO()).dump((call, packages, may_keep))
    return file.getvalue(), next(iter(origins), None)


def run_on_this_worker(request: bytes) -> Outcome:
    """For a worker of a cluster, which keeps one origin."""
    return _isolation_of_this_worker().run(request)


@cache
def _isolation_of_this_worker() -> Isolation:
    return Isolation((), from_the_caller=False)


def _kept_in(value: Any) -> Kept | None:
    return next((part for part in value if isinstance(part, Kept)), None) if isinstance(value, tuple) else None


def _outcome_of(reply: _Reply) -> Outcome:
    if reply.error:
        raise reply.error from RuntimeError(f"in the process of the call:\n{reply.trace}")
    assert reply.outcome
    return reply.outcome


class _Origin:
    """The caller's end of the connection to one. The origin ends when that is closed."""

    def __init__(self, connection: Connection) -> None:
        self.libraries: list[str] = []  # that it should import, so that not every fork must
        self._connection, self._lock = connection, threading.Lock()
        self.close = weakref.finalize(self, connection.close)

    def new_fork(self) -> Connection:
        ours, theirs = socket.socketpair()
        with self._lock, theirs, suppress(OSError):  # if the origin has died, the fork's reply is missing
            libraries, self.libraries = self.libraries, []
            self._connection.send(libraries)
            send_handle(self._connection, theirs.fileno(), 0)
        return Connection(ours.detach())


def _fork_an_origin() -> tuple[_Origin, psutil.Process]:
    _flush_files()
    _end_openmp_threads()
    ours, theirs = socket.socketpair()
    if not (pid := _fork()):
        gc.freeze()  # its open files are known, and to look through its objects again would copy every page
        ours.close()
        _run_and_exit(_serve, Connection(theirs.detach()))
    theirs.close()
    _HERE.open_files.clear()
    return _Origin(Connection(ours.detach())), psutil.Process(pid)


def _start_an_origin() -> tuple[_Origin, psutil.Process]:
    ours, theirs = socket.socketpair()
    with theirs:
        arguments = [sys.executable, "-c", _NEW_ORIGIN, json.dumps(sys.path), str(theirs.fileno())]
        process = psutil.Popen(arguments, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
    return _Origin(Connection(ours.detach())), process


def _end(owner: int, origins: Iterable[_Origin], running: Collection[Any], first: psutil.Process) -> None:
    if os.getpid() != owner:
        return
    for origin in list(origins):
        with suppress(OSError):  # a later fork of the caller has this connection too, and would keep it open
            origin._connection.send(None)
        origin.close()
    with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
        first.wait(0 if running else _SECONDS_TO_END)
        return
    for process in [*first.children(recursive=True), first]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    first.wait()


def serve_as_new_origin() -> NoReturn:
    _run_and_exit(_serve, Connection(int(sys.argv[2])))


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python and JAX warn of any thread, and `can_fork` has looked at which
        return os.fork()


def _run_and_exit(work: Callable[[Connection], None], connection: Connection) -> NoReturn:
    """A fork must never return into the program that it was forked from."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to handle
        work(connection)
    except (EOFError, ConnectionError):  # the caller has gone
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _serve(connection: Connection) -> None:
    """As an origin."""
    forks: list[int] = []
    with suppress(EOFError):
        while (libraries := connection.recv()) is not None:
            handle = recv_handle(connection)
            _import(libraries)
            _flush_files()
            gc.freeze()  # a fork that collects would copy every page
            if not (pid := _fork()):
                connection.close()
                _run_and_exit(_serve_one_call, Connection(handle))
            os.close(handle)
            forks = [each for each in (*forks, pid) if not os.waitpid(each, os.WNOHANG)[0]]
    for pid in forks:
        os.waitpid(pid, 0)


def _import(libraries: Iterable[str]) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in libraries:
            with suppress(Exception):  # a call that needs it will say what is wrong
                sys.modules.get(name) or importlib.__import__(name)


def _serve_one_call(connection: Connection) -> None:
    _reopen_files_for_reading()
    kept_before = len(_HERE.kept)
    reply = _reply_to(connection.recv_bytes(), is_a_fork=True)
    connection.send(reply)
    if reply.outcome and len(_HERE.kept) > kept_before:
        _end_openmp_threads()
        _serve(connection)


def _reply_to(request: bytes, is_a_fork: bool = False) -> _Reply:
    """An error comes back as text, since the original may not survive the way."""
    loaded = set(sys.modules)
    try:
        call, packages, may_keep = pickle.loads(request)
        _HERE.may_keep = may_keep and is_a_fork
        _HERE.recorder = _HERE.recorder or Recorder()
        _HERE.recorder.packages.update(packages)
        outcome = Outcome(*_HERE.recorder.run(call))
    except KeyboardInterrupt:
        return _Reply(None, KeyboardInterrupt(), "", [])
    except BaseException as error:
        return _Reply(None, RuntimeError(described(error)), traceback.format_exc(), [])
    finally:
        _flush_files()
    new = [name for name, module in sys.modules.copy().items() if name not in loaded and _is_library(module, packages)]
    return _Reply(
        outcome, None, "", new if not new or can_fork() else [name for name in new if name in _SAFE_TO_IMPORT]
    )


def _is_library(module: Any, packages: Collection[str]) -> bool:
    namespace = getattr(module, "__dict__", {})
    return bool(namespace.get("__file__")) and not any(is_labs(namespace, package) for package in ("", *packages))


def described(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})"


def _end_openmp_threads() -> None:
    """A fork would wait for them for ever. OpenMP starts them again when it needs them."""
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        with suppress(AttributeError):  # a library from before OpenMP 5
            library.dynlib.omp_pause_resource_all(_SOFT_PAUSE)


def _flush_files() -> None:
    """What waits in a buffer would be written by every fork, or by none."""
    known = set(map(id, _HERE.open_files))
    _HERE.open_files += [each for each in gc.get_objects() if type(each) in _FILES and id(each) not in known]
    for file in (*_HERE.open_files, sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):  # it is closed
            file.flush()


def _reopen_files_for_reading() -> None:
    """Forks would share their position in a file."""
    import fcntl

    for path in _descriptors():
        with suppress(OSError):
            number = int(path.name)
            is_only_read = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
            if is_only_read and stat.S_ISREG(os.fstat(number).st_mode):
                own = os.open(path, os.O_RDONLY)
                os.lseek(own, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, number, inheritable=False)
                os.close(own)
