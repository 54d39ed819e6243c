"""A lab's own Gymnasium environments as the slots of a simulator."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from mtil_envs.spec.family import SUCCESS_KEYS
from mtil_envs.spec.simulator import Params, Simulator

MakeEnv = Callable[..., gym.Env[Any, Any]]


class _Slot:
    """One environment, and the state of its episode."""

    def __init__(self, make_env: MakeEnv, ends_on_success: bool, params: Params) -> None:
        self.env = make_env(**params)
        self.params = params
        self.next_seed: int | None = None
        self._ends_on_success = ends_on_success

    def reset(self) -> None:
        self.observation, _ = self.env.reset(seed=self.next_seed)
        self.next_seed = None
        self.terminated = self.truncated = self._env_has_ended = False

    def step(self, action: np.ndarray, past_a_success: bool) -> float:
        if self.terminated or self.truncated:
            if past_a_success and not (self._env_has_ended or self.truncated):
                self.observation, _, *endings, _ = self.env.step(action)
                self._env_has_ended = any(endings)
            return 0.0
        self.observation, reward, self.terminated, self.truncated, info = self.env.step(action)
        self._env_has_ended = self.terminated or self.truncated
        if not self._ends_on_success:
            return float(reward)
        success = any(info.get(key) for key in SUCCESS_KEYS)
        self.terminated = self.terminated or success
        return float(success)


class GymSimulator(Simulator):
    """Steps its environments in turn. They may be costly to build, so a slot keeps its own for as long as it can."""

    def __init__(self, make_env: MakeEnv, ends_on_success: bool, params: Sequence[Params]) -> None:
        self._make_env, self._ends_on_success = make_env, ends_on_success
        self._slots = [_Slot(make_env, ends_on_success, each) for each in params]
        self._plays_past_successes = False

    def seed(self, slot: int, seed: int | None) -> None:
        self._slots[slot].next_seed = seed

    def reset(self, slots: np.ndarray) -> None:
        for slot in slots:
            self._slots[slot].reset()

    def step(self, actions: np.ndarray) -> np.ndarray:
        pairs = zip(self._slots, actions, strict=True)
        return np.array([slot.step(action, self._plays_past_successes) for slot, action in pairs])

    def play_past_successes(self) -> None:
        self._plays_past_successes = True

    def observe(self) -> np.ndarray:
        return np.array([slot.observation for slot in self._slots], np.float32)

    def endings(self, out_of_time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for slot in np.flatnonzero(out_of_time):
            self._slots[slot].truncated = True
        terminated = np.array([slot.terminated for slot in self._slots], bool)
        truncated = np.array([slot.truncated for slot in self._slots], bool)
        return terminated, truncated

    def with_params(self, params: Sequence[Params]) -> Simulator:
        kept = {}
        for index, slot in enumerate(self._slots):
            if index < len(params) and slot.params == params[index]:
                kept[index] = slot
            else:
                slot.env.close()
        self._slots = [
            kept.get(index) or _Slot(self._make_env, self._ends_on_success, each) for index, each in enumerate(params)
        ]
        return self

    def close(self) -> None:
        for slot in self._slots:
            slot.env.close()
