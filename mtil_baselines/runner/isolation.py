"""Each call of a method starts from the same state, in this process as on a worker."""

import copy
import gc
import io
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.machinery import PathFinder
from types import BuiltinMethodType, CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mtil_envs.user_code import Portable

_SHARED = (io.IOBase, ModuleType, type(threading.Lock()), type(threading.RLock()))
_FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__", "__qualname__", "__module__")


class Sealed(Portable):
    """Hands out copies, so that no use of the object can change the next."""

    def open(self) -> Any:
        return self.get() if self.has_travelled else private_copy(self.get())


def private_copy(value: Any) -> Any:
    """A deep copy that also copies what functions close over. Globals, classes, open files and locks are shared."""
    memo: dict[int, Any] = {}
    closures, bound = [], []
    for each in (reachable := _reachable(value)):
        if isinstance(each, _SHARED) or type(each) is object:
            memo[id(each)] = each
        elif _is_closure(each):
            cells = tuple(memo.setdefault(id(cell), CellType()) for cell in each.__closure__ or ())
            memo[id(each)] = FunctionType(each.__code__, each.__globals__, each.__name__, None, cells)
            closures.append(each)
        elif isinstance(each, BuiltinMethodType) and isinstance(each.__self__, list | dict | set | np.random.Generator):
            bound.append(each)

    def copied(part: Any) -> Any:
        """deepcopy never looked inside a function, so what it cannot copy there is shared."""
        trial = dict(memo)
        with suppress(Exception):
            part = copy.deepcopy(part, trial)
            memo.update(trial)
        return part

    for method in bound:
        memo[id(method)] = getattr(copied(method.__self__), method.__name__)
    result = copy.deepcopy(value, memo)
    for function in closures:
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty
                memo[id(cell)].cell_contents = copied(cell.cell_contents)
        for name in _FUNCTION_STATE:
            setattr(memo[id(function)], name, copied(getattr(function, name)))
    del reachable  # held until here, so that no id in the memo is used again
    return result


def _is_closure(value: Any) -> bool:
    return isinstance(value, FunctionType) and "<locals>" in value.__qualname__


def _reachable(value: Any) -> list[Any]:
    seen, waiting = {}, [value]
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen[id(each)] = each
            if _is_closure(each):
                waiting += [each.__closure__, *(getattr(each, name) for name in _FUNCTION_STATE)]
            elif not isinstance(each, (type, FunctionType, *_SHARED)):
                waiting += gc.get_referents(each)
    return list(seen.values())


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """With seeded global generators, and on one thread since more would round differently."""
    with ExitStack() as undo:

        def prepare(torch: Any, load: Callable[[Any], None] = lambda _: None) -> None:
            load(torch)
            torch.manual_seed(seed)
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)

        def find_spec(name: str, *_: Any) -> Any:
            """So that a torch that is imported on the way is prepared too."""
            spec: Any = PathFinder.find_spec(name) if name == "torch" else None
            if spec:
                spec.loader.exec_module = partial(prepare, load=spec.loader.exec_module)
            return spec

        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            prepare(torch)
        else:
            sys.meta_path.insert(0, finder := SimpleNamespace(find_spec=find_spec))
            undo.callback(sys.meta_path.remove, finder)
        undo.enter_context(threadpool_limits(1))
        yield
