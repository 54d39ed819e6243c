"""What our baselines share: a learner, checked settings, and a pretraining that several can reuse."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from mtil_baselines.benchmark.method import needs_sources
from mtil_baselines.learners.learner import PAPER_LEARNER, TORCH_LEARNER, Learner, check_amount, check_learner
from mtil_baselines.learners.torch.fit import CPU, check_device
from mtil_baselines.learners.torch.task_network import TaskNetwork, train_task_network
from mtil_baselines.learners.trainers import check_trainer
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.spec.family import check_count
from mtil_envs.storage import from_arrays, to_arrays


@dataclass(frozen=True, repr=False)
class Baseline:
    """Each setting is a field. One of type int must be at least 1, and one of type float at least 0."""

    learner: Learner = field(default=PAPER_LEARNER, kw_only=True)

    reads_final_observations = False
    _prior_type: ClassVar[type] = Network

    def __post_init__(self) -> None:
        check_learner(self.learner)
        ours = next(base for base in type(self).__mro__ if base.__module__.startswith(__package__))
        for setting in fields(ours):  # a lab's subclass may add settings with other ranges
            value = getattr(self, setting.name)
            if value is None and isinstance(None, setting.type):  # type: ignore[arg-type]
                continue
            if setting.type in (int, int | None):
                check_count(setting.name, value, minimum=1)
            elif setting.type in (float, float | None):
                check_amount(setting.name, value, zero=True)
            elif setting.type is bool and not isinstance(value, bool):
                raise ValueError(f"{setting.name} must be True or False, got {value!r}")
            elif setting.name == "trainer":
                check_trainer(value)

    def counted_sources(self, sources: int) -> int:
        """How many sources' worth of samples its pretraining draws."""
        return self.learner.counted_sources(sources)

    def for_an_arm(self) -> Self:
        """With the settings that `fit` gives it where the actions are an arm's positions."""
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


@dataclass(frozen=True)
class Pretraining:
    """A pretraining function with its settings. Baselines that have equal ones share the network that it gives."""

    function: Callable[[Sequence[Demonstrations], int, int, str, Learner], Network]
    updates: int
    trainer: str
    learner: Learner

    def __call__(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        return self.function(sources, self.updates, seed, self.trainer, self.learner)

    prior_arrays = staticmethod(Network.arrays)
    read_prior = staticmethod(Network.from_arrays)


class NetworkBaseline(Baseline):
    """A baseline whose prior is the `Network` that its `_pretraining_function` gives."""

    pretrain_updates: int
    trainer: str
    _pretraining_function: ClassVar[staticmethod]

    @property
    def shared_pretraining(self) -> Pretraining:
        """What `pretrain` calls."""
        return Pretraining(self._pretraining_function, self.pretrain_updates, self.trainer, self.learner)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        """The network that is fitted to the sources."""
        return self.shared_pretraining(sources, seed)


@dataclass(frozen=True, repr=False)
class TorchBaseline(Baseline):
    """A baseline that needs the torch extra to run. Its prior and its policy are on the processor.

    Attributes:
        device: Where torch trains, such as "cuda". Scores repeat on the processor. One that is absent is a ValueError.
    """

    learner: Learner = field(default=TORCH_LEARNER, kw_only=True)
    device: str = field(default=CPU, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_device(self.device)


def check_parts(parts: object, known: Collection[str]) -> None:
    names = set(parts.split()) if isinstance(parts, str) else set()
    if not names or not names <= set(known):
        raise ValueError(f"parts must be some words of {' '.join(known)!r}, got {parts!r}")


class OnTaskNetwork(TorchBaseline):
    """A baseline whose prior is a `TaskNetwork`. Its `parts` are some of those that have a penalty, between spaces."""

    pretrain_updates: int
    parts: str
    dynamics = 0.0
    earliness = 2.0
    _prior_type = TaskNetwork
    _penalties: ClassVar[dict[str, float]]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_parts(self.parts, self._penalties)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> TaskNetwork:
        """The shared network, and each source's parts."""
        penalties = {name: penalty for name, penalty in self._penalties.items() if name in self.parts.split()}
        return train_task_network(
            sources, penalties, self.dynamics, self.pretrain_updates, seed, self.learner, self.earliness, self.device
        )
