"""What a plan will take, from timing a few short fits and episodes of each id on this machine."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from mtil_baselines.benchmark.protocol import Grid
from mtil_baselines.runner import work
from mtil_baselines.runner.jobs import Job
from mtil_baselines.runner.plan import Plan
from mtil_envs.data.demos import Demonstrations, collect
from mtil_envs.registry import lookup

_PROBE_UPDATES = 500
_PROBE_TASKS = 2
_ADAPTING_BUDGETS = ("updates", "finetune_updates")
_USUAL_BUDGETS = {"pretrain_updates": 6000, "updates": 400}


def forecast(plan: Plan, jobs: Sequence[Job]) -> pd.DataFrame:
    """A row per id: its jobs still to run, and their core-minutes. A lab's training is not timed."""
    to_run = set(jobs)
    rows = [_forecast(plan, grid, to_run) for grid in plan.request.grids]
    columns = ["env", "planned scores", "data", "encoders", "scores", "core-minutes"]
    return pd.DataFrame(rows, columns=columns).fillna(0).astype(dict.fromkeys(columns[1:-1], int))


def _forecast(plan: Plan, grid: Grid, to_run: set[Job]) -> dict[str, Any]:
    scores = [score for score in plan.scores if score.grid == grid.name]
    probe = _Probe(plan, grid)
    seconds: dict[Job, float] = {}
    for score in scores:
        if not {score.job, score.prior} & to_run:
            continue
        entry = plan.request.entries[score.method]
        per_source, per_target = (0.0, 0.0) if entry.own else probe.fits(score.method)
        seconds[score.job] = per_target + grid.episodes * probe.episode
        method: Any = entry.method
        seconds[score.prior] = per_source * method.counted_sources(score.cell.source_count) if per_source else 0.0
        for need in (*score.prior.needs, score.data):
            size = (need.size or 0) * (score.cell.stride if need is score.data else 1)
            episodes = size if grid.unit == "episodes" else max(1, size / probe.episode_steps)
            seconds[need.job] = max(seconds.get(need.job, 0), probe.episode * episodes)
    left = seconds.keys() & to_run
    counts = Counter(str(job.kind) for job in left)
    return {
        "env": grid.name,
        "planned scores": len(scores),
        **counts,
        "core-minutes": sum(seconds[job] for job in left) / 60,
    }


def _seconds(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def _shortened(method: Any, names: Sequence[str], most: int = _PROBE_UPDATES) -> tuple[Any, float]:
    """The method with those of these budgets that it has cut by one factor, and the factor.

    A budget that the method would choose from the data is taken to be the usual one.
    """
    factor = max([most, *_budgets(method, names).values()]) / most
    return _cut(method, names, factor), factor


def _budgets(method: Any, names: Sequence[str]) -> dict[str, int]:
    return {name: getattr(method, name) or _USUAL_BUDGETS[name] for name in names if hasattr(method, name)}


def _cut(method: Any, names: Sequence[str], factor: float) -> Any:
    """A method that it wraps is cut too."""
    changes: dict[str, Any] = {name: math.ceil(budget / factor) for name, budget in _budgets(method, names).items()}
    if hasattr(method, "method"):
        changes["method"] = _cut(method.method, names, factor)
    return replace(method, **changes)


class _Probe:
    def __init__(self, plan: Plan, grid: Grid) -> None:
        definition, target = lookup(grid.env_id), grid.target_pool[0]
        expert = plan.find_expert(definition, target)
        collecting = partial(collect, definition, target, expert, grid.episodes, 0, unit="episodes", view=grid.view)
        seconds, data = _seconds(collecting)
        self.episode = seconds / grid.episodes
        self.episode_steps = len(data) / grid.episodes
        self._data: Demonstrations = work.visible(data.first(min(len(data), definition.dataset_size)))
        self._entries = plan.request.entries
        self._fits: dict[str, tuple[float, float]] = {}

    def fits(self, name: str) -> tuple[float, float]:
        """Seconds of pretraining for each source, and of adapting to one target."""
        if name not in self._fits:
            short, pretraining_factor = _shortened(self._entries[name].method, ["pretrain_updates"])
            short, adapting_factor = _shortened(short, _ADAPTING_BUDGETS)
            sources = [self._data] * _PROBE_TASKS
            short.adapt(short.pretrain(sources, 0), self._data, 0)  # compiles
            pretraining, prior = _seconds(partial(short.pretrain, sources, 0))
            adapting, _ = _seconds(partial(short.adapt, prior, self._data, 0))
            least = _shortened(short, _ADAPTING_BUDGETS, 1)[0]
            without_updates, _ = _seconds(partial(least.adapt, prior, self._data, 0))
            fixed = min(adapting, without_updates)  # such as solving a head
            self._fits[name] = (
                pretraining / short.counted_sources(_PROBE_TASKS) * pretraining_factor,
                fixed + (adapting - fixed) * adapting_factor,
            )
        return self._fits[name]
