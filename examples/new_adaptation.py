"""A way to adapt of your own, in one file. It keeps a baseline's network, and so shares that baseline's pretraining."""

from dataclasses import dataclass, replace

import numpy as np

from mtil_baselines import TUNED_LEARNER, MTBCMethod, evaluate_suite
from mtil_envs import Demonstrations, Network, Policy


@dataclass(frozen=True)
class MixedHeads(MTBCMethod):
    """For continuous actions: the target's head is the weighted sum of the sources' heads that fits it best."""

    ridge: float = 1.0

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        heads = len(prior.head_w)
        outputs = np.column_stack([prior.outputs(target.observations, head).ravel() for head in range(heads)])
        gram = outputs.T @ outputs + self.ridge * np.eye(heads)
        shares = np.linalg.solve(gram, outputs.T @ target.actions.ravel() + self.ridge / heads).astype(np.float32)
        head_w, head_b = np.tensordot(shares, prior.head_w, 1), shares @ prior.head_b
        return Policy(replace(prior, head_w=head_w[None], head_b=head_b[None]), target.action_space)


METHOD = MixedHeads(5000, learner=TUNED_LEARNER)

if __name__ == "__main__":
    evaluate_suite(METHOD, tasks="goals", quick=True)
