"""Discrete actions for any environment with a Box action space."""

import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike

from mtil_envs.spec.actions import check_actions

MAX_BANG_BANG_ACTUATORS = 16


def _box(space: spaces.Space[Any]) -> spaces.Box:
    if not isinstance(space, spaces.Box):
        raise ValueError(f"discrete actions need an environment with a Box action space, got {space}")
    return space


def bang_bang_table(space: spaces.Box) -> np.ndarray:
    """Every corner of the box. The first actuator is the most significant bit, and a 0 bit is the lower bound."""
    if not space.is_bounded():
        raise ValueError(f"bang-bang actions need finite bounds, got {space}")
    if space.low.size > MAX_BANG_BANG_ACTUATORS:
        raise ValueError(f"bang-bang takes at most {MAX_BANG_BANG_ACTUATORS} actuators, got {space.low.size}")
    corners = itertools.product(*zip(space.low.ravel(), space.high.ravel(), strict=True))
    return np.array(list(corners), space.dtype).reshape(-1, *space.shape)


class DiscreteActions(gym.ActionWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Action i plays row i of `table`. With one actuator, the table may be a flat list.

    An environment without a Box action space, or a row that does not lie in it, is a ValueError.
    """

    def __init__(self, env: gym.Env[Any, Any], table: ArrayLike) -> None:
        box = _box(env.action_space)
        rows = np.array(table, box.dtype)
        if rows.ndim == 1 and box.shape == (1,):
            rows = rows[:, None]
        if rows.shape[1:] != box.shape or rows.size == 0:
            raise ValueError(f"the table needs one or more rows of shape {box.shape}, got shape {rows.shape}")
        for row in rows:
            if not box.contains(row):
                raise ValueError(f"the table's action {row} lies outside {box}")
        # As a list, so that the environment's spec converts to JSON.
        gym.utils.RecordConstructorArgs.__init__(self, table=rows.tolist())
        gym.ActionWrapper.__init__(self, env)
        self._rows = rows
        self._choices = self.action_space = spaces.Discrete(len(rows))

    @property
    def spec(self) -> EnvSpec | None:
        """As for any wrapper, but it can be set."""
        return super().spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        # Gymnasium 0.29's make_vec sets this on whatever an entry point returns.
        self.unwrapped.spec = spec

    def action(self, action: Any) -> np.ndarray:
        """That row of the table. Anything but the number of a row is a ValueError."""
        return self._rows[check_actions(action, self._choices)].copy()


class BangBang(DiscreteActions):
    """2^n actions for n actuators: each is at its lower bound (a 0 bit) or its upper, the first bit highest.

    More than 16 actuators, or one without bounds, is a ValueError.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env, bang_bang_table(_box(env.action_space)))
