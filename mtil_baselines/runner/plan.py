"""From grids and methods to units of work, each with a key made of all that determines it.

A lab's code cannot be part of a key. A unit that depends on some ends its key in a tag for each owner of that code.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from mtil_baselines import extras
from mtil_baselines.benchmark import suite
from mtil_baselines.benchmark.method import Method, configuration, needs_sources, settings, shared_pretraining
from mtil_baselines.benchmark.protocol import MAIN, Cell, Grid
from mtil_baselines.benchmark.reference import shipped_cells
from mtil_baselines.runner import work
from mtil_baselines.runner.experts import Experts
from mtil_baselines.runner.identity import digest, engine_checksum
from mtil_baselines.runner.isolation import Sealed
from mtil_baselines.runner.store import Kind
from mtil_envs.data.demos import load_demonstrations
from mtil_envs.registry import OWN_DEFINITIONS, lookup

# For progress and for shards: a source task in pretraining takes about as long as this many scores.
_SOURCE_WEIGHT = 3
_MOST_SOURCES_WEIGHED = 16

GivenData = Mapping[tuple[str, int, int], tuple[Path, str]]  # by task, seed and variant: a file and its SHA-256


@dataclass(frozen=True)
class Entry:
    """A method in a plan."""

    method: Method
    own: bool = False  # a lab's, and so the subject of a leaderboard
    shipped_as: str | None = None  # a baseline whose shipped scores may stand in for it
    measure: Callable[..., dict[str, float]] | None = None  # more columns, of (definition, target, expert, policy)
    estimates: Callable[..., Any] | None = None  # more columns, of a stored pretraining, by `store.place`
    own_estimate: str | None = None  # the name of a lab's among those
    only_if_shipped: bool = False
    regrid: Callable[[Grid], Grid] | None = None  # for a yardstick that is given other data than the methods
    extra: str | None = None  # of the package, without which it cannot run

    @property
    def identity(self) -> str:
        """Folders merge if this agrees."""
        return digest(configuration(self.method) or type(self.method).__qualname__)


@dataclass(frozen=True, eq=False, slots=True)
class Unit:
    kind: Kind | None  # None is a prior that stays in memory: only a pickle could hold it
    key: str
    label: str
    function: Callable[..., Any]  # takes the results of `needs`
    needs: tuple[tuple["Unit", int | None], ...] = ()  # a data set comes with the size to cut it to
    weight: int = 1
    local: bool = False  # it reads a file, which workers may not see


@dataclass(frozen=True, slots=True)
class Score:
    """A row of the table, and the units that fill it."""

    grid: str  # its name
    method: str
    cell: Cell
    unit: Unit
    estimates: Unit | None

    @property
    def prior(self) -> Unit:
        return self.unit.needs[0][0]


@dataclass(frozen=True)
class Plan:
    experiment: str
    grids: Sequence[Grid]
    entries: Mapping[str, Entry]
    experts: Path | None
    worlds: dict[str, str] = field(default_factory=dict)  # of each grid: a checksum of our code and its experts
    owners: dict[str, str] = field(default_factory=dict)  # by the start of its tags, each lab's code in words
    scores: list[Score] = field(default_factory=list, repr=False)  # in the order of work
    borrowed: list[list[Any]] = field(default_factory=list, repr=False)  # shipped scores, in the form of the record

    def goals(self, shard: tuple[int, int] = (0, 1)) -> list[Unit]:
        """The units that end in the table. Shard i of n is a stretch of each id, so it needs little other data."""
        index, count = shard
        goals: dict[Unit | None, None] = {}
        for turn, grid in enumerate(self.grids):
            blocks: dict[Unit, list[Score]] = defaultdict(list)
            for score in self.scores:
                if score.grid == grid.name:
                    blocks[score.prior].append(score)
            total, before = sum(prior.weight + len(scores) for prior, scores in blocks.items()), 0
            for prior, scores in blocks.items():
                if (before * count // total + turn) % count == index:
                    goals |= dict.fromkeys(unit for score in scores for unit in (score.estimates, score.unit))
                before += prior.weight + len(scores)
        return [unit for unit in goals if unit is not None]

    def record(self) -> dict[str, Any]:
        """The plan as it is stored. It is all that reading the results needs."""
        scores = [
            [s.grid, s.method, *vars(s.cell).values(), s.unit.key, s.estimates and s.estimates.key] for s in self.scores
        ]
        return {
            "experiment": self.experiment,
            "engine": engine_checksum(),
            "grids": [self._recorded(grid) for grid in self.grids],
            "methods": {
                name: {"settings": settings(entry.method), "fingerprint": entry.identity, "own": entry.own}
                for name, entry in self.entries.items()
            },
            "scores": scores + self.borrowed,
        }

    def _recorded(self, grid: Grid) -> dict[str, Any]:
        further = {"experts": self.worlds[grid.name], "block": lookup(grid.env_id).body()[0].family.name}
        return asdict(grid) | further | ({"row": grid.row() | {"suite": suite.VERSION}} if grid.task else {})


def make_plan(
    grids: Sequence[Grid],
    entries: Mapping[str, Entry],
    experiment: str = MAIN,
    experts: Path | None = None,
    data: GivenData | None = None,
) -> Plan:
    """A missing expert or extra stops this, so nothing has run by then."""
    plan, units = Plan(experiment, grids, entries, experts), dict[str, Unit]()
    experts_of = cache(lambda env_id: Experts(lookup(env_id), experts))
    for grid in grids:
        of_grid = experts_of(grid.source_env_id), experts_of(grid.env_id)
        plan.worlds[grid.name] = digest([each.checksum for each in of_grid])
        to_run: dict[Grid, dict[str, Entry]] = defaultdict(dict)
        for name, entry in entries.items():
            its_grid = entry.regrid(grid) if entry.regrid else grid
            borrow = entry.shipped_as if experts is None else None
            if borrow and (shipped := shipped_cells(its_grid, experiment, borrow, entry.method)):
                plan.borrowed.extend([grid.name, name, *vars(c).values(), row, None] for c, row in shipped.items())
            elif not entry.only_if_shipped:
                if entry.extra:
                    extras.require(entry.extra, name)
                to_run[its_grid][name] = entry
        for each, its in to_run.items():
            plan.scores.extend(_GridPlanner(plan, each, its, *of_grid, units, data if each is grid else None).scores())
    return plan


def tag(owner_start: str, grid: str) -> str:
    return owner_start + digest(grid)[:4]


class _GridPlanner:
    """`units` is shared by a plan's grids, which may have data and scores in common."""

    def __init__(
        self,
        plan: Plan,
        grid: Grid,
        entries: Mapping[str, Entry],
        sources: Experts,
        targets: Experts,
        units: dict[str, Unit],
        given: GivenData | None,
    ) -> None:
        self._plan, self._grid, self._entries, self._units, self._given = plan, grid, entries, units, given
        self._sources, self._targets, self._definition = sources, targets, targets.definition
        own = dict.fromkeys(
            each.definition.name for each in (sources, targets) if each.definition.id in OWN_DEFINITIONS
        )
        self._family_tag = "".join(self._tag(f"the family {name}") for name in own)
        self._code = cache(self._code_of)
        cells = [(name, cell) for name, entry in entries.items() for cell in grid.cells(needs_sources(entry.method))]
        # Within a seed the largest prior goes first, so that no worker is left alone with it at the end.
        self._cells = sorted(cells, key=lambda each: (each[1].seed, -each[1].source_count, each[1]))
        self._largest: dict[tuple[int, int], int] = defaultdict(int)
        for _, cell in cells:
            of_sources = [((variant, 1), cell.source_size) for variant in grid.sources(cell)]
            for data, size in [*of_sources, ((cell.target, cell.stride), cell.target_size)]:
                self._largest[data] = max(self._largest[data], size)

    def scores(self) -> list[Score]:
        scores = [Score(self._grid.name, name, cell, self._score(name, cell), None) for name, cell in self._cells]
        groups: dict[tuple[str, Unit], list[Cell]] = defaultdict(list)
        for score in scores:
            if self._entries[score.method].estimates and score.cell.stride == 1:
                groups[score.method, score.prior].append(score.cell)
        units = {group: self._estimates(*group, cells) for group, cells in groups.items()}
        return [replace(score, estimates=units.get((score.method, score.prior))) for score in scores]

    def _tag(self, owner: str, *details: str) -> str:
        start = "-" + digest(owner, *details)[:8]
        self._plan.owners[start] = owner
        return tag(start, self._grid.name)

    def _code_of(self, name: str, pretraining: bool) -> tuple[Sealed, Any, str]:
        """The method or its shared pretraining, what is known of it, and its tag if that is not all."""
        method = self._entries[name].method
        code = (pretraining and shared_pretraining(method)) or method
        known = configuration(code)
        return Sealed(code), known or settings(method), "" if known else self._tag(name, type(method).__qualname__)

    def _key(self, *parts: object, tag: str = "") -> str:
        return digest(self._targets.world, *parts) + self._family_tag + tag

    def _experts(self, variant: int) -> Experts:
        return self._targets if variant in self._grid.targets else self._sources

    def _data_identity(self, variants: Iterable[int], seed: int) -> list[Any]:
        grid, given = self._grid, self._given
        return [
            (self._experts(variant).identity(variant), grid.demonstrator, given and given[grid.name, seed, variant][1])
            for variant in variants
        ]

    def _data(self, variant: int, seed: int, stride: int = 1) -> Unit:
        """The largest set that the grid needs, in whole episodes. The others are prefixes of it."""
        experts, grid = self._experts(variant), self._grid
        per_episode = experts.definition.family.horizon // stride
        size = math.ceil(self._largest[variant, stride] / per_episode) * per_episode
        key = self._key("data", self._data_identity([variant], seed), seed, size, stride)
        if key not in self._units:
            label = f"{experts.definition.name}: data of variant {variant}, seed {seed}"
            if self._given:
                function = partial(load_demonstrations, self._given[grid.name, seed, variant][0])
            else:
                made_by = experts.definition, variant, experts[variant], grid.demonstrator
                function = partial(work.data_set, *made_by, size, seed, stride)
            self._units[key] = Unit("data", key, label, function, local=bool(self._given))
        return self._units[key]

    def _prior(self, name: str, cell: Cell) -> Unit:
        sources, (sealed, known, tag) = self._grid.sources(cell), self._code(name, True)
        key = self._key("prior", known, self._data_identity(sources, cell.seed), cell.source_size, cell.seed, tag=tag)
        if key not in self._units:
            shared = shared_pretraining(self._entries[name].method) is not None
            self._units[key] = Unit(
                "encoders" if shared else None,
                key,
                f"{self._setting(name, cell)}: pretraining, seed {cell.seed}",
                partial(work.shared_prior if shared else work.own_prior, sealed, cell.seed),
                tuple((self._data(variant, cell.seed), cell.source_size) for variant in sources),
                _SOURCE_WEIGHT * min(len(sources), _MOST_SOURCES_WEIGHED),
            )
        return self._units[key]

    def _score(self, name: str, cell: Cell) -> Unit:
        prior, target, episodes = self._prior(name, cell), cell.target, self._grid.episodes
        sealed, known, tag = self._code(name, False)
        data = self._data_identity([target], cell.seed), cell.target_size, cell.stride
        key = self._key("score", prior.key, known, data, episodes, tag=tag)
        arguments = self._definition, target, self._targets[target], sealed, cell.seed, episodes
        unit = Unit(
            "scores",
            key,
            f"{self._setting(name, cell)}, M = {cell.target_size}: target {target}, seed {cell.seed}",
            partial(work.score, *arguments, self._entries[name].measure),
            ((prior, None), (self._data(target, cell.seed, cell.stride), cell.target_size)),
        )
        return self._units.setdefault(key, unit)

    def _estimates(self, name: str, prior: Unit, cells: Sequence[Cell]) -> Unit:
        seed, targets = cells[0].seed, sorted({(cell.target, cell.target_size) for cell in cells})
        variants, entry = [*self._grid.sources(cells[0]), *(target for target, _ in targets)], self._entries[name]
        assert entry.estimates
        experts = {variant: self._experts(variant)[variant] for variant in variants}
        tag = self._tag(f"the estimate {entry.own_estimate}") if entry.own_estimate is not None else ""
        unit = Unit(
            "estimates",
            self._key("estimates", prior.key, self._data_identity(variants, seed), targets, tag=tag),
            prior.label.replace(": pretraining", ": estimates"),
            partial(entry.estimates, self._definition, experts, variants, seed),
            ((prior, None), *prior.needs, *((self._data(target, seed), size) for target, size in targets)),
        )
        return self._units.setdefault(unit.key, unit)

    def _setting(self, name: str, cell: Cell) -> str:
        return f"{self._grid.task or self._definition.name}, {name}, T = {cell.source_count}, N = {cell.source_size}"
