"""How a network is fitted, as data. The paper's learner and the tuned one are two values of it."""

import math
import numbers
from dataclasses import dataclass, fields, replace

import numpy as np

from mtil_envs.policies.network import HIDDEN
from mtil_envs.spec.family import check_count

SCHEDULES = ("constant", "cosine")


@dataclass(frozen=True, kw_only=True, repr=False)
class Learner:
    """Settings of Adam on two tanh layers with a linear head per task. The defaults are the paper's Table 5.

    A setting of the wrong type or outside its range is a ValueError. Vary one with `dataclasses.replace`.

    Attributes:
        standardize: Fit on observations and continuous actions of mean 0 and deviation 1. The scaling is folded
            into the weights, so the network takes and gives raw numbers, and does not depend on their units.
        learning_rate: Adam's first step size.
        schedule: "constant", or "cosine", which falls to zero over the updates.
        batch_size: Samples of each task in an update, drawn with replacement.
        head_l2: In multitask pretraining, the weight of the heads' squared parameters, averaged over tasks.
        weight_decay: Each update shrinks all that it trains by this x the step size, as in AdamW.
        hidden: Units in each of the two layers.
        saturate: An output past a bound of the action space is no error if the action lies on that bound.
        head_ridge: If given, a head on a frozen encoder is solved outright, for the least summed loss + this x
            its squared parameters. With None it is trained by updates.
        source_cap: If given, the samples drawn in pretraining stop growing at this many sources.
    """

    standardize: bool = False
    learning_rate: float = 3e-4
    schedule: str = "constant"
    batch_size: int = 128
    head_l2: float = 2e-4
    weight_decay: float = 0.0
    hidden: int = HIDDEN
    saturate: bool = False
    head_ridge: float | None = None
    source_cap: int | None = None

    def __post_init__(self) -> None:
        if self.schedule not in SCHEDULES:
            raise ValueError(f"schedule must be one of {SCHEDULES}, got {self.schedule!r}")
        for name in ("standardize", "saturate"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be True or False, got {getattr(self, name)!r}")
        check_count("batch_size", self.batch_size, minimum=1)
        check_count("hidden", self.hidden, minimum=1)
        check_amount("learning_rate", self.learning_rate)
        check_amount("head_l2", self.head_l2, zero=True)
        check_amount("weight_decay", self.weight_decay, zero=True)
        if self.head_ridge is not None:
            check_amount("head_ridge", self.head_ridge)
        if self.source_cap is not None:
            check_count("source_cap", self.source_cap, minimum=1)

    def __repr__(self) -> str:
        changed = [f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if getattr(self, f.name) != f.default]
        return "TUNED_LEARNER" if self == TUNED_LEARNER else f"Learner({', '.join(changed)})"

    def step_sizes(self, steps: np.ndarray, updates: int) -> np.ndarray:
        """The step sizes at these steps, counted from 0, of a fit that has `updates` in all."""
        if self.schedule == "constant":
            return np.full(len(steps), float(self.learning_rate))
        return self.learning_rate * (1 + np.cos(np.pi * steps / updates)) / 2

    def counted_sources(self, sources: int) -> int:
        """How many sources' worth of samples pretraining draws."""
        return min(sources, self.source_cap or sources)

    def task_batch(self, tasks: int) -> int:
        """The samples of each task in an update. With more tasks than `source_cap`, each gets fewer."""
        return max(1, self.batch_size * self.counted_sources(tasks) // tasks)


def check_learner(learner: object) -> None:
    if not isinstance(learner, Learner):
        raise ValueError(f"learner must be a Learner, such as TUNED_LEARNER; got {learner!r}")


def check_amount(name: str, value: object, zero: bool = False) -> None:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and (0 < value < math.inf or (zero and value == 0))):  # type: ignore[operator]
        raise ValueError(f"{name} must be a finite number {'>=' if zero else '>'} 0, got {value!r}")


PAPER_LEARNER = Learner()
TUNED_LEARNER = Learner(
    standardize=True,
    learning_rate=6e-3,
    schedule="cosine",
    weight_decay=0.03,
    saturate=True,
    head_ridge=0.1,
    source_cap=16,
)
# An update in torch has a large fixed cost, so all sources share one batch, however many they are.
TORCH_LEARNER = replace(TUNED_LEARNER, learning_rate=1e-2, batch_size=512, hidden=96, source_cap=1)
# Of these settings, the sequence learner reads the step sizes, the batch size, the weight decay and the width.
SEQUENCE_LEARNER = Learner(learning_rate=5e-3, schedule="cosine", batch_size=256, weight_decay=0.3, hidden=128)
