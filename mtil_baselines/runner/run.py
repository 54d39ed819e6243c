"""A run from start to end: plan it, record it, do the jobs that the folder lacks, and write the table of scores."""

import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from mtil_baselines.benchmark.scores import Results, file_name, suite_of, write_scores
from mtil_baselines.runner.attempts import Attempts, Shard
from mtil_baselines.runner.backends import Backend, InProcess, Processes
from mtil_baselines.runner.cache import Cache
from mtil_baselines.runner.folders import read_folders, read_run
from mtil_baselines.runner.jobs import Job, finished_result, jobs_to_run, run_jobs
from mtil_baselines.runner.plan import Plan, Request
from mtil_baselines.runner.store import Store
from mtil_envs.storage import PathLike, require_writable

# Threads, as of Optuna's `n_jobs`, would share the global generators, and fork each other's work.
_ONE_RUN_AT_A_TIME = threading.RLock()


class Outcome(NamedTuple):
    plan: Plan
    results: Results  # of this run alone
    failure: RuntimeError | None  # names the jobs that failed


def plan_run(
    request: Request, store: Store, shard: Shard, resume: bool, cache: Cache | None = None, quiet: bool = False
) -> tuple[Plan, list[Job]]:
    """The plan, and those of its jobs that are still to run. It says what it reuses of a lab's code."""
    if cache:
        cache.drop_what_has_changed()
    plan = Plan(request, Attempts(store, shard, resume, cache.family_attempts if cache else {}))
    goals = plan.goals(shard)
    jobs = jobs_to_run(goals, store, cache)
    if not quiet:
        _say_what_is_reused(plan, set(goals) - set(jobs))
    return plan, jobs


def _say_what_is_reused(plan: Plan, stored: set[Job]) -> None:
    reused = Counter(each.method for each in plan.scores if {each.job, each.estimates or each.job} <= stored)
    for name in dict.fromkeys(score.method for score in plan.scores if plan.attempts.resume):
        print(f"Resuming: {reused[name]:,} stored scores of {name} are reused.", file=sys.stderr)
    for name, cause in sorted(plan.attempts.restarted.items()):
        advice = f", since {cause}" if cause else ". --resume, or resume=True, adds to what the folder has of it"
        print(f"Starting {name} anew{advice}.", file=sys.stderr)


def run(
    request: Request,
    folder: Path,
    backend: Backend,
    shard: Shard,
    resume: bool,
    cache: Cache | None = None,
    quiet: bool = False,
) -> Outcome:
    """It closes the backend, also after Ctrl-C."""
    store = Store(folder)
    with _ONE_RUN_AT_A_TIME, closing(backend):
        plan, jobs = plan_run(request, store, shard, resume, cache, quiet)
        require_writable(folder)
        record = store.record_run(plan.record())
        if not quiet:
            pretrainings = len({score.prior for score in plan.scores}.intersection(jobs))
            counts = (
                f"{len(plan.scores):,} scores planned; {len(jobs):,} jobs to run, {pretrainings:,} of them to pretrain"
            )
            print(counts, file=sys.stderr)
        failure = run_jobs(jobs, store, backend, plan.attempts.snapshots, cache, quiet)
    results = read_run(record, store)
    # A suite's table is what a lab sends to another, so it has all that the folder holds.
    written = read_folders([folder]) if suite_of(request.experiment) else results
    name = file_name(request.experiment)
    copy = write_scores(written.files()[name], folder / name)
    if copy and not quiet:
        print(f"Earlier scores are kept in {copy}", file=sys.stderr)
    return Outcome(plan, results, failure)


def run_request(
    request: Request,
    folder: PathLike | None,
    resume: bool,
    workers: int | None,
    cache: Cache | None = None,
    quiet: bool = False,
) -> Outcome:
    """A run for a call from Python: in a temporary folder unless one is named, and with a failure raised."""
    if resume and folder is None:
        raise ValueError("resume=True needs the folder= of the earlier run")
    if not isinstance(cache, Cache | None):
        raise ValueError(f"cache must be a mtil_baselines.Cache(), got {cache!r}")
    with _folder_and_backend(folder, workers) as (place, backend):
        outcome = run(request, place, backend, Shard(), resume, cache, quiet)
    if outcome.failure:
        raise outcome.failure
    return outcome


def run_goals(goals: Sequence[Job], folder: PathLike | None, workers: int | None) -> dict[Job, Any]:
    """As `run_request`, for jobs that are of no grid. It returns each one's result."""
    with _folder_and_backend(folder, workers) as (place, backend):
        require_writable(place)
        store = Store(place)
        with _ONE_RUN_AT_A_TIME, closing(backend):
            if failure := run_jobs(jobs_to_run(goals, store), store, backend):
                raise failure
        return {job: finished_result(job, store, None) for job in goals}


@contextmanager
def _folder_and_backend(folder: PathLike | None, workers: int | None) -> Iterator[tuple[Path, Backend]]:
    with tempfile.TemporaryDirectory() if folder is None else nullcontext(folder) as place:
        yield Path(place), InProcess() if workers is None else Processes(workers)
