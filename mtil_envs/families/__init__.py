"""One file or folder a family: its physics, its parameters, its ids and their experts' recipes."""

import mtil_envs.sim  # noqa: F401  (it must load MuJoCo before a family does)
from mtil_envs.families import (
    cartpole,
    cheetah,
    cheetah_goal,
    frozen_lake,
    pendulum,
    reacher_goal,
    rewired,
    sensors,
    so101,
    tabletop,
    walker,
)

_MODULES = (
    frozen_lake,
    pendulum,
    cartpole,
    cheetah,
    walker,
    cheetah_goal,
    reacher_goal,
    rewired,
    sensors,
    tabletop,
    so101,
)
DEFINITIONS = tuple(definition for module in _MODULES for definition in module.DEFINITIONS)
