"""A demonstrator with the flaws that make people's demonstrations hard to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtil_envs.data.demonstrator import Demonstrator, random_streams, rounded
from mtil_envs.experts.expert import Expert
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.spec.definition import Act

PACE = (0.6, 1.0)  # each episode draws its share of the expert's speed
CURVE = (0.25, 0.6)  # each episode draws a side, and its sideways motion as a share of full speed
LAG = 0.4  # the share of the last step's motion that carries over
TREMOR = 0.06  # the deviation of the noise on the motion
REST_CHANCE, REST_STEPS = 0.04, 4
LONGEST_WAIT = 8  # steps before a robot sets off


@dataclass(frozen=True)
class UnsteadyDemonstrator(Demonstrator):
    """Moves a hand at its own pace and along curves, lags, trembles and rests. What it did is recorded.

    The actions must be a robot's, or the tabletop's *moves*: a motion along x, y and z, and a grip, each from -1 to 1.
    A robot also waits at the start.
    """

    def acting(self, expert: Expert, seeds: Sequence[int], batch: EnvBatch) -> Act:
        intend, hands = super().acting(expert, seeds, batch), _UnsteadyHands(seeds)
        if robot := batch.family.robot:
            hands.wait()
            return lambda seen: robot.with_other_moves(seen, intend(seen), batch.params[0], hands)
        if expert.action_space.shape != (4,):
            raise ValueError(f"the unsteady demonstrator moves a hand with four actions, not {expert.action_space}")
        return lambda seen: hands(intend(seen))


class _UnsteadyHands:
    """One hand for each episode. It turns the moves that are intended into those that are made."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self._streams = random_streams("unsteady", seeds)
        self._pace = np.array([stream.uniform(*PACE) for stream in self._streams])
        self._curve = np.array([stream.uniform(*CURVE) * stream.choice([-1, 1]) for stream in self._streams])
        self._motion = np.zeros((len(seeds), 3))
        self._grip = np.full(len(seeds), -1.0)
        self._rest_left = np.zeros(len(seeds), int)

    def wait(self) -> None:
        self._rest_left = np.array([stream.randint(LONGEST_WAIT + 1) for stream in self._streams])

    def __call__(self, moves: np.ndarray) -> np.ndarray:
        x, y, z, grip = moves.astype(float).T
        # The detour fades as the hand slows down, so that it still arrives.
        sideways = self._curve * np.minimum(np.sqrt(x * x + y * y), 1)
        wanted = self._pace[:, None] * np.column_stack([x - sideways * y, y + sideways * x, z])

        starts_rest = np.array([stream.random_sample() < REST_CHANCE for stream in self._streams])
        self._rest_left[starts_rest & (self._rest_left == 0)] = REST_STEPS
        resting = self._rest_left > 0
        self._rest_left[resting] -= 1

        self._motion = np.where(resting[:, None], 0, LAG * self._motion + (1 - LAG) * wanted)
        self._grip = np.where(resting, self._grip, grip)
        tremor = TREMOR * np.array([stream.standard_normal(3) for stream in self._streams])
        actions = np.column_stack([self._motion + tremor, self._grip])
        return np.clip(rounded(actions), -1, 1).astype(np.float32)
