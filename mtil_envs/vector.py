"""Gymnasium's vector API over the fast path, by the rules of the installed Gymnasium."""

import copy
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from mtil_envs.ids import GYMNASIUM_1
from mtil_envs.registry import checked_pool, lookup
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.sim.gym_spec import PlainSpec
from mtil_envs.sim.multitask import NOMINAL, append_params, draw_episode, space_with_params
from mtil_envs.sim.pixels import BatchObserver, pixel_space, wants_pixels
from mtil_envs.sim.single import check_options
from mtil_envs.sim.view import View
from mtil_envs.spec.family import INSTRUCTION_KEY, SUCCESS_KEYS, Family, check_count
from mtil_envs.spec.observations import map_arrays
from mtil_envs.spec.simulator import Params
from mtil_envs.spec.variants import Pool

_USE_SYNC = 'use gym.make_vec with vectorization_mode="sync"'
_NEXT_STEP, _SAME_STEP = "NextStep", "SameStep"  # the values of Gymnasium's AutoresetMode
FINAL_OBSERVATION = "final_obs" if GYMNASIUM_1 else "final_observation"

Info = dict[str, Any]
Results = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]


class BatchedEnv(PlainSpec, gym.vector.VectorEnv):
    """A slot whose episode has ended resets by itself, either on the next step or on the same step.

    The first ignores the slot's action in that step. The second puts the episode's last observation into `info`.
    """

    def __init__(
        self,
        family: Family,
        batch: EnvBatch,
        pool: Sequence[int | None] | None,
        observe_params: bool,
        autoreset: str,
        pixel_view: View | None,
    ) -> None:
        observation_space: gym.Space[Any] = pixel_space(family, pixel_view) if pixel_view else family.observation_space
        if observe_params:
            observation_space = space_with_params(family, observation_space)
        single_spaces = copy.deepcopy((observation_space, batch.action_space))
        size = len(batch.variants)
        if GYMNASIUM_1:
            self.metadata = {"autoreset_mode": gym.vector.AutoresetMode(autoreset)}
            self.num_envs = size
            self.single_observation_space, self.single_action_space = single_spaces
            self.observation_space, self.action_space = (batch_space(space, size) for space in single_spaces)
        else:
            super().__init__(size, *single_spaces)  # type: ignore[call-arg]
        self.dt = family.dt
        self._family = family
        self._batch, self._pool, self._observe_params, self._autoreset = batch, pool, observe_params, autoreset
        self._pixels = BatchObserver(family, pixel_view, batch) if pixel_view else None
        self._rngs = [np.random.default_rng() for _ in range(size)]  # for variants, and the seeds that go with them
        self._ended = np.zeros(0, int)  # the slots that the next step resets

    @property
    def params(self) -> list[Params]:
        """The parameters in force in each slot."""
        return copy.deepcopy(self._batch.params)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        """An integer seed gives slot i the seed + i. `options={"variant": k}` takes one variant, or a list."""
        options = check_options(options)
        if seed is None:
            seeds: Sequence[int | None] = [None] * self.num_envs
        elif isinstance(seed, Sequence | np.ndarray):
            seeds = [None if s is None else check_count("seed", s) for s in _one_per_slot("seeds", seed, self.num_envs)]
        else:
            seeds = [check_count("seed", seed) + slot for slot in range(self.num_envs)]
        for slot, slot_seed in enumerate(seeds):
            if slot_seed is not None:
                self._rngs[slot] = np.random.default_rng(slot_seed)
        if self._pool:
            seeds = self._draw_episodes(np.arange(self.num_envs))
        if "variant" in options:
            self._batch.set_variants(_slot_variants(options["variant"], self.num_envs))
            # Other variants may need a new simulator, whose random streams must not come from nowhere.
            seeds = [int(rng.integers(2**32)) if s is None else s for s, rng in zip(seeds, self._rngs, strict=True)]
        self._ended = np.zeros(0, int)
        return self._shown(self._batch.reset(seeds)), self._info(rewards=np.zeros(self.num_envs))

    def step(self, actions: Any) -> Results:
        if len(self._ended) < self.num_envs:
            observations, rewards, terminated, truncated = self._batch.step(actions)
        else:
            rewards = np.zeros(self.num_envs)
            terminated, truncated = np.zeros((2, self.num_envs), bool)
        if len(self._ended):
            observations = self._restart(self._ended)
            terminated[self._ended] = truncated[self._ended] = False
        observations, info = self._shown(observations), self._info(rewards)
        [ended] = (terminated | truncated).nonzero()
        if self._autoreset == _NEXT_STEP:
            self._ended = ended
        elif len(ended):
            observations, info = self._restart_in_same_step(ended, observations, info)
        return observations, rewards, terminated, truncated, info

    def close_extras(self, **kwargs: Any) -> None:
        self._batch.close()

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """What each slot would have as a single environment."""
        if name == "params":
            return tuple(self.params)
        shared: dict[str, Any] = {"dt": self.dt, "render_mode": None, "spec": self.spec}
        shared |= {"observation_space": self.single_observation_space, "action_space": self.single_action_space}
        if name not in shared:
            raise AttributeError(f"the fast path has params, {', '.join(shared)}; for {name!r}, {_USE_SYNC}")
        return (shared[name],) * self.num_envs

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """As in Gymnasium, what is not callable is returned. The slots have nothing that is."""
        return self.get_attr(name)

    def set_attr(self, name: str, values: Any) -> None:
        raise AttributeError(f"the slots of the fast path cannot be changed: {_USE_SYNC}")

    # Gymnasium 0.29's wrappers go through these.
    def reset_wait(self, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, Info]:
        return self.reset(seed=seed, options=options)

    def step_async(self, actions: Any) -> None:
        self._actions = copy.copy(actions)

    def step_wait(self) -> Results:
        return self.step(self._actions)

    def _draw_episodes(self, slots: np.ndarray) -> list[int]:
        """Give each of these slots a variant from the pool, and return the seeds of their start states."""
        assert self._pool
        variants, seeds = list(self._batch.variants), []
        for slot in slots:
            variants[slot], seed = draw_episode(self._rngs[slot], self._pool)
            seeds.append(seed)
        self._batch.set_variants(variants)
        return seeds

    def _restart(self, slots: np.ndarray) -> np.ndarray:
        return self._batch.restart(slots, self._draw_episodes(slots) if self._pool else ())

    def _restart_in_same_step(self, slots: np.ndarray, last: Any, last_info: Info) -> tuple[Any, Info]:
        observations = self._shown(self._restart(slots))
        info = self._info(rewards=np.zeros(self.num_envs))  # every slot that succeeded has been restarted
        for slot in slots:
            final_info = {key: values.item(slot) for key, values in last_info.items() if not key.startswith("_")}
            final = map_arrays(itemgetter(slot), last)
            self._add_info(info, {FINAL_OBSERVATION: final, "final_info": final_info}, slot)
        return observations, info

    def _shown(self, states: np.ndarray) -> Any:
        observations: Any = self._pixels() if self._pixels else states
        return append_params(observations, self._batch.params) if self._observe_params else observations

    def _info(self, rewards: np.ndarray) -> Info:
        info = dict.fromkeys(SUCCESS_KEYS, rewards > 0) if self._family.ends_on_success else {}
        if self._family.instruction:
            info[INSTRUCTION_KEY] = np.array(list(map(self._family.instruction, self._batch.params)), object)
        if self._pool:
            info["variant"] = np.array([NOMINAL if variant is None else variant for variant in self._batch.variants])
        for key in list(info):  # under `_key`, Gymnasium marks the slots that have the key
            info[f"_{key}"] = np.ones(self.num_envs, bool)
        return info


def _one_per_slot(name: str, values: Any, slots: int) -> list[Any]:
    if len(values) != slots:
        raise ValueError(f"got {len(values)} {name} for {slots} environments")
    return list(values)


def _slot_variants(variant: Any, slots: int | None) -> list[Any]:
    if isinstance(variant, list | tuple | range | np.ndarray):
        return _one_per_slot("variants", variant, slots or len(variant) or 1)
    return [variant] * (slots or 1)


def make_vec(
    env_id: str,
    num_envs: int | None = None,
    *,
    variant: int | Sequence[int | None] | None = None,
    params: Mapping[str, float] | None = None,
    max_episode_steps: int | None = None,
    render_mode: None = None,
    variants: Pool | None = None,
    observe_params: bool = False,
    autoreset_mode: Any = None,
    obs_type: str = "state",
    width: int | None = None,
    height: int | None = None,
    camera_name: str | None = None,
) -> BatchedEnv:
    """Many environments stepped at once on one thread. `variant` is one for all slots, or a list with one each.

    Args:
        env_id: Such as "mtil/CheetahRun-v0" or "CheetahRun".
        num_envs: The default is the length of the list of variants, or else 1.
        variant: None is the nominal environment.
        params: Values by name, on top of every slot's variant.
        max_episode_steps: The default is the id's horizon.
        render_mode: Must be None.
        variants: In place of `variant`: a list, or "source", "validation" or "test". Each episode draws one of them.
        observe_params: With `variants`, put the parameters behind the observation.
        autoreset_mode: Gymnasium's `AutoresetMode.NEXT_STEP`, the default, or `SAME_STEP`, the only one on 0.29.
        obs_type: "pixels" gives a dictionary of `pixels` and `agent_pos` in place of the state, on a MuJoCo id.
        width: Of those pixels, from 1 to 1,024. The default is 64, or on the SO-101 96.
        height: Likewise.
        camera_name: One of the model's cameras. The default is its first. The SO-101 always gives both of its own.

    Returns:
        A Gymnasium vector environment. A bad argument is a ValueError.
    """
    definition = lookup(env_id)
    pool = checked_pool(definition, variant, variants, observe_params)
    if render_mode is not None:
        raise ValueError('the fast path does not render: use gym.make, or vectorization_mode="sync"')
    if num_envs is not None:
        check_count("num_envs", num_envs, minimum=1)
    slots = _slot_variants(pool[0] if pool else variant, num_envs)
    view = View(width, height, camera_name)
    view.check(definition.family)
    pixel_view = view if wants_pixels(obs_type) else None
    if max_episode_steps is not None:
        check_count("max_episode_steps", max_episode_steps, minimum=1)
    modes = (_NEXT_STEP, _SAME_STEP) if GYMNASIUM_1 else (_SAME_STEP,)
    autoreset = getattr(autoreset_mode, "value", autoreset_mode) or modes[0]
    if autoreset not in modes:
        raise ValueError(f"the fast path's autoreset_mode is {' or '.join(modes)}; for {autoreset!r}, {_USE_SYNC}")
    batch = EnvBatch(definition, slots, params, max_episode_steps)
    return BatchedEnv(definition.family, batch, pool, observe_params, autoreset, pixel_view)
