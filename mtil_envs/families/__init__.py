"""One file a family: its physics, its parameters, its ids and their experts' recipes."""

from mtil_envs.families import cartpole, cheetah, frozen_lake, pendulum, walker

DEFINITIONS = tuple(
    definition for module in (frozen_lake, pendulum, cartpole, cheetah, walker) for definition in module.DEFINITIONS
)
