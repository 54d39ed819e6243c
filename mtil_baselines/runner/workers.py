"""Worker processes with one thread each."""

import multiprocessing
import signal
from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import loky

from mtil_baselines.runner.lab.snapshot import Snapshot
from mtil_envs import registry
from mtil_envs.spec.definition import Definition
from mtil_envs.spec.family import check_count

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Gymnasium 0.29 loads dm_control before we can silence its search for a display. Workers draw nothing.
_NO_DISPLAY = {"MUJOCO_GL": "off"}
# loky takes the loading of torch or numba for a leak, and would restart the worker with a warning.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
_IDLE_SECONDS = 60  # so that workers leave by themselves after their parent was killed


def allow_child_processes() -> None:
    """As in a user's own process, for torch's DataLoader. loky changes how they start, and Dask forbids them."""
    multiprocessing.set_start_method(None, force=True)
    multiprocessing.current_process().daemon = False


def _start_worker(own_definitions: Snapshot | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    allow_child_processes()
    for definition in own_definitions.open() if own_definitions else ():
        registry.add(definition)


def worker_count(workers: int | None) -> int:
    """One per core by default."""
    return loky.cpu_count() if workers is None else check_count("workers", workers, minimum=1)


def new_pool(size: int, own_definitions: Collection[Definition] = ()) -> Any:
    """Its owner must shut it down. Ctrl-C is the parent's to handle."""
    return loky.ProcessPoolExecutor(
        size,
        timeout=_IDLE_SECONDS,
        initializer=_start_worker,
        initargs=(Snapshot(list(own_definitions)) if own_definitions else None,),
        env=_ONE_THREAD | _NO_DISPLAY | _NO_RESTARTS,
    )


@contextmanager
def worker_pool(workers: int | None) -> Iterator[Executor]:
    """Workers that know a lab's own ids. No process is left after an error or Ctrl-C."""
    pool = new_pool(worker_count(workers), registry.OWN_DEFINITIONS.values())
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)
