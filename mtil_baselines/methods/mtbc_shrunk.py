"""MTBC with the target's head shrunk toward the mean of the source heads."""

from dataclasses import dataclass

from mtil_baselines.learners.heads import shrunk_head
from mtil_baselines.methods.mtbc import OnMultitaskEncoder
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network
from mtil_envs.experts.policy import Policy


@dataclass(frozen=True)
class ShrunkMTBC(OnMultitaskEncoder):
    pull: float = 10.0

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        return Policy(shrunk_head(prior, target, self.pull), target.action_space)
