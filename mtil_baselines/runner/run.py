"""Runs the units of a plan that a store lacks, and stores each as it ends."""

import heapq
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

from tqdm import tqdm

from mtil_baselines.runner.backends import Backend, InProcess
from mtil_baselines.runner.plan import Unit
from mtil_baselines.runner.store import Store

_FAILURES_SHOWN = 20


class UnitError(RuntimeError):
    """Any error of a unit, as text: the original may not survive the way back from a worker."""


@dataclass(frozen=True)
class Failure:
    unit: Unit
    error: BaseException


def units_to_run(goals: Iterable[Unit], store: Store) -> list[Unit]:
    """The goals that are not stored, each after what it needs that is not stored either."""
    seen: set[Unit] = set()
    ordered: list[Unit] = []

    def visit(unit: Unit) -> None:
        if unit not in seen:
            seen.add(unit)
            if unit.kind is None or store.load(unit.kind, unit.key) is None:
                for need, _ in unit.needs:
                    visit(need)
                ordered.append(unit)

    for goal in goals:
        visit(goal)
    return ordered


def run_units(units: Sequence[Unit], store: Store, backend: Backend, progress: bool = True) -> list[Failure]:
    """A failed unit holds up only those that need it. A failed write stops the run, as the next would fail too."""
    queue, failures = _Queue(units, store), []
    running: dict[Future[Any], Unit] = {}
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    total = sum(unit.weight for unit in units)
    with tqdm(total=total, bar_format=layout, smoothing=0, mininterval=0.5, disable=not (progress and total)) as bar:
        while queue.ready or running:
            while queue.ready and len(running) < backend.capacity():
                unit = queue.pop()
                running[
                    (InProcess() if unit.local else backend).submit(
                        partial(_attempt, unit.function, queue.inputs(unit))
                    )
                ] = unit
            for future in wait(running, timeout=2, return_when=FIRST_COMPLETED).done:
                unit = running.pop(future)
                if error := RuntimeError("it was cancelled") if future.cancelled() else future.exception():
                    failures.append(Failure(unit, error))
                else:
                    queue.finish(unit, future.result())
                bar.update(unit.weight)
            backend.capacity()  # notices a lost scheduler
            bar.set_postfix_str(f"{queue.left:,} units left" + f", {len(failures)} failed" * bool(failures), False)
            bar.update(0)
    return failures


def describe(failures: Sequence[Failure]) -> str:
    lines = [f"{len(failures)} units failed; the others are stored, and a run that resumes tries these again:"]
    for failure in sorted(failures, key=lambda failure: failure.unit.label)[:_FAILURES_SHOWN]:
        died = isinstance(failure.error, BrokenExecutor)
        lines.append(
            f"  {failure.unit.label}: {'its worker died, perhaps for lack of memory' if died else failure.error}"
        )
    if len(failures) > _FAILURES_SHOWN:
        lines.append(f"  and {len(failures) - _FAILURES_SHOWN} more")
    return "\n".join(lines)


def _attempt(function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    try:
        return function(*inputs)
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise UnitError(f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})") from error


class _Queue:
    """Hands out the earliest unit that can run, so a prior is scored soon after it is made and memory stays flat."""

    def __init__(self, units: Sequence[Unit], store: Store) -> None:
        self._units, self._store = units, store
        self._users: dict[Unit, list[int]] = defaultdict(list)
        self._waits_for = [0] * len(units)
        to_run = set(units)
        for position, unit in enumerate(units):
            for need in {need for need, _ in unit.needs} & to_run:
                self._users[need].append(position)
                self._waits_for[position] += 1
        self._in_memory: dict[Unit, Any] = {}
        self._uses_left: dict[Unit, int] = {}
        self.ready = [position for position, count in enumerate(self._waits_for) if count == 0]
        self.left = len(units)

    def pop(self) -> Unit:
        return self._units[heapq.heappop(self.ready)]

    def inputs(self, unit: Unit) -> list[Any]:
        return [self._result(need) if size is None else self._result(need).first(size) for need, size in unit.needs]

    def finish(self, unit: Unit, result: Any) -> None:
        users = self._users.pop(unit, [])
        if unit.kind is None:
            self._in_memory[unit], self._uses_left[unit] = result, len(users)
        else:
            self._store.save(unit.kind, unit.key, result)
        self.left -= 1
        for position in users:
            self._waits_for[position] -= 1
            if self._waits_for[position] == 0:
                heapq.heappush(self.ready, position)

    def _result(self, unit: Unit) -> Any:
        if unit.kind is None:
            self._uses_left[unit] -= 1
            return self._in_memory[unit] if self._uses_left[unit] else self._in_memory.pop(unit)
        if (result := self._store.load(unit.kind, unit.key)) is None:
            raise OSError(f"{unit.label} was removed from {self._store.folder} during the run: start it again")
        return result
