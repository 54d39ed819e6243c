"""One variant of a family as a Gymnasium environment."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from mtil_envs.sim.camera import Camera, Mark
from mtil_envs.sim.gym_spec import PlainSpec
from mtil_envs.sim.pixels import PixelObserver, pixel_space
from mtil_envs.sim.view import View
from mtil_envs.spec.actions import check_actions
from mtil_envs.spec.family import INSTRUCTION_KEY, SUCCESS_KEYS, Family
from mtil_envs.spec.simulator import NumpySimulator, Params, Pose

Outcome = tuple[np.ndarray, float, bool, bool]  # observation, reward, terminated, truncated


def check_options(options: dict[str, Any] | None) -> dict[str, Any]:
    if unknown := set(options or ()) - {"variant"}:
        raise ValueError(f"reset takes no options but 'variant', got {list(unknown)}")
    return options or {}


class FamilyEnv(PlainSpec, gym.Env[Any, Any], ABC):
    """One variant of a family at a time. It keeps no clock: the time limit is Gymnasium's wrapper."""

    def __init__(self, family: Family, params: Params, render_mode: str | None, fps: int) -> None:
        if render_mode is not None and not family.render_modes:
            raise ValueError(f"{family.name} does not render through mtil: make its environment yourself")
        if render_mode is not None and render_mode not in family.render_modes:
            raise ValueError(f"render_mode must be one of {family.render_modes}, got {render_mode!r}")
        self.metadata = {"render_modes": list(family.render_modes), "render_fps": fps}
        self.render_mode = render_mode
        self.observation_space = copy.deepcopy(family.observation_space)
        self.action_space = copy.deepcopy(family.action_space)
        self.dt = family.dt
        self._family = family
        self._params = params
        self._overrides: Mapping[str, float] = {}
        self._view = View()
        self._pixels: PixelObserver | None = None
        self._camera: Camera | None = None
        self._started = False
        self._last_generator: np.random.Generator | None = None
        self._build()

    def configure(self, overrides: Mapping[str, float] | None, view: View, pixels: bool) -> None:
        """Take the rest of `gym.make`'s arguments. The overrides also apply to any later variant."""
        self._overrides, self._view = dict(overrides or {}), view
        if pixels:
            self.observation_space = pixel_space(self._family, view)
            self._pixels = PixelObserver(self._family, view)

    @property
    def params(self) -> Params:
        """The parameters in force, as a copy."""
        return dict(self._params)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options={"variant": k}` changes the variant, for this episode and those that follow."""
        options = check_options(options)
        super().reset(seed=seed)
        if "variant" in options:
            self._change_params(self._family.params(options["variant"], self._overrides))
        observation = self._start(seed)
        self._started = True
        return self._shown(observation), self._info(reward=0.0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before step()")
        observation, reward, terminated, truncated = self._advance(check_actions(action, self._family.action_space))
        return self._shown(observation), reward, terminated, truncated, self._info(reward)

    def render(self) -> Any:
        if self.render_mode is None:
            raise ValueError('to render, make the environment with render_mode="rgb_array"')
        return self._draw()

    def close(self) -> None:
        if self._camera is not None:
            self._camera.close()
            self._camera = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_camera": None}  # a copy opens its own

    def pose(self) -> Pose:
        """Where everything is, on a family that has a MuJoCo model."""
        raise NotImplementedError

    def marks(self) -> Sequence[Mark]:
        """What `render` adds to the model, to show a hidden goal."""
        return ()

    def _change_params(self, params: Params) -> None:
        if params != self._params:
            self.close()
            self._params = params
            self._last_generator = None  # so that the new simulation gets its seed from `np_random`
            self._build()

    def _shown(self, observation: np.ndarray) -> Any:
        return self._pixels(self._params, self.pose()) if self._pixels else observation

    def _info(self, reward: float) -> dict[str, Any]:
        info: dict[str, Any] = dict.fromkeys(SUCCESS_KEYS, reward > 0) if self._family.ends_on_success else {}
        if self._family.instruction:
            info[INSTRUCTION_KEY] = self._family.instruction(self._params)
        return info

    def _inner_seed(self, seed: int | None) -> int | None:
        """The seed for an inner environment with its own generator. Setting our `np_random` must reseed that too."""
        if seed is None and self.np_random is not self._last_generator:
            seed = int(self.np_random.integers(2**32))
        self._last_generator = self.np_random
        return seed

    def _draw(self) -> np.ndarray | str:
        """A family with no MuJoCo model draws itself in place of this."""
        if self._camera is None:
            assert self._family.make_model
            self._camera = Camera(self._family.make_model(self._params, True), self._view)
        return self._camera.shoot(self.pose(), self.marks())

    @abstractmethod
    def _build(self) -> None:
        """Make the simulation for the parameters in force."""

    @abstractmethod
    def _start(self, seed: int | None) -> np.ndarray: ...

    @abstractmethod
    def _advance(self, action: np.ndarray) -> Outcome: ...


class OneSlotEnv(FamilyEnv):
    """A single environment that is one slot of a simulator."""

    def _build(self) -> None:
        self._simulator = self._family.make_simulator([self._params])

    def _start(self, seed: int | None) -> np.ndarray:
        if isinstance(self._simulator, NumpySimulator):
            self._simulator.rngs[0] = self.np_random
        elif (seed := self._inner_seed(seed)) is not None:
            self._simulator.seed(0, seed)
        self._simulator.reset(np.arange(1))
        return self._simulator.observe()[0]

    def _advance(self, action: np.ndarray) -> Outcome:
        [reward] = self._simulator.step(action[None])
        [terminated], [truncated] = self._simulator.endings(out_of_time=np.array([False]))
        return self._simulator.observe()[0], float(reward), bool(terminated), bool(truncated)

    def pose(self) -> Pose:
        return self._simulator.pose(0)

    def close(self) -> None:
        super().close()
        self._simulator.close()
