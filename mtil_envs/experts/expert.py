"""What an expert is, and how the expert of a variant is found."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtil_envs.experts.folding import derived_policy, derived_script
from mtil_envs.experts.grading import ReferenceReturns, measure_reference
from mtil_envs.experts.manifest import SHIPPED, ExpertFolder, label
from mtil_envs.policies.policy import Policy
from mtil_envs.registry import is_shipped, lookup
from mtil_envs.spec.actions import ActionSpace, check_actions
from mtil_envs.spec.definition import Act, Definition
from mtil_envs.storage import PathLike


@dataclass(frozen=True, eq=False, kw_only=True)
class Expert(ABC):
    """Acts on one observation or a batch, and knows the reference returns that put a score on a scale from 0 to 1.

    Attributes:
        action_space: That of its id.
        checksum: Of the stored network that it comes from, or "scripted". With its id and variant, this identifies it.
        ends_on_success: Whether a return on its id is a success rate.
        find_reference: Reads or measures the reference returns. It is called once, when they are first needed.
    """

    action_space: ActionSpace
    checksum: str
    ends_on_success: bool
    find_reference: Callable[[], ReferenceReturns]

    @abstractmethod
    def __call__(self, observations: ArrayLike, *recurrent: Any) -> Any: ...

    def predict(
        self, observation: ArrayLike, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        """The actions and `state` as it is, as Stable-Baselines3 expects. They are always deterministic."""
        return self(observation), state

    @cached_property
    def _reference(self) -> ReferenceReturns:
        return self.find_reference()

    @property
    def expert_returns(self) -> np.ndarray:
        """Its own return on each evaluation start state."""
        return self._reference.expert

    @property
    def random_returns(self) -> np.ndarray:
        """The uniform random policy's return on each evaluation start state."""
        return self._reference.random

    @property
    def expert_return(self) -> float:
        """The mean of `expert_returns`."""
        return float(self.expert_returns.mean())

    @property
    def random_return(self) -> float:
        """The mean of `random_returns`."""
        return float(self.random_returns.mean())

    @property
    def too_weak_to_score(self) -> bool:
        """Whether its paired lead over the random policy is less than that lead's standard deviation."""
        return not self.ends_on_success and self._reference.too_weak_to_score

    def normalize(self, returns: np.ndarray) -> float:
        """(R - R_random) / (R_expert - R_random) on the first evaluation start states.

        It is NaN if the expert is too weak to score. Where episodes end on success, it is the success rate itself.
        """
        if self.ends_on_success:
            return float(np.mean(returns))
        if self.too_weak_to_score:
            return float("nan")
        expert = self.expert_returns[: len(returns)].mean()
        random = self.random_returns[: len(returns)].mean()
        return float((np.mean(returns) - random) / (expert - random))


@dataclass(frozen=True, eq=False)
class NetworkExpert(Policy, Expert):
    """An expert that was trained, or derived from a trained one."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ScriptedExpert(Expert):
    """An expert that is a function. If that fails or gives no valid action, the error names the variant."""

    script: Act
    observation_size: int
    name: str

    def __call__(self, observations: ArrayLike, *recurrent: Any) -> Any:
        if recurrent:  # imitation's rollouts call any callable in this way
            return self.predict(observations, *recurrent)
        array = np.array(observations, np.float32)  # a copy, which the script may change
        if array.ndim > 2 or array.shape[-1:] != (self.observation_size,):
            raise ValueError(f"expected observations of {self.observation_size} numbers each, got shape {array.shape}")
        rows = np.atleast_2d(array)
        try:
            actions = check_actions(self.script(rows), self.action_space, (len(rows),))
        except Exception as error:  # whatever a lab's function raises
            raise RuntimeError(f"{self.name} failed: {type(error).__name__}: {error}") from error
        actions = actions.astype(self.action_space.dtype)
        return actions if array.ndim == 2 else actions[0]


def load_expert(env_id: str, variant: int | None = None, *, folder: PathLike | None = None) -> Expert:
    """The expert of a variant (None is nominal).

    `folder` is one that `mtil experts --out` wrote. The shipped experts serve for the variants that it lacks.

    Raises:
        ValueError: For an unknown id, a bad variant, or a file that differs from its manifest.
        FileNotFoundError: For a variant that has no expert, or a folder that has none of this id.
    """
    return find_expert(lookup(env_id), variant, folder)


def find_expert(definition: Definition, variant: int | None, folder: PathLike | None = None) -> Expert:
    """As `load_expert`, for an id that has been looked up."""
    definition.family.params(variant)  # refuses a bad variant
    if definition.is_scripted:
        return _scripted_expert(definition, variant)
    trained, trained_variant = definition.trained(variant)
    experts = ExpertFolder(trained, Path(folder or SHIPPED))
    if experts.records():  # a folder with none is a mistake, which the shipped experts must not hide
        experts = experts.or_shipped(trained_variant)
    record, checkpoint = experts.load(trained_variant)

    body, body_variant = definition.body(variant)
    if is_shipped(body) and body is trained:
        find_reference = partial(ReferenceReturns, np.array(record.expert_returns), np.array(record.random_returns))
    else:
        # A teacher has no record for each goal, and a lab's environment may have changed since the record was made.
        body_policy = derived_policy(body, body_variant, checkpoint.policy)
        find_reference = partial(measure_reference, body, body_variant, body_policy)
    policy = derived_policy(definition, variant, checkpoint.policy)
    return NetworkExpert(
        network=policy.network,
        normalizer=policy.normalizer,
        action_space=policy.action_space,
        checksum=record.sha256,
        ends_on_success=definition.family.ends_on_success,
        find_reference=find_reference,
    )


def _scripted_expert(definition: Definition, variant: int | None) -> Expert:
    return ScriptedExpert(
        script=derived_script(definition, variant),
        observation_size=definition.family.observation_space.shape[0],
        name=f"the scripted expert of variant {label(variant)} of {definition.id}",
        action_space=definition.action_space,
        checksum="scripted",
        ends_on_success=definition.family.ends_on_success,
        find_reference=partial(_measure_script, *definition.body(variant)),
    )


def _measure_script(definition: Definition, variant: int | None) -> ReferenceReturns:
    return measure_reference(definition, variant, _scripted_expert(definition, variant))
