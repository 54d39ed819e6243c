"""Multitask behavioural cloning: the paper's Algorithms 1 and 2."""

from collections.abc import Sequence
from dataclasses import dataclass

from mtil_baselines.learners.fit import PRETRAINING_L2
from mtil_baselines.learners.trainers import check_trainer, fit_network
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network
from mtil_envs.experts.policy import Policy
from mtil_envs.spec.family import check_count


@dataclass(frozen=True)
class MultitaskPretraining:
    """Algorithm 1: one encoder, with a head per source."""

    updates: int
    trainer: str = "compiled"

    def __call__(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        return fit_network(sources, self.updates, seed, self.trainer, head_l2=PRETRAINING_L2)


@dataclass(frozen=True)
class OnMultitaskEncoder:
    """The base of baselines that differ from MTBC in their adaptation alone."""

    pretrain_updates: int = 30_000
    trainer: str = "compiled"

    @property
    def shared_pretraining(self) -> MultitaskPretraining:
        return MultitaskPretraining(self.pretrain_updates, self.trainer)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        return self.shared_pretraining(sources, seed)


@dataclass(frozen=True)
class MTBCMethod:
    """Pretrains one encoder with a head per source, then fits a fresh head on the frozen encoder."""

    pretrain_updates: int = 30_000
    updates: int = 20_000
    trainer: str = "compiled"

    def __post_init__(self) -> None:
        check_count("pretrain_updates", self.pretrain_updates, minimum=1)
        check_count("updates", self.updates, minimum=1)
        check_trainer(self.trainer)

    @property
    def shared_pretraining(self) -> MultitaskPretraining:
        return MultitaskPretraining(self.pretrain_updates, self.trainer)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        return self.shared_pretraining(sources, seed)

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        network = fit_network([target], self.updates, seed, self.trainer, frozen_encoder=prior)
        return Policy(network, target.action_space)
