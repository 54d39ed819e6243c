"""A lab's way in: score its methods on a suite in one call."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mtil_baselines.benchmark.method import Method, check_method, method_name
from mtil_baselines.runner.cache import Cache
from mtil_baselines.runner.lab.reads import imported_sources
from mtil_baselines.runner.plan import Request
from mtil_baselines.runner.rebuild import Rebuilder
from mtil_baselines.runner.run import run_request
from mtil_baselines.runner.store import Store
from mtil_baselines.scoring.planning import SuitePart, further_baselines, listed, request_for
from mtil_baselines.scoring.result import Evaluation, Sections
from mtil_baselines.suites.catalog import DEFAULT_SUITE, find_suite
from mtil_baselines.suites.suite import Suite, SuiteTask
from mtil_envs.storage import PathLike


def evaluate_suite(
    method: Method | Mapping[str, Method],
    *,
    suite: int | str | Suite = DEFAULT_SUITE,
    name: str | None = None,
    tasks: str | SuiteTask | Sequence[str | SuiteTask] | None = None,
    seeds: int | None = None,
    split: str = "test",
    targets: int | Sequence[int] | None = None,
    episodes: int | None = None,
    M: int | Sequence[int] | None = None,
    quick: bool = False,
    baselines: Sequence[str] | None = None,
    folder: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    experts: PathLike | None = None,
    data: PathLike | None = None,
    cache: Cache | None = None,
    quiet: bool = False,
) -> Evaluation:
    """Score a method on a suite, and print its headline and each task beside the leading baselines'.

    Args:
        method: See `Method`. A dict of names and methods scores them all, paired with each other.
        suite: 2, 1, "metaworld", or a `Suite` of your own.
        name: A single method's name in the tables. The default is its `name`, or its class's.
        tasks: Names of the suite's tasks, or tasks of your own. The default is all of the suite's.
        seeds: How many, from seed 0. The default is the suite's number.
        split: "test", or "validation" for tuning.
        targets: Only so many of each seed's, or a list of the targets' numbers.
        episodes: Of each score, in place of the task's own number. The run is then partial, and no scores ship for it.
        M: Sizes of the target in place of each task's own, in its unit. Several give a curve from one pretraining.
        quick: The quick setting for tuning: four validation targets of one seed, whatever `split` is. On suite 2 it
            also leaves out the task `rewired`.
        baselines: Their names. They are run where no scores ship. The default is all whose scores do or, with
            `M`, the best on the suite, the best on these tasks, and the best without sources.
        folder: Where the run and its table of scores are stored. Data, and our baselines' priors and scores, are
            reused from there.
        resume: Also reuse, and add to, what the folder has of your methods, if all that they read is unchanged.
        workers: A number of processes. The default is one call at a time.
        experts: A folder that `mtil experts` wrote, for a task on a family of your own.
        data: A folder that `mtil suite export` wrote, in place of the data that would be made here.
        cache: A `Cache` that the calls of a sweep have in common, so that they make data and shared priors once.
        quiet: Print neither the progress nor the table.

    Raises:
        ValueError: For a bad argument or an exported file that was changed, before anything runs.
        FileNotFoundError: For a variant that has no expert.
        ImportError: For a suite or a baseline whose package is not installed, with the command that installs it.
        RuntimeError: If a method failed, naming each target and seed. The other scores finish first.
    """
    own, found = named_methods(method, name), find_suite(suite)
    part = SuitePart(None if tasks is None else listed(tasks), seeds, split, targets, episodes, M)
    part = part.quick(found) if quick else part
    request = request_for(found, part, own, list(map(str, listed(baselines))), baselines is None, experts, data)
    result = evaluate_request(request, folder, resume, workers, cache, quiet)
    if not quiet:
        print(result)
    return result


def named_methods(method: Any, name: str | None) -> dict[str, Method]:
    several = isinstance(method, Mapping) and not hasattr(method, "adapt")
    if several and (name is not None or not method):
        raise ValueError("a dict of methods needs at least one, and gives their names itself: leave name= out")
    methods = dict(method) if several else {name or method_name(method): method}
    for each in methods.values():
        check_method(each)
    return methods


def evaluate_request(
    request: Request,
    folder: PathLike | None,
    resume: bool,
    workers: int | None,
    cache: Cache | None,
    quiet: bool,
    sections: Sections | None = None,
) -> Evaluation:
    plan, results, _ = run_request(request, folder, resume, workers, cache, quiet)
    store = None if folder is None else Store(Path(folder).resolve())
    reads = frozenset().union(*(each["reads"] for each in results.made_with.values()))
    return Evaluation(
        results, Rebuilder(plan, store, cache, imported_sources(reads)), sections, further_baselines(request)
    )
