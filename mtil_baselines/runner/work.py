"""What a worker does. Each function is given all that it needs, so workers share no disk."""

import copy
import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from mtil_baselines.runner.lab_modules import definitions_of, in_place_of_lab_modules, lab_modules
from mtil_baselines.runner.seeding import seeded
from mtil_baselines.runner.snapshot import Snapshot, checksum_of
from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.demos import Demonstrations, Unit, collect
from mtil_envs.experts.expert import Expert
from mtil_envs.policies.network import Network
from mtil_envs.sim.rollout import play_episodes, start_seeds
from mtil_envs.sim.view import View
from mtil_envs.spec.definition import Act, Definition
from mtil_envs.spec.observations import arrays_of
from mtil_envs.spec.seeds import stream_seed


class Provenance(NamedTuple):
    """The columns that a pretraining gives to each score that is made from it."""

    sources_checksum: str
    pretrain_seconds: float


def _processor_seconds() -> float:
    """What this process has used so far, with its threads and those of its children that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _seconds_since(start: float) -> float:
    return round(_processor_seconds() - start, 3)


def visible(data: Demonstrations) -> Demonstrations:
    """What a method may see, as a copy of its own: no rewards, and no seeds to replay."""
    return copy.deepcopy(replace(data, rewards=None, episode_seeds=None))


def checksum(data: Sequence[Demonstrations], earlier: str = "") -> str:
    digest = hashlib.sha256(earlier.encode())
    for task in data:
        for array in (*arrays_of(task.observations), task.actions):
            digest.update(array.tobytes())
    return f"sha256:{digest.hexdigest()[:16]}"


def data_set(
    definition: Definition,
    variant: int,
    expert: Expert,
    demonstrator: Demonstrator | None,
    size: int,
    seed: int,
    stride: int,
    unit: Unit = "steps",
    view: View | None = None,
) -> Demonstrations:
    """Every `stride`th step of the expert's episodes, from a random first one in each."""
    data = collect(definition, variant, expert, size * stride, seed, demonstrator, unit, view)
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


def measured_expert(expert: Expert) -> Snapshot:
    """With its reference returns, which serve all the scores of its variant."""
    return Snapshot(expert.measured())


def shared_prior(pretraining: Snapshot, seed: int, *sources: Demonstrations) -> tuple[Network | Snapshot, Provenance]:
    """A prior that serves every method with the same `shared_pretraining`. Nothing but the prior reaches them."""
    package = pretraining.package
    with pretraining.copy_with_definitions() as (train, definitions), seeded(seed):
        before, modules = checksum_of(train, package), lab_modules(package)
        start = _processor_seconds()
        prior = train([visible(source) for source in sources], seed)
        provenance = Provenance(checksum(sources), _seconds_since(start))
        with in_place_of_lab_modules(modules, package):  # a module that it has imported since is no change
            if checksum_of(train, package) != before:
                raise RuntimeError(
                    "a shared pretraining must return all that it learns, but this one changed `self` or a global, "
                    "which `adapt` would not see. Return that as part of the prior"
                )
        if type(prior) is Network:
            return prior, provenance
        imported = definitions_of(module for name, module in lab_modules(package).items() if name not in modules)
        return Snapshot(prior, package, without={**definitions, **imported}), provenance


def own_prior(snapshot: Snapshot, seed: int, *sources: Demonstrations) -> tuple[Snapshot, Provenance]:
    """The prior travels with the method, which may have kept what it learnt on itself or in its globals."""
    with snapshot.copy() as method, seeded(seed):
        start = _processor_seconds()
        prior = method.pretrain([visible(source) for source in sources], seed)
        seconds = _seconds_since(start)
        return Snapshot((method, prior), snapshot.package), Provenance(checksum(sources), seconds)


@contextmanager
def adapted(snapshot: Snapshot | None, learnt: Network | Snapshot, data: Demonstrations, seed: int) -> Iterator[Act]:
    """The policy, with the global generators as `adapt` left them.

    `snapshot` is the method's if its prior is shared. Otherwise the method travels with its prior in `learnt`.
    """
    with (snapshot or cast(Snapshot, learnt)).copy_with_definitions() as (copied, definitions):
        if snapshot is None:
            method, prior = copied
        elif isinstance(learnt, Snapshot):
            method, prior = copied, learnt.copy_using(definitions)
        else:
            method, prior = copied, copy.deepcopy(learnt)
        with seeded(seed):
            policy = method.adapt(prior, visible(data), seed)
            if not callable(policy):
                raise TypeError(
                    f"adapt must return a function from observations to actions, got {type(policy).__name__}"
                )
            yield policy


def score(
    definition: Definition,
    target: int,
    seed: int,
    episodes: int,
    view: View | None,
    measure: Callable[..., dict[str, float]] | None,
    snapshot: Snapshot | None,
    pretrained: tuple[Any, Provenance],
    data: Demonstrations,
    measured: Snapshot,
) -> dict[str, Any]:
    """The measured part of a row of scores, and the return and length of each of its episodes."""
    learnt, provenance = pretrained
    start = _processor_seconds()
    with adapted(snapshot, learnt, data, seed) as policy:
        returns, lengths = _returns_and_lengths(policy, definition, target, episodes, view)
        seconds = _seconds_since(start)
    with measured.copy() as expert:
        return {
            "return": float(returns.mean()),
            "normalized_return": expert.normalize(returns),
            "data_checksum": checksum([data], provenance.sources_checksum),
            **provenance._asdict(),
            "score_seconds": seconds,
            "episode_returns": returns.tolist(),
            "episode_lengths": lengths.tolist(),
            **(measure(definition, target, expert, policy) if measure else {}),
        }


def _returns_and_lengths(
    policy: Act, definition: Definition, target: int, count: int, view: View | None
) -> tuple[np.ndarray, np.ndarray]:
    returns, lengths = np.zeros(count), np.zeros(count, int)
    for group, step in play_episodes(definition, target, policy, start_seeds(definition, target)[:count], view):
        returns[group] += step.rewards
        lengths[group] += step.running
    if not np.isfinite(returns).all():
        raise ValueError("the environment gave a reward that is NaN or infinite")
    return returns, lengths
