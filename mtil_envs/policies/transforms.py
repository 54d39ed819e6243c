"""The transforms around a policy's model. Each may change the observations on their way in, and the actions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mtil_envs.spec.definition import Act


@dataclass(frozen=True, eq=False)
class Transform(ABC):
    """Its fields are arrays, which a policy's file holds after its `NAME`."""

    NAME: ClassVar[str]

    @property
    def memory_size(self) -> int:
        """How many numbers it remembers of an episode."""
        return 0

    @property
    def added_inputs(self) -> int:
        """How many numbers it appends to an observation."""
        return 0

    @abstractmethod
    def around(self, act: Act, memory: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """The actions for a row of each episode, given the rest of the policy as `act`.

        It updates `memory` in place. That has a row for each episode, which is NaN at the episode's first step.
        """


def wrapped(values: np.ndarray, turns: np.ndarray, lows: np.ndarray) -> np.ndarray:
    """Each column whose turn is not 0, moved by whole turns until it lies within one turn above its low."""
    whole_turns = np.floor((values - lows) / np.where(turns > 0, turns, np.inf))
    return (values - whole_turns * turns).astype(values.dtype)


@dataclass(frozen=True, eq=False)
class Angles(Transform):
    """Moves the point at which an angle wraps around to where the recordings never go, and moves it back for actions.

    Attributes:
        input_turns: For each input, a whole turn in its unit, or 0 if it is left as it is.
        input_lows: The least value that the model is given for it.
        output_turns: Likewise, for each output.
        output_lows: The least value that the robot is given for it.
    """

    NAME = "angles"

    input_turns: np.ndarray
    input_lows: np.ndarray
    output_turns: np.ndarray
    output_lows: np.ndarray

    def around(self, act: Act, memory: np.ndarray, observations: np.ndarray) -> np.ndarray:
        actions = act(wrapped(observations, self.input_turns, self.input_lows))
        return wrapped(actions, self.output_turns, self.output_lows) if self.output_turns.any() else actions


@dataclass(frozen=True, eq=False)
class Rescaling(Transform):
    """Gives the model the sources' units. In those, a number is its factor x the target's number + its offset."""

    NAME = "rescaling"

    input_factors: np.ndarray
    input_offsets: np.ndarray
    output_factors: np.ndarray  # empty for discrete actions
    output_offsets: np.ndarray

    def model_observations(self, observations: np.ndarray) -> np.ndarray:
        return (self.input_factors * observations + self.input_offsets).astype(np.float32)

    def model_actions(self, actions: np.ndarray) -> np.ndarray:
        if not len(self.output_factors):
            return actions
        return (self.output_factors * actions + self.output_offsets).astype(np.float32)

    def around(self, act: Act, memory: np.ndarray, observations: np.ndarray) -> np.ndarray:
        actions = act(self.model_observations(observations))
        if not len(self.output_factors):
            return actions
        return ((actions - self.output_offsets) / self.output_factors).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Directions(Transform):
    """Appends the direction in which each joint last moved: from -1 to 1, and 0 at an episode's start.

    It tells the way out from the way back, and the start from the end, where the positions are the same. Each joint
    drags a point behind it, as a gear with backlash does, and the direction is its lead over that point. Unlike a
    velocity, this depends neither on the servo's speed nor on pauses, and it does not magnify the encoder's noise.

    Attributes:
        joints: Their places among the inputs.
        backlashes: How far each moves before it drags its point.
    """

    NAME = "directions"

    joints: np.ndarray
    backlashes: np.ndarray

    @property
    def memory_size(self) -> int:
        return len(self.joints)

    @property
    def added_inputs(self) -> int:
        return len(self.joints)

    def around(self, act: Act, memory: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return act(self.appended(memory, observations))

    def appended(self, points: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """One step's observations with their directions. It moves the dragged `points` in place."""
        positions = observations[..., self.joints]
        leads = np.where(np.isnan(points), 0, positions - points).clip(-self.backlashes, self.backlashes)
        points[:] = positions - leads
        return np.concatenate([observations, leads / self.backlashes], axis=-1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Smoothing(Transform):
    """Takes the jolts out of commands, as where a new chunk begins. Each keeps its share in `inertias` of the last."""

    NAME = "smoothing"

    inertias: np.ndarray

    @property
    def memory_size(self) -> int:
        return len(self.inertias)

    def around(self, act: Act, memory: np.ndarray, observations: np.ndarray) -> np.ndarray:
        actions = act(observations)
        memory[:] = np.where(np.isnan(memory), actions, actions + self.inertias * (memory - actions))
        return memory.astype(np.float32)
