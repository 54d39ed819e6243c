"""MTBC, then the whole network fine-tuned on the target."""

from dataclasses import dataclass

from mtil_baselines.learners.trainers import fit_network
from mtil_baselines.methods.mtbc import MTBCMethod
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network
from mtil_envs.experts.policy import Policy


@dataclass(frozen=True)
class MTBCFinetune(MTBCMethod):
    finetune_updates: int = 3000

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        start = super().adapt(prior, target, seed).network
        return Policy(
            fit_network([target], self.finetune_updates, seed, self.trainer, start=start), target.action_space
        )
