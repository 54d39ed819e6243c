"""Jobs: the pieces of a run. Each starts when those that it needs have ended, and its result is stored at once."""

import heapq
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mtil_baselines.progress import progress_bar
from mtil_baselines.runner.backends import Backend, InProcess
from mtil_baselines.runner.cache import Cache
from mtil_baselines.runner.lab.isolation import Isolation, Outcome, described, pickled_call, run_on_this_worker
from mtil_baselines.runner.lab.reads import Read, Reads
from mtil_baselines.runner.lab.snapshot import Snapshot
from mtil_baselines.runner.store import Kind, Store

_FAILURES_SHOWN = 20


@dataclass(frozen=True, eq=False, slots=True)
class Job:
    kind: Kind | None  # None is a result that stays in memory, since only a pickle could hold it
    key: str  # a checksum of all that determines the result
    label: str
    function: Callable[..., Any]  # takes the results of `needs`
    needs: tuple["Need", ...] = ()
    weight: int = 1  # its share of the time, for progress and for shards
    local: bool = False  # it reads a file, which workers may not see
    reusable: bool = False  # a cache keeps its result for later runs
    is_labs: bool = False  # it runs a lab's code, and so in a process of its own
    attempts: tuple[str, ...] = ()  # the tokens of those that its stored result is part of


class Need(NamedTuple):
    """The result of another job. If that is demonstrations, it is their first `size` steps or episodes."""

    job: Job
    size: int | None = None
    unit: str = "steps"

    def part_of(self, result: Any) -> Any:
        if self.size is None:
            return result
        if self.size == 0:
            return result.select(np.arange(0))
        return result.first(self.size) if self.unit == "steps" else result.first_episodes(self.size)


def finished_result(job: Job, store: Store | None, cache: Cache | None) -> Any:
    """None if neither has it."""
    if cache and job.key in cache.results:
        return cache.results[job.key]
    return store.load(job.kind, job.key) if store and job.kind else None


def jobs_to_run(goals: Iterable[Job], store: Store, cache: Cache | None = None) -> list[Job]:
    """The goals that are not stored, each after what it needs that is not stored either."""
    seen: set[Job] = set()
    ordered: list[Job] = []

    def visit(job: Job) -> None:
        if job not in seen:
            seen.add(job)
            if finished_result(job, store, cache) is None:
                for need in job.needs:
                    visit(need.job)
                ordered.append(job)

    for goal in goals:
        visit(goal)
    return ordered


def run_jobs(
    jobs: Sequence[Job],
    store: Store,
    backend: Backend,
    snapshots: Sequence[Snapshot] = (),
    cache: Cache | None = None,
    quiet: bool = False,
) -> RuntimeError | None:
    """Returns an error that names the failed jobs, which hold up only those that need them.

    `snapshots` are all those that the jobs take. A failed write stops the run, as the next would fail too.
    """
    queue, failures = _Queue(jobs, store, cache), {}
    running: dict[Future[Outcome], Job] = {}
    with ExitStack() as stack:
        isolation = None
        if any(job.is_labs for job in jobs) and not backend.is_remote:
            isolation = stack.enter_context(closing(Isolation(snapshots)))
        are_forks = bool(isolation and isolation.inherits)
        bar = stack.enter_context(progress_bar(0 if quiet else sum(job.weight for job in jobs)))

        def submit(job: Job) -> Future[Outcome]:
            call = partial(job.function, *queue.inputs(job))
            if not job.is_labs:
                return (InProcess() if job.local else backend).submit(partial(call_ours, call))
            if isolation:
                return isolation.submit(call)
            request, _ = pickled_call(call, {snapshot.package for snapshot in snapshots})
            return backend.submit(partial(run_on_this_worker, request))

        while queue.ready or running:
            while len(running) < backend.capacity() and queue.ready:  # asking also notices a lost scheduler
                job = queue.pop()
                running[submit(job)] = job
            for future in wait(running, timeout=2, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                error = RuntimeError("it was cancelled") if future.cancelled() else future.exception()
                if isinstance(error, KeyboardInterrupt):
                    raise error
                if error := error or queue.other_code_than_before(future.result().reads, are_forks):
                    failures[job.label] = error
                    bar.set_postfix_str(f"{len(failures)} failed", refresh=False)
                else:
                    queue.finish(job, future.result())
                bar.update(job.weight)
    return _summary(failures) if failures else None


def _summary(failures: dict[str, BaseException]) -> RuntimeError:
    lines = [f"{len(failures)} jobs failed; the others are stored, and a run that resumes tries these again:"]
    for label, error in sorted(failures.items())[:_FAILURES_SHOWN]:
        cause = "its process died, perhaps for lack of memory" if isinstance(error, BrokenExecutor) else error
        lines.append(f"  {label}: {cause}")
    if len(failures) > _FAILURES_SHOWN:
        lines.append(f"  and {len(failures) - _FAILURES_SHOWN} more")
    summary = RuntimeError("\n".join(lines))
    summary.__cause__ = next(iter(failures.values()))
    return summary


def call_ours(call: Callable[[], Any]) -> Outcome:
    """An error comes back as text, since the original may not survive the way from a worker."""
    try:
        return Outcome(call(), frozenset())
    except Exception as error:
        raise RuntimeError(described(error)) from error


class _Queue:
    """Hands out the earliest job that can run, so a prior is scored soon after it is made and memory stays flat."""

    def __init__(self, jobs: Sequence[Job], store: Store, cache: Cache | None) -> None:
        self._jobs, self._store, self._cache = jobs, store, cache
        self._needed_by: dict[Job, list[int]] = defaultdict(list)  # as positions in `jobs`
        self._unmet_needs: Counter[int] = Counter()
        to_run = set(jobs)
        for position, job in enumerate(jobs):
            for need in {need.job for need in job.needs} & to_run:
                self._needed_by[need].append(position)
                self._unmet_needs[position] += 1
        self._in_memory: dict[Job, list[Any]] = {}  # a result, once for each job that is still to take it
        self._reads: dict[Job, Reads] = {}  # with those of the jobs that it needed
        self._imports: dict[tuple[str, str], Read] = {}  # the first of each in this run
        self.ready = [position for position in range(len(jobs)) if not self._unmet_needs[position]]

    def pop(self) -> Job:
        return self._jobs[heapq.heappop(self.ready)]

    def inputs(self, job: Job) -> list[Any]:
        return [need.part_of(self._result(need.job)) for need in job.needs]

    def other_code_than_before(self, reads: Reads, are_forks: bool) -> RuntimeError | None:
        """All of a run's scores must be of the code that this process has, or would import. A fork has its modules."""
        kinds = ("code",) if are_forks else ("code", "module")
        for read in sorted(read for read in reads if read.kind in kinds):
            is_first = (read.kind, read.name) not in self._imports
            first = self._imports.setdefault((read.kind, read.name), read)
            if read.kind == "code" and read != first:
                return RuntimeError(f"{read} was edited during the run")
            if read.kind == "module" and is_first and read.name in sys.modules and not read.is_current():
                del self._imports[read.kind, read.name]
                return RuntimeError(f"{read} is not the same in the process of the call as in yours")
        return None

    def finish(self, job: Job, outcome: Outcome) -> None:
        result, reads = outcome
        for need in job.needs:
            reads |= self._reads.get(need.job) or (self._cache and self._cache.reads.get(need.job.key)) or frozenset()
        if reads and self._needed_by[job]:
            self._reads[job] = reads
        if job.kind:
            for attempt in job.attempts:
                self._store.add_reads(attempt, reads)
            self._store.save(job.kind, job.key, result)
        else:
            self._in_memory[job] = [result] * len(self._needed_by[job])
        if self._cache and job.reusable:
            self._cache.results[job.key], self._cache.reads[job.key] = result, reads
        for position in self._needed_by.pop(job, []):
            self._unmet_needs[position] -= 1
            if not self._unmet_needs[position]:
                heapq.heappush(self.ready, position)

    def _result(self, job: Job) -> Any:
        if job in self._in_memory:
            return self._in_memory[job].pop()
        if (result := finished_result(job, self._store, self._cache)) is None:
            raise OSError(f"{job.label} was removed from {self._store.folder} during the run: start it again")
        return result
