"""Suite 2: familiar targets, novel targets and imperfect demonstrators, with fresh targets for every seed.

It never changes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mtil_baselines.suites import suite_1
from mtil_baselines.suites.suite import Suite, SuiteTask
from mtil_baselines.suites.tabletop import SKILL_NAMES, distinct, new_variants
from mtil_envs.families.tabletop.variants import SKILLS_IN_VARIANTS
from mtil_envs.registry import lookup
from mtil_envs.spec.variants import FRESH_DERIVED_VARIANTS, FRESH_TRAINED_VARIANTS

_SEEDS, _TARGETS_PER_SEED = 5, 16
_TEST_TARGETS = _SEEDS * _TARGETS_PER_SEED


def _on_the_tabletop(
    sources: Sequence[int], env_id: str, validation_skills: Sequence[str], test_skills: Sequence[str], first: int
) -> dict[str, Any]:
    """A task's fields. No source, validation target and test target have the same skill with the same arguments.

    The test targets are numbered from `first` on.
    """
    used = sources if env_id == "Tabletop" else []
    validation = new_variants(env_id, validation_skills, len(validation_skills), 100, used)
    test = new_variants(env_id, test_skills, _TEST_TARGETS, first, [*used, *validation])
    variants = {"sources": sources, "validation_targets": validation, "targets": test}
    sizes = {"T": len(sources), "N": 50, "unit": "episodes", "episodes": 10}
    return {"env_id": env_id, "source_env_id": "Tabletop", **variants, **sizes}


_EVERY_SKILL = distinct(range(4 * SKILLS_IN_VARIANTS))
_SKILLS_WITH_MANY_ARGUMENTS = ["reach", "lift", "hold", "place", "stack", "beside", "carry", "push"]
_KNOWN = _on_the_tabletop(_EVERY_SKILL, "Tabletop", _SKILLS_WITH_MANY_ARGUMENTS, _SKILLS_WITH_MANY_ARGUMENTS, 1000)

_UNSEEN_WITH_ARGUMENTS = ["hold", "stack", "beside", "between", "push", "flip"]
_UNSEEN = [*_UNSEEN_WITH_ARGUMENTS, "close", "topple"]
_OTHER_SKILLS = distinct(k for k in range(8 * SKILLS_IN_VARIANTS) if SKILL_NAMES[k % SKILLS_IN_VARIANTS] not in _UNSEEN)
_NEW_SKILLS = _on_the_tabletop(
    _OTHER_SKILLS, "Tabletop", [*_UNSEEN_WITH_ARGUMENTS, "topple"], [*_UNSEEN_WITH_ARGUMENTS, "close"], 3000
)
_PAIRS = _on_the_tabletop(_EVERY_SKILL, "TabletopPairs", SKILL_NAMES[::2], SKILL_NAMES, 1000)

_OLD = suite_1.SUITE.task
_GROUPS = {
    "familiar": [
        *map(_OLD, ("bodies", "lake", "goals", "many", "rewired", "sensors")),
        SuiteTask("known", M=3, asks="do a known skill with another block or place", **_KNOWN),
    ],
    "novel": [
        _OLD("beyond"),
        SuiteTask(
            "miswired", "WalkerRewired", 16, 8000, 200, "WalkerWalk", asks="cope with a change that no source shows"
        ),
        SuiteTask(
            "misled", "CheetahGoal", 16, 8000, 40, "CheetahRunWide", asks="not be hurt by sources that did another job"
        ),
        SuiteTask("skills", M=20, asks="learn a skill that no source has", **_NEW_SKILLS),
        SuiteTask("compose", M=20, asks="chain two skills that it has seen only alone", **_PAIRS),
    ],
    "imperfect": [
        _OLD("noisy"),
        SuiteTask("unsteady", M=10, demonstrator="unsteady", asks="learn from pauses and detours", **_KNOWN),
    ],
}


def _with_fresh_targets(task: SuiteTask, group: str) -> SuiteTask:
    usual = FRESH_DERIVED_VARIANTS if lookup(task.env_id).derivation else FRESH_TRAINED_VARIANTS
    return replace(task, group=group, targets=task.targets or usual, targets_per_seed=_TARGETS_PER_SEED)


TASKS = tuple(_with_fresh_targets(task, group) for group, tasks in _GROUPS.items() for task in tasks)
SUITE = Suite("2", TASKS, seeds=_SEEDS, episodes=5, validation_seeds=3)
