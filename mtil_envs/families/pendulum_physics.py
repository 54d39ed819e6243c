"""The pendulum's equations, and the best that can be done with them, by value iteration."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mtil_envs.sim.rollout import episode_returns, random_returns
from mtil_envs.spec.definition import Act, Definition

MAX_SPEED = 8.0
TIME_STEP = 0.05
_ANGLES, _VELOCITIES, _CONTINUOUS_ACTIONS = 240, 201, 17


def swing(angle: np.ndarray, velocity: np.ndarray, torque: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The next angle, the next velocity and the reward, for a rod of 1 kg and 1 m under a gravity of 10."""
    from_upright = (angle + np.pi) % (2 * np.pi) - np.pi
    reward = -(from_upright**2 + 0.1 * velocity**2 + 0.001 * torque**2)
    velocity = np.clip(velocity + (15.0 * np.sin(angle) + 3.0 * torque) * TIME_STEP, -MAX_SPEED, MAX_SPEED)
    return angle + velocity * TIME_STEP, velocity, reward


def _interpolation(angle: np.ndarray, velocity: np.ndarray) -> sparse.csr_array:
    """The matrix that takes values on the grid to values at these states, bilinearly."""
    row, up = np.divmod(angle.ravel() / (2 * np.pi) * _ANGLES, 1)
    position = (velocity.ravel() + MAX_SPEED) / (2 * MAX_SPEED) * (_VELOCITIES - 1)
    column = np.minimum(np.floor(position), _VELOCITIES - 2)
    right = position - column
    cells = [(row + i) % _ANGLES * _VELOCITIES + column + j for i in (0, 1) for j in (0, 1)]
    weights = [a * b for a in (1 - up, up) for b in (1 - right, right)]
    return sparse.csr_array(
        (
            np.stack(weights, 1, dtype=np.float32).ravel(),
            np.stack(cells, 1).astype(np.int32).ravel(),
            np.arange(0, 4 * len(row) + 1, 4, dtype=np.int32),
        ),
        shape=(len(row), _ANGLES * _VELOCITIES),
    )


class PendulumOracle:
    """Grades a policy by the share that it closes of the gap between the random policy and value iteration."""

    def __init__(self, definition: Definition, variant: int | None) -> None:
        self._definition, self._variant = definition, variant
        table = definition.action_table
        self._actions = np.linspace(-2, 2, _CONTINUOUS_ACTIONS)[:, None] if table is None else table
        self._torques = self._actions * definition.family.params(variant)["max_torque"] / 2
        self._references: dict[tuple[int, ...], tuple[float, float]] = {}

        angles, velocities = np.meshgrid(
            np.linspace(0, 2 * np.pi, _ANGLES, endpoint=False),
            np.linspace(-MAX_SPEED, MAX_SPEED, _VELOCITIES),
            indexing="ij",
        )
        rewards, moves = self._look_ahead(angles.ravel(), velocities.ravel())
        self._values = [np.zeros(angles.size, np.float32)]  # by the number of steps left
        for _ in range(definition.family.horizon - 1):
            self._values.append((rewards + (moves @ self._values[-1]).reshape(rewards.shape)).max(axis=0))

    def __call__(self, policy: Act, seeds: Sequence[int], returns: np.ndarray) -> float:
        key = tuple(seeds)
        if key not in self._references:
            random = random_returns(self._definition, self._variant, seeds)
            self._references[key] = random.mean(), self.optimal_returns(seeds).mean()
        worst, best = self._references[key]
        return float((returns.mean() - worst) / (best - worst))

    def optimal_returns(self, seeds: Sequence[int]) -> np.ndarray:
        """What the greedy policy really earns. Unlike an expert, it knows how many steps are left."""
        values = reversed(self._values)

        def greedy(observations: np.ndarray) -> np.ndarray:
            cosine, sine, velocity = observations.T
            rewards, moves = self._look_ahead(np.arctan2(sine, cosine), velocity)
            best = (rewards + (moves @ next(values)).reshape(rewards.shape)).argmax(axis=0)
            return self._actions[best] if self._definition.action_table is None else best

        return episode_returns(self._definition, self._variant, greedy, seeds)

    def _look_ahead(self, angle: np.ndarray, velocity: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """For every action in every state: the reward, and where on the grid it leads."""
        next_angle, next_velocity, rewards = swing(angle, velocity, self._torques)
        return rewards.astype(np.float32), _interpolation(next_angle, next_velocity)
