"""Behavioural cloning from scratch."""

from collections.abc import Sequence
from dataclasses import dataclass

from mtil_baselines.learners.trainers import check_trainer, fit_network
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.policy import Policy
from mtil_envs.spec.family import check_count


@dataclass(frozen=True)
class BCMethod:
    """Ignores the sources, and fits the whole network to the target."""

    updates: int = 20_000
    trainer: str = "compiled"

    def __post_init__(self) -> None:
        check_count("updates", self.updates, minimum=1)
        check_trainer(self.trainer)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        return None

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Policy:
        return Policy(fit_network([target], self.updates, seed, self.trainer), target.action_space)
