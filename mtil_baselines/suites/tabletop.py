"""Chooses the tabletop's variants for a suite."""

from collections.abc import Iterable, Sequence
from itertools import count, cycle, islice

from mtil_envs.families.tabletop.skills import SKILLS
from mtil_envs.families.tabletop.variants import SKILLS_IN_VARIANTS
from mtil_envs.registry import lookup

SKILL_NAMES = [skill.name for skill in SKILLS[:SKILLS_IN_VARIANTS]]


def distinct(variants: Iterable[int]) -> list[int]:
    """Many of the tabletop's variants have the same parameters. This keeps the first of each kind."""
    first_with: dict[tuple[float, ...], int] = {}
    for variant in variants:
        first_with.setdefault(tuple(lookup("Tabletop").family.params(variant).values()), variant)
    return list(first_with.values())


def new_variants(env_id: str, skills: Sequence[str], number: int, first: int, unlike: Sequence[int]) -> list[int]:
    """Variants from `first` on that have the skills in turn, and whose parameters are those of none in `unlike`."""
    params = lookup(env_id).family.params
    taken = [params(variant) for variant in unlike]
    numbers = count(first)
    return [
        next(k for k in numbers if SKILL_NAMES[k % SKILLS_IN_VARIANTS] == skill and params(k) not in taken)
        for skill in islice(cycle(skills), number)
    ]
