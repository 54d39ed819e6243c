"""Experts, shipped or from a user's folder, with their reference returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtil_envs.experts.checkpoint import Checkpoint
from mtil_envs.experts.folding import derived
from mtil_envs.experts.grading import too_weak_to_score
from mtil_envs.experts.manifest import SHIPPED, ExpertFolder, Record
from mtil_envs.experts.policy import Policy
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import episode_returns, random_returns, start_seeds
from mtil_envs.spec.definition import Definition
from mtil_envs.storage import PathLike

_MEASURED: dict[tuple[str, int | None], tuple[np.ndarray, np.ndarray]] = {}  # by the teacher's checksum and the variant


@dataclass(frozen=True, eq=False, kw_only=True)
class Expert(Policy):
    """A policy, with its own and the uniform random policy's return on each evaluation start state.

    It is `too_weak_to_score` if its paired lead over the random policy is less than that lead's standard deviation.
    """

    expert_returns: np.ndarray
    random_returns: np.ndarray
    too_weak_to_score: bool

    @property
    def expert_return(self) -> float:
        """The mean of `expert_returns`."""
        return float(self.expert_returns.mean())

    @property
    def random_return(self) -> float:
        """The mean of `random_returns`."""
        return float(self.random_returns.mean())

    def normalize(self, returns: np.ndarray) -> float:
        """(R - R_random) / (R_expert - R_random), for returns on the first evaluation start states.

        It is NaN if the expert is too weak to score.
        """
        if self.too_weak_to_score:
            return float("nan")
        expert, random = (recorded[: len(returns)].mean() for recorded in (self.expert_returns, self.random_returns))
        return float((np.mean(returns) - random) / (expert - random))


class _TaughtExpert(Expert):
    """A teacher with one goal. Most uses need no reference returns, so they are computed when first asked for."""

    _measured_on: tuple[Definition, int | None, str, Policy]

    @classmethod
    def of(cls, policy: Policy, *measured_on: Any) -> Expert:
        expert = object.__new__(cls)
        vars(expert).update(vars(policy), _measured_on=measured_on)
        return expert

    def __getattr__(self, name: str) -> Any:
        if name not in ("expert_returns", "random_returns", "too_weak_to_score"):
            raise AttributeError(name)
        definition, variant, teacher, policy = self._measured_on
        if (key := (teacher, variant)) not in _MEASURED:
            seeds = start_seeds(definition, variant)
            _MEASURED[key] = (
                episode_returns(definition, variant, policy, seeds),
                random_returns(definition, variant, seeds),
            )
        own, random = (returns.round(3) for returns in _MEASURED[key])
        vars(self).update(expert_returns=own, random_returns=random, too_weak_to_score=too_weak_to_score(own, random))
        return vars(self)[name]


def load_expert(env_id: str, variant: int | None = None, *, folder: PathLike | None = None) -> Expert:
    """The expert of a variant (None is nominal). `folder` is one that `mtil experts --out` wrote.

    Raises:
        ValueError: For an unknown id, a bad variant, or a file that differs from its manifest.
        FileNotFoundError: For a variant that has no expert.
    """
    definition = lookup(env_id)
    definition.family.params(variant)
    trained, its_variant = definition.trained(variant)
    return expert_of(
        definition, variant, *ExpertFolder(trained, SHIPPED if folder is None else Path(folder)).load(its_variant)
    )


def expert_of(definition: Definition, variant: int | None, record: Record, checkpoint: Checkpoint) -> Expert:
    """From what is stored of `definition.trained(variant)`."""
    policy = derived(definition, variant, checkpoint.policy)
    body, its_variant = definition.body(variant)
    if body.derivation:
        return _TaughtExpert.of(policy, body, its_variant, record.sha256, derived(body, its_variant, checkpoint.policy))
    return Expert(
        **vars(policy),
        expert_returns=np.array(record.expert_returns),
        random_returns=np.array(record.random_returns),
        too_weak_to_score=record.too_weak_to_score,
    )
