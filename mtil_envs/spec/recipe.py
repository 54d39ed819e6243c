"""How an id's experts are trained and what they must reach, as plain data that needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from mtil_envs.spec.simulator import Params


@dataclass(frozen=True)
class Recipe:
    """Settings of PPO. Training runs in rounds, each with the whole learning-rate schedule."""

    steps: int  # of one round
    max_rounds: int = 3
    growth: int = 1  # each round is this many times as long as the one before
    checks: int = 2  # checkpoints scored per round
    envs: int = 128
    rollout_steps: int = 64
    episode_steps: int | None = None  # None is the horizon
    exploring_starts: float = 0.0  # share of training episodes that start from a scattered state
    minibatch: int = 1024
    epochs: int = 5
    learning_rate: tuple[float, float] = (1e-3, 1e-4)  # linear, from the first to the second
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    beta: float | None = None  # weight of the reverse KL; None selects the clipped objective
    entropy: float = 0.0
    entropy_rollouts: int | None = None  # the entropy bonus falls to zero over this many rollouts
    log_std: float | None = -0.5  # None keeps that of the expert started from
    logit_scale: float = 1.0  # multiplies the logits of the expert started from; below 1 it explores again
    max_grad_norm: float | None = 0.5
    normalize_observations: bool = True
    critic_units: int = 64


def table_3(minibatch: int, **column: Any) -> Recipe:
    """The paper's settings: those that all tasks share, with one task's column on top."""
    shared = Recipe(
        steps=500 * 2048,
        max_rounds=1,
        checks=1,
        envs=1,
        rollout_steps=2048,
        minibatch=minibatch,
        epochs=10,
        learning_rate=(3e-4, 3e-4),
        entropy=0.002,
        entropy_rollouts=100,
        log_std=None,
    )
    return replace(shared, **column)


@dataclass(frozen=True)
class Gates:
    """The least grade of the nominal expert, the median variant and the worst variant."""

    nominal: float
    median: float
    worst: float

    def of(self, variant: int | None) -> float:
        return self.nominal if variant is None else self.worst


@dataclass(frozen=True)
class Training:
    """All that `mtil experts` needs to know about an id."""

    nominal: Recipe
    variant: Recipe
    paper: Recipe
    gates: Gates
    aim: float | Callable[[Params], float]  # a variant gets further rounds until its grade reaches this
    further: Recipe | None = None  # for an expert that is below its gate; None is the variants' recipe
    parent: Literal["nominal", "nearest"] = "nominal"
    first_variant: int | None = None  # with "nearest", the only variant that starts from the nominal expert
    nominal_from: str | None = None  # an id with the same nominal environment, whose expert is the start
