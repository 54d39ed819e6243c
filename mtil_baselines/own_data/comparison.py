"""Does pretraining help on this data, and which method? Each task in turn is the target, and the others are sources."""

import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from mtil_baselines.benchmark.method import Method, configuration, needs_sources, shared_pretraining
from mtil_baselines.own_data import holdout, quality
from mtil_baselines.own_data.action_spaces import Actions
from mtil_baselines.own_data.cleaning.clean import Cleaning, clean
from mtil_baselines.own_data.naming import Naming, counted, listed
from mtil_baselines.own_data.reading import describe, read_tasks, tell
from mtil_baselines.own_data.settings import find_method, fitting, is_baseline, with_budget
from mtil_baselines.own_data.sources import TaskPer
from mtil_baselines.own_data.task import Task
from mtil_baselines.own_data.training import Pretrained, pretrain, suited_to
from mtil_baselines.own_data.units import warn_of_mixed_units
from mtil_baselines.progress import showing_stages
from mtil_baselines.runner.identity import digest, engine_checksum
from mtil_baselines.runner.jobs import Job, Need
from mtil_baselines.runner.run import run_goals
from mtil_envs.spec.family import check_count
from mtil_envs.storage import PathLike

DEFAULT_METHODS = ("bc-tuned", "mtbc-tuned", "mtbc-shrunk-tuned", "pooled-finetune-tuned")
DEFAULT_TORCH_METHODS = ("parts-ensemble", "chunked")
DEFAULT_EPISODES = (1, 2, 5, 10)
MEAN_ACTION, LAST_ACTION = "mean action", "last action"


def compare(
    data: Sequence[Any],
    methods: Sequence[str | Method] | Mapping[str, str | Method] | None = None,
    *,
    episodes: Sequence[int] = DEFAULT_EPISODES,
    targets: int | None = None,
    actions: Actions = None,
    observation_keys: Sequence[str] = (),
    action_columns: Sequence[str] = (),
    task_per: TaskPer = None,
    keep: Collection[str] = (),
    rate: float | None = None,
    sparse: Sequence[str] = (),
    updates: int | None = None,
    seed: int = 0,
    folder: PathLike | None = None,
    workers: int | None = None,
    cameras: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Each method's error on each task, when it is pretrained on the other tasks and adapted to a few episodes.

    The error is on episodes of the task that no method has seen. With one task alone, a method is pretrained on the
    same few episodes that it is adapted to. The arguments that are not described here are as for `fit`.

    Args:
        data: The tasks, as the sources of `fit`.
        methods: Each as for `fit`. A dict gives them names. The default is four tuned baselines and, if torch is
            installed, `parts-ensemble` and `chunked`.
        episodes: The numbers of episodes to adapt to. A task takes those that leave a fifth of it to measure on.
        targets: How many tasks, evenly spaced, take a turn as the target. The default is all.
        folder: Where the baselines' errors are stored, and reused from while the data and the arguments are the same.
        workers: A number of processes for the baselines. The default is one call at a time. Your own method always runs
            in this process.

    Returns:
        The columns `task`, `method`, `pretrained` (on other tasks), `episodes`, `error` and `median_error`. The last is
        that of the median step, which is the better guide to success; for discrete actions the two are the same. Two
        more methods, "mean action" and "last action", give the errors of those guesses.

    Raises:
        RuntimeError: If a method failed, naming each task. The others finish first.
    """
    methods = _default_methods() if methods is None else methods
    named = _by_name(methods)
    counts = sorted({check_count("episodes", count, minimum=1) for count in episodes})
    if not counts:
        raise ValueError("episodes must list at least one number")
    seed = check_count("seed", seed)
    cleaning = Cleaning(keep, rate)
    tasks = read_tasks(data, actions, Naming.of(observation_keys, action_columns, sparse, cameras), task_per)
    named = {
        name: with_budget(fitting(name, each, tasks[0]), "pretrain_updates", updates) for name, each in named.items()
    }
    with showing_stages():
        tasks = clean(tasks, cleaning)
    describe(tasks)
    warn_of_mixed_units(tasks)
    planner, trainable = _Planner(seed), {task: holdout.trainable(task) for task in tasks}
    turns = []
    for target in _targets(tasks, counts[0], targets):
        sources = [trainable[task] for task in tasks if task is not target]
        for training, measured in splits(target, counts, seed):
            jobs = {
                name: planner.errors(name, method, sources or [training], training, measured, target)
                for name, method in named.items()
            }
            turns.append((target.name, training.episode_count, jobs))
    found = run_goals([job for _, _, jobs in turns for job in jobs.values()], folder, workers)

    rows = []
    for target_name, count, jobs in turns:
        for name, job in jobs.items():
            uses_sources = len(tasks) > 1 and needs_sources(named[name])
            rows.append((target_name, name, uses_sources, count, *found[job]["policy"]))
        guesses = found[job]  # they are the same for every method
        rows.append((target_name, MEAN_ACTION, False, count, *guesses["mean_action"]))
        rows.append((target_name, LAST_ACTION, False, count, *guesses["last_action"]))
    table = pd.DataFrame(rows, columns=["task", "method", "pretrained", "episodes", "error", "median_error"])
    return table.astype({"error": float, "median_error": float})  # a stored NaN is None


class _Planner:
    """Makes the runner's jobs. Baselines that differ in their adaptation alone share one pretraining."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._pretrainings: dict[str, Job] = {}
        self._checksum = cache(Task.checksum)
        self._run = uuid.uuid4().hex

    def errors(
        self, name: str, method: Method, sources: Sequence[Task], training: Task, measured: Task, target: Task
    ) -> Job:
        method, is_ours = suited_to(method, sources), is_baseline(method)
        pretraining = shared_pretraining(method) if is_ours else None
        prior_key = self._key(name, method if pretraining is None else pretraining, sources)
        if prior_key not in self._pretrainings:
            label, call = f"{target.name}, {name}: pretraining", partial(pretrain, method, sources, self._seed)
            self._pretrainings[prior_key] = Job(None, prior_key, label, call, weight=len(sources), local=not is_ours)
        return Job(
            "scores",
            digest(prior_key, self._key(name, method, [training, measured, target])),
            f"{target.name}, {name}: {counted(training.episode_count, 'episode')}",
            partial(_errors, method if is_ours else None, training, measured, target, self._seed),
            (Need(self._pretrainings[prior_key]),),
            local=not is_ours,
        )

    def _key(self, name: str, code: object, tasks: Sequence[Task]) -> str:
        """What a lab's code reads is not recorded here, so no later run reuses its results."""
        identity = configuration(code) or (name, self._run)
        return digest(engine_checksum(), identity, list(map(self._checksum, tasks)), self._seed)


def _errors(
    baseline: Method | None, training: Task, measured: Task, target: Task, seed: int, pretrained: Pretrained
) -> dict[str, list[float]]:
    """The mean and the median error, of the policy and of each guess. A baseline may take another's prior."""
    pretrained = replace(pretrained, method=baseline or pretrained.method)
    taken = quality.actions_taken(pretrained.adapt(training, seed), measured)
    both = [quality.errors(taken, measured, training, target, median=median) for median in (False, True)]
    return {name: [float(getattr(each, name)) for each in both] for name in ("policy", "mean_action", "last_action")}


def _default_methods() -> tuple[str, ...]:
    if find_spec("torch"):
        return DEFAULT_TORCH_METHODS + DEFAULT_METHODS
    left_out = " and ".join(DEFAULT_TORCH_METHODS)
    tell(f'{left_out} are not compared, since they need the torch extra: pip install ".[torch]"')
    return DEFAULT_METHODS


def _by_name(methods: Sequence[str | Method] | Mapping[str, str | Method]) -> dict[str, Method]:
    if isinstance(methods, Mapping):
        found = [(str(name), find_method(method)[1]) for name, method in methods.items()]
    else:
        found = [find_method(method) for method in ([methods] if isinstance(methods, str) else methods)]
    names = [MEAN_ACTION, LAST_ACTION, *(name for name, _ in found)]
    if not found or len(set(names)) < len(names):
        raise ValueError(
            f"methods needs one or more with different names, as a dict gives them; got {listed(names[2:])}"
        )
    return dict(found)


def _targets(tasks: list[Task], fewest_episodes: int, count: int | None) -> list[Task]:
    usable = [task for task in tasks if _most_training_episodes(task) >= fewest_episodes]
    if not usable:
        raise ValueError(
            f"no task has more than {fewest_episodes} episode(s), so none is left to measure on: "
            "mark where episodes end, as with a column called episode"
        )
    if too_small := [task.name for task in tasks if task not in usable]:
        tell(f"With too few episodes to be a target, these are only sources: {listed(too_small)}")
    count = len(usable) if count is None else check_count("targets", count, minimum=1)
    return [usable[index] for index in holdout.evenly_spaced(np.arange(len(usable)), count)]


def _most_training_episodes(task: Task) -> int:
    return task.episode_count - int(task.validation.sum() or max(1, holdout.TARGET_SHARE * task.episode_count))


def splits(target: Task, counts: Sequence[int], seed: int) -> Iterator[tuple[Task, Task]]:
    """For each count that the target allows, that many episodes to adapt to, and always the same ones to measure on."""
    possible = [count for count in counts if count <= _most_training_episodes(target)]
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(~target.validation))
    held = np.flatnonzero(target.validation) if target.validation.any() else np.sort(shuffled[max(possible) :])
    measured = target.select(holdout.evenly_spaced(held, holdout.MOST_MEASURED))
    for count in possible:
        yield target.select(shuffled[:count]), measured
