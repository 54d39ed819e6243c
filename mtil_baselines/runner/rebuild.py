"""The data, the policy and the episodes behind one score, made again by the very jobs of its plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtil_baselines.benchmark.method import Method
from mtil_baselines.benchmark.protocol import Cell
from mtil_baselines.runner import work
from mtil_baselines.runner.attempts import Attempts
from mtil_baselines.runner.cache import Cache
from mtil_baselines.runner.jobs import Need, call_on_a_copy, finished_result
from mtil_baselines.runner.plan import Plan, Score
from mtil_baselines.runner.snapshot import Snapshot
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
    """It takes what the run's folder and cache have, and keeps in memory what it makes."""

    def __init__(self, plan: Plan, store: Store | None = None, cache: Cache | None = None) -> None:
        self._plan, self._store, self._cache = plan, store, cache
        self._grids = {grid.name: grid for grid in plan.request.grids}
        self._made: dict[str, Any] = {}

    def method(self, name: str) -> Method:
        """The object that was passed, which may have been changed since."""
        return self._plan.request.entries[name].method

    def find(self, grid: str, method: str, cell: Cell) -> Score:
        """A shipped score has no jobs, so they are planned now."""
        plan, request = self._plan, self._plan.request
        if grid in self._grids and method in request.entries and not request.entries[method].own:
            entry = replace(request.entries[method], shipped_as=None, only_if_shipped=False, extra=None)
            to_run = replace(request, grids=[self._grids[grid]], entries={method: entry})
            plan = Plan(to_run, Attempts(of_families=plan.attempts.of_families))
        for score in plan.scores:
            if (score.grid, score.method, score.cell) == (grid, method, cell):
                return score
        raise ValueError(f"this run has no score of {method} on {grid} with seed {cell.seed} and target {cell.target}")

    def data(self, score: Score) -> tuple[list[Demonstrations], Demonstrations]:
        sources = [work.visible(self._result(need)) for need in score.prior.needs]
        return sources, work.visible(self._result(score.data))

    @contextmanager
    def policy(self, score: Score) -> Iterator[Act]:
        """Inside, it acts just as it did when it was scored."""
        self._plan.require_extra(score.method)
        learnt, _ = self._result(Need(score.prior))
        snapshot = self._plan.shared_snapshot(score.method)
        with work.adapted(snapshot, learnt, self._result(score.data), score.cell.seed) as policy:
            yield policy

    def video(self, score: Score, path: Path, episode: int | None, steps: int | None) -> Video:
        """Without an `episode`, it draws the one with the lowest return."""
        grid, target = self._grids[score.grid], score.cell.target
        definition = lookup(grid.env_id)
        video.check_video(definition, path, steps)
        if episode is not None:
            video.checked_episode(episode, grid.episodes)
        seeds = start_seeds(definition, target)[: grid.episodes]
        with self.policy(score) as policy:
            actions, returns = video.episode_actions(definition, target, policy, seeds, grid.view)
        episode = int(np.argmin(returns) if episode is None else episode)
        expert = self._plan.find_expert(definition, target)
        drawn = video.draw_beside_expert(
            definition, target, actions[episode], expert, seeds[episode], path, steps, score.method
        )
        return Video(episode, *drawn, float(returns.mean()))

    def _result(self, need: Need) -> Any:
        job = need.job
        if job.key not in self._made:
            result = finished_result(job, self._store, self._cache)
            if result is None:
                result = call_on_a_copy(Snapshot(job.function), [self._result(each) for each in job.needs])
            self._made[job.key] = result
        return need.part_of(self._made[job.key])
