"""A suite and its tasks, as values."""

import difflib
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Any, Literal

from gymnasium import spaces

from mtil_baselines.benchmark.protocol import CURVE, VALIDATION, Grid, first_seeds, split_variants
from mtil_baselines.benchmark.scores import SUITE_PREFIX
from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.demos import Unit
from mtil_envs.data.unsteady import UnsteadyDemonstrator
from mtil_envs.registry import lookup
from mtil_envs.sim.pixels import DEFAULT_SIDE, wants_pixels
from mtil_envs.sim.view import View
from mtil_envs.spec.family import check_count
from mtil_envs.user_code import import_module

CEILING = "ceiling"
CEILING_SIZES = {"steps": 64_000, "episodes": 100}
UNSTEADY_CEILING_EPISODES = 600  # it takes this many to average that demonstrator's flaws away


def _check_column_name(kind: str, name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,29}", name)):
        raise ValueError(f"a {kind}'s name is a letter, then up to 29 letters, digits and hyphens; got {name!r}")
    if name in ("method", "headline", "harm", "core-minutes", "versions"):
        raise ValueError(f"{name!r} is a column of the tables: give the {kind} another name")


@dataclass(frozen=True)
class SuiteTask:
    """A task of a suite, or one of your own that is scored in the same way. A bad field is a ValueError.

    Attributes:
        name: Up to 30 letters, digits, hyphens and underscores.
        env_id: That of the targets.
        T: The number of sources.
        N: The size of each source's demonstrations, counted in `unit`.
        M: That of the target's. Where the id has instructions it may be 0.
        source_env_id: That of the sources, if it is another. It must have the same spaces.
        noise: The demonstrator acts on its observation plus uniform noise of up to this many deviations.
        asks: What a method must do, in words.
        unit: "steps", or "episodes" for whole ones.
        sources: The variants from which each seed draws its sources. The default is the id's.
        targets: The test targets. The default is variants 30 to 39.
        validation_targets: Those for tuning. The default is variants 24 to 29.
        targets_per_seed: If given, each seed takes the next so many targets in place of all. A variant may then be
            listed among both the sources and the targets: it is no source for a seed that has it as a target.
            If there are fewer validation targets than this, each seed has all of those.
        episodes: Of one score. The default is the suite's number.
        demonstrator: "unsteady" for one that pauses, takes detours and trembles, on the tabletop or the SO-101.
        steady_sources: Whether that one shows the targets alone.
        group: The name of the suite's group that it belongs to. Tables show each group's mean.
        obs_type: "pixels" gives a method images and `agent_pos` in place of the states, on a MuJoCo id.
        image_size: The width and the height of those images.
        camera_name: The camera that takes them. The default is the id's first. The SO-101 has both of its own.
    """

    name: str
    env_id: str
    T: int
    N: int
    M: int
    source_env_id: str | None = None
    noise: float = 0.0
    asks: str = field(default="", compare=False)
    _: KW_ONLY
    unit: Unit = "steps"
    sources: Sequence[int] | None = None
    targets: Sequence[int] | None = None
    validation_targets: Sequence[int] | None = None
    targets_per_seed: int | None = None
    episodes: int | None = None
    demonstrator: Literal["unsteady"] | None = None
    group: str | None = None
    obs_type: Literal["state", "pixels"] = "state"
    image_size: int = DEFAULT_SIDE
    camera_name: str | None = None
    steady_sources: bool = False

    def __post_init__(self) -> None:
        _check_column_name("task", self.name)
        if self.group is not None:
            _check_column_name("group", self.group)
        if self.demonstrator not in (None, "unsteady"):
            raise ValueError(f'demonstrator must be "unsteady" or None, got {self.demonstrator!r}')
        wants_pixels(self.obs_type)  # refuses any other
        for name in ("T", "N", "M", "image_size"):
            object.__setattr__(self, name, check_count(name, getattr(self, name), minimum=0 if name == "M" else 1))
        if not (isinstance(self.noise, numbers.Real) and 0 <= self.noise < math.inf):
            raise ValueError(f"noise must be a finite number >= 0, got {self.noise!r}")
        object.__setattr__(self, "noise", float(self.noise))
        if self.unit not in CEILING_SIZES:
            raise ValueError(f'unit must be "steps" or "episodes", got {self.unit!r}')
        for name in ("targets_per_seed", "episodes"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check_count(name, getattr(self, name), minimum=1))
        for name in ("sources", "targets", "validation_targets"):
            if (given := getattr(self, name)) is not None:
                if not isinstance(given, Iterable) or not (variants := list(given)):
                    raise ValueError(f"{name} must be a list of variants, got {given!r}")
                checked = dict.fromkeys(check_count(f"each of {name}", variant) for variant in variants)
                object.__setattr__(self, name, tuple(checked))
        if self.validation_targets and (shared := set(self.validation_targets) & set(self.targets_of("test"))):
            raise ValueError(f"variants {sorted(shared)} are both test targets and validation_targets")

    def targets_of(self, split: str) -> tuple[int, ...]:
        """All the targets of "test" or of "validation"."""
        usual = split_variants(split)
        return tuple((self.targets if split == "test" else self.validation_targets) or usual)

    def target_count(self, split: str) -> int:
        """How many targets of "test" or of "validation" one seed has."""
        listed = len(self.targets_of(split))
        wanted = self.targets_per_seed or listed
        return wanted if split == "test" else min(wanted, listed)


@dataclass(frozen=True)
class Suite:
    """Tasks that are scored together, with one number over them. A bad field is a ValueError.

    Attributes:
        name: Up to 30 small letters, digits and hyphens. Every score has it.
        tasks: Its rows.
        seeds: How many the whole suite has.
        episodes: Of one score, unless a task has its own number.
        scores: What its scores are, in words.
        prepare: Registers the ids of its tasks, if they are not built in.
        validation_seeds: How many seeds a run on the validation targets has. The default is `seeds`.
    """

    name: str
    tasks: Sequence[SuiteTask]
    seeds: int
    episodes: int
    scores: str = "normalised returns"
    prepare: Callable[[], object] | None = None
    validation_seeds: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and re.fullmatch(r"[a-z0-9-]{1,30}", self.name)):
            raise ValueError(f"a suite's name is up to 30 small letters, digits and hyphens; got {self.name!r}")
        if not (isinstance(self.tasks, Sequence) and all(isinstance(task, SuiteTask) for task in self.tasks)):
            raise ValueError(f"a suite's tasks must be a list of SuiteTask, got {self.tasks!r}")
        for name in ("seeds", "episodes"):
            object.__setattr__(self, name, check_count(name, getattr(self, name), minimum=1))
        if self.validation_seeds is not None:
            object.__setattr__(self, "validation_seeds", check_count("validation_seeds", self.validation_seeds, 1))
        if shared := {task.name for task in self.tasks} & {task.group for task in self.tasks}:
            raise ValueError(f"{min(shared)!r} is the name of both a task and a group: give one another name")

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Suite":
        """The inverse of `record`."""
        return cls(**{**record, "tasks": tuple(SuiteTask(**task) for task in record["tasks"])})

    def record(self) -> dict[str, Any]:
        """As a run stores it, so that its results can be read without the code that defines it."""
        return asdict(replace(self, prepare=None))

    @property
    def experiment(self) -> str:
        """The name of its table among a folder's results."""
        return SUITE_PREFIX + self.name

    def seed_count(self, split: str) -> int:
        """How many seeds the whole of "test" or of "validation" has."""
        return self.seeds if split == "test" else self.validation_seeds or self.seeds

    def episode_count(self, task: SuiteTask) -> int:
        """How many episodes one score of the task has."""
        return task.episodes or self.episodes

    def task(self, given: str | SuiteTask) -> SuiteTask:
        """One of this suite's by its name in any letter case, or a lab's as an object or as module:NAME."""
        ours = {task.name.lower(): task for task in self.tasks}
        if isinstance(given, str) and ":" in given:
            module, _, attribute = given.rpartition(":")
            if not isinstance(found := getattr(import_module(module), attribute, None), SuiteTask):
                raise ValueError(f"the module {module!r} has no SuiteTask called {attribute!r}")
            given = found
        if isinstance(given, SuiteTask):
            if ours.get(given.name.lower(), given) != given:
                raise ValueError(
                    f"{given.name!r} is a task of the suite {self.name}, which never changes: give yours another name "
                    "or, if it is a task of another suite, name that suite"
                )
            return given
        if (name := str(given).strip().lower()) not in ours:
            [nearest] = difflib.get_close_matches(name, ours, n=1, cutoff=0)
            raise ValueError(f"unknown task {given!r}: did you mean {nearest!r}? Known: {', '.join(ours)}")
        return ours[name]

    def grids(
        self,
        tasks: Iterable[str | SuiteTask] | None = None,
        seeds: int | None = None,
        split: str = "test",
        targets: int | None = None,
        episodes: int | None = None,
        M: Sequence[int] | None = None,
    ) -> list[Grid]:
        """Of a part of the suite, by default the whole. `M` has sizes of the target in place of each task's own."""
        chosen = list(dict.fromkeys(self.tasks if tasks is None else map(self.task, tasks)))
        if not chosen:
            raise ValueError("name at least one task")
        if len({task.name.lower() for task in chosen}) < len(chosen):
            raise ValueError("two different tasks have the same name")
        if self.prepare:
            self.prepare()
        seeds = self.seed_count(split) if seeds is None else seeds
        sizes = None if M is None else sorted({check_count("M", size, minimum=1) for size in M})
        if sizes == []:
            raise ValueError("M must list at least one number")
        differences = {
            VALIDATION: split == VALIDATION,
            f"{episodes}-episodes": episodes is not None
            and any(episodes != self.episode_count(task) for task in chosen),
            CURVE: sizes is not None and any(sizes != [task.M] for task in chosen),
        }
        variation = "-".join(word for word, differs in differences.items() if differs)
        return [
            replace(self._grid(task, seeds, split, targets, episodes, sizes), variation=variation) for task in chosen
        ]

    def _grid(
        self,
        task: SuiteTask,
        seeds: int,
        split: str,
        targets: int | None,
        episodes: int | None,
        sizes: Sequence[int] | None,
    ) -> Grid:
        target, source = lookup(task.env_id), lookup(task.source_env_id or task.env_id)
        if (
            source.family.observation_space != target.family.observation_space
            or source.action_space != target.action_space
        ):
            raise ValueError(f"task {task.name}: {source.id} and {target.id} have different spaces")
        sources, pool = tuple(sorted(task.sources or source.sources)), task.targets_of(split)
        if source is target and not task.targets_per_seed and (shared := sorted(set(sources) & set(pool))):
            raise ValueError(f"task {task.name}: variants {shared} are both sources and targets")
        per_seed = task.target_count(split)
        usual = Demonstrator(task.noise, target.family.action_noise)
        is_unsteady = task.demonstrator == "unsteady"
        return Grid(
            env_id=target.id,
            dataset_size=target.dataset_size,
            discrete=isinstance(target.action_space, spaces.Discrete),
            source_counts=(task.T,),
            sizes=tuple((task.N, size) for size in sizes or [task.M]),
            usual_size=task.M,
            seeds=first_seeds(seeds),
            target_pool=pool,
            targets_per_seed=per_seed,
            target_count=per_seed if targets is None else check_count("targets", targets, minimum=1),
            episodes=self.episode_count(task) if episodes is None else check_count("episodes", episodes, minimum=1),
            split=split,
            source_pool=sources,
            strides=(1,),
            target_among_sources=False,
            source_env_id=source.id,
            demonstrator=UnsteadyDemonstrator(task.noise) if is_unsteady else usual,
            source_demonstrator=usual if is_unsteady and task.steady_sources else None,
            unit=task.unit,
            task=task.name,
            of_suite=task in self.tasks,
            view=View(task.image_size, task.image_size, task.camera_name) if wants_pixels(task.obs_type) else None,
        ).checked()


def ceiling_grid(grid: Grid) -> Grid:
    """With plenty of the target's data, from a demonstrator that sees without noise. An unsteady one stays so."""
    is_unsteady = isinstance(grid.demonstrator, UnsteadyDemonstrator) and grid.unit == "episodes"
    plenty = UNSTEADY_CEILING_EPISODES if is_unsteady else CEILING_SIZES[grid.unit]
    sizes = tuple(dict.fromkeys((n, plenty) for n, _ in grid.sizes))
    return replace(grid, sizes=sizes, demonstrator=grid.demonstrator and replace(grid.demonstrator, noise=0.0))
