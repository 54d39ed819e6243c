"""MTBC with the target's head shrunk toward the mean of the source heads."""

from dataclasses import dataclass

from mtil_baselines.learners.heads import solved_head
from mtil_baselines.methods.baseline import Baseline, pretrained_by
from mtil_baselines.methods.mtbc import fit_heads
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy


@dataclass(frozen=True, repr=False)
class ShrunkMTBC(Baseline):
    """`mtbc-shrunk`. `pull` weighs the head's squared distance from the mean; the rest is as for `MTBCMethod`."""

    pretrain_updates: int = 30_000
    trainer: str = "compiled"
    pull: float = 10.0

    shared_pretraining = pretrained_by(fit_heads)
    unused_learner_settings = ("head_ridge",)

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """The prior's encoder, under the head with the least summed loss + pull x that distance."""
        return Policy(solved_head(prior, target, self.learner, self.pull), target.action_space)
