"""The suite: tasks on which a method needs both the sources and the target, each as a row of data."""

import difflib
import math
import numbers
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from mtil_baselines.benchmark.protocol import PRESETS, Grid, plan_grid
from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.registry import lookup
from mtil_envs.spec.family import check_count
from mtil_envs.user_code import import_module

SUITE = "suite"  # as an experiment
VERSION = 1  # of the table below and of its data. A released version never changes.
SEEDS, EPISODES = 5, 10
CEILING = "ceiling"
CEILING_SIZE = 64_000


@dataclass(frozen=True)
class SuiteTask:
    """A task of the suite, or one of your own that is scored in the same way. A bad field is a ValueError.

    Attributes:
        name: Letters, digits, hyphens and underscores.
        env_id: That of the targets.
        T: The number of sources.
        N: Transitions of each source.
        M: Transitions of the target.
        source_env_id: That of the sources, if it is another. It must have the same spaces.
        noise: The demonstrator acts on its observation plus uniform noise of up to this many deviations.
        asks: What a method must do, in words.
    """

    name: str
    env_id: str
    T: int
    N: int
    M: int
    source_env_id: str | None = None
    noise: float = 0.0
    asks: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", self.name)):
            raise ValueError(f"a task's name is a letter, then letters, digits and hyphens; got {self.name!r}")
        for name in "TNM":
            check_count(name, getattr(self, name), minimum=1)
        if not (isinstance(self.noise, numbers.Real) and 0 <= self.noise < math.inf):
            raise ValueError(f"noise must be a finite number >= 0, got {self.noise!r}")


SUITE_TASKS = (
    SuiteTask("bodies", "CheetahRunWide", 16, 8000, 100, asks="adapt to another body"),
    SuiteTask("beyond", "CheetahRunWide", 16, 8000, 100, "CheetahRun", asks="leave the sources' ranges"),
    SuiteTask("lake", "FrozenLake", 16, 4000, 50, asks="learn to reach a new goal, which it sees"),
    SuiteTask("goals", "CheetahGoal", 16, 8000, 20, asks="infer a hidden goal"),
    SuiteTask("noisy", "CheetahGoal", 16, 8000, 100, noise=1.0, asks="do better than a poor demonstrator"),
    SuiteTask("many", "ReacherGoal", 256, 400, 10, asks="learn from many small tasks"),
    SuiteTask("rewired", "WalkerRewired", 16, 8000, 200, asks="learn what its actions do"),
    SuiteTask("sensors", "WalkerSensors", 16, 8000, 200, asks="learn what its sensors mean"),
)
TASK_NAMES = tuple(task.name for task in SUITE_TASKS)


def find_task(given: str | SuiteTask) -> SuiteTask:
    """One of ours by its name in any letter case, or a lab's as an object or as module:NAME."""
    ours = dict(zip(TASK_NAMES, SUITE_TASKS, strict=True))
    if isinstance(given, str) and ":" in given:
        module, _, attribute = given.rpartition(":")
        if not isinstance(found := getattr(import_module(module), attribute, None), SuiteTask):
            raise ValueError(f"the module {module!r} has no SuiteTask called {attribute!r}")
        given = found
    if isinstance(given, SuiteTask):
        if ours.get(given.name.lower(), given) != given:
            raise ValueError(f"{given.name!r} is a task of the suite, which never changes: give yours another name")
        return given
    if (name := str(given).strip().lower()) not in ours:
        [nearest] = difflib.get_close_matches(name, ours, n=1, cutoff=0)
        raise ValueError(f"unknown task {given!r}: did you mean {nearest!r}? Known: {', '.join(ours)}")
    return ours[name]


def suite_grids(
    tasks: Iterable[str | SuiteTask] = SUITE_TASKS, seeds: int = SEEDS, split: str = "test", targets: int | None = None
) -> list[Grid]:
    chosen = list(dict.fromkeys(map(find_task, tasks)))
    if not chosen:
        raise ValueError("name at least one task")
    if len({task.name.lower() for task in chosen}) < len(chosen):
        raise ValueError("two different tasks have the same name")
    return [_grid(task, seeds, split, targets) for task in chosen]


def _grid(task: SuiteTask, seeds: int, split: str, targets: int | None) -> Grid:
    target, source = lookup(task.env_id), lookup(task.source_env_id or task.env_id)
    if (source.family.observation_space, source.action_space) != (target.family.observation_space, target.action_space):
        raise ValueError(f"task {task.name}: {source.id} and {target.id} have different spaces")
    preset = replace(PRESETS["standard"], seeds=seeds, episodes=EPISODES)
    grid = plan_grid(target.id, preset, [task.T], [task.N], [task.M], targets, split, source_variants=source.sources)
    return replace(grid, task=task.name, source_env_id=source.id, demonstrator=Demonstrator(float(task.noise)))


def ceiling_grid(grid: Grid) -> Grid:
    """With plenty of the target's data, from the clean demonstrator."""
    return replace(grid, sizes=tuple((n, CEILING_SIZE) for n, _ in grid.sizes), demonstrator=Demonstrator())
