"""Scores stored experts on the installed libraries, whose physics may have drifted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mtil_baselines.workers import worker_pool
from mtil_envs.experts.expert import load_expert
from mtil_envs.experts.manifest import ExpertFolder
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import episode_returns, start_seeds
from mtil_envs.spec.definition import Definition

# Another processor gives other episodes, so a drop counts only if it is both large and beyond chance.
_SHARE_OF_LEAD = 0.02
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Check:
    env_id: str
    variant: int | None
    recorded: float
    measured: float
    falls_short: bool


def check_expert(env_id: str, variant: int | None, folder: Path) -> Check:
    definition, expert = lookup(env_id), load_expert(env_id, variant, folder=folder)
    returns = episode_returns(definition, variant, expert, start_seeds(definition, variant))
    drops = expert.expert_returns - returns
    chance = _STANDARD_ERRORS * drops.std(ddof=1) / np.sqrt(len(drops))
    allowed = max(chance, _SHARE_OF_LEAD * abs(expert.expert_return - expert.random_return))
    return Check(definition.id, variant, expert.expert_return, float(returns.mean()), bool(drops.mean() > allowed))


def verify(
    definitions: Sequence[Definition], variants: Sequence[int | None], folder: Path, workers: int | None
) -> Iterator[Check]:
    """Check the given variants or, with none, every expert that the folder holds."""
    held = {definition.id: ExpertFolder(definition, folder).records() for definition in definitions}
    pairs = [(env_id, variant) for env_id, records in held.items() if records for variant in variants or records]
    if not pairs:
        raise FileNotFoundError(f"{folder} holds no experts for {', '.join(held)}: train some with `mtil experts`")
    with worker_pool(workers) as pool:
        yield from pool.map(partial(check_expert, folder=folder), *zip(*pairs, strict=True))
