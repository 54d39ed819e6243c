"""A family's parameters, their ranges, and how a variant draws them."""

import difflib
import math
import numbers
import random
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from mtil_envs.spec.simulator import Params, Simulator

# In `info`. LeRobot and Stable-Baselines3 read the first, and Meta-World's users the second.
SUCCESS_KEYS = ("is_success", "success")
INSTRUCTION_KEY = "instruction"


@dataclass(frozen=True)
class Parameter:
    """One number that varies by variant. Variants lie in `sampled`; users may set any value in `allowed`."""

    name: str
    nominal: float
    sampled: tuple[float, float]
    allowed: tuple[float, float] = (0.0, math.inf)

    def check(self, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise ValueError(f"parameter {self.name!r} must be a number, got {value!r}")
        number = float(value)
        if not math.isfinite(number):
            raise ValueError(f"parameter {self.name!r} must be finite, got {number}")
        low, high = self.allowed
        if not low <= number <= high:
            raise ValueError(f"parameter {self.name!r} must lie in [{low:g}, {high:g}], got {value}")
        if not isinstance(self.nominal, int):
            return number
        if not number.is_integer():
            raise ValueError(f"parameter {self.name!r} must be a whole number, got {value}")
        return int(number)


def draw_independently(parameters: Sequence[Parameter], uniform: Callable[[], float]) -> Params:
    return {p.name: p.sampled[0] + (p.sampled[1] - p.sampled[0]) * uniform() for p in parameters}


def draw_nothing(parameters: Sequence[Parameter], uniform: Callable[[], float]) -> Params:
    return {}


def check_count(name: str, value: object, minimum: int = 0) -> int:
    """Return `value` as an int, or say why it is no whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer >= {minimum}, got {value!r}")
    return int(value)


@dataclass(frozen=True)
class Robot:
    """What a family adds that models a real robot, whose actions are positions of its joints.

    Attributes:
        name: LeRobot's for it.
        joints: LeRobot's names for their positions, in the order of an action.
        cameras: Those of the model that it sees with.
        image_side: Their usual width and height.
        read_joints: From a variant's parameters and MuJoCo's positions of the joints to the robot's own units.
        with_other_moves: From observations, the actions at them, the parameters and a function that alters moves of the
            hand, to the actions that make the altered moves. A move is an action of the tabletop.
    """

    name: str
    joints: tuple[str, ...]
    cameras: tuple[str, ...]
    image_side: int
    read_joints: Callable[[Params, np.ndarray], np.ndarray]
    with_other_moves: Callable[..., np.ndarray]


@dataclass(frozen=True)
class Family:
    """Environments that share their spaces and differ in their parameters."""

    name: str  # seeds the variants, so it never changes
    parameters: tuple[Parameter, ...]
    observation_space: spaces.Box
    action_space: spaces.Box | spaces.Discrete
    horizon: int
    evaluation_episodes: int
    make_env: Callable[["Family", Params, str | None], gym.Env[Any, Any]]
    make_simulator: Callable[[Sequence[Params]], Simulator]
    render_modes: tuple[str, ...] = ("rgb_array",)
    # MuJoCo's model for pictures. With True it is for `render`. With False it is for rays, and shows no goal.
    make_model: Callable[[Params, bool], Any] | None = None
    draw: Callable[[Sequence[Parameter], Callable[[], float]], Params] = draw_independently
    undrawn: Callable[[int], Params] | None = None  # those of a variant's parameters that `draw` leaves out
    variant_count: int | None = None  # None is no end
    check_together: Callable[[Params], None] | None = None
    dt: float = 1.0  # seconds a step; 1 where there is no clock
    ends_on_success: bool = False  # the reward is 1 on the step that succeeds, which ends the episode, and else 0
    action_noise: float = 0.0  # that of its usual demonstrator
    max_slots: int | None = None  # for scores and demonstrations, where a slot is costly to build
    instruction: Callable[[Params], str] | None = None  # the sentence that says a variant
    robot: Robot | None = None

    def has_variant(self, variant: int) -> bool:
        return self.variant_count is None or variant < self.variant_count

    def check_variant(self, variant: object) -> int:
        number = check_count("variant", variant)
        if not self.has_variant(number):
            raise ValueError(f"{self.name} has no variant {number}: it lists {self.variant_count}, counted from 0")
        return number

    def params(self, variant: int | None = None, overrides: Mapping[str, float] | None = None) -> Params:
        """The parameters of a variant (None is nominal), with `overrides` on top."""
        if variant is None:
            params = {p.name: p.nominal for p in self.parameters}
        else:
            variant = self.check_variant(variant)
            # Python promises this stream for ever; NumPy's Generator does not.
            stream = random.Random(f"mtil/{self.name}/{variant}")
            undrawn = self.undrawn(variant) if self.undrawn else {}
            params = undrawn | self.draw(self.parameters, stream.random)
        if overrides is not None and not isinstance(overrides, Mapping):
            raise ValueError(f"params must be a dict of names and numbers, got {overrides!r}")
        for name, value in (overrides or {}).items():
            params[name] = self._parameter(name).check(value)
        if self.check_together:
            self.check_together(params)
        return params

    def _parameter(self, name: str) -> Parameter:
        known = {p.name: p for p in self.parameters}
        if name not in known:
            [nearest] = difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=0)
            listed = textwrap.shorten(", ".join(known), 400, placeholder=" and more")
            raise ValueError(f"unknown parameter {name!r}: did you mean {nearest!r}? Known: {listed}")
        return known[name]
