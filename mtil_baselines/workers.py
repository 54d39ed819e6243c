"""Worker processes with one thread each."""

import signal
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

import loky

from mtil_envs.family import check_count

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Gymnasium 0.29 loads dm_control before we can silence its search for a display. Workers draw nothing.
_NO_DISPLAY = {"MUJOCO_GL": "off"}
_IDLE_SECONDS = 60  # so that workers leave by themselves after their parent was killed


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def worker_count(workers: int | None) -> int:
    """One per core by default."""
    return loky.cpu_count() if workers is None else check_count("workers", workers, minimum=1)


@contextmanager
def worker_pool(workers: int | None) -> Iterator[Executor]:
    """No process is left after an error or Ctrl-C, which is the parent's to handle."""
    pool = loky.ProcessPoolExecutor(
        worker_count(workers), timeout=_IDLE_SECONDS, initializer=_ignore_interrupts, env=_ONE_THREAD | _NO_DISPLAY
    )
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)
