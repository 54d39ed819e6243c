"""Gymnasium's vector API over the fast path, by the rules of the installed Gymnasium."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from mtil_envs.registry import GYMNASIUM_1, lookup
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.spec.family import check_count
from mtil_envs.spec.simulator import Params


class BatchedEnv(gym.vector.VectorEnv):
    """All slots run in step, since no episode ends early.

    On Gymnasium 1.x the step after the last one resets, and ignores its actions. On 0.29 the last step
    itself resets, and `info["final_observation"]` holds what it would have returned.
    """

    def __init__(self, batch: EnvBatch, observation_space: gym.Space[Any], horizon: int) -> None:
        single_spaces = copy.deepcopy((observation_space, batch.action_space))
        if GYMNASIUM_1:
            self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
            self.num_envs = batch.size
            self.single_observation_space, self.single_action_space = single_spaces
            self.observation_space, self.action_space = (batch_space(space, batch.size) for space in single_spaces)
        else:
            super().__init__(batch.size, *single_spaces)  # type: ignore[call-arg]
        self._batch, self._horizon, self._steps = batch, horizon, 0

    @property
    def params(self) -> list[Params]:
        """The parameters in force in each slot."""
        return copy.deepcopy(self._batch.params)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """An integer seed gives slot i the seed + i."""
        if options:
            raise ValueError(f"reset takes no options, and resets all slots together; got {list(options)}")
        if seed is None:
            seeds: list[int | None] = []
        elif isinstance(seed, Sequence | np.ndarray):
            seeds = [None if s is None else check_count("seed", s) for s in _one_per_slot("seeds", seed, self.num_envs)]
        else:
            seeds = [check_count("seed", seed) + slot for slot in range(self.num_envs)]
        self._steps = 0
        return self._batch.reset(seeds), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._steps == self._horizon:
            observations, rewards = self.reset()[0], np.zeros(self.num_envs)
        else:
            observations, rewards = self._batch.step(actions)
            self._steps += 1
        truncated = (np.ones if self._steps == self._horizon else np.zeros)(self.num_envs, bool)
        info: dict[str, Any] = {}
        if self._steps == self._horizon and not GYMNASIUM_1:
            for slot, observation in enumerate(observations):
                self._add_info(info, {"final_observation": observation, "final_info": {}}, slot)
            observations = self.reset()[0]
        return observations, rewards, np.zeros(self.num_envs, bool), truncated, info


def _one_per_slot(name: str, values: Any, slots: int) -> list[Any]:
    if len(values) != slots:
        raise ValueError(f"got {len(values)} {name} for {slots} environments")
    return list(values)


def make_vec(
    env_id: str,
    num_envs: int | None = None,
    *,
    variant: int | Sequence[int | None] | None = None,
    params: Mapping[str, float] | None = None,
    max_episode_steps: int | None = None,
    render_mode: None = None,
) -> BatchedEnv:
    """Many environments stepped at once on one thread. `variant` is one for all slots, or a list with one each.

    Args:
        env_id: Such as "mtil/CheetahRun-v0" or "CheetahRun".
        num_envs: The default is the length of the list of variants, or else 1.
        variant: None is the nominal environment.
        params: Values by name, on top of every slot's variant.
        max_episode_steps: The default is the id's horizon.
        render_mode: Must be None.

    Returns:
        A Gymnasium vector environment. A bad argument is a ValueError.
    """
    definition = lookup(env_id)
    if render_mode is not None:
        raise ValueError('the fast path does not render: use gym.make, or vectorization_mode="sync"')
    if num_envs is not None:
        check_count("num_envs", num_envs, minimum=1)
    if isinstance(variant, list | tuple | range | np.ndarray):
        variants = _one_per_slot("variants", variant, num_envs or len(variant) or 1)
    else:
        variants = [variant] * (num_envs or 1)
    horizon = definition.family.horizon if max_episode_steps is None else max_episode_steps
    batch = EnvBatch(definition, variants, params)
    return BatchedEnv(batch, definition.family.observation_space, check_count("max_episode_steps", horizon, minimum=1))
