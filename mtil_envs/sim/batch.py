"""The fast path: many environments of one id, with no tie to a Gymnasium version."""

from collections.abc import Mapping, Sequence

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from mtil_envs.spec.actions import check_actions
from mtil_envs.spec.definition import Definition


class EnvBatch:
    """One slot for each variant. A slot whose episode has ended waits until the caller restarts it."""

    def __init__(
        self,
        definition: Definition,
        variants: Sequence[int | None],
        overrides: Mapping[str, float] | None = None,
        horizon: int | None = None,
    ) -> None:
        self._definition, self._overrides = definition, overrides
        self.family = definition.family
        self._horizon = horizon or definition.family.horizon
        self.variants = list(variants)
        self.params = [definition.family.params(variant, overrides) for variant in variants]
        self.simulator = definition.family.make_simulator(self.params)
        self.action_space = definition.action_space
        self.steps_left = np.zeros(0, int)  # until each slot's time limit; empty before the first reset

    def set_variants(self, variants: Sequence[int | None]) -> None:
        """A slot that changes its variant must be restarted."""
        if list(variants) != self.variants:
            params = [self._definition.family.params(variant, self._overrides) for variant in variants]
            self.simulator = self.simulator.with_params(params)
            self.variants, self.params = list(variants), params

    def reset(self, seeds: Sequence[int | None] = ()) -> np.ndarray:
        """Start an episode in every slot, and return the observations."""
        self.steps_left = np.zeros(len(self.variants), int)
        return self.restart(np.arange(len(self.variants)), seeds)

    def restart(self, slots: np.ndarray, seeds: Sequence[int | None] = ()) -> np.ndarray:
        """Start an episode in these slots. One with no seed goes on with its random stream."""
        for slot, seed in zip(slots, seeds, strict=False):
            if seed is not None:
                self.simulator.seed(slot, seed)
        self.simulator.reset(slots)
        self.steps_left[slots] = self._horizon
        return self.simulator.observe()

    def step(self, actions: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The observations, the rewards, and which episodes have terminated or been truncated by now."""
        if not len(self.steps_left):
            raise gym.error.ResetNeeded("call reset() before step()")
        checked, table = check_actions(actions, self.action_space, self.steps_left.shape), self._definition.action_table
        rewards = self.simulator.step(checked if table is None else table[checked])
        self.steps_left -= 1
        out_of_time = self.steps_left <= 0
        terminated, truncated = self.simulator.endings(out_of_time)
        return self.simulator.observe(), rewards, terminated, truncated

    def close(self) -> None:
        self.simulator.close()
