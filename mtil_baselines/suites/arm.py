"""The arm suite: an SO-101 that is seen by two cameras, and told its task in a sentence.

It never changes.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import count, cycle, islice
from typing import Any

from mtil_baselines.suites.suite import Suite, SuiteTask
from mtil_envs.families.so101.skills import SKILLS
from mtil_envs.families.so101.things import THINGS
from mtil_envs.families.so101.variants import is_at_home, task_params
from mtil_envs.spec.simulator import Params

_SEEDS, _TARGETS_PER_SEED, _VALIDATION_TARGETS = 3, 8, 6
_SOURCES = 96
_NAMES = [skill.name for skill in SKILLS]
_WITH_THINGS = ["bowl", "plate", "lift", "offer", "point", "beside"]  # the sources' skills that are done to a thing
_WORDINGS = {"source": range(6), "validation": range(6, 8), "test": range(8, 10)}

_params = cache(task_params)


def split_of_pairing(params: Params) -> str:
    """Each of the sources' skills keeps one thing for the validation targets, and another for the test targets."""
    if (skill := _NAMES[int(params["skill"])]) not in _WITH_THINGS:
        return "source"
    shift = (int(params["thing"]) - _WITH_THINGS.index(skill)) % len(THINGS)
    return {0: "validation", 3: "test"}.get(shift, "source")


def _variants(skills: Sequence[str], number: int, first: int, fits: Callable[[int], bool]) -> list[int]:
    """Those from `first` on that fit, with the skills in turn."""
    start = first - first % len(SKILLS)
    fitting = {skill: filter(fits, count(start + _NAMES.index(skill), len(SKILLS))) for skill in skills}
    return [next(fitting[skill]) for skill in islice(cycle(skills), number)]


def _with(pairings: str, wordings: str | None = None, at_home: bool = True) -> Callable[[int], bool]:
    """The test for a variant whose pairing and wording are of these splits."""

    def fits(variant: int) -> bool:
        if is_at_home(variant) != at_home or split_of_pairing(_params(variant)) != pairings:
            return False
        return wordings is None or _params(variant)["wording"] in _WORDINGS[wordings]

    return fits


_SOURCE_VARIANTS = [
    *_variants(_WITH_THINGS, _SOURCES - 6, 0, _with("source", "source")),
    *_variants(["press", "pull"], 6, 0, _with("source", "source")),
]


def _task(name: str, M: int, asks: str, first: int, kind: Callable[[str], Any], **settings: Any) -> SuiteTask:
    """`kind` gives the skills of a split's targets, and their test. The targets are numbered from `first` on."""
    (validation_skills, is_validation), (test_skills, is_test) = kind("validation"), kind("test")
    settings |= {
        "validation_targets": _variants(validation_skills, _VALIDATION_TARGETS, first, is_validation),
        "targets": _variants(test_skills, _SEEDS * _TARGETS_PER_SEED, first + 5000, is_test),
        "sources": _SOURCE_VARIANTS,
        "targets_per_seed": _TARGETS_PER_SEED,
    }
    return SuiteTask(
        name, "SO101", _SOURCES, 5, M, asks=asks, unit="episodes", obs_type="pixels", image_size=96, **settings
    )


def _new_pairing(split: str) -> Any:
    return _WITH_THINGS, _with(split)


def _new_skill(split: str) -> Any:
    skills = ["stack", "push"] * 4
    return skills if split == "validation" else [*skills[:-1], "close"], _with("source")


def _new_room(split: str) -> Any:
    return _WITH_THINGS, _with("source", at_home=False)


def _new_sentence(split: str) -> Any:
    return _WITH_THINGS, _with(split, split)


TASKS = (
    _task("known", 3, "do a known skill with a thing that no source does it with", 10_000, _new_pairing),
    _task("skills", 10, "learn a skill that no source has", 20_000, _new_skill),
    _task("room", 10, "do a known task in another room", 30_000, _new_room),
    _task("told", 0, "do what a new sentence says, with no episode", 40_000, _new_sentence),
    _task(
        "unsteady",
        10,
        "learn from waits, pauses, detours and tremor",
        50_000,
        _new_pairing,
        demonstrator="unsteady",
        steady_sources=True,
    ),
)
SUITE = Suite("arm", TASKS, seeds=_SEEDS, episodes=5, scores="success rates")
