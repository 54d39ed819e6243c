"""Gymnasium's `Pendulum-v1`, with a motor of varying strength.

Observation (3): the cosine and sine of the angle from upright, then the angular velocity.
Action (1): in [-2, 2]. The applied torque is action x max_torque / 2.
Reward: -(angle^2 + 0.1 velocity^2 + 0.001 torque^2), before the step.
Start: any angle, and a velocity in [-1, 1].
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from mtil_envs.families.pendulum_physics import MAX_SPEED, TIME_STEP, PendulumOracle, swing
from mtil_envs.sim.single import OneSlotEnv
from mtil_envs.spec.definition import Definition
from mtil_envs.spec.family import Family, Parameter
from mtil_envs.spec.recipe import Gates, Recipe, Training, table_3
from mtil_envs.spec.simulator import NumpySimulator, Params

DISCRETE_ACTIONS = np.array([-2, -1, -0.5, -0.25, -0.125, 0, 0.125, 0.25, 0.5, 1, 2], np.float32)[:, None]


class PendulumSimulator(NumpySimulator):
    def __init__(self, params: Sequence[Params]) -> None:
        super().__init__(params)
        self._gain = np.array([p["max_torque"] / 2 for p in params])
        self.angle, self.velocity = np.zeros((2, len(params)))

    def reset(self, slots: np.ndarray) -> None:
        for slot in slots:
            self.angle[slot], self.velocity[slot] = self.rngs[slot].uniform((-np.pi, -1), (np.pi, 1))

    def scatter(self, slots: np.ndarray, rng: np.random.Generator) -> None:
        """Near the top. From there a weak motor can just catch the pendulum after one turn, and much is at stake."""
        self.angle[slots] = rng.uniform(-0.7, 0.7, len(slots))

    def step(self, actions: np.ndarray) -> np.ndarray:
        # In the action's own precision, as the stock pendulum has it.
        torque = actions[:, 0] * self._gain.astype(actions.dtype)
        self.angle, self.velocity, rewards = swing(self.angle, self.velocity, torque)
        return rewards

    def observe(self) -> np.ndarray:
        return np.stack([np.cos(self.angle), np.sin(self.angle), self.velocity], axis=1, dtype=np.float32)


class PendulumEnv(OneSlotEnv):
    def _draw(self) -> np.ndarray:
        [(cosine, sine, _)] = self._simulator.observe()
        pivot, tip = (240, 240), (240 - 180 * sine, 240 - 180 * cosine)
        image = Image.new("RGB", (480, 480), "white")
        pen = ImageDraw.Draw(image)
        pen.line([pivot, tip], "firebrick", width=28)
        for end in (pivot, tip):
            pen.circle(end, 14, "firebrick")
        pen.circle(pivot, 6, "black")
        pen.text((12, 8), f"max torque {self._params['max_torque']:.2f}", "black", font_size=24)
        return np.array(image.reduce(2))


_HIGH = np.array([1, 1, MAX_SPEED], np.float32)
FAMILY = Family(
    name="pendulum",
    parameters=(Parameter("max_torque", 2.0, (0.01, 4.0), allowed=(0.0, 1e6)),),
    observation_space=spaces.Box(-_HIGH, _HIGH, dtype=np.float32),
    action_space=spaces.Box(-2.0, 2.0, (1,), np.float32),
    horizon=200,
    evaluation_episodes=200,
    make_env=partial(PendulumEnv, fps=20),
    make_simulator=PendulumSimulator,
    dt=TIME_STEP,
)

_from_scratch = partial(Recipe, steps=600_000, envs=256, rollout_steps=32, gamma=0.98)
# Most variants are done after one short round. The weakest motors need long ones.
_tuning = partial(
    Recipe,
    steps=48_000,
    checks=1,
    max_rounds=6,
    growth=2,
    envs=80,
    rollout_steps=100,
    episode_steps=150,
    exploring_starts=0.6,
    gae_lambda=0.98,
    epochs=8,
    learning_rate=(3e-3, 1e-4),
    max_grad_norm=None,
)
_CONTINUOUS = Training(
    nominal=_from_scratch(log_std=0.0),
    variant=_tuning(log_std=0.5),
    paper=table_3(256, entropy=0.0),
    gates=Gates(0.93, 0.93, 0.93),
    aim=0.95,
    parent="nearest",
)
_DISCRETE = replace(
    _CONTINUOUS,
    nominal=_from_scratch(entropy=0.01, beta=0.3),
    variant=_tuning(entropy=0.01, beta=0.3, logit_scale=0.7),
    paper=table_3(128, beta=2e-3, entropy=0.0, max_grad_norm=None),
)

DEFINITIONS = (
    Definition("Pendulum", FAMILY, 1000, _CONTINUOUS, oracle=PendulumOracle),
    Definition("PendulumDiscrete", FAMILY, 1000, _DISCRETE, DISCRETE_ACTIONS, PendulumOracle),
)
