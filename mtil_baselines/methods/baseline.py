"""The base of our baselines: checked settings, a prior that can be stored, and a pretraining that several can share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from mtil_baselines.benchmark.method import needs_sources
from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.learner import PAPER_LEARNER, TUNED_LEARNER, Learner, check_amount, check_learner
from mtil_baselines.learners.torch.fit import CPU, check_device
from mtil_baselines.learners.trainers import check_trainer
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.spec.family import check_count
from mtil_envs.storage import from_arrays, to_arrays

NOT_FOR_CHUNKS = ("standardize", "saturate", "head_l2", "head_ridge", "source_cap")  # of a learner's settings
_ABOVE_ZERO = ("step_size", "part_step_size", "variance_floor")

Pretrain = Callable[[Sequence[Demonstrations], int, int, str, Learner], Network]


@dataclass(frozen=True, repr=False)
class Baseline:
    """A network, and a way to `adapt` it. It has a `pretrain` of its own, or names another's as `shared_pretraining`.

    Each setting is a field. One of type int must be at least 1, and one of type float at least 0. A baseline with a
    `device` needs the torch extra, and trains there. Its prior and its policy are on the processor.
    """

    learner: Learner = field(default=PAPER_LEARNER, kw_only=True)

    shared_pretraining: ClassVar[Any]
    unused_learner_settings: ClassVar[tuple[str, ...]] = ("head_l2", "head_ridge")
    reads_final_observations = False
    _prior_type: ClassVar[type] = Network

    def __post_init__(self) -> None:
        check_learner(self.learner)
        ours = next(base for base in type(self).__mro__ if base.__module__.startswith(__package__))
        for setting in fields(ours):  # a lab's subclass may add settings with other ranges
            _check_setting(setting.name, setting.type, getattr(self, setting.name))
        if ours is type(self):
            self._check_unused_learner_settings()

    def _check_unused_learner_settings(self) -> None:
        """Any baseline takes a whole learner of ours. But no one of these settings may be changed to no effect."""
        differences = [
            [name for name in self.unused_learner_settings if getattr(self.learner, name) != getattr(whole, name)]
            for whole in (type(self).learner, PAPER_LEARNER, TUNED_LEARNER)
        ]
        if changed := min(differences, key=len):
            raise ValueError(f"{type(self).__name__} has no use for learner.{changed[0]}: leave it as it is")

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Any:
        """The network that is fitted to the sources."""
        return self.shared_pretraining(sources, seed)

    def counted_sources(self, sources: int) -> int:
        """How many sources' worth of samples its pretraining draws."""
        has_one_batch = "source_cap" in self.unused_learner_settings
        return min(sources, 1) if has_one_batch else self.learner.counted_sources(sources)

    def for_an_arm(self) -> Self:
        """With the settings that `fit` gives it where the actions are an arm's positions."""
        return self

    def for_states(self, states: Episodes) -> Self:
        """With the settings that it would choose from these states. Keypoints flicker, and would mislead it."""
        return self

    def prior_arrays(self, prior: Any) -> dict[str, np.ndarray]:
        """The prior as arrays that can be stored."""
        return {} if prior is None else to_arrays(prior)

    def read_prior(self, arrays: Mapping[str, np.ndarray]) -> Any:
        """The inverse of `prior_arrays`."""
        return from_arrays(self._prior_type, arrays) if needs_sources(self) else None

    def __repr__(self) -> str:
        """This is the `settings` of a score. It ends with the device and the learner, unless they are the usual."""
        in_call_order = sorted(fields(self), key=lambda setting: setting.kw_only is True)
        names = [setting.name for setting in in_call_order if setting.name not in ("device", "learner")]
        if getattr(self, "device", CPU) != CPU:
            names.append("device")
        if self.learner != PAPER_LEARNER:
            names.append("learner")
        return f"{type(self).__qualname__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def _check_setting(name: str, kind: Any, value: Any) -> None:
    if value is None and kind in (int | None, float | None):
        return
    if kind in (int, int | None):
        check_count(name, value, minimum=1)
    elif kind in (float, float | None):
        check_amount(name, value, zero=name not in _ABOVE_ZERO)
    elif kind is bool and not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    elif name == "trainer":
        check_trainer(value)
    elif name == "device":
        check_device(value)


def needs_torch(method: object) -> bool:
    return isinstance(method, Baseline) and hasattr(method, "device")


def checked_parts(parts: object, known: Collection[str]) -> list[str]:
    """Those that the text names between spaces, in the order of `known`."""
    names = set(parts.split()) if isinstance(parts, str) else set()
    if not names or not names <= set(known):
        raise ValueError(f"parts must be some words of {' '.join(known)!r}, got {parts!r}")
    return [name for name in known if name in names]


@dataclass(frozen=True)
class Pretraining:
    """A pretraining function with its settings. Baselines that have equal ones share the network that it gives."""

    function: Pretrain
    updates: int
    trainer: str
    learner: Learner

    def __call__(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        return self.function(sources, self.updates, seed, self.trainer, self.learner)

    prior_arrays = staticmethod(Network.arrays)
    read_prior = staticmethod(Network.from_arrays)


def pretrained_by(function: Pretrain) -> Any:
    """The `shared_pretraining` of a baseline that has the settings `pretrain_updates` and `trainer`."""

    def shared_pretraining(method: Any) -> Pretraining:
        """The function of (sources, seed) that gives its prior."""
        return Pretraining(function, method.pretrain_updates, method.trainer, method.learner)

    return property(shared_pretraining)
