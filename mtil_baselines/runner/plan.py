"""From grids and methods to jobs, each with a key made of all that determines its result."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from mtil_baselines import extras
from mtil_baselines.benchmark.method import (
    Method,
    check_obs_type,
    device,
    needs_sources,
    pretraining_to_share,
    setting_values,
    settings,
)
from mtil_baselines.benchmark.protocol import MAIN, Cell, Grid
from mtil_baselines.benchmark.reference import shipped_cells
from mtil_baselines.runner import work
from mtil_baselines.runner.attempts import Attempts, Code, Shard
from mtil_baselines.runner.identity import digest, engine_checksum
from mtil_baselines.runner.jobs import Job, Need
from mtil_envs.data.demos import load_demonstrations
from mtil_envs.experts.expert import find_expert
from mtil_envs.experts.manifest import SHIPPED, ExpertFolder
from mtil_envs.registry import OWN_DEFINITIONS, lookup
from mtil_envs.spec.definition import Definition

# A source in pretraining takes about as long as this many scores.
_SOURCE_WEIGHT = 3
_MOST_SOURCES_WEIGHED = 16

Role = Literal["source", "target"]
GivenData = Mapping[
    tuple[str, int, Role, int], tuple[Path, str]
]  # by task, seed, role and variant: a file and its SHA-256


@dataclass(frozen=True)
class Entry:
    """A method in a run."""

    method: Method
    own: bool = False  # a lab's, and so the subject of a leaderboard
    shipped_as: str | None = None  # a baseline whose shipped scores may stand in for it
    only_if_shipped: bool = False
    regrid: Callable[[Grid], Grid] | None = None  # for a yardstick that is given other data than the methods
    extra: str | None = None  # of the package, without which it cannot run
    measure: Callable[..., dict[str, float]] | None = None  # more columns, from (definition, target, expert, policy)
    estimates: Callable[..., Any] | None = None  # more columns, from a shared pretraining, for all its targets at once
    own_estimates: Mapping[str, Callable[..., float]] = field(default_factory=dict)  # a lab's, for `estimates` to call
    seed_offset: int = 0  # added to the seed that the method gets, and not to that of its data


@dataclass(frozen=True)
class Request:
    """What a run is asked to compute."""

    grids: Sequence[Grid]
    entries: Mapping[str, Entry]
    experiment: str = MAIN
    experts: Path | None = None
    data: GivenData | None = None
    own_suite: Mapping[str, Any] | None = None  # the record of a lab's suite
    only: Collection[tuple[str, int, int]] | None = None  # each a grid's name, a seed and a target; None is all

    def has(self, grid: Grid, cell: Cell) -> bool:
        return self.only is None or (grid.name, cell.seed, cell.target) in self.only


@dataclass(frozen=True, slots=True)
class Score:
    """A row of the table, and the jobs that fill it."""

    grid: str  # its name
    method: str
    cell: Cell
    job: Job
    estimates: Job | None

    @property
    def prior(self) -> Job:
        return self.job.needs[0].job

    @property
    def data(self) -> Need:
        """The target's."""
        return self.job.needs[1]


class Plan:
    """The jobs of a request. A missing expert or extra stops the planning, so nothing has run by then."""

    def __init__(self, request: Request, attempts: Attempts) -> None:
        self.request, self.attempts = request, attempts
        self.codes = {name: attempts.code(name, entry.method) for name, entry in request.entries.items()}
        shared = {name: pretraining_to_share(entry.method) for name, entry in request.entries.items()}
        self.shared_codes = {
            name: attempts.shared_code(each, self.codes[name]) for name, each in shared.items() if each is not None
        }
        self.find_expert = cache(partial(find_expert, folder=request.experts))
        self.jobs: dict[str, Job] = {}  # by key, since grids may have data and scores in common
        self.scores: list[Score] = []  # in the order of work
        self.shipped: list[list[Any]] = []  # the scores that need no job, in the form of the record
        self._grid_records: list[dict[str, Any]] = []
        for grid in request.grids:
            self._add(grid)

    def _add(self, grid: Grid) -> None:
        request = self.request
        definitions = lookup(grid.source_env_id), lookup(grid.env_id)
        own = {each.id: each for each in definitions if each.id in OWN_DEFINITIONS and not grid.of_suite}
        families = {env_id: self.attempts.family_code(env_id, each) for env_id, each in own.items()}
        checksums = [code.fingerprint for code in families.values()]
        attempt = "".join(code.attempt for code in families.values())
        environment = digest(checksums, [_experts_checksum(each, request.experts) for each in definitions])
        further = {"environment": environment, "attempt": attempt, "block": definitions[1].body()[0].family.name}
        self._grid_records.append(asdict(grid) | further | {"row": grid.row() if grid.task else {}})

        to_run: dict[Grid, list[str]] = defaultdict(list)
        for name, entry in request.entries.items():
            its_grid = entry.regrid(grid) if entry.regrid else grid
            baseline = entry.shipped_as if request.experts is None else None
            if baseline and (shipped := shipped_cells(its_grid, request.experiment, baseline, entry.method)):
                shipped = {cell: row for cell, row in shipped.items() if request.has(grid, cell)}
                self.shipped += [[grid.name, name, *astuple(cell), row, None] for cell, row in shipped.items()]
            elif not entry.only_if_shipped:
                check_obs_type(name, entry.method, "pixels" if grid.view else "state", grid.name)
                self.require_extra(name)
                to_run[its_grid].append(name)
        for its_grid, names in to_run.items():
            given = request.data if its_grid is grid else None
            self.scores += _GridPlanner(self, its_grid, names, families, given).scores()

    def require_extra(self, name: str) -> None:
        if extra := self.request.entries[name].extra:
            extras.require(extra, name)

    def goals(self, shard: Shard) -> list[Job]:
        """The jobs that end in the table. A shard is a stretch of each grid's priors, so it needs little other data."""
        goals: list[Job] = []
        for turn, grid in enumerate(self.request.grids):
            by_prior: dict[Job, list[Score]] = defaultdict(list)
            for score in self.scores:
                if score.grid == grid.name:
                    by_prior[score.prior].append(score)
            total_weight = sum(prior.weight + len(scores) for prior, scores in by_prior.items())
            weight_before = 0
            for prior, scores in by_prior.items():
                stretch = weight_before * shard.total // total_weight
                if (stretch + turn) % shard.total == shard.number:  # the first stretch is the longest, so it rotates
                    goals += [job for score in scores for job in (score.estimates, score.job) if job]
                weight_before += prior.weight + len(scores)
        return goals

    def record(self) -> dict[str, Any]:
        """The plan as it is stored. It is all that reading the results needs."""
        methods = {
            name: {"settings": settings(entry.method), "own": entry.own, "device": device(entry.method)}
            | {"values": setting_values(entry.method)}
            | {"fingerprint": self.codes[name].fingerprint, "attempt": self.codes[name].attempt}
            for name, entry in self.request.entries.items()
        }
        scores = [
            [score.grid, score.method, *astuple(score.cell), score.job.key, score.estimates and score.estimates.key]
            for score in self.scores
        ]
        return {
            "experiment": self.request.experiment,
            "own_suite": self.request.own_suite,
            "engine": engine_checksum(),
            "shard": self.attempts.shard,
            "attempts": self.attempts.tokens,
            "grids": self._grid_records,
            "methods": methods,
            "scores": scores + self.shipped,
        }


def _experts_checksum(definition: Definition, folder: Path | None) -> str:
    shipped, own = (ExpertFolder(definition.trained()[0], root).records() for root in (SHIPPED, folder or SHIPPED))
    return digest(sorted(record.sha256 for record in (shipped | own).values()))


class _GridPlanner:
    """Plans the named methods on one grid. `families` has those of its two ids that are a lab's."""

    def __init__(
        self, plan: Plan, grid: Grid, names: Sequence[str], families: Mapping[str, Code], given: GivenData | None
    ) -> None:
        self._plan, self._grid, self._families, self._given = plan, grid, families, given
        self._family_attempts = tuple(code.attempt for code in families.values())
        self._experts: dict[tuple[str, int], Any] = {}
        self._entries = plan.request.entries
        self._definition = lookup(grid.env_id)
        self._definitions = {"source": lookup(grid.source_env_id), "target": self._definition}
        self._pretrainings = plan.shared_codes
        cells = [(name, cell) for name in names for cell in grid.cells(needs_sources(self._entries[name].method))]
        cells = [(name, cell) for name, cell in cells if plan.request.has(grid, cell)]
        # Within a seed the largest prior goes first, so that no worker is left alone with it at the end.
        self._cells = sorted(cells, key=lambda each: (each[1].seed, -each[1].source_count, each[1]))
        self._largest_size: dict[tuple[str, int, int, int], int] = defaultdict(int)  # by id, variant, seed and stride
        for _, cell in cells:
            sizes = {(grid.source_env_id, each, cell.seed, 1): cell.source_size for each in grid.sources(cell)}
            for data, size in [*sizes.items(), ((grid.env_id, cell.target, cell.seed, cell.stride), cell.target_size)]:
                self._largest_size[data] = max(self._largest_size[data], size)

    def scores(self) -> list[Score]:
        planned = [(name, cell, self._prior(name, cell)) for name, cell in self._cells]

        def group_of(name: str, cell: Cell, prior: Job) -> tuple[str, Job, Cell | None]:
            """One job makes all the estimates of a prior, unless each call of a lab's needs a process of its own."""
            return name, prior, cell if self._entries[name].own_estimates else None

        with_estimates: dict[tuple[str, Job, Cell | None], list[Cell]] = defaultdict(list)
        for name, cell, prior in planned:
            if self._entries[name].estimates and cell.stride == 1:
                with_estimates[group_of(name, cell, prior)].append(cell)
        estimates = {group: self._estimates(*group[:2], cells) for group, cells in with_estimates.items()}
        return [
            Score(
                self._grid.name, name, cell, self._score(name, cell, prior), estimates.get(group_of(name, cell, prior))
            )
            for name, cell, prior in planned
        ]

    def _key(self, *parts: object) -> str:
        return digest(engine_checksum(), [code.identity for code in self._families.values()], *parts)

    def _once(self, job: Job) -> Job:
        return self._plan.jobs.setdefault(job.key, job)

    def _expert(self, role: Role, variant: int) -> Any:
        return self._plan.find_expert(self._definitions[role], variant)

    def _for_a_job(self, role: Role, variant: int) -> tuple[Any, Any]:
        """The definition and the expert. Those of a lab's family are snapshots."""
        definition, expert = self._definitions[role], self._expert(role, variant)
        if definition.id not in self._families:
            return definition, expert
        if (definition.id, variant) not in self._experts:
            self._experts[definition.id, variant] = self._plan.attempts.snapshot(expert)
        return self._families[definition.id].value, self._experts[definition.id, variant]

    def _data_identity(self, role: Role, variants: Sequence[int], seed: int) -> list[Any]:
        experts = [(variant, self._expert(role, variant).checksum) for variant in variants]
        files = [self._given[self._grid.name, seed, role, each][1] for each in variants] if self._given else None
        return [
            self._definitions[role].id,
            experts,
            self._grid.demonstrator_of(role),
            self._grid.unit,
            self._grid.view,
            seed,
            files,
        ]

    def _data(self, role: Role, variant: int, seed: int, size: int, stride: int = 1) -> Need:
        """One job makes the largest set that the grid needs. The others are prefixes of it."""
        definition, grid = self._definitions[role], self._grid
        per_episode = definition.family.horizon // stride if grid.unit == "steps" else 1
        largest = max(1, self._largest_size[definition.id, variant, seed, stride])
        if largest > per_episode or stride > 1:  # episodes run side by side, so the rest of the last costs nothing
            largest = math.ceil(largest / per_episode) * per_episode
        key = self._key("data", self._data_identity(role, [variant], seed), largest, stride)
        if self._given:
            function = partial(load_demonstrations, self._given[grid.name, seed, role, variant][0])
        else:
            its_definition, expert = self._for_a_job(role, variant)
            made_by = its_definition, variant, expert, grid.demonstrator_of(role)
            function = partial(work.data_set, *made_by, largest, seed, stride, grid.unit, grid.view)
        label = f"{definition.name}: data of variant {variant}, seed {seed}"
        job = Job("data", key, label, function, local=bool(self._given), reusable=True)
        if definition.id in self._families and not self._given:
            job = replace(job, is_labs=True, attempts=self._family_attempts)
        return Need(self._once(job), size, grid.unit)

    def _prior(self, name: str, cell: Cell) -> Job:
        sources, is_shared = self._grid.sources(cell), name in self._pretrainings
        code = self._pretrainings[name] if is_shared else self._plan.codes[name]
        data = self._data_identity("source", sources, cell.seed), cell.source_size
        seed = cell.seed + self._entries[name].seed_offset
        key = self._key("prior", is_shared, code.identity, data, seed)
        is_stored = is_shared and not code.is_labs and hasattr(code.value, "prior_arrays")
        function = work.stored_prior if is_stored else work.shared_prior if is_shared else work.own_prior
        if key not in self._plan.jobs:
            self._plan.jobs[key] = Job(
                "encoders" if is_stored else None,
                key,
                f"{self._setting(name, cell)}: pretraining, seed {cell.seed}",
                partial(function, code.value, seed),
                tuple(self._data("source", variant, cell.seed, cell.source_size) for variant in sources),
                _SOURCE_WEIGHT * min(len(sources), _MOST_SOURCES_WEIGHED),
                reusable=is_shared,
                is_labs=code.is_labs,
            )
        return self._plan.jobs[key]

    def _reference_returns(self, target: int) -> Job:
        key = self._key("reference returns", self._definition.id, target, self._expert("target", target).checksum)
        label = f"{self._definition.name}: reference returns of variant {target}"
        function = partial(work.reference_returns, self._for_a_job("target", target)[1])
        return self._once(Job(None, key, label, function, reusable=True, is_labs=self._definition.id in self._families))

    def _score(self, name: str, cell: Cell, prior: Job) -> Job:
        code, target, episodes = self._plan.codes[name], cell.target, self._grid.episodes
        measure, shared = self._entries[name].measure, self._pretrainings.get(name)
        definition, expert = self._for_a_job("target", target)
        scoring = work.Scoring(code.value, shared and shared.value, definition, episodes, self._grid.view)
        data = self._data_identity("target", [target], cell.seed), cell.target_size, cell.stride
        seed = cell.seed + self._entries[name].seed_offset
        job = Job(
            "scores",
            self._key("score", prior.key, code.identity, data, episodes, measure is None),
            f"{self._setting(name, cell)}, M = {cell.target_size}: target {target}, seed {cell.seed}",
            partial(work.score, scoring, target, seed, expert, measure),
            (
                Need(prior),
                self._data("target", target, cell.seed, cell.target_size, cell.stride),
                Need(self._reference_returns(target)),
            ),
            is_labs=code.is_labs or self._definition.id in self._families,
            attempts=tuple(filter(None, [code.attempt, *self._family_attempts])),
        )
        return self._once(job)

    def _estimates(self, name: str, prior: Job, cells: Sequence[Cell]) -> Job:
        entry, seed = self._entries[name], cells[0].seed
        assert entry.estimates
        targets = sorted({(cell.target, cell.target_size) for cell in cells})
        variants = [*self._grid.sources(cells[0]), *(target for target, _ in targets)]
        experts = {
            variant: self._for_a_job("target", variant)[1] for variant in variants
        }  # the study has one id for both
        own = {column: self._plan.attempts.code(column, each) for column, each in entry.own_estimates.items()}
        snapshots = {column: code.value for column, code in own.items()}
        identities = {column: code.identity for column, code in own.items()}
        job = Job(
            "estimates",
            self._key("estimates", prior.key, self._data_identity("target", variants, seed), targets, identities),
            prior.label.replace(": pretraining", ": estimates"),
            partial(entry.estimates, snapshots, self._for_a_job("target", variants[0])[0], experts, variants, seed),
            (Need(prior), *prior.needs, *(self._data("target", target, seed, size) for target, size in targets)),
            is_labs=bool(self._families) or any(code.is_labs for code in own.values()),
            attempts=tuple(filter(None, [*(code.attempt for code in own.values()), *self._family_attempts])),
        )
        return self._once(job)

    def _setting(self, name: str, cell: Cell) -> str:
        return f"{self._grid.task or self._definition.name}, {name}, T = {cell.source_count}, N = {cell.source_size}"
