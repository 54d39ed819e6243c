"""What our baselines share: a learner, and checked settings."""

from dataclasses import dataclass, field, fields

from mtil_baselines.learners.learner import PAPER_LEARNER, Learner, check_learner
from mtil_baselines.learners.trainers import check_trainer
from mtil_envs.spec.family import check_count


@dataclass(frozen=True, repr=False)
class Baseline:
    learner: Learner = field(default=PAPER_LEARNER, kw_only=True)

    def __post_init__(self) -> None:
        check_learner(self.learner)
        for name, value in vars(self).items():
            if name in ("pretrain_updates", "updates", "finetune_updates"):
                check_count(name, value, minimum=1)
            elif name == "trainer":
                check_trainer(value)

    def __repr__(self) -> str:
        """This is the `settings` of a score, where the paper's learner goes without saying."""
        names = [each.name for each in fields(self)[1:]] + ["learner"] * (self.learner != PAPER_LEARNER)
        return f"{type(self).__qualname__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
