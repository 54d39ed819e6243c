"""A family from outside the package: push a puck to the origin against a wind that varies by task.

mtil experts puck:Puck --variants nominal 0-4 --out experts
mtil run --env puck:Puck --experts experts --source-variants 0-2 --target-variants 3-4 -T 1 3
"""

from typing import Any

import gymnasium as gym
import numpy as np

import mtil_envs


class Puck(gym.Env[np.ndarray, np.ndarray]):
    observation_space = gym.spaces.Box(-3, 3, (2,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, speed: float, wind: float) -> None:
        self.speed, self.wind = speed, wind

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-2, 2, 2)
        return self.position.astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.position = (self.position + self.speed * (action + self.wind)).clip(-3, 3)
        return self.position.astype(np.float32), -float(np.linalg.norm(self.position)), False, False, {}


mtil_envs.register_family(
    "Puck", Puck, {"speed": (0.1, 0.4), "wind": (-0.5, 0.5)}, horizon=50, dataset_size=100, expert_steps=30_000
)
