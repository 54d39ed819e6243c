"""From grids and methods to jobs, each with a key made of all that determines its result."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from mtil_baselines import extras
from mtil_baselines.benchmark.method import Method, check_obs_type, device, needs_sources, settings, shared_pretraining
from mtil_baselines.benchmark.protocol import MAIN, Cell, Grid
from mtil_baselines.benchmark.reference import shipped_cells
from mtil_baselines.runner import work
from mtil_baselines.runner.attempts import Attempts, Shard
from mtil_baselines.runner.identity import digest, engine_checksum
from mtil_baselines.runner.jobs import Job, Need
from mtil_baselines.runner.snapshot import Snapshot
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
        shared = {name: shared_pretraining(entry.method) for name, entry in request.entries.items()}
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
        own = [each for each in definitions if each.id in OWN_DEFINITIONS and not grid.of_suite]
        checksums = [Snapshot(each).checksum for each in own]
        attempt = "".join(map(self.attempts.family_token, [each.id for each in own], checksums))
        environment = digest(checksums, [_experts_checksum(each, request.experts) for each in definitions])
        further = {"environment": environment, "attempt": attempt, "block": definitions[1].body()[0].family.name}
        self._grid_records.append(asdict(grid) | further | {"row": grid.row() if grid.task else {}})

        to_run: dict[Grid, list[str]] = defaultdict(list)
        for name, entry in request.entries.items():
            its_grid = entry.regrid(grid) if entry.regrid else grid
            baseline = entry.shipped_as if request.experts is None else None
            if baseline and (shipped := shipped_cells(its_grid, request.experiment, baseline, entry.method)):
                self.shipped += [[grid.name, name, *astuple(cell), row, None] for cell, row in shipped.items()]
            elif not entry.only_if_shipped:
                check_obs_type(name, entry.method, "pixels" if grid.view else "state", grid.name)
                self.require_extra(name)
                to_run[its_grid].append(name)
        for its_grid, names in to_run.items():
            given = request.data if its_grid is grid else None
            self.scores += _GridPlanner(self, its_grid, names, digest(checksums, attempt), given).scores()

    def require_extra(self, name: str) -> None:
        if extra := self.request.entries[name].extra:
            extras.require(extra, name)

    def shared_snapshot(self, name: str) -> Snapshot | None:
        """That of a method whose prior is shared. Any other method travels with its prior."""
        return self.codes[name].snapshot if name in self.shared_codes else None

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
    """Plans the named methods on one grid. `family_code` identifies a lab's family, if the grid is on one."""

    def __init__(self, plan: Plan, grid: Grid, names: Sequence[str], family_code: str, given: GivenData | None) -> None:
        self._plan, self._grid, self._family_code, self._given = plan, grid, family_code, given
        self._entries = plan.request.entries
        self._definition = lookup(grid.env_id)
        self._definitions = {"source": lookup(grid.source_env_id), "target": self._definition}
        self._pretrainings = plan.shared_codes
        cells = [(name, cell) for name in names for cell in grid.cells(needs_sources(self._entries[name].method))]
        if (only := plan.request.only) is not None:
            cells = [(name, cell) for name, cell in cells if (grid.name, cell.seed, cell.target) in only]
        # Within a seed the largest prior goes first, so that no worker is left alone with it at the end.
        self._cells = sorted(cells, key=lambda each: (each[1].seed, -each[1].source_count, each[1]))
        self._largest_size: dict[tuple[str, int, int, int], int] = defaultdict(int)  # by id, variant, seed and stride
        for _, cell in cells:
            sizes = {(grid.source_env_id, each, cell.seed, 1): cell.source_size for each in grid.sources(cell)}
            for data, size in [*sizes.items(), ((grid.env_id, cell.target, cell.seed, cell.stride), cell.target_size)]:
                self._largest_size[data] = max(self._largest_size[data], size)

    def scores(self) -> list[Score]:
        planned = [(name, cell, self._prior(name, cell)) for name, cell in self._cells]
        with_estimates: dict[tuple[str, Job], list[Cell]] = defaultdict(list)
        for name, cell, prior in planned:
            if self._entries[name].estimates and cell.stride == 1:
                with_estimates[name, prior].append(cell)
        estimates = {group: self._estimates(*group, cells) for group, cells in with_estimates.items()}
        return [
            Score(self._grid.name, name, cell, self._score(name, cell, prior), estimates.get((name, prior)))
            for name, cell, prior in planned
        ]

    def _key(self, *parts: object) -> str:
        return digest(engine_checksum(), self._family_code, *parts)

    def _once(self, job: Job) -> Job:
        return self._plan.jobs.setdefault(job.key, job)

    def _expert(self, role: Role, variant: int) -> Any:
        return self._plan.find_expert(self._definitions[role], variant)

    def _data_identity(self, role: Role, variants: Sequence[int], seed: int) -> list[Any]:
        experts = [(variant, self._expert(role, variant).checksum) for variant in variants]
        files = [self._given[self._grid.name, seed, role, each][1] for each in variants] if self._given else None
        return [
            self._definitions[role].id,
            experts,
            self._grid.demonstrator,
            self._grid.unit,
            self._grid.view,
            seed,
            files,
        ]

    def _data(self, role: Role, variant: int, seed: int, size: int, stride: int = 1) -> Need:
        """One job makes the largest set that the grid needs. The others are prefixes of it."""
        definition, grid = self._definitions[role], self._grid
        per_episode = definition.family.horizon // stride if grid.unit == "steps" else 1
        largest = self._largest_size[definition.id, variant, seed, stride]
        if largest > per_episode or stride > 1:  # episodes run side by side, so the rest of the last costs nothing
            largest = math.ceil(largest / per_episode) * per_episode
        key = self._key("data", self._data_identity(role, [variant], seed), largest, stride)
        if self._given:
            function = partial(load_demonstrations, self._given[grid.name, seed, role, variant][0])
        else:
            made_by = definition, variant, self._expert(role, variant), grid.demonstrator
            function = partial(work.data_set, *made_by, largest, seed, stride, grid.unit, grid.view)
        label = f"{definition.name}: data of variant {variant}, seed {seed}"
        job = Job("data", key, label, function, local=bool(self._given), reusable=True)
        return Need(self._once(job), size, grid.unit)

    def _prior(self, name: str, cell: Cell) -> Job:
        sources, is_shared = self._grid.sources(cell), name in self._pretrainings
        code = self._pretrainings[name] if is_shared else self._plan.codes[name]
        data = self._data_identity("source", sources, cell.seed), cell.source_size
        seed = cell.seed + self._entries[name].seed_offset
        key = self._key("prior", is_shared, code.identity, data, seed)
        if key not in self._plan.jobs:
            self._plan.jobs[key] = Job(
                "encoders" if is_shared and code.is_ours else None,
                key,
                f"{self._setting(name, cell)}: pretraining, seed {cell.seed}",
                partial(work.shared_prior if is_shared else work.own_prior, code.snapshot, seed),
                tuple(self._data("source", variant, cell.seed, cell.source_size) for variant in sources),
                _SOURCE_WEIGHT * min(len(sources), _MOST_SOURCES_WEIGHED),
                reusable=is_shared,
            )
        return self._plan.jobs[key]

    def _reference_returns(self, target: int) -> Job:
        key = self._key("reference returns", self._definition.id, target, self._expert("target", target).checksum)
        label = f"{self._definition.name}: reference returns of variant {target}"
        function = partial(work.measured_expert, self._expert("target", target))
        return self._once(Job(None, key, label, function, reusable=True))

    def _score(self, name: str, cell: Cell, prior: Job) -> Job:
        code, target, episodes = self._plan.codes[name], cell.target, self._grid.episodes
        measure, snapshot = self._entries[name].measure, self._plan.shared_snapshot(name)
        data = self._data_identity("target", [target], cell.seed), cell.target_size, cell.stride
        seed = cell.seed + self._entries[name].seed_offset
        job = Job(
            "scores",
            self._key("score", prior.key, code.identity, data, episodes, measure is None),
            f"{self._setting(name, cell)}, M = {cell.target_size}: target {target}, seed {cell.seed}",
            partial(work.score, self._definition, target, seed, episodes, self._grid.view, measure, snapshot),
            (
                Need(prior),
                self._data("target", target, cell.seed, cell.target_size, cell.stride),
                Need(self._reference_returns(target)),
            ),
        )
        return self._once(job)

    def _estimates(self, name: str, prior: Job, cells: Sequence[Cell]) -> Job:
        entry, seed = self._entries[name], cells[0].seed
        assert entry.estimates
        targets = sorted({(cell.target, cell.target_size) for cell in cells})
        variants = [*self._grid.sources(cells[0]), *(target for target, _ in targets)]
        experts = {variant: self._expert("target", variant) for variant in variants}  # the study has one id for both
        own = {column: self._plan.attempts.code(column, each) for column, each in entry.own_estimates.items()}
        snapshots = {column: code.snapshot for column, code in own.items()}
        identities = {column: code.identity for column, code in own.items()}
        job = Job(
            "estimates",
            self._key("estimates", prior.key, self._data_identity("target", variants, seed), targets, identities),
            prior.label.replace(": pretraining", ": estimates"),
            partial(entry.estimates, snapshots, self._definition, experts, variants, seed),
            (Need(prior), *prior.needs, *(self._data("target", target, seed, size) for target, size in targets)),
        )
        return self._once(job)

    def _setting(self, name: str, cell: Cell) -> str:
        return f"{self._grid.task or self._definition.name}, {name}, T = {cell.source_count}, N = {cell.source_size}"
