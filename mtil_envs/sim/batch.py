"""The fast path: many environments of one id, with no tie to a Gymnasium version."""

from collections.abc import Mapping, Sequence

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from mtil_envs.spec.actions import check_actions
from mtil_envs.spec.definition import Definition


class EnvBatch:
    """One slot per variant. It keeps no clock: the caller says when a slot's episode starts."""

    def __init__(
        self, definition: Definition, variants: Sequence[int | None], params: Mapping[str, float] | None = None
    ) -> None:
        self.params = [definition.family.params(variant, params) for variant in variants]
        self.simulator = definition.family.make_simulator(self.params)
        self.size = len(variants)
        self.action_space = definition.action_space
        self._action_table = definition.action_table
        self._started = False

    def reset(self, seeds: Sequence[int | None] = ()) -> np.ndarray:
        """Start an episode in every slot. A slot with no seed goes on with its random stream."""
        for slot, seed in enumerate(seeds):
            if seed is not None:
                self.simulator.seed(slot, seed)
        self.simulator.reset(np.arange(self.size))
        self._started = True
        return self.simulator.observe()

    def step(self, actions: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The next observations, and the rewards."""
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before step()")
        checked = check_actions(actions, self.action_space, (self.size,))
        rewards = self.simulator.step(checked if self._action_table is None else self._action_table[checked])
        return self.simulator.observe(), rewards
