"""Retrieval, after VINN (Pari et al., 2022, "The Surprising Effectiveness of Representation Learning for Visual
Imitation"). The action at s is sum_i w_i a_i over the k steps of the target that are nearest in the pretrained
features f, with w = softmax(-|f(s) - f(s_i)| / width). Discrete actions vote.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mtil_baselines.learners.fit import examples_of
from mtil_baselines.learners.heads import regression_targets
from mtil_baselines.methods.baseline import Baseline, pretrained_by
from mtil_baselines.methods.mtbc import fit_heads
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.retrieval_policy import RetrievalPolicy


@dataclass(frozen=True, repr=False)
class Retrieval(Baseline):
    """`retrieval`: pretrains as `MTBCMethod` does, and trains nothing on the target.

    Attributes:
        neighbours: The k of the formula.
        width: The formula's, in units of the distance to the nearest step.
        focus: Each direction of the features counts by its singular value in the sources' heads, to this power.
    """

    pretrain_updates: int = 5000
    trainer: str = "compiled"
    neighbours: int = 2
    width: float = 0.2
    focus: float = 1.0

    shared_pretraining = pretrained_by(fit_heads)
    unused_learner_settings = ("head_ridge",)

    def for_an_arm(self) -> Self:
        """With a mean over many steps, unless that was changed, so that the commands do not jump between them."""
        is_usual = (self.neighbours, self.width) == (Retrieval.neighbours, Retrieval.width)
        return replace(self, neighbours=32, width=1.0) if is_usual else self

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> RetrievalPolicy:
        """A policy that looks its observations up among the target's."""
        directions, singular_values, _ = np.linalg.svd(np.hstack(list(prior.head_w)), full_matrices=False)
        metric = directions * singular_values**self.focus if self.focus else np.eye(len(directions))
        examples, space = examples_of(target), target.action_space
        keys = prior.features(examples.observations) @ metric
        values = regression_targets(examples.actions, space)
        return RetrievalPolicy(prior, metric, keys, values, self.neighbours, self.width, space)
