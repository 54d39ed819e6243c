"""Finished stages of a training, kept in the cache so that the same command goes on after a kill."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from mtil_baselines.learners.disk_cache import cached

_training: ContextVar[object] = ContextVar("training", default=None)


@contextmanager
def resuming(key: object) -> Iterator[None]:
    """Within it, each `checkpoint` is kept. The key must hold the code, the data and the seed."""
    token = _training.set(key)
    try:
        yield
    finally:
        _training.reset(token)


def checkpoint(name: object, train: Callable[[], Mapping[str, np.ndarray]]) -> Mapping[str, np.ndarray]:
    """What this stage of the training gives. Its name holds its settings. Outside `resuming`, it is always trained."""
    key = _training.get()
    return train() if key is None else cached((name, key), train)
