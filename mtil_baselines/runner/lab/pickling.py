"""Pickles of a lab's objects. They pass between the processes of one run, and are never written to a file."""

import io
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

Definitions = Mapping[str, Any]  # classes and functions by their names

_MADE_ANEW: dict[type, Callable[[], Any]] = {type(make()): make for make in (threading.Lock, threading.RLock)}


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, by_name: Definitions) -> None:
        super().__init__(file)
        self._names = {id(definition): name for name, definition in by_name.items() if definition is not None}

    def persistent_id(self, value: Any) -> str | None:
        return self._names.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if type(value) in _MADE_ANEW:
            return _MADE_ANEW[type(value)], ()
        if type(value) is weakref.WeakKeyDictionary:  # as within `functools.singledispatch`
            return weakref.WeakKeyDictionary, (), None, None, iter(list(value.items()))
        if _is_a_log(value):
            value.flush()
            encoding = getattr(value, "encoding", None)
            return partial(open, encoding=encoding), (Path(value.name).absolute(), "a" if encoding else "ab")
        return super().reducer_override(value)


def _is_a_log(value: Any) -> bool:
    """A file that is open for writing alone, which its copy appends to."""
    if type(value) not in (io.TextIOWrapper, io.BufferedWriter) or value in (sys.stdout, sys.stderr) or value.closed:
        return False
    return not value.readable() and isinstance(getattr(value, "name", None), str)


def pack(value: Any, by_name: Definitions | None = None) -> bytes:
    """Of the classes and functions in `by_name`, only the name is written. `unpack` must be given them again."""
    file = io.BytesIO()
    try:
        _Pickler(file, by_name or {}).dump(value)
    except Exception as error:  # whatever an object's own way of pickling raises
        raise pickle.PicklingError(str(error)) from error
    return file.getvalue()


def unpack(packed: bytes, by_name: Definitions | None = None) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return (by_name or {})[name]

    return Unpickler(io.BytesIO(packed)).load()
