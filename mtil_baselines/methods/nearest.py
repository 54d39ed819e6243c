"""The nearest source's policy."""

from dataclasses import dataclass

from mtil_baselines.learners.fit import saturation_bounds
from mtil_baselines.learners.heads import task_loss
from mtil_baselines.learners.trainers import task_of
from mtil_baselines.methods.mtbc import OnMultitaskEncoder
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network
from mtil_envs.experts.policy import Policy


@dataclass(frozen=True, repr=False)
class Nearest(OnMultitaskEncoder):
    """`nearest`: pretrains as `MTBCMethod` does, with the same settings, and trains nothing on the target."""

    pretrain_updates: int = 30_000
    trainer: str = "compiled"

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """The source's head with the least loss on the target."""
        task, bounds = task_of(target), saturation_bounds(target.action_space, self.learner)
        best = min(map(prior.only_head, range(len(prior.head_w))), key=lambda each: task_loss(each, task, bounds))
        return Policy(best, target.action_space)
