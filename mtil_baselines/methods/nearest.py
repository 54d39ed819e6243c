"""The nearest source's policy."""

from dataclasses import dataclass

from mtil_baselines.learners.heads import task_loss
from mtil_baselines.methods.baseline import Baseline, pretrained_by
from mtil_baselines.methods.mtbc import fit_heads
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy


@dataclass(frozen=True, repr=False)
class Nearest(Baseline):
    """`nearest`: pretrains as `MTBCMethod` does, with the same settings, and trains nothing on the target."""

    pretrain_updates: int = 30_000
    trainer: str = "compiled"

    shared_pretraining = pretrained_by(fit_heads)
    unused_learner_settings = ("head_ridge",)

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """The source's head with the least loss on the target."""
        networks = map(prior.only_head, range(len(prior.head_w)))
        return Policy(min(networks, key=lambda network: task_loss(network, target, self.learner)), target.action_space)
