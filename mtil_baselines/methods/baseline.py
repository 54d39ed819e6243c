"""What our baselines share: a learner, and checked settings."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from mtil_baselines.learners.learner import PAPER_LEARNER, TORCH_LEARNER, Learner, check_learner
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


@dataclass(frozen=True, repr=False)
class TorchBaseline(Baseline):
    """It imports torch only as it runs, so that its name, settings and shipped scores need none."""

    learner: Learner = field(default=TORCH_LEARNER, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_amounts(self)


def check_amounts(method: Baseline) -> None:
    for name in (each.name for each in fields(method) if each.type is float):
        if not (isinstance(value := getattr(method, name), numbers.Real) and float(value) >= 0):
            raise ValueError(f"{name} must be a number >= 0, got {value!r}")


def chosen_parts(parts: str, penalties: Mapping[str, float]) -> dict[str, float]:
    if not (isinstance(parts, str) and set() < set(parts.split()) <= penalties.keys()):
        raise ValueError(f"parts must be some words of {' '.join(penalties)!r}, got {parts!r}")
    return {name: penalty for name, penalty in penalties.items() if name in parts.split()}
