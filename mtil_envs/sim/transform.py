"""An id made from another, its body, by mapping the actions or the observations. This fits a lab's id too."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from mtil_envs.sim.camera import Mark
from mtil_envs.sim.single import FamilyEnv, Outcome
from mtil_envs.spec.affine import Affine
from mtil_envs.spec.definition import Definition, Derivation
from mtil_envs.spec.family import Family, Parameter
from mtil_envs.spec.simulator import Params, Pose, Simulator
from mtil_envs.spec.variants import body_variant


class Transform:
    """Added parameters, and the maps that they define. Each map has an inverse, which is folded into the expert."""

    parameters: tuple[Parameter, ...]

    def draw(self, parameters: Sequence[Parameter], uniform: Callable[[], float]) -> Params:
        raise NotImplementedError

    def check(self, params: Params) -> None:
        raise NotImplementedError

    def observation_space(self, inner: spaces.Box) -> spaces.Box:
        return inner

    def observations(self, params: Params, inverse: bool = False) -> Affine | None:
        """From the body's observation to what is shown."""
        return None

    def actions(self, params: Params, inverse: bool = False) -> Affine | None:
        """From the given action to the body's. Discrete ones are mapped as one-hots."""
        return None


class _Maps:
    """A transform's maps for each slot."""

    def __init__(self, base: Definition, transform: Transform, params: Sequence[Params]) -> None:
        self.base, self.transform = base, transform
        self.body_params = [{p.name: each[p.name] for p in base.family.parameters} for each in params]
        self._observations = _stack([transform.observations(each) for each in params])
        self._actions = _stack([transform.actions(each) for each in params])

    def shown(self, observations: np.ndarray) -> np.ndarray:
        return self._observations(observations).astype(np.float32) if self._observations else observations

    def applied(self, actions: np.ndarray) -> np.ndarray:
        if self._actions and actions.ndim == 1:
            actions = self._actions.matrix[np.arange(len(actions)), actions].argmax(axis=1)
        elif self._actions:
            actions = self._actions(actions).astype(actions.dtype if actions.dtype.kind == "f" else float)
        return actions if self.base.action_table is None else self.base.action_table[actions]


def _stack(maps: Sequence[Any]) -> Affine | None:
    return maps[0] and Affine(np.stack([each.matrix for each in maps]), np.stack([each.offset for each in maps]))


class TransformedSimulator(Simulator):
    def __init__(self, base: Definition, transform: Transform, params: Sequence[Params]) -> None:
        self._maps = _Maps(base, transform, params)
        self._body = base.family.make_simulator(self._maps.body_params)

    def seed(self, slot: int, seed: int | None) -> None:
        self._body.seed(slot, seed)

    def reset(self, slots: np.ndarray) -> None:
        self._body.reset(slots)

    def step(self, actions: np.ndarray) -> np.ndarray:
        return self._body.step(self._maps.applied(actions))

    def observe(self) -> np.ndarray:
        return self._maps.shown(self._body.observe())

    def endings(self, out_of_time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._body.endings(out_of_time)

    def play_past_successes(self) -> None:
        self._body.play_past_successes()

    def with_params(self, params: Sequence[Params]) -> Simulator:
        self._maps = _Maps(self._maps.base, self._maps.transform, params)
        self._body = self._body.with_params(self._maps.body_params)
        return self

    def pose(self, slot: int) -> Pose:
        return self._body.pose(slot)

    def close(self) -> None:
        self._body.close()


class TransformedEnv(FamilyEnv):
    """`body` is the environment behind the maps."""

    def __init__(
        self, base: Definition, transform: Transform, family: Family, params: Params, render_mode: str | None
    ) -> None:
        self._base, self._transform = base, transform
        super().__init__(family, params, render_mode, fps=0)
        self.metadata["render_fps"] = self.body.metadata["render_fps"]

    def _build(self) -> None:
        self._maps = _Maps(self._base, self._transform, [self._params])
        body_family = self._base.family
        self.body: Any = body_family.make_env(body_family, self._maps.body_params[0], self.render_mode)

    def _start(self, seed: int | None) -> np.ndarray:
        return self._maps.shown(self.body.reset(seed=self._inner_seed(seed))[0][None])[0]

    def _advance(self, action: np.ndarray) -> Outcome:
        observation, reward, terminated, truncated, _ = self.body.step(self._maps.applied(action[None])[0])
        return self._maps.shown(observation[None])[0], reward, terminated, truncated

    def pose(self) -> Pose:
        return self.body.pose()

    def marks(self) -> Sequence[Mark]:
        return self.body.marks()

    def _draw(self) -> np.ndarray | str:
        return super()._draw() if self._family.make_model else self.body.render()

    def close(self) -> None:
        super().close()
        self.body.close()


def _body_params(family: Family, variant: int) -> Params:
    return family.params(body_variant(variant))


def _check(family: Family, transform: Transform, params: Params) -> None:
    if family.check_together:
        family.check_together(params)
    transform.check(params)


def transformed(name: str, base: Definition, transform: Transform, dataset_size: int) -> Definition:
    """Each variant has one of the base's bodies, with its start states and its expert."""
    body = base.family
    if shared := {each.name for each in body.parameters} & {each.name for each in transform.parameters}:
        raise ValueError(f"{base.id} has the parameter {min(shared)!r} already")
    family = replace(
        body,
        name=name,
        parameters=(*body.parameters, *transform.parameters),
        observation_space=transform.observation_space(body.observation_space),
        action_space=base.action_space,
        make_env=partial(TransformedEnv, base, transform),
        make_simulator=partial(TransformedSimulator, base, transform),
        undrawn=partial(_body_params, body),
        draw=transform.draw,
        check_together=partial(_check, body, transform),
    )
    undo_observations = partial(transform.observations, inverse=True)
    undo_actions = partial(transform.actions, inverse=True)
    return Definition(name, family, dataset_size, Derivation(base, undo_observations, undo_actions))
