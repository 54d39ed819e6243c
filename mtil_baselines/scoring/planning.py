"""From the arguments of a call or a command to the request that the runner takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mtil_baselines.benchmark.method import Method
from mtil_baselines.benchmark.protocol import CURVE, PRESETS, Grid, Preset
from mtil_baselines.methods.baseline import needs_torch
from mtil_baselines.methods.catalog import BASELINES, FURTHER_BASELINES, load_method, make_baselines
from mtil_baselines.report.names import OURS, checked_name
from mtil_baselines.runner.export import read_export
from mtil_baselines.runner.plan import Entry, Request
from mtil_baselines.runner.seeding import seeded
from mtil_baselines.suites.catalog import SUITES, suite_scores
from mtil_baselines.suites.suite import CEILING, Suite, SuiteTask, ceiling_grid
from mtil_envs.spec.family import check_count
from mtil_envs.storage import PathLike

Counts = int | Sequence[int] | None

_QUICK_TARGETS = 4
# A walker's demonstrations are the most costly to make, and `miswired` has the same targets as this task.
_NOT_IN_THE_QUICK_SETTING = ("2", "rewired")


def listed(values: Any) -> list[Any]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [] if values is None else [values]


def entries(
    own: Mapping[str, Method], named: Iterable[str], preset: Preset, use_shipped: bool, **settings: Any
) -> dict[str, Entry]:
    """A lab's methods, and those `named` as baselines or as module:Class."""
    named, chosen = list(dict.fromkeys(map(str, named))), {}
    with seeded(0):  # so that every shard makes the same, also of a class that draws its weights as it is made
        loaded = [load_method(name) for name in named if ":" in name]
    for given_name, method in (*own.items(), *loaded):
        if (name := checked_name(given_name)) in chosen:
            raise ValueError(f"two methods are called {name!r}: give one another `name` attribute")
        chosen[name] = Entry(method, own=True)
    for name, method in make_baselines((name.lower() for name in named if ":" not in name), preset, **settings).items():
        chosen[name + OURS if name in chosen else name] = Entry(
            method,
            shipped_as=name if use_shipped else None,
            regrid=ceiling_grid if name == CEILING else None,
            extra="torch" if needs_torch(method) else None,
        )
    return chosen


def further_baselines(request: Request) -> list[str]:
    """Those that stand beside a lab's method unasked, and are not among the leading ones."""
    unasked = {entry.shipped_as for entry in request.entries.values() if entry.only_if_shipped}
    return [name for name in FURTHER_BASELINES if name in unasked]


def on_device(request: Request, device: str | None) -> Request:
    """Move the named baselines in torch to the device. They are then run, since shipped scores are the processor's."""
    if device is None:
        return request
    moved = {
        name: replace(each, method=replace(each.method, device=device))  # type: ignore[type-var]
        for name, each in request.entries.items()
        if needs_torch(each.method) and not each.only_if_shipped
    }
    if not moved:
        raise ValueError("--device is for the baselines in torch, and none is named. Your own method chooses its own")
    return replace(request, entries={**request.entries, **moved})


class SuitePart(NamedTuple):
    """A part of a suite. None is the suite's own."""

    tasks: Sequence[str | SuiteTask] | None
    seeds: int | None
    split: str
    targets: int | Sequence[int] | None  # so many of each seed's, or those with these numbers
    episodes: int | None
    M: Counts = None

    @property
    def named_targets(self) -> list[int] | None:
        if not isinstance(self.targets, Iterable):
            return None
        return [check_count("each of targets", target) for target in self.targets]

    def grids(self, suite: Suite) -> list[Grid]:
        count: Any = self.targets if self.named_targets is None else None
        sizes = None if self.M is None else listed(self.M)
        return suite.grids(self.tasks, self.seeds, self.split, count, self.episodes, sizes)

    def cells(self, grids: Sequence[Grid]) -> set[tuple[str, int, int]] | None:
        """Those of the named targets, as a request takes them."""
        if (named := self.named_targets) is None:
            return None
        cells = {(grid.name, cell.seed, cell.target) for grid in grids for cell in grid.cells(with_sources=False)}
        known = sorted({target for _, _, target in cells})
        if not named or not set(named) <= set(known):
            raise ValueError(
                f"targets must be some of the {self.split} targets of these tasks and seeds, {known}; got {named}"
            )
        return {cell for cell in cells if cell[2] in named}

    def quick(self, suite: Suite) -> "SuitePart":
        """The quick setting, on the validation targets. The tasks, seeds and targets that are named stay."""
        tasks = self.tasks
        if tasks is None:
            tasks = [task for task in suite.tasks if (suite.name, task.name) != _NOT_IN_THE_QUICK_SETTING]
        most_targets = min([_QUICK_TARGETS, *(suite.task(task).target_count("validation") for task in tasks)])
        seeds = 1 if self.seeds is None else self.seeds
        targets = most_targets if self.targets is None else self.targets
        return SuitePart(tasks, seeds, "validation", targets, self.episodes, self.M)


def suite_request(
    suite: Suite,
    grids: Sequence[Grid],
    own: Mapping[str, Method],
    named: Sequence[str],
    all_shipped: bool,
    experts: PathLike | None,
    data: PathLike | None,
) -> Request:
    """Shipped scores stand in for baselines only beside a lab's method. Named alone, a baseline is run."""
    beside_own = bool(own) or any(":" in name for name in named)
    others = [name for name in BASELINES if all_shipped and name not in map(str.lower, named)]
    chosen = entries(own, [*named, *others], PRESETS["standard"], beside_own)
    chosen = {name: replace(each, only_if_shipped=each.shipped_as in others) for name, each in chosen.items()}
    given = read_export(Path(data), grids) if data else None
    request = Request(grids, chosen, suite.experiment, Path(experts) if experts else None, given)
    if suite.name in SUITES:
        return request
    return replace(request, grids=[replace(grid, of_suite=False) for grid in grids], own_suite=suite.record())


def request_for(
    suite: Suite,
    part: SuitePart,
    own: Mapping[str, Method],
    named: Sequence[str],
    with_rivals: bool,
    experts: PathLike | None,
    data: PathLike | None,
) -> Request:
    """The rivals are all baselines whose scores ship. No scores ship at other M, so the best ones are run there."""
    grids = part.grids(suite)
    only = part.cells(grids)
    grids = [grid for grid in grids if only is None or any(task == grid.name for task, _, _ in only)]
    if with_rivals and CURVE in grids[0].variation:
        named, with_rivals = [*named, *_best_baselines(suite, [grid.name for grid in grids])], False
    return replace(suite_request(suite, grids, own, named, with_rivals, experts, data), only=only)


def _best_baselines(suite: Suite, tasks: Sequence[str]) -> list[str]:
    """Of those that can run here: the best on the suite, the best on these tasks, and the best without sources."""
    scores = suite_scores(suite)
    can_run = [name for name, each in BASELINES.items() if find_spec("torch") or not needs_torch(each)]
    scores = scores[scores["method"].isin(can_run) & (scores["method"] != CEILING)]

    def best(rows: pd.DataFrame) -> list[str]:
        means = rows.groupby(["method", "task"])["normalized_return"].mean().clip(0, 1).groupby("method").mean()
        return [means.idxmax()] if len(means) else []

    return [*best(scores), *best(scores[scores["task"].isin(tasks)]), *best(scores[scores["T"] == 0])]
