"""What every kind of stored policy shares: named inputs and outputs, transforms, the ways to call it, and its file."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mtil_envs.policies.image_encoder import ImageEncoder
from mtil_envs.policies.limits import Limits
from mtil_envs.policies.named_inputs import images_in, states_in
from mtil_envs.policies.transforms import Angles, Directions, Rescaling, Smoothing, Transform
from mtil_envs.spec.actions import ActionSpace, action_space_arrays, read_action_space
from mtil_envs.spec.definition import Act
from mtil_envs.spec.observations import Feature
from mtil_envs.storage import (
    Arrays,
    NpzFormat,
    PathLike,
    field_arrays,
    from_arrays,
    prefixed,
    read_field,
    to_arrays,
    write_atomically,
)

Observations = ArrayLike | Mapping[str, Any]

_ENCODER_PREFIX = "image_encoder/"
_NAME_FIELDS = ("inputs", "outputs", "input_arrays")
_TRANSFORMS: dict[str, type[Transform]] = {
    kind.NAME: kind for kind in (Angles, Limits, Rescaling, Directions, Smoothing)
}


def _migrate_from_version_1(arrays: Arrays) -> None:
    """It had no transforms, and each model but the plain network had a format of its own."""
    arrays.setdefault("model", np.array("network"))
    arrays["transforms"] = np.zeros(0, str)


FORMAT = NpzFormat("mtil policy", version=2, migrations={1: _migrate_from_version_1})


@dataclass(frozen=True, eq=False)
class BasePolicy(ABC):
    """Maps one observation, or a batch of them, to actions. A wrong size, NaN or infinity is a ValueError.

    A policy that `Prior.transfer` made knows the names of its columns, and also takes a dictionary. That holds a
    number for each of `inputs`, or a vector for each of `input_arrays`, and an image for each of `cameras`. Other
    entries are ignored. A policy with cameras takes only a dictionary.

    Attributes:
        inputs: The name of each number of an observation, in order.
        outputs: The name of each number of an action, in order.
        input_arrays: For each input, the array of the data that it is part of, or "" if it was a column of its own.
        rate: How many times a second to call it, if its data says.
        transforms: What lies between the robot and the model, from the outside in.
        cameras: The shape of each camera's `uint8` images, by its name. The last part of a name will do, as "front".
        image_encoder: Turns those images into the keypoints that the model takes after the states.
    """

    MODEL: ClassVar[str]  # its name in the file

    inputs: tuple[str, ...] = field(default=(), kw_only=True)
    outputs: tuple[str, ...] = field(default=(), kw_only=True)
    input_arrays: tuple[str, ...] = field(default=(), kw_only=True)
    rate: float | None = field(default=None, kw_only=True)
    transforms: tuple[Transform, ...] = field(default=(), kw_only=True)
    cameras: Mapping[str, tuple[int, ...]] = field(default_factory=dict, kw_only=True)
    image_encoder: ImageEncoder | None = field(default=None, kw_only=True)
    _memories: dict[Transform, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @property
    @abstractmethod
    def model_inputs(self) -> int:
        """How many numbers the model takes."""

    @abstractmethod
    def act(self, observations: np.ndarray) -> np.ndarray:
        """The model's actions for a float32 row of each episode, with no transform or limit."""

    def arrays(self) -> dict[str, Any]:
        """What its file holds of the model."""
        arrays: dict[str, Any] = {}
        for each in self._model_fields():
            arrays |= field_arrays(each, getattr(self, each.name))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, action_space: ActionSpace) -> Self:
        """The inverse of `arrays`."""
        model = {each.name: read_field(each, arrays) for each in cls._model_fields()}
        model["action_space"] = action_space
        return cls(**model)

    @classmethod
    def _model_fields(cls) -> list[Field[Any]]:
        return [each for each in fields(cls) if each.init and not each.kw_only and each.name != "action_space"]

    @property
    def observation_size(self) -> int:
        """How many numbers an observation has."""
        keypoints = self.image_encoder.size if self.image_encoder else 0
        return self.model_inputs - keypoints - sum(transform.added_inputs for transform in self.transforms)

    @property
    def recorded_steps(self) -> int:
        """How many steps of its demonstrations it holds, which whoever gets its file can read."""
        return 0

    @property
    def limits(self) -> Limits | None:
        """Those of a policy from your own data. Any other has None."""
        return next((transform for transform in self.transforms if isinstance(transform, Limits)), None)

    def with_limits(self, **changes: Any) -> Self:
        """A copy with other limits, as in `with_limits(step=2, high={"gripper.pos": 40})`.

        The keywords are `low`, `high`, `step` and `slack`, which `Limits` describes. Each takes one number for all, a
        number for each, or a dictionary of some names. An unknown name or an impossible limit is a ValueError.
        """
        if (limits := self.limits) is None:
            raise ValueError("this policy has no limits to change: make it again with mtil transfer")
        transforms = tuple(limits.changed(changes) if each is limits else each for each in self.transforms)
        return replace(self, transforms=transforms)

    def behind(self, encoder: ImageEncoder | None, features: Mapping[str, Feature]) -> Self:
        """A copy that takes these features, of a policy for their states side by side and then their keypoints."""
        cameras = {name: feature.shape for name, feature in features.items() if feature.kind == "image"}
        numbers = [
            (name, index)
            for name in features
            if name not in cameras
            for index in range(math.prod(features[name].shape))
        ]
        inputs, arrays = tuple(f"{name}[{index}]" for name, index in numbers), tuple(name for name, _ in numbers)
        return replace(self, inputs=inputs, input_arrays=arrays, cameras=cameras, image_encoder=encoder)

    def start_episodes(self, count: int) -> None:
        """Forget earlier steps. Call it before the first step of `count` episodes that run side by side."""
        self._memories.clear()

    def __call__(self, observations: Observations, *recurrent: Any) -> Any:
        if recurrent:  # imitation's rollouts call any callable in this way
            return self.predict(observations, *recurrent)
        rows = self._as_array(observations)
        seen: Any = images_in(observations, self.cameras, rows.shape[:-1])
        if self.image_encoder and self._looks_now():
            seen = self.image_encoder(list(seen.values()))
        elif self.image_encoder:
            seen = np.zeros((math.prod(rows.shape[:-1]), self.image_encoder.size), np.float32)
        return self.step(rows[None], seen)[0] if rows.ndim == 1 else self.step(rows, seen)

    def predict(
        self, observation: Observations, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        """The actions and `state` as it is, as Stable-Baselines3 expects. `deterministic` changes nothing."""
        for memory in self._memories.values():
            if episode_start is not None and np.size(episode_start) == len(memory):
                memory[np.flatnonzero(episode_start)] = np.nan
        return self(observation), state

    def save(self, path: PathLike) -> None:
        """Write an `.npz` that `load_policy` reads. After an OSError, an older file is whole.

        It prints any limits, and says so if the file holds recorded steps.
        """
        write_atomically(Path(path), FORMAT.pack(policy_arrays(self)))
        if self.recorded_steps:
            print(f"{path} holds {self.recorded_steps:,} recorded steps: sharing it shares those", file=sys.stderr)
        if self.limits:
            pace = f"{self.rate:.4g} times a second" if self.rate else "at the rate of its recordings"
            print(f"{self.limits}\nCall the policy {pace}", file=sys.stderr)

    def step(self, rows: np.ndarray, seen: Any) -> np.ndarray:
        """The actions for a checked row of each episode. With cameras, `seen` has their keypoints or their images."""
        if self.transforms and rows.ndim > 2:
            raise ValueError(f"expected one observation, or a row for each episode; got shape {rows.shape}")
        act: Act = partial(self._act_on, seen) if self.cameras else self.act
        for transform in reversed(self.transforms):
            if len(self._memories.get(transform, ())) != len(rows):  # these cannot be the same episodes
                self._memories[transform] = np.full((len(rows), transform.memory_size), np.nan)
            act = partial(transform.around, act, self._memories[transform])
        return act(rows)

    def _looks_now(self) -> bool:
        """Whether the next observation can change any action. If not, its images need no encoding."""
        return True

    def _act_on(self, seen: Any, rows: np.ndarray) -> np.ndarray:
        return self.act(np.hstack([rows, seen]))

    def _as_array(self, observations: Observations) -> np.ndarray:
        if isinstance(observations, Mapping):
            observations = states_in(observations, self.inputs, self.input_arrays)
        elif self.cameras:
            names = dict.fromkeys(
                [*self.cameras, *(array or name for array, name in zip(self.input_arrays, self.inputs, strict=True))]
            )
            raise ValueError(f"this policy takes a dictionary with {', '.join(map(repr, names))}")
        rows = np.ascontiguousarray(observations, np.float32)
        if rows.shape[-1:] != (self.observation_size,):
            raise ValueError(f"expected observations of {self.observation_size} numbers each, got shape {rows.shape}")
        if np.count_nonzero(np.isfinite(rows)) < rows.size:
            raise ValueError(self._describe_not_finite(rows))
        return rows

    def _describe_not_finite(self, rows: np.ndarray) -> str:
        place = tuple(np.argwhere(~np.isfinite(rows))[0])
        column = place[-1]
        name = self.inputs[column] if self.inputs else f"number {column}"
        message = f"an observation must be finite, and its {name} is {rows[place]}"
        if limits := self.limits:
            message += f", where {limits.recorded_low[column]:.5g} to {limits.recorded_high[column]:.5g} was recorded"
        return message


def _model_prefix(transforms: tuple[Transform, ...], image_encoder: ImageEncoder | None) -> str:
    """Of the model's arrays, where it does not act on raw numbers. A program that takes it to do so then fails."""
    return "model/" if image_encoder or any(not isinstance(each, Limits) for each in transforms) else ""


def policy_arrays(policy: Any) -> dict[str, Any]:
    """All that a policy's file holds."""
    prefix = _model_prefix(policy.transforms, policy.image_encoder)
    arrays = prefixed(prefix, policy.arrays() | action_space_arrays(policy.action_space))
    arrays |= {"model": policy.MODEL, "transforms": np.array([each.NAME for each in policy.transforms], str)}
    arrays |= {each: getattr(policy, each) for each in (*_NAME_FIELDS, "rate") if getattr(policy, each)}
    for transform in policy.transforms:
        arrays |= prefixed(f"{transform.NAME}/", to_arrays(transform))
    if policy.image_encoder:
        arrays |= {"cameras": list(policy.cameras), "camera_shapes": list(policy.cameras.values())}
        arrays |= prefixed(_ENCODER_PREFIX, policy.image_encoder.arrays())
    return arrays


def read_policy_as(kind: Any, arrays: Arrays) -> Any:
    """The inverse of `policy_arrays`, for this subclass of `BasePolicy`."""
    if unknown := set(arrays["transforms"].tolist()) - _TRANSFORMS.keys():
        raise ValueError(f"{arrays.path} has the transform {min(unknown)!r}, which this mtil lacks: upgrade mtil")
    transforms = tuple(from_arrays(_TRANSFORMS[name], arrays, f"{name}/") for name in arrays["transforms"].tolist())
    encoder, cameras = None, {}
    if "cameras" in arrays:
        encoder = ImageEncoder.from_arrays(arrays, _ENCODER_PREFIX)
        cameras = dict(zip(arrays["cameras"].tolist(), map(tuple, arrays["camera_shapes"].tolist()), strict=True))
    model = arrays.within(_model_prefix(transforms, encoder))
    policy = kind.from_arrays(model, read_action_space(model))
    names = {each: tuple(arrays[each].tolist()) for each in _NAME_FIELDS if each in arrays}
    rate = float(arrays["rate"]) if "rate" in arrays else None
    return replace(policy, **names, rate=rate, transforms=transforms, cameras=cameras, image_encoder=encoder)
