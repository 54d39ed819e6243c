"""The arm's parameters: a skill, the things on the table, the wording of the instruction, and a room."""

import random
from collections.abc import Sequence

import numpy as np

from mtil_envs.families.so101 import rooms
from mtil_envs.families.so101.instructions import WORDING_COUNT, WORDINGS
from mtil_envs.families.so101.scene import ROLES, things_on_the_table
from mtil_envs.families.so101.skills import SKILLS, Skill
from mtil_envs.families.so101.things import THINGS
from mtil_envs.spec.family import Parameter
from mtil_envs.spec.simulator import Params


def _choice(name: str, nominal: int, count: int) -> Parameter:
    return Parameter(name, nominal, (0, count - 1), allowed=(0, count - 1))


PARAMETERS = (
    _choice("skill", 0, len(SKILLS)),
    *(_choice(role, nominal, len(THINGS)) for role, nominal in zip(ROLES, (1, 3, 5), strict=True)),
    Parameter("side", 1, (-1, 1), allowed=(-1, 1)),
    _choice("wording", 0, WORDING_COUNT),
    *rooms.PARAMETERS,
)
_HOME = {each.name: each.nominal for each in rooms.PARAMETERS}


def is_at_home(variant: int) -> bool:
    """The variants have each skill in the nominal room, then each in a room of its own, and so on in turn."""
    return variant // len(SKILLS) % 2 == 0


def task_params(variant: int) -> Params:
    """All but the room's. Variant k has skill k mod 11."""
    uniform = random.Random(f"mtil/so101/task/{variant}").random  # Python promises this method's results for ever
    shuffled = sorted(range(len(THINGS)), key=lambda _: uniform())
    params: Params = {"skill": variant % len(SKILLS), **dict(zip(ROLES, shuffled, strict=False))}
    return params | {"side": -1 if uniform() < 0.5 else 1, "wording": int(WORDING_COUNT * uniform())}


def variant_params(variant: int) -> Params:
    room = _HOME if is_at_home(variant) else rooms.draw_room(random.Random(f"mtil/so101/room/{variant}").random)
    return task_params(variant) | room


def check_params(params: Params) -> None:
    if params["side"] == 0:
        raise ValueError("side must be 1 for the arm's left or -1 for its right, got 0")
    if len(set(things_on_the_table(params))) < len(ROLES):
        raise ValueError(f"{', '.join(ROLES)} must be three different things, got {[params[role] for role in ROLES]}")


def instruction(params: Params) -> str:
    wording = WORDINGS[SKILLS[int(params["skill"])].name][int(params["wording"])]
    thing, other = THINGS[int(params["thing"])], THINGS[int(params["other"])]
    return wording.format(thing=thing.name, other=other.name, side="left" if params["side"] > 0 else "right")


def batched_skill(same_skill: Sequence[Params]) -> Skill:
    """One skill with the arguments of these variants, a row for each."""
    return SKILLS[int(same_skill[0]["skill"])](*map(np.array, zip(*map(_arguments, same_skill), strict=True)))


def _arguments(params: Params) -> tuple[float, ...]:
    """In the order of `Skill`'s fields."""
    thing, other = int(params["thing"]), int(params["other"])
    places = map(things_on_the_table(params).index, (thing, other))
    measures = THINGS[thing].width, THINGS[thing].height, THINGS[thing].symmetry, THINGS[other].height
    return *places, params["side"], *measures
