"""What a family implements: many simulations that are stepped at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Params = dict[str, float]


class Pose(NamedTuple):
    """All that a picture of a MuJoCo model depends on."""

    qpos: np.ndarray
    mocap_pos: np.ndarray | None = None


class UnstableSimulationError(RuntimeError):
    """The physics diverged. MuJoCo would otherwise restart the simulation without a word."""


class Simulator(ABC):
    """Many simulations stepped at once. Each slot has its own parameters and its own random stream."""

    @abstractmethod
    def seed(self, slot: int, seed: int | None) -> None:
        """Restart a slot's random stream as the single environment's `reset(seed=seed)` does."""

    @abstractmethod
    def reset(self, slots: np.ndarray) -> None:
        """Start a new episode in each of `slots`."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> np.ndarray:
        """Advance every slot by its checked action, and return the rewards."""

    @abstractmethod
    def observe(self) -> np.ndarray:
        """A new float32 array with one row per slot."""

    def endings(self, out_of_time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which slots have terminated, and which are truncated, given those that have reached the time limit.

        A simulator whose episodes can end earlier leaves an ended slot as it is until its reset, with no reward.
        """
        return np.zeros(len(out_of_time), bool), out_of_time

    def play_past_successes(self) -> None:  # noqa: B027 (most never end on success)
        """From now on, a slot that has succeeded goes on until its time is up, though it earns nothing more."""

    def with_params(self, params: Sequence[Params]) -> "Simulator":
        """Where episodes can end early, slots whose parameters stay the same go on. Elsewhere all restart together."""
        return type(self)(params)  # type: ignore[call-arg]

    def pose(self, slot: int) -> Pose:
        """Only on a family that has a MuJoCo model."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Free what the garbage collector would not."""

    def scatter(self, slots: np.ndarray, rng: np.random.Generator) -> None:
        """Move freshly reset slots to states that help an expert explore. Scoring never does this."""
        raise NotImplementedError(f"{type(self).__name__} has no exploring starts")


class NumpySimulator(Simulator):
    """A simulator whose slots draw from the same generators as Gymnasium's environments."""

    def __init__(self, params: Sequence[Params]) -> None:
        self.rngs = [np.random.default_rng() for _ in params]

    def seed(self, slot: int, seed: int | None) -> None:
        self.rngs[slot] = np.random.default_rng(seed)
