"""Gives LeRobot `--env.type=mtil`. It imports this package by itself."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from lerobot.envs.configs import EnvConfig

from mtil_envs.registry import lookup

_GYM_ID = "lerobot_env_mtil/AnyId-v0"


def make_env(env_id: str, variant: int | None) -> gym.Env[Any, Any]:
    """It shows what `mtil demos --lerobot` writes: a robot's cameras and joints, or else the state under two names.

    Beside a state it has a picture, from which `lerobot-eval` makes its videos.
    """
    if lookup(env_id).family.robot:
        return gym.make(env_id, variant=variant, obs_type="pixels")
    env = gym.make(env_id, variant=variant, render_mode="rgb_array")
    env.reset()
    pictures = gym.spaces.Box(0, 255, np.asarray(env.render()).shape, np.uint8)
    names = "agent_pos", "environment_state"
    space = gym.spaces.Dict(dict.fromkeys(names, env.observation_space) | {"pixels": pictures})
    return gym.wrappers.TransformObservation(
        env, lambda state: dict.fromkeys(names, state) | {"pixels": env.render()}, space
    )


gym.register(_GYM_ID, "lerobot_env_mtil:make_env")


@EnvConfig.register_subclass("mtil")
@dataclass
class MtilEnvConfig(EnvConfig):
    """`task` is an id with continuous actions, such as SO101. Without a `variant` it is the nominal one."""

    task: str = "SO101"
    variant: int | None = None

    def __post_init__(self) -> None:
        definition = lookup(self.task)
        if not isinstance(definition.action_space, gym.spaces.Box):
            raise ValueError(f"LeRobot's policies give continuous actions, and those of {definition.id} are discrete")
        self.fps = round(1 / definition.family.dt)

    def sim_settings(self) -> dict[str, Any]:
        definition = lookup(self.task)
        family = definition.family
        gym_kwargs = {"env_id": definition.id, "variant": self.variant, "max_episode_steps": family.horizon}
        kwargs = {"gym_id": _GYM_ID, "gym_kwargs": gym_kwargs, "instruction": definition.description(self.variant)}
        settings = {"type": "gym", "task": definition.name, "fps": self.fps, "kwargs": kwargs}
        if robot := family.robot:
            names = {"state_names": robot.joints, "action_names": robot.joints}
            return settings | names | {"control_mode": "position", "robot_type": robot.name}
        return settings | {"control_mode": "delta"}
