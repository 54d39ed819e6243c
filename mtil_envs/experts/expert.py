"""Experts, shipped or from a user's folder, with their reference returns."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtil_envs.experts.manifest import SHIPPED, ExpertFolder
from mtil_envs.experts.policy import Policy
from mtil_envs.registry import lookup
from mtil_envs.storage import PathLike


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


def load_expert(env_id: str, variant: int | None = None, *, folder: PathLike | None = None) -> Expert:
    """The expert of a variant (None is nominal). `folder` is one that `mtil experts --out` wrote.

    Raises:
        ValueError: For an unknown id, a bad variant, or a file that differs from its manifest.
        FileNotFoundError: For a variant that has no expert.
    """
    record, checkpoint = ExpertFolder(lookup(env_id), SHIPPED if folder is None else Path(folder)).load(variant)
    return Expert(
        **vars(checkpoint.policy),
        expert_returns=np.array(record.expert_returns),
        random_returns=np.array(record.random_returns),
        too_weak_to_score=record.too_weak_to_score,
    )
