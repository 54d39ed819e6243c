"""The two pieces of work that a worker does: pretrain a prior, and score it on one target."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mtil_baselines.methods.interface import Method
from mtil_baselines.study.protocol import source_order
from mtil_envs.demos import Demonstrations, demonstrations
from mtil_envs.experts import load_expert
from mtil_envs.registry import lookup
from mtil_envs.rollout import episode_returns, start_seeds


@dataclass(frozen=True)
class Pretraining:
    env_id: str
    method_name: str
    method: Method
    source_count: int  # T, which is 0 for a method that is given no sources
    source_size: int  # N, likewise
    seed: int
    experts: Path | None  # None is the shipped ones

    @property
    def sources(self) -> list[int]:
        return source_order(self.seed)[: self.source_count]

    def data(self, variant: int, size: int) -> Demonstrations:
        """What a method may see, as a copy of its own: no rewards, and no seeds to replay."""
        collected = _collect(self.env_id, variant, size, self.seed, self.experts)
        return replace(collected.first(size), rewards=None, episode_seeds=None)


@dataclass(frozen=True)
class Prior:
    value: Any
    data_checksum: str


@lru_cache(maxsize=32)
def _collect(env_id: str, variant: int, size: int, seed: int, experts: Path | None) -> Demonstrations:
    return demonstrations(env_id, variant, size, seed, folder=experts)


def _checksum(data: Sequence[Demonstrations], earlier: str = "") -> str:
    digest = hashlib.sha256(earlier.encode())
    for task in data:
        digest.update(task.observations.tobytes())
        digest.update(task.actions.tobytes())
    return f"sha256:{digest.hexdigest()[:16]}"


def pretrain(unit: Pretraining) -> Prior:
    sources = [unit.data(variant, unit.source_size) for variant in unit.sources]
    checksum = _checksum(sources)
    return Prior(unit.method.pretrain(sources, unit.seed), checksum)


def score(unit: Pretraining, prior: Prior, target: int, target_size: int, episodes: int) -> dict[str, Any]:
    """One row of the table of scores."""
    definition = lookup(unit.env_id)
    data = unit.data(target, target_size)
    checksum = _checksum([data], prior.data_checksum)
    policy = unit.method.adapt(prior.value, data, unit.seed)
    returns = episode_returns(definition, target, policy, start_seeds(definition, target)[:episodes])
    return {
        "env": unit.env_id,
        "method": unit.method_name,
        "T": unit.source_count,
        "N": unit.source_size,
        "M": target_size,
        "seed": unit.seed,
        "target": target,
        "return": returns.mean(),
        "normalized_return": load_expert(unit.env_id, target, folder=unit.experts).normalize(returns),
        "episodes": episodes,
        "settings": repr(unit.method),
        "data_checksum": checksum,
    }
