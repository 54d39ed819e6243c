"""Behavioural cloning on all the sources' data at once, with no target data."""

from collections.abc import Sequence
from dataclasses import dataclass

from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.trainers import fit_network
from mtil_baselines.methods.baseline import Baseline, pretrained_by
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy


def fit_pooled(sources: Sequence[Demonstrations], updates: int, seed: int, trainer: str, learner: Learner) -> Network:
    """A network with one head. It takes `updates` for each source, and so sees as many samples as MTBC's does."""
    return fit_network(sources, updates * learner.counted_sources(len(sources)), seed, trainer, learner, pool=True)


@dataclass(frozen=True, repr=False)
class Pooled(Baseline):
    """`pooled`: one policy for all. It takes `pretrain_updates` for each source; the rest is as for `MTBCMethod`."""

    pretrain_updates: int = 30_000
    trainer: str = "compiled"

    shared_pretraining = pretrained_by(fit_pooled)

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """The prior as it is."""
        return Policy(prior, target.action_space)
