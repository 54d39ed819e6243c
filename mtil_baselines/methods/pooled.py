"""Behavioural cloning on all the sources' data at once, with no target data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.trainers import fit_network
from mtil_baselines.methods.baseline import Baseline
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network
from mtil_envs.experts.policy import Policy


def pool(sources: Sequence[Demonstrations]) -> Demonstrations:
    starts = np.cumsum([0, *map(len, sources)])
    return replace(
        sources[0],
        observations=np.concatenate([source.observations for source in sources]),
        actions=np.concatenate([source.actions for source in sources]),
        episode_ends=np.concatenate([each.episode_ends + start for each, start in zip(sources, starts, strict=False)]),
        final_observations=np.concatenate([source.final_observations for source in sources]),
    )


@dataclass(frozen=True)
class PooledPretraining:
    """`updates` for each source, so that it sees as many samples as MTBC's pretraining."""

    updates: int
    trainer: str
    learner: Learner

    def __call__(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        updates = self.updates * self.learner.counted_sources(len(sources))
        return fit_network([pool(sources)], updates, seed, self.trainer, self.learner)


@dataclass(frozen=True, repr=False)
class Pooled(Baseline):
    """`pooled`: one policy for all. It takes `pretrain_updates` for each source; the rest is as for `MTBCMethod`."""

    pretrain_updates: int = 30_000
    trainer: str = "compiled"

    @property
    def shared_pretraining(self) -> PooledPretraining:
        """What `pretrain` calls."""
        return PooledPretraining(self.pretrain_updates, self.trainer, self.learner)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        """A network with one head, fitted to all the sources' steps."""
        return self.shared_pretraining(sources, seed)

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """The prior as it is."""
        return Policy(prior, target.action_space)
