"""A floating two-finger hand above a table with three blocks, a button, a drawer, a lever and a post.

A variant is a skill with its arguments, or two in a row. Nothing in the scene shows them.
`TabletopLooks` also varies the cameras, the light and the colours.
Observation (21): the hand's x, y and z; the gap between its fingers; the x, y and z of the red, green and blue block;
the x of the button, drawer, lever and post; and how far each of those four has moved, as a share of its travel.
Action (4): in [-1, 1]. The first three put the hand's goal up to 4 cm from it. The last is the grip: -1 open, 1 closed.
Reward: 1 on success, which ends the episode, and otherwise 0.
Start: the hand open above the blocks, the blocks at least 14 cm apart, and the fixtures in any order along the back.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import mujoco
import numpy as np

from mtil_envs.families.tabletop import looks, variants
from mtil_envs.families.tabletop.moves import choose
from mtil_envs.families.tabletop.scene import OBSERVATION_SIZE, Scene, load_model
from mtil_envs.families.tabletop.simulator import TabletopEnv, TabletopSimulator
from mtil_envs.sim.control import action_box, observation_box
from mtil_envs.spec.definition import Definition, Script
from mtil_envs.spec.family import Family, Parameter, draw_independently, draw_nothing
from mtil_envs.spec.simulator import Params


class TabletopScript:
    """Works on the first skill that does not look done, or else on the last."""

    def __init__(self, params: Params) -> None:
        self._skills = variants.skills_of(params)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        scene = Scene(observations.astype(float))
        *earlier, last = self._skills
        actions = last.act(scene)
        for skill in earlier:
            actions = choose(skill.looks_done(scene), actions, skill.act(scene))
        return actions


def _picture_model(params: Params, textured: bool) -> mujoco.MjModel:
    """Every variant looks the same, and nothing has a texture."""
    return load_model(visual=True)


def _draw_looks(parameters: Sequence[Parameter], uniform: Callable[[], float]) -> Params:
    return draw_independently(looks.PARAMETERS, uniform)


FAMILY = Family(
    name="tabletop",
    parameters=variants.PARAMETERS,
    observation_space=observation_box(OBSERVATION_SIZE),
    action_space=action_box(4),
    horizon=100,
    evaluation_episodes=50,
    make_env=partial(TabletopEnv, fps=20),
    make_simulator=TabletopSimulator,
    make_model=_picture_model,
    draw=draw_nothing,
    undrawn=variants.single_params,
    check_together=variants.check_params,
    dt=0.05,
    ends_on_success=True,
    action_noise=0.2,
)
PAIRS_FAMILY = replace(
    FAMILY, name="tabletop_pairs", parameters=variants.PAIR_PARAMETERS, horizon=200, undrawn=variants.pair_params
)
LOOKS_FAMILY = replace(
    FAMILY,
    name="tabletop_looks",
    parameters=variants.PARAMETERS + looks.PARAMETERS,
    make_model=looks.picture_model,
    draw=_draw_looks,
)

DEFINITIONS = (
    Definition("Tabletop", FAMILY, 400, Script(TabletopScript)),
    Definition("TabletopPairs", PAIRS_FAMILY, 800, Script(TabletopScript)),
    Definition("TabletopLooks", LOOKS_FAMILY, 400, Script(TabletopScript)),
)
