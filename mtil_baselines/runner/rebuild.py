"""The data, the policy and the episodes behind one score, made again by the very jobs of its plan."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtil_baselines.benchmark.method import Method
from mtil_baselines.benchmark.protocol import Cell
from mtil_baselines.runner import work
from mtil_baselines.runner.attempts import Attempts
from mtil_baselines.runner.cache import Cache
from mtil_baselines.runner.jobs import Job, Need, call_ours, finished_result
from mtil_baselines.runner.lab.isolation import Isolation, Kept, has_kept
from mtil_baselines.runner.lab.modules import Source
from mtil_baselines.runner.lab.snapshot import Snapshot, import_from
from mtil_baselines.runner.plan import Plan, Score
from mtil_baselines.runner.store import Store
from mtil_envs.data import video
from mtil_envs.data.demos import Demonstrations
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import start_seeds
from mtil_envs.spec.definition import Act


class Video(NamedTuple):
    episode: int
    policy_return: float  # this and the expert's are over the steps that are drawn
    expert_return: float
    mean_return: float  # of all the score's episodes


class Rebuilder:
    """It takes what the run's folder and cache have, and keeps what it makes. `sources` were imported by its calls."""

    def __init__(
        self,
        plan: Plan,
        store: Store | None = None,
        cache: Cache | None = None,
        sources: Mapping[str, Source] | None = None,
    ) -> None:
        self._plan, self._store, self._cache, self._sources = plan, store, cache, sources or {}
        self._grids = {grid.name: grid for grid in plan.request.grids}
        self._made: dict[str, Any] = {}
        self._isolation: Isolation | None = None

    def method(self, name: str) -> Method:
        """The object that was passed, which may have been changed since."""
        return self._plan.request.entries[name].method

    def find(self, grid: str, method: str, cell: Cell) -> Score:
        """A shipped score has no jobs, so they are planned now."""
        request, scores = self._plan.request, self._plan.scores
        is_planned = any((score.grid, score.method) == (grid, method) for score in scores)
        if grid in self._grids and method in request.entries and not is_planned:
            entry = replace(request.entries[method], shipped_as=None, only_if_shipped=False, extra=None)
            scores = Plan(replace(request, grids=[self._grids[grid]], entries={method: entry}), Attempts()).scores
        for score in scores:
            if (score.grid, score.method, score.cell) == (grid, method, cell):
                return score
        raise ValueError(f"this run has no score of {method} on {grid} with seed {cell.seed} and target {cell.target}")

    def data(self, score: Score) -> tuple[list[Demonstrations], Demonstrations]:
        sources = [work.visible(self._result(need)) for need in score.prior.needs]
        return sources, work.visible(self._result(score.data))

    def policy(self, score: Score, scored_return: float) -> Act:
        packed = self._replay(score, scored_return).policy
        if isinstance(packed, str):
            raise ValueError(f"this policy cannot leave the process that made it: {packed}. A video needs no copy")
        return work.unpack_policy(packed, self._plan.codes[score.method].value)

    def video(
        self, score: Score, scored_return: float | None, path: Path, episode: int | None, steps: int | None
    ) -> Video:
        """Without an `episode`, it draws the one with the lowest return."""
        grid, target = self._grids[score.grid], score.cell.target
        definition = lookup(grid.env_id)
        video.check_video(definition, path, steps)
        if episode is not None:
            video.checked_episode(episode, grid.episodes)
        _, returns, actions = self._replay(score, scored_return)
        episode = int(np.argmin(returns) if episode is None else episode)
        seed, expert = start_seeds(definition, target)[episode], self._plan.find_expert(definition, target)
        drawn = video.draw_beside_expert(definition, target, actions[episode], expert, seed, path, steps, score.method)
        return Video(episode, *drawn, float(returns.mean()))

    def _replay(self, score: Score, scored_return: float | None) -> work.Replay:
        """It warns unless the policy earns what was scored."""
        self._plan.require_extra(score.method)
        assert isinstance(score.job.function, partial)
        scoring, target, seed, *_ = score.job.function.args
        inputs = self._result(Need(score.prior)), self._result(score.data)
        replay: work.Replay = self._call(score.job, partial(work.replay, scoring, target, seed, *inputs))
        earned = replay.returns.mean()
        # Shipped scores have five digits.
        if scored_return is not None and not math.isclose(earned, scored_return, rel_tol=1e-4, abs_tol=1e-9):
            warnings.warn(
                f"{score.method} does not repeat here: its mean return is {earned:.5g}, and the score has "
                f"{scored_return:.5g}. So this is not the very policy that was scored",
                stacklevel=4,
            )
        return replay

    def _result(self, need: Need) -> Any:
        job = need.job
        if job.key not in self._made:
            result = finished_result(job, self._store, self._cache)
            if result is None:
                result = self._call(job, partial(job.function, *(self._result(each) for each in job.needs)))
            if _is_kept(result):  # each has a process, so only the last stays
                self._made = {key: each for key, each in self._made.items() if not _is_kept(each)}
            self._made[job.key] = result
        return need.part_of(self._made[job.key])

    def _call(self, job: Job, call: Callable[[], Any]) -> Any:
        if not job.is_labs:
            return call_ours(call).value
        snapshots = self._plan.attempts.snapshots
        if self._isolation is None:
            self._isolation = Isolation(snapshots)
        assert isinstance(job.function, partial)
        taken = [each for argument in job.function.args for each in _snapshots_in(argument)]
        return self._isolation.submit(partial(_as_it_was, taken, self._sources, call)).result().value


def _is_kept(result: Any) -> bool:
    return isinstance(result, tuple) and any(isinstance(part, Kept) for part in result)


def _snapshots_in(argument: Any) -> list[Snapshot]:
    parts = argument if isinstance(argument, work.Scoring) else [argument]
    return [part for part in parts if isinstance(part, Snapshot)]


def _as_it_was(snapshots: Sequence[Snapshot], sources: Mapping[str, Source], call: Callable[[], Any]) -> Any:
    """A process that has kept a prior has gone back already, and has changed since by pretraining."""
    if not has_kept():
        import_from(sources, in_place_of_loaded=True)
        for snapshot in snapshots:
            snapshot.go_back()
    return call()
