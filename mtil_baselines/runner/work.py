"""What a worker does. Each function is given all that it needs, so workers share no disk."""

import copy
import hashlib
import pickle
import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from mtil_baselines.paper.lake_gap import exact_kl_and_gap
from mtil_envs.data.demos import Demonstrations, collect
from mtil_envs.experts.expert import Expert
from mtil_envs.experts.network import Network
from mtil_envs.experts.policy import Policy
from mtil_envs.families.lake_physics import CELLS, LakeOracle, encode
from mtil_envs.sim.rollout import episode_returns, start_seeds
from mtil_envs.spec.definition import Definition
from mtil_envs.spec.seeds import stream_seed


class Sealed:
    """A user's object, which hands out copies of itself so that no use of it can change the next.

    Once it has left its process it stays pickled until it is opened: the planner never needs its libraries.
    """

    def __init__(self, value: Any, pickled: bytes | None = None) -> None:
        self._value, self._pickled = value, pickled

    def open(self) -> Any:
        return copy.deepcopy(self._value) if self._pickled is None else pickle.loads(self._pickled)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sealed, (None, self._pickled or cloudpickle.dumps(self._value))


def visible(data: Demonstrations) -> Demonstrations:
    """What a method may see, as a copy of its own: no rewards, and no seeds to replay."""
    return copy.deepcopy(replace(data, rewards=None, episode_seeds=None))


def checksum(data: Sequence[Demonstrations], earlier: str = "") -> str:
    digest = hashlib.sha256(earlier.encode())
    for task in data:
        digest.update(task.observations.tobytes())
        digest.update(task.actions.tobytes())
    return f"sha256:{digest.hexdigest()[:16]}"


def seed_global_generators(seed: int) -> None:
    """So that a method that draws from them gets the same numbers in any worker, in any order."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def data_set(definition: Definition, variant: int, expert: Expert, size: int, seed: int, stride: int) -> Demonstrations:
    """Every `stride`th step of the expert's episodes, from a random first one in each."""
    data = collect(definition, variant, expert, size * stride, seed)
    if stride == 1:
        return data
    assert data.episode_seeds is not None
    firsts = [stream_seed("subsampling", episode) % stride for episode in data.episode_seeds]
    kept = [
        np.arange(rows.start + first, rows.stop, stride) for rows, first in zip(data.episodes(), firsts, strict=True)
    ]
    rows = np.concatenate(kept)
    ends = np.cumsum([len(episode) for episode in kept])
    return replace(
        data, observations=data.observations[rows], actions=data.actions[rows], episode_ends=ends, rewards=None
    )


def shared_prior(pretraining: Sealed, seed: int, *sources: Demonstrations) -> tuple[Network, str]:
    """A network that is stored, and serves every method with the same `shared_pretraining`."""
    train: Callable[..., Network] = pretraining.open()
    seed_global_generators(seed)
    return train([visible(source) for source in sources], seed), checksum(sources)


def own_prior(sealed: Sealed, seed: int, *sources: Demonstrations) -> tuple[Sealed, str]:
    """The prior travels with the method, which may have kept what it learnt on itself."""
    method = sealed.open()
    seed_global_generators(seed)
    prior = method.pretrain([visible(source) for source in sources], seed)
    return Sealed((method, prior)), checksum(sources)


def score(
    definition: Definition,
    target: int,
    expert: Expert,
    sealed: Sealed,
    seed: int,
    episodes: int,
    pretrained: tuple[Network | Sealed, str],
    data: Demonstrations,
) -> dict[str, Any]:
    """The measured part of a row of scores."""
    learnt, sources_checksum = pretrained
    method, prior = learnt.open() if isinstance(learnt, Sealed) else (sealed.open(), copy.deepcopy(learnt))
    seed_global_generators(seed)
    policy = method.adapt(prior, visible(data), seed)
    if not callable(policy):
        raise TypeError(f"adapt must return a function from observations to actions, got {type(policy).__name__}")

    def act(observations: np.ndarray) -> Any:
        actions = policy(observations)
        return actions.detach().cpu() if hasattr(actions, "detach") else actions  # a torch tensor

    returns = episode_returns(definition, target, act, start_seeds(definition, target)[:episodes])
    row = {
        "return": float(returns.mean()),
        "normalized_return": expert.normalize(returns),
        "data_checksum": checksum([data], sources_checksum),
    }
    if definition.oracle is LakeOracle and isinstance(policy, Policy):
        params = definition.family.params(target)
        cells = encode(np.arange(CELLS), params["goal"])
        row["exact_kl"], row["exact_gap"] = exact_kl_and_gap(params, expert(cells), policy.outputs(cells))
    return row
