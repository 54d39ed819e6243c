"""Meta-learning: ANIL (Raghu et al., 2020, "Rapid Learning or Feature Reuse?"), which adapts the head alone.

The inner loop is solved outright, as in R2-D2 (Bertinetto et al., 2019). From a segment of one task, with features F
and actions Y, the head is W = W0 + F'(F F' + pull I)^-1 (Y - F W0). The encoder and W0 descend the loss of that head on
other steps of the task. Discrete actions are regressed as one-hots there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mtil_baselines.learners.heads import solved_head
from mtil_baselines.learners.learner import TORCH_LEARNER, Learner
from mtil_baselines.learners.torch import Tensor, torch
from mtil_baselines.learners.torch.batch import standard_steps
from mtil_baselines.learners.torch.fit import CPU, as_network, initial_weights, run_adam, tensor
from mtil_baselines.methods.baseline import Baseline
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy

_TASKS_AT_ONCE = 16
_SUPPORT_STEPS = 32
_LOGIT_SCALE = 5.0  # from regressed one-hots to logits


@dataclass(frozen=True, repr=False)
class ANIL(Baseline):
    """`anil`. `inner_pull` is the formula's pull, and `pull` the target's. `earliness` is as in `Hierarchical`."""

    pretrain_updates: int = 3000
    inner_pull: float = 1.0
    pull: float = 6.0
    earliness: float = 3.0
    learner: Learner = field(default=TORCH_LEARNER, kw_only=True)
    device: str = field(default=CPU, kw_only=True)

    adapt_settings = ("pull",)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Network:
        """The encoder, with W0 as its one head."""
        rng = np.random.default_rng(seed)
        steps, scaling, data = standard_steps(sources, self.learner, self.device)
        w = initial_weights(rng, sources[0], self.learner.hidden, self.device)
        ridge = tensor(self.inner_pull * np.eye(_SUPPORT_STEPS), self.device)
        scale = _LOGIT_SCALE if steps.classes else 1.0

        def features(inputs: Tensor) -> Tensor:
            hidden = (inputs @ w["w1"] + w["b1"]).tanh()
            return torch.nn.functional.pad((hidden @ w["w2"] + w["b2"]).tanh(), (0, 1), value=1.0)

        def loss(_: int) -> Tensor:
            tasks = rng.permutation(len(sources))[:_TASKS_AT_ONCE]
            support = steps[data.draw_segments(rng, tasks, _SUPPORT_STEPS)]
            query = steps[data.draw(rng, tasks, self.learner.task_batch(len(tasks)), self.earliness)]
            seen = features(support.inputs)
            initial_head = torch.cat([w["head_w"], w["head_b"][None]])
            outputs = seen @ initial_head
            errors = support.nearest_correct(outputs) - outputs
            head = initial_head + seen.mT @ torch.linalg.solve(seen @ seen.mT + ridge, errors)
            return query.losses(scale * features(query.inputs) @ head).mean()

        run_adam(loss, w.values(), self.pretrain_updates, self.learner)
        return scaling.raw_network(as_network(w))

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """The head with the least summed loss + pull x its squared distance from W0."""
        return Policy(solved_head(prior, target, self.learner, self.pull), target.action_space)
