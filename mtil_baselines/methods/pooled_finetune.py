"""Pooled BC, then the whole network fine-tuned on the target."""

from dataclasses import dataclass

from mtil_baselines.learners.trainers import fit_network
from mtil_baselines.methods.pooled import Pooled
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy


@dataclass(frozen=True, repr=False)
class PooledFinetune(Pooled):
    """`pooled-finetune`. It has the settings of `Pooled`, and then `finetune_updates` of the whole network."""

    finetune_updates: int = 3000

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """The prior, trained further on the target."""
        network = fit_network([target], self.finetune_updates, seed, self.trainer, self.learner, start=prior)
        return Policy(network, target.action_space)
