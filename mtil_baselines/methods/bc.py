"""Behavioural cloning from scratch."""

from collections.abc import Sequence
from dataclasses import dataclass

from mtil_baselines.learners.trainers import fit_network
from mtil_baselines.methods.baseline import Baseline
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.policy import Policy


@dataclass(frozen=True, repr=False)
class BCMethod(Baseline):
    """`bc`: ignores the sources, and fits the whole network to the target. A bad setting is a ValueError.

    Attributes:
        updates: Of the fit to the target.
        trainer: "compiled", or "imitation" for the same fit on imitation's loop.
        learner: How to fit, by keyword only. The default is the paper's.
    """

    updates: int = 20_000
    trainer: str = "compiled"

    needs_sources = False
    unused_learner_settings = ("head_l2", "head_ridge", "source_cap")

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        """There is nothing to learn."""

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Policy:
        """The policy that is fitted to the target."""
        return Policy(fit_network([target], self.updates, seed, self.trainer, self.learner), target.action_space)
