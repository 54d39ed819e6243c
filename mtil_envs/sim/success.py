"""The base of our simulators whose episodes end on success."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from mtil_envs.sim.control import reseed
from mtil_envs.spec.simulator import Params, Simulator


class SuccessSimulator(Simulator):
    """It keeps track of which slots have ended. The reward is 1 on the step that succeeds."""

    def __init__(self, params: Sequence[Params]) -> None:
        self._params = params
        self.rngs = [np.random.RandomState() for _ in params]
        self._succeeded, self._out_of_time = np.zeros((2, len(params)), bool)
        self._plays_past_successes = False

    @abstractmethod
    def start(self, slots: np.ndarray) -> None:
        """Put these slots into a start state."""

    @abstractmethod
    def advance(self, actions: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Step these slots, and return for every slot whether its task is done."""

    @abstractmethod
    def _assign(self, params: Sequence[Params]) -> None:
        """Give the slots these parameters, and leave their states as they are."""

    def with_params(self, params: Sequence[Params]) -> Simulator:
        if len(params) != len(self._params):
            return super().with_params(params)
        self._assign(params)
        return self

    def seed(self, slot: int, seed: int | None) -> None:
        reseed(self.rngs[slot], seed)

    def reset(self, slots: np.ndarray) -> None:
        self._succeeded[slots] = self._out_of_time[slots] = False
        self.start(slots)

    def step(self, actions: np.ndarray) -> np.ndarray:
        running = ~(self._succeeded | self._out_of_time)
        [slots] = (~self._out_of_time if self._plays_past_successes else running).nonzero()
        successes = running & self.advance(actions.astype(float), slots)
        self._succeeded |= successes
        return successes.astype(float)

    def endings(self, out_of_time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._out_of_time |= out_of_time
        return self._succeeded.copy(), out_of_time

    def play_past_successes(self) -> None:
        self._plays_past_successes = True
