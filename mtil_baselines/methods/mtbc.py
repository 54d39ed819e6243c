"""Multitask behavioural cloning: the paper's Algorithms 1 and 2."""

from collections.abc import Sequence
from dataclasses import dataclass

from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.trainers import fit_network
from mtil_baselines.methods.baseline import Baseline, pretrained_by
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy


def fit_heads(sources: Sequence[Demonstrations], updates: int, seed: int, trainer: str, learner: Learner) -> Network:
    """Algorithm 1: one encoder, with a head for each source in their order."""
    return fit_network(sources, updates, seed, trainer, learner, head_l2=learner.head_l2)


@dataclass(frozen=True, repr=False)
class MTBCMethod(Baseline):
    """`mtbc`: pretrains one encoder with a head per source, then fits a fresh head on the frozen encoder.

    A bad setting is a ValueError.

    Attributes:
        pretrain_updates: Each takes a batch of every source.
        updates: Of the fresh head, unless the learner solves it outright.
        trainer: "compiled", or "imitation" for the same fit on imitation's loop.
        learner: How to fit, by keyword only. The default is the paper's.
    """

    pretrain_updates: int = 30_000
    updates: int = 20_000
    trainer: str = "compiled"

    shared_pretraining = pretrained_by(fit_heads)
    unused_learner_settings = ()

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """The prior's encoder, bit for bit, under a head that is fitted to the target."""
        network = fit_network([target], self.updates, seed, self.trainer, self.learner, frozen_encoder=prior)
        return Policy(network, target.action_space)
