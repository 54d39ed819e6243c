"""MTBC, then the whole network fine-tuned on the target."""

from dataclasses import dataclass

from mtil_baselines.learners.trainers import fit_network
from mtil_baselines.methods.mtbc import MTBCMethod
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy


@dataclass(frozen=True, repr=False)
class MTBCFinetune(MTBCMethod):
    """`mtbc-finetune`. It has the settings of `MTBCMethod`, and then `finetune_updates` of the whole network."""

    finetune_updates: int = 3000

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """MTBC's policy, trained further on the target."""
        start = super().adapt(prior, target, seed).network
        network = fit_network([target], self.finetune_updates, seed, self.trainer, self.learner, start=start)
        return Policy(network, target.action_space)
