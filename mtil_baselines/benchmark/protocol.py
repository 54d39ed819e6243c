"""The protocol, as data: presets, experiments, and the grid that a run covers."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gymnasium import spaces

from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.demos import MAX_IMAGE_BYTES, MAX_TRANSITIONS, Unit, usual_demonstrator
from mtil_envs.data.unsteady import UnsteadyDemonstrator
from mtil_envs.ids import ENV_IDS
from mtil_envs.registry import lookup
from mtil_envs.sim.pixels import image_bytes
from mtil_envs.sim.view import View
from mtil_envs.spec.family import check_count
from mtil_envs.spec.variants import SOURCE_VARIANTS, TEST_VARIANTS, VALIDATION_VARIANTS

MAIN = "main"
VALIDATION, CURVE = "validation", "curve"
SPLITS = {"test": TEST_VARIANTS, VALIDATION: VALIDATION_VARIANTS}
MAX_SEEDS = 100

Sizes = tuple[tuple[float, float], ...]  # pairs of N and M, in multiples of |D|


@dataclass(frozen=True)
class Preset:
    pretrain_updates: int
    updates: int  # of BC and of transfer
    seeds: int
    episodes: int
    source_counts: tuple[int, ...]  # T
    sizes: Sizes

    def with_counts(self, seeds: int | None, episodes: int | None) -> "Preset":
        """None keeps the preset's own."""
        given = {"seeds": seeds, "episodes": episodes}
        return replace(self, **{name: count for name, count in given.items() if count is not None})  # type: ignore[arg-type]


_ALL_T, _SOME_T = (1, 2, 4, 8, 16), (1, 4, 16)
_ALL_SIZES = ((1, 1), (2, 1), (4, 1), (8, 1), (8, 1.25), (8, 1.5), (8, 2), (8, 0.1))
PRESETS = {
    "quick": Preset(30_000, 20_000, seeds=2, episodes=10, source_counts=_SOME_T, sizes=((8, 1),)),
    "standard": Preset(30_000, 20_000, seeds=5, episodes=10, source_counts=_ALL_T, sizes=_ALL_SIZES),
    "paper": Preset(500_000, 100_000, seeds=5, episodes=30, source_counts=_ALL_T, sizes=_ALL_SIZES),
}


@dataclass(frozen=True)
class Experiment:
    """What it sets takes the place of the preset's."""

    methods: tuple[str, ...] = ("bc", "mtbc")
    envs: tuple[str, ...] = ENV_IDS  # what `--env all` means
    sizes: Sizes = ()
    preset: Preset | None = None
    strides: tuple[int, ...] = (1,)  # the target data keeps every so many steps; the horizon keeps one an episode
    target_among_sources: bool = False  # in place of the last source
    tuned: tuple[str, ...] = ()  # methods that run beside the paper's

    def apply(self, preset: Preset) -> Preset:
        return self.preset or replace(preset, sizes=self.sizes or preset.sizes)


def _target_sizes(*multiples: float, source_size: float = 8) -> Sizes:
    return tuple((source_size, multiple) for multiple in multiples)


EXPERIMENTS = {
    MAIN: Experiment(tuned=("bc-tuned", "mtbc-tuned")),
    "subsampling": Experiment(
        ("bc",), ("Pendulum", "CheetahRun"), _target_sizes(0.1, 0.25, 0.5, 1), strides=(1, 20, 1000)
    ),
    "bc-size": Experiment(("bc",), sizes=_target_sizes(0.1, 0.5, 1, 2, 4, 8, 16, 32, 64)),
    "target-in-sources": Experiment(("mtbc",), ("CartpoleSwingup",), _target_sizes(1), target_among_sources=True),
    "small-sources": Experiment(("mtbc",), sizes=_target_sizes(1, 1.25, 1.5, 2, source_size=1)),
    "budget": Experiment(
        envs=("CheetahRun", "WalkerWalkDiscrete"),
        preset=replace(PRESETS["paper"], seeds=2, source_counts=_SOME_T, sizes=_target_sizes(1)),
    ),
}


@dataclass(frozen=True, order=True)
class Cell:
    """One score's place in a grid. A method that is given no sources has T = N = 0."""

    seed: int
    source_count: int
    source_size: int
    target: int
    target_size: int
    stride: int


@dataclass(frozen=True)
class Grid:
    env_id: str
    dataset_size: int  # |D|
    discrete: bool
    source_counts: tuple[int, ...]
    sizes: tuple[tuple[int, int], ...]  # N and M, counted in `unit`
    seeds: tuple[int, ...]
    target_pool: tuple[int, ...]
    targets_per_seed: int  # each seed takes the next so many of the pool, which is all of it unless targets are fresh
    target_count: int  # the first so many of a seed's targets are scored
    episodes: int
    split: str  # "own" for targets that the user lists
    source_pool: tuple[int, ...]
    strides: tuple[int, ...]
    target_among_sources: bool
    source_env_id: str
    demonstrator: Demonstrator | None
    unit: Unit = "steps"
    task: str | None = None  # its name, if it is scored as a task of a suite
    of_suite: bool = False  # it is a task of one of our suites, whose data has shipped checksums
    view: View | None = None  # if a method gets pixels in place of states
    variation: str = ""  # how it differs from its suite's own, such as "validation". Each has a table of its own
    usual_size: int | None = None  # the task's own M, if `sizes` has others
    source_demonstrator: Demonstrator | None = None  # if it is another than the targets'

    @property
    def name(self) -> str:
        return self.task or self.env_id

    def row(self) -> dict[str, Any]:
        """What defines a task, whatever part of it is run."""
        [count], (n, m), noise = self.source_counts, self.sizes[0], self.demonstrator and self.demonstrator.noise
        m = self.usual_size or m
        row = {"env": self.env_id, "source_env": self.source_env_id, "noise": noise, "T": count, "N": n, "M": m}
        if self.unit != "steps":
            row["unit"] = self.unit
        if isinstance(self.demonstrator, UnsteadyDemonstrator):
            row["demonstrator"] = "unsteady"
        if self.source_demonstrator:
            row["steady_sources"] = True
        if self.view:
            row |= {"image_size": self.view.width, "camera_name": self.view.camera_name}
        if self.targets_per_seed < len(self.target_pool):
            row["targets_per_seed"] = self.targets_per_seed
        return row

    def demonstrator_of(self, role: str) -> Demonstrator | None:
        """That of a "source" or of a "target"."""
        return (role == "source" and self.source_demonstrator) or self.demonstrator

    def _seed_targets(self, seed: int) -> list[int]:
        places = range(seed * self.targets_per_seed, (seed + 1) * self.targets_per_seed)
        return [self.target_pool[place % len(self.target_pool)] for place in places]

    def cells(self, with_sources: bool) -> Iterator[Cell]:
        settings = {(t, n, m) if with_sources else (0, 0, m) for t in self.source_counts for n, m in self.sizes}
        for seed, (t, n, m) in itertools.product(self.seeds, sorted(settings)):
            for target, stride in itertools.product(self._seed_targets(seed)[: self.target_count], self.strides):
                yield Cell(seed, t, n, target, m, stride)

    def seed_sources(self, seed: int) -> list[int]:
        """All that a seed may use, in its order. None of them is one of its targets."""
        targets = self._seed_targets(seed) if self.source_env_id == self.env_id else []
        return [variant for variant in source_order(seed, self.source_pool) if variant not in targets]

    def sources(self, cell: Cell) -> tuple[int, ...]:
        chosen = self.seed_sources(cell.seed)[: cell.source_count]
        return (*chosen[:-1], cell.target) if chosen and self.target_among_sources else tuple(chosen)

    def checked(self) -> "Grid":
        """Itself, or a ValueError that names what is out of range."""
        families = lookup(self.source_env_id).family, lookup(self.env_id).family
        for family, variants in zip(families, (self.source_pool, self.target_pool), strict=True):
            if self.view:
                self.view.check(family)
            for variant in (variant for variant in variants if not family.has_variant(variant)):
                raise ValueError(f"{family.name} has no variant {variant}: name the sources and targets that it has")
        _check_range("targets_per_seed", [self.targets_per_seed], len(self.target_pool), "the number of targets")
        _check_range("targets", [self.target_count], self.targets_per_seed, f"the number of {self.split} variants")
        _check_range("episodes", [self.episodes], families[1].evaluation_episodes, "the number of start states")
        most_sources = min(len(self.seed_sources(seed)) for seed in self.seeds)
        _check_range("T", self.source_counts, most_sources, "the number of source variants")
        most = MAX_TRANSITIONS // (families[1].horizon if self.unit == "episodes" else 1)
        _check_range("N", [n for n, _ in self.sizes], most, "the limit on one set of demonstrations")
        shown = [m for _, m in self.sizes if m or not families[1].instruction]  # a sentence may be all there is
        _check_range("M", shown, most // self.strides[-1], "the limit on one set of demonstrations")
        if self.view:
            self._check_image_memory(self.view, families[1].horizon if self.unit == "episodes" else 1)
        return self

    def _check_image_memory(self, view: View, steps_per_unit: int) -> None:
        amount = max(max(self.source_counts) * n + m for n, m in self.sizes)
        needed = amount * steps_per_unit * image_bytes(lookup(self.env_id).family, view)
        if needed > MAX_IMAGE_BYTES:
            raise ValueError(
                f"{self.name}: the images of one score could take {needed / 2**30:,.1f} GiB, and the limit is "
                f"{MAX_IMAGE_BYTES // 2**30}. Choose a smaller image_size, T, N or M"
            )


def plan_grid(
    env_id: str,
    preset: Preset,
    source_counts: Sequence[int] = (),
    source_sizes: Sequence[int] = (),
    target_sizes: Sequence[int] = (),
    targets: int | None = None,
    split: str = "test",
    experiment: Experiment = EXPERIMENTS[MAIN],
    source_variants: Sequence[int] = (),
    target_variants: Sequence[int] = (),
) -> Grid:
    """A preset's grid. Given N or M, every N meets every M, and the other one is 8|D| or |D|."""
    definition = lookup(env_id)
    unit, family = definition.dataset_size, definition.family
    pool, candidates = _variants(source_variants, definition.sources), _variants(target_variants, split_variants(split))
    if shared := sorted(set(pool) & set(candidates)):
        raise ValueError(f"variants {shared} are both sources and targets")
    source_counts = list(source_counts) or [min(count, len(pool)) for count in preset.source_counts]
    if len(source_sizes) or len(target_sizes):
        pairs = itertools.product(list(source_sizes) or [8 * unit], list(target_sizes) or [unit])
        sizes = {(check_count("N", n, minimum=1), check_count("M", m, minimum=1)) for n, m in pairs}
    else:
        sizes = {(max(1, round(n * unit)), max(1, round(m * unit))) for n, m in preset.sizes}
    return Grid(
        env_id=definition.id,
        dataset_size=unit,
        discrete=isinstance(definition.action_space, spaces.Discrete),
        source_counts=tuple(sorted({check_count("T", count, minimum=1) for count in source_counts})),
        sizes=tuple(sorted(sizes)),
        seeds=first_seeds(preset.seeds),
        target_pool=candidates,
        targets_per_seed=len(candidates),
        target_count=len(candidates) if targets is None else check_count("targets", targets, minimum=1),
        episodes=check_count("episodes", preset.episodes, minimum=1),
        split=split if candidates == tuple(SPLITS[split]) else "own",
        source_pool=pool,
        strides=tuple(sorted({min(stride, family.horizon) for stride in experiment.strides})),
        target_among_sources=experiment.target_among_sources,
        source_env_id=definition.id,
        demonstrator=usual_demonstrator(definition),
    ).checked()


def split_variants(split: str) -> Sequence[int]:
    if split not in SPLITS:
        raise ValueError(f"split must be one of {tuple(SPLITS)}, got {split!r}")
    return SPLITS[split]


def first_seeds(count: int) -> tuple[int, ...]:
    _check_range("seeds", [count], MAX_SEEDS, "the limit on one run")
    return tuple(range(count))


def _variants(given: Sequence[int], default: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted({check_count("a source or target variant", variant) for variant in given}) or default)


def _check_range(name: str, values: Sequence[int], maximum: int, reason: str) -> None:
    for value in values:
        if check_count(name, value, minimum=1) > maximum:
            raise ValueError(f"{name} must be at most {maximum:,}, {reason}; got {value:,}")


def source_order(seed: int, pool: Sequence[int] = SOURCE_VARIANTS) -> list[int]:
    """A seed's order of the source variants, of which a run uses the first T. It is the same on every machine."""
    stream = random.Random(f"mtil/source order/{seed}")
    return sorted(pool, key=lambda _: stream.random())
