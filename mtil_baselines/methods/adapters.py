"""Adapters (Rebuffi et al., 2017, "Learning multiple visual domains with residual adapters").

Task t acts by (I + B_t) f((I + A_t) s + a_t) + b_t, with one shared network f. The target gets the two maps with the
least summed loss + for each, its pull x its squared distance from the sources' mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mtil_baselines.learners.episodes import target_rows
from mtil_baselines.learners.learner import TORCH_LEARNER, Learner
from mtil_baselines.learners.torch import Tensor
from mtil_baselines.learners.torch.batch import standard_steps
from mtil_baselines.learners.torch.fit import CPU, run_adam
from mtil_baselines.learners.torch.task_network import TaskNetwork, outputs, train_task_network
from mtil_baselines.methods.baseline import Baseline, checked_parts
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.policy import Policy

_PENALTIES = {"input_map": 1.0, "output_map": 0.3}  # on each part, in pretraining
_EARLINESS = 2.0


@dataclass(frozen=True, repr=False)
class Adapters(Baseline):
    """`adapters`. `updates` fit the target's maps, and `parts` names those that a task has.

    Each pull is the weight of a penalty on the squared distance of a map from what pretraining found.
    """

    pretrain_updates: int = 4000
    updates: int = 300
    input_pull: float = 10.0
    output_pull: float = 0.3
    parts: str = " ".join(_PENALTIES)
    step_size: float = 0.02
    learner: Learner = field(default=TORCH_LEARNER, kw_only=True)
    device: str = field(default=CPU, kw_only=True)

    adapt_settings = ("updates", "input_pull", "output_pull", "step_size")
    _prior_type = TaskNetwork

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_parts(self.parts, _PENALTIES)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> TaskNetwork:
        """The shared network, and each source's parts."""
        penalties = {name: _PENALTIES[name] for name in checked_parts(self.parts, _PENALTIES)}
        budget = self.pretrain_updates, self.learner, self.device
        return train_task_network(sources, seed, penalties, 0.0, _EARLINESS, *budget)

    def adapt(self, prior: TaskNetwork, target: Demonstrations, seed: int) -> Policy:
        """A plain network, with the maps folded into its first and last layer."""
        rng = np.random.default_rng(seed)
        prior = prior.to(self.device)
        steps, *_ = standard_steps([target], self.learner, self.device, prior.scaling)
        means = {name: part.mean(0, keepdim=True) for name, part in prior.parts.items()}
        maps = {name: part.clone() for name, part in means.items()}
        pulls = {"input_map": self.input_pull, "output_map": self.output_pull}

        def loss(_: int) -> Tensor:
            batch = steps[target_rows(rng, len(target), 1)]
            distance = sum(pulls[name] * (maps[name] - means[name]).square().sum() for name in maps)
            return len(target) * batch.losses(outputs(prior.shared, maps, batch.inputs)).mean() + distance

        learner = replace(self.learner, learning_rate=self.step_size, weight_decay=0)
        run_adam(loss, maps.values(), self.updates, learner)
        return Policy(prior.network(maps), target.action_space)
