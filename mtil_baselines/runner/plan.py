"""From grids and methods to units of work, each with a key made of all that determines it."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import mujoco

from mtil_baselines.benchmark.method import Method
from mtil_baselines.benchmark.protocol import MAIN, Cell, Grid
from mtil_baselines.benchmark.reference import shipped_cells
from mtil_baselines.methods.bc import BCMethod
from mtil_baselines.methods.mtbc import MTBCMethod
from mtil_baselines.paper import estimates
from mtil_baselines.runner import work
from mtil_baselines.runner.fingerprint import digest, engine_checksum, fingerprint
from mtil_baselines.runner.store import FORMAT_VERSION, Kind
from mtil_envs.experts.expert import Expert, load_expert
from mtil_envs.experts.manifest import SHIPPED, ExpertFolder
from mtil_envs.registry import lookup
from mtil_envs.spec.definition import Definition

# For progress and for shards: a source task in pretraining takes about as long as this many scores.
_SOURCE_WEIGHT = 3
_LONGEST_SETTINGS = 200


@dataclass(frozen=True, eq=False, slots=True)
class Unit:
    kind: Kind | None  # None is a prior that stays in memory: only a pickle could hold it
    key: str
    label: str
    function: Callable[..., Any]  # takes the results of `needs`
    needs: tuple[tuple["Unit", int | None], ...] = ()  # a data set comes with the size to cut it to
    weight: int = 1


@dataclass(frozen=True, slots=True)
class Score:
    """A row of the table, and the units that fill it."""

    env_id: str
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
    methods: Mapping[str, Method]
    experts: Path | None
    identities: Mapping[str, str]  # of each method, and of each id's experts
    scores: list[Score] = field(repr=False)  # in the order of work
    borrowed: list[list[Any]] = field(repr=False)  # shipped scores, in the form of the record

    def goals(self, shard: tuple[int, int] = (0, 1)) -> list[Unit]:
        """The units that end in the table. Shard i of n is a stretch of each id, so it needs little other data."""
        index, count = shard
        goals: dict[Unit | None, None] = {}
        for turn, grid in enumerate(self.grids):
            blocks: dict[Unit, list[Score]] = defaultdict(list)
            for score in self.scores:
                if score.env_id == grid.env_id:
                    blocks[score.prior].append(score)
            total, before = sum(prior.weight + len(scores) for prior, scores in blocks.items()), 0
            for prior, scores in blocks.items():
                if (before * count // total + turn) % count == index:
                    goals |= dict.fromkeys(unit for score in scores for unit in (score.estimates, score.unit))
                before += prior.weight + len(scores)
        return [unit for unit in goals if unit is not None]

    def record(self) -> dict[str, Any]:
        """The plan as it is stored. It is all that reading the results needs."""
        return {
            "experiment": self.experiment,
            "engine": engine_checksum(),
            "grids": [asdict(grid) | {"experts": self.identities[grid.env_id]} for grid in self.grids],
            "methods": {
                name: {"settings": _settings(method), "fingerprint": self.identities[name]}
                for name, method in self.methods.items()
            },
            "scores": [
                [s.env_id, s.method, *vars(s.cell).values(), s.unit.key, s.estimates and s.estimates.key]
                for s in self.scores
            ]
            + self.borrowed,
        }


def make_plan(
    grids: Sequence[Grid],
    methods: Mapping[str, Method],
    experiment: str = MAIN,
    experts: Path | None = None,
    borrow: Collection[str] = (),
    own_estimates: Mapping[str, estimates.Estimate] | None = None,
) -> Plan:
    """A missing expert stops this, so nothing has run by then. The baselines in `borrow` run only if not shipped."""
    identities = {name: fingerprint(method) for name, method in methods.items()}
    scores, borrowed = [], []
    for grid in grids:
        to_run = dict(methods)
        for name in borrow if experts is None else ():
            if shipped := shipped_cells(grid, experiment, name, _settings(methods[name])):
                borrowed += [
                    [grid.env_id, name, *vars(cell).values(), values, None] for cell, values in shipped.items()
                ]
                del to_run[name]
        planner = _GridPlanner(grid, to_run, dict(identities), experts)
        scores += planner.scores(own_estimates or {})
        identities[grid.env_id] = planner.experts_identity()
    return Plan(experiment, grids, methods, experts, identities, scores, borrowed)


def own_or_shipped_expert(definition: Definition, folder: Path | None, variant: int) -> Expert:
    """A folder that has experts of the id takes the shipped ones for the variants that it lacks."""
    own = ExpertFolder(definition, folder or SHIPPED).records()
    shipped = own and variant not in own and variant in ExpertFolder(definition).records()
    return load_expert(definition.id, variant, folder=None if shipped else folder)


def _settings(method: Method) -> str:
    text = type(method).__name__ if type(method).__repr__ is object.__repr__ else repr(method)
    return " ".join(re.sub(r" at 0x\w+", "", text).split())[:_LONGEST_SETTINGS]


class _GridPlanner:
    def __init__(
        self, grid: Grid, methods: Mapping[str, Method], identities: Mapping[str, str], experts: Path | None
    ) -> None:
        self._grid, self._methods, self._identities = grid, methods, identities
        self._definition = lookup(grid.env_id)
        self._expert = cache(partial(own_or_shipped_expert, self._definition, experts))
        self._records = (
            ExpertFolder(self._definition).records() | ExpertFolder(self._definition, experts or SHIPPED).records()
        )
        self._world = digest(
            FORMAT_VERSION, engine_checksum(), mujoco.__version__, grid.env_id, fingerprint(self._definition.family)
        )
        self._sealed = {name: work.Sealed(method) for name, method in methods.items()}
        self._shared = {
            name: (fingerprint(pretraining), work.Sealed(pretraining))
            for name, method in methods.items()
            if (pretraining := getattr(method, "shared_pretraining", None))
        }
        self._units: dict[str, Unit] = {}
        cells = [(n, c) for n, method in methods.items() for c in grid.cells(not isinstance(method, BCMethod))]
        # Within a seed the largest prior goes first, so that no worker is left alone with it at the end.
        self._cells = sorted(cells, key=lambda each: (each[1].seed, -each[1].source_count, each[1]))
        self._largest: dict[tuple[int, int], int] = defaultdict(int)
        for _, cell in cells:
            sources = [((variant, 1), cell.source_size) for variant in grid.sources(cell)]
            for data, size in [*sources, ((cell.target, cell.stride), cell.target_size)]:
                self._largest[data] = max(self._largest[data], size)

    def experts_identity(self) -> str:
        return digest(self._world, sorted(record.sha256 for record in self._records.values()))

    def scores(self, own_estimates: Mapping[str, estimates.Estimate]) -> list[Score]:
        scores = [Score(self._grid.env_id, name, cell, self._score(name, cell), None) for name, cell in self._cells]
        by_prior: dict[Unit, list[Cell]] = defaultdict(list)
        for score in scores:
            if type(self._methods[score.method]) is MTBCMethod and score.cell.stride == 1:
                by_prior[score.prior].append(score.cell)
        units = {prior: self._estimates(prior, cells, own_estimates) for prior, cells in by_prior.items()}
        return [
            replace(score, estimates=units.get(score.prior))
            if type(self._methods[score.method]) is MTBCMethod
            else score
            for score in scores
        ]

    def _data_identity(self, variants: Iterable[int]) -> list[tuple[int, str]]:
        for variant in variants:
            self._expert(variant)
        return [(variant, self._records[variant].sha256) for variant in variants]

    def _data(self, variant: int, seed: int, stride: int = 1) -> Unit:
        """The largest set that the grid needs, in whole episodes. The others are prefixes of it."""
        per_episode = self._definition.family.horizon // stride
        size = math.ceil(self._largest[variant, stride] / per_episode) * per_episode
        key = digest("data", self._world, self._data_identity([variant]), seed, size, stride)
        if key not in self._units:
            function = partial(work.data_set, self._definition, variant, self._expert(variant), size, seed, stride)
            label = f"{self._definition.name}: data of variant {variant}, seed {seed}"
            self._units[key] = Unit("data", key, label, function)
        return self._units[key]

    def _prior(self, name: str, cell: Cell) -> Unit:
        sources = self._grid.sources(cell)
        identity, sealed = self._shared.get(name, (self._identities[name], self._sealed[name]))
        key = digest("prior", self._world, identity, self._data_identity(sources), cell.source_size, cell.seed)
        if key not in self._units:
            shared = name in self._shared
            self._units[key] = Unit(
                "encoders" if shared else None,
                key,
                f"{self._setting(name, cell)}: pretraining, seed {cell.seed}",
                partial(work.shared_prior if shared else work.own_prior, sealed, cell.seed),
                tuple((self._data(variant, cell.seed), cell.source_size) for variant in sources),
                _SOURCE_WEIGHT * len(sources),
            )
        return self._units[key]

    def _score(self, name: str, cell: Cell) -> Unit:
        prior, target, episodes = self._prior(name, cell), cell.target, self._grid.episodes
        data = self._data_identity([target]), cell.target_size, cell.stride
        key = digest("score", prior.key, self._identities[name], data, episodes)
        arguments = self._definition, target, self._expert(target), self._sealed[name], cell.seed, episodes
        unit = Unit(
            "scores",
            key,
            f"{self._setting(name, cell)}, M = {cell.target_size}: target {target}, seed {cell.seed}",
            partial(work.score, *arguments),
            ((prior, None), (self._data(target, cell.seed, cell.stride), cell.target_size)),
        )
        return self._units.setdefault(key, unit)

    def _estimates(self, prior: Unit, cells: Sequence[Cell], own: Mapping[str, estimates.Estimate]) -> Unit:
        seed, targets = cells[0].seed, sorted({(cell.target, cell.target_size) for cell in cells})
        variants = [*self._grid.sources(cells[0]), *(target for target, _ in targets)]
        experts = {variant: self._expert(variant) for variant in variants}
        code = estimates.code_checksum(), {name: fingerprint(function) for name, function in own.items()}
        return Unit(
            "estimates",
            digest("estimates", prior.key, code, self._data_identity(variants), targets),
            prior.label.replace(": pretraining", ": estimates"),
            partial(estimates.estimates, self._definition, experts, variants, work.Sealed(own)),
            ((prior, None), *prior.needs, *((self._data(target, seed), size) for target, size in targets)),
        )

    def _setting(self, name: str, cell: Cell) -> str:
        return f"{self._definition.name}, {name}, T = {cell.source_count}, N = {cell.source_size}"
