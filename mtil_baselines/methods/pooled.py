"""Behavioural cloning on all the sources' data at once, with no target data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mtil_baselines.learners.trainers import fit_network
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

    def __call__(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        return fit_network([pool(sources)], self.updates * len(sources), seed, self.trainer)


@dataclass(frozen=True)
class Pooled:
    pretrain_updates: int = 30_000
    trainer: str = "compiled"

    @property
    def shared_pretraining(self) -> PooledPretraining:
        return PooledPretraining(self.pretrain_updates, self.trainer)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        return self.shared_pretraining(sources, seed)

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        return Policy(prior, target.action_space)
