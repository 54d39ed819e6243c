"""Finds an id's definition, and makes its environment."""

import difflib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from mtil_envs.families import DEFINITIONS
from mtil_envs.ids import register
from mtil_envs.sim.multitask import MultitaskEnv
from mtil_envs.sim.pixels import wants_pixels
from mtil_envs.sim.view import View
from mtil_envs.spec.definition import Definition
from mtil_envs.spec.variants import Pool, variant_pool
from mtil_envs.user_code import import_module
from mtil_envs.wrappers import DiscreteActions

OWN_DEFINITIONS: dict[str, Definition] = {}  # of labs' own families


def is_shipped(definition: Definition) -> bool:
    """Whether the id is one of the benchmark's own."""
    shipped = [*DEFINITIONS, *(each.trained()[0] for each in DEFINITIONS)]  # the teachers too
    return definition.id.lower() in (each.id.lower() for each in shipped)


def lookup(env_id: str) -> Definition:
    """The definition of "mtil/CheetahRun-v0". "CheetahRun" names it too, in any letter case, and is always -v0.

    "my_module:Name" first imports the module that registers it.
    """
    module, _, name = str(env_id).rpartition(":")
    if module:
        import_module(module)
    typed = name.lower().removeprefix("mtil/")
    known = [*DEFINITIONS, *OWN_DEFINITIONS.values()]
    teachers = [each.derivation.source for each in known if each.derivation and each.derivation.taught]
    for definition in sorted(known + teachers, key=lambda each: each.version):
        if typed in (definition.name.lower(), definition.folder_name.lower()):
            return definition
    ids = {definition.name.lower(): definition.id for definition in known}
    [nearest] = difflib.get_close_matches(typed, ids, n=1, cutoff=0)
    raise ValueError(
        f"unknown environment id {env_id!r}: did you mean {ids[nearest]!r}? Known: {', '.join(ids.values())}"
    )


def checked_pool(
    definition: Definition, variant: Any, variants: Pool | None, observe_params: bool
) -> tuple[int | None, ...] | None:
    """The variants from which each episode draws one, or None if the variant is fixed."""
    if variants is not None and variant is not None:
        raise ValueError("give either variant, which stays, or variants, from which each episode draws one")
    if observe_params and variants is None:
        raise ValueError("observe_params needs variants: for a single one, pass variants=[k]")
    if variants is None:
        return None
    pool = variant_pool(variants, definition.sources)
    return tuple(None if each is None else definition.family.check_variant(each) for each in pool)


def make_env(
    env_id: str,
    variant: int | None = None,
    params: Mapping[str, float] | None = None,
    render_mode: str | None = None,
    *,
    variants: Pool | None = None,
    observe_params: bool = False,
    obs_type: str = "state",
    width: int | None = None,
    height: int | None = None,
    camera_name: str | None = None,
    shadows: bool = False,
) -> gym.Env[Any, Any]:
    """The entry point of every id. Stored specs name it, so it keeps its place."""
    definition = lookup(env_id)
    pool = checked_pool(definition, variant, variants, observe_params)
    family, view = definition.family, View(width, height, camera_name, shadows)
    view.check(family)
    env: Any = family.make_env(family, family.params(pool[0] if pool else variant, params), render_mode)
    env.configure(params, view, wants_pixels(obs_type))
    if pool:
        env = MultitaskEnv(family, env, pool, observe_params)
    return env if definition.action_table is None else DiscreteActions(env, definition.action_table)


# gym.make reads this to offer "human" and "rgb_array_list" on top of what the environments draw.
make_env.metadata = {"render_modes": ["rgb_array", "ansi"]}  # type: ignore[attr-defined]


def add(definition: Definition) -> None:
    """A lab's own id. Adding it again replaces it, as when a notebook's cell is run twice."""
    if is_shipped(definition):
        raise ValueError(f"{definition.id} is one of the benchmark's own ids: choose another name")
    OWN_DEFINITIONS[definition.id] = definition
    gym.registry.pop(definition.id, None)
    register(definition.id, definition.family.horizon)
