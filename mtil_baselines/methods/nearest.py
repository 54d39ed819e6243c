"""The nearest source's policy: the head of MTBC's network that fits the target's demonstrations best."""

from dataclasses import dataclass

from mtil_baselines.learners.heads import mean_loss
from mtil_baselines.methods.mtbc import OnMultitaskEncoder
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network
from mtil_envs.experts.policy import Policy


@dataclass(frozen=True)
class Nearest(OnMultitaskEncoder):
    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        heads = range(len(prior.head_w))
        best = min(heads, key=lambda head: mean_loss(prior.outputs(target.observations, head), target.actions))
        return Policy(prior.only_head(best), target.action_space)
