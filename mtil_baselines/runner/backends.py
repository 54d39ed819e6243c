"""Where jobs run: in this process, in local worker processes, or on a Dask cluster."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol

from mtil_baselines import extras
from mtil_baselines.runner.identity import engine_checksum
from mtil_baselines.runner.workers import allow_child_processes, new_pool, worker_count

_CONNECT_SECONDS = 5
_RECOUNT_SECONDS = 5
_ONE_AT_A_TIME = threading.Lock()  # the threads of a Dask worker would share the global random generators


class Backend(Protocol):
    is_remote: bool  # so that no fork of this process can serve it

    def capacity(self) -> int:
        """How many jobs to hand it at a time."""

    def submit(self, function: Callable[[], Any]) -> Future[Any]: ...

    def close(self) -> None: ...


class InProcess:
    """For a notebook or a debugger."""

    is_remote = False

    def capacity(self) -> int:
        return 1

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        pass


class Processes:
    """A pool of one for each worker: a worker that dies then takes only its own job with it."""

    is_remote = False

    def __init__(self, count: int | None) -> None:
        self._count = worker_count(count)
        self._last: dict[Any, Future[Any]] = {}

    def capacity(self) -> int:
        return self._count

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        pool = next((pool for pool, last in self._last.items() if last.done()), None)
        if pool is not None and isinstance(self._last[pool].exception(), BrokenExecutor):
            del self._last[pool]
            pool.shutdown(kill_workers=True)
            pool = None
        pool = pool or new_pool(1)
        self._last[pool] = pool.submit(function)
        return self._last[pool]

    def close(self) -> None:
        for pool in self._last:
            pool.shutdown(kill_workers=True)


class Cluster:
    """Dask runs a job again if its worker dies."""

    is_remote = True

    def __init__(self, address: str) -> None:
        extras.require("cluster", "--scheduler")
        from distributed import Client

        for name in ("distributed.client", "distributed.batched"):  # they log a lost scheduler with tracebacks
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConnectionError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        self._executor = self._client.get_executor(pure=False)
        self._threads, self._counted_at = 0, -float("inf")

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except Exception as error:  # Dask fails in many ways while it tries to reconnect
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise ConnectionError(
                "lost the Dask scheduler: what is finished is stored, and the same command with --resume goes on"
            ) from error

    def capacity(self) -> int:
        with self._connected():
            if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:  # workers come and go
                self._threads, self._counted_at = sum(self._client.nthreads().values()), time.monotonic()
        return 2 * max(1, self._threads)  # one in waiting hides the round trip

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        work = partial(_on_the_same_code, engine_checksum(), function)
        with self._connected():
            future: Future[Any] = self._executor.submit(work)
        return future

    def close(self) -> None:
        with suppress(Exception):  # a lost scheduler is reported already
            self._executor.shutdown(wait=False)
        self._client.close(timeout=_CONNECT_SECONDS)


def _on_the_same_code(checksum: str, function: Callable[[], Any]) -> Any:
    if checksum != engine_checksum():
        raise RuntimeError("a Dask worker has another version of mtil or MuJoCo than this command")
    allow_child_processes()
    with _ONE_AT_A_TIME:
        return function()
