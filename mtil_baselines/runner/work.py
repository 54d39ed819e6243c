"""What a worker does. Each function is given all that it needs, so workers share no disk.

A method, a definition or an expert of a lab's comes as a snapshot.
"""

import copy
import hashlib
import os
import pickle
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from mtil_baselines.benchmark.method import configuration
from mtil_baselines.runner.lab.fingerprint import Fingerprint, fingerprint
from mtil_baselines.runner.lab.isolation import Kept, keep, recorder
from mtil_baselines.runner.lab.modules import lab_modules
from mtil_baselines.runner.lab.pickling import pack, unpack
from mtil_baselines.runner.lab.snapshot import Snapshot, opened
from mtil_baselines.runner.seeding import seeded
from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.demos import Demonstrations, Unit, collect
from mtil_envs.experts.expert import Expert
from mtil_envs.experts.grading import ReferenceReturns
from mtil_envs.sim.rollout import play_episodes, start_seeds
from mtil_envs.sim.view import View
from mtil_envs.spec.definition import Act, Definition
from mtil_envs.spec.observations import arrays_of, images_of
from mtil_envs.spec.seeds import stream_seed


class Provenance(NamedTuple):
    """The columns that a pretraining gives to each score that is made from it."""

    sources_checksum: str
    pretrain_seconds: float


def processor_seconds() -> float:
    """What this process has used so far, with its threads and those of its children that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _seconds_since(start: float) -> float:
    return round(processor_seconds() - start, 3)


def visible(data: Demonstrations, copies_images: bool = True) -> Demonstrations:
    """What a method may see, as a copy of its own: no rewards, and no seeds to replay.

    Images are large, and our baselines never write to them.
    """
    shared = {} if copies_images else {id(images): images for images in images_of(data.observations).values()}
    return copy.deepcopy(replace(data, rewards=None, episode_seeds=None), shared)


def checksum(data: Sequence[Demonstrations], earlier: str = "") -> str:
    digest = hashlib.sha256(earlier.encode())
    for task in data:
        for array in (*arrays_of(task.observations), task.actions):
            digest.update(array.tobytes())
        digest.update((task.instruction or "").encode())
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
    data = collect(opened(definition), variant, opened(expert), size * stride, seed, demonstrator, unit, view)
    if stride == 1:
        return data
    assert data.episode_seeds is not None
    firsts = [stream_seed("subsampling", episode) % stride for episode in data.episode_seeds]
    kept = [
        np.arange(rows.start + first, rows.stop, stride) for rows, first in zip(data.episodes(), firsts, strict=True)
    ]
    rows = np.concatenate(kept)
    ends = np.cumsum([len(episode) for episode in kept])
    observations, actions = data.observations[rows], data.actions[rows]
    return replace(data, observations=observations, actions=actions, episode_ends=ends, rewards=None, rate=None)


def reference_returns(expert: Expert) -> ReferenceReturns | tuple[()]:
    """They serve all the scores of the expert's variant. A success rate needs none."""
    expert = opened(expert)
    return () if expert.ends_on_success else ReferenceReturns(expert.expert_returns, expert.random_returns)


def _pretrained(pretrain: Callable[..., Any], seed: int, sources: Sequence[Demonstrations]) -> tuple[Any, Provenance]:
    with seeded(seed):
        start = processor_seconds()
        prior = pretrain([visible(source, copies_images=not configuration(pretrain)) for source in sources], seed)
        return prior, Provenance(checksum(sources), _seconds_since(start))


def stored_prior(pretraining: Any, seed: int, *sources: Demonstrations) -> tuple[dict[str, np.ndarray], Provenance]:
    """A prior of ours, as the arrays that a folder holds."""
    prior, provenance = _pretrained(pretraining, seed, sources)
    return pretraining.prior_arrays(prior), provenance


def shared_prior(pretraining: Any, seed: int, *sources: Demonstrations) -> tuple[bytes, Provenance]:
    """A prior that serves every method with the same `shared_pretraining`. Nothing but the prior reaches them."""
    prior, provenance = _pretrained(_open(pretraining), seed, sources)
    if changed := _first_change(pretraining):
        raise RuntimeError(
            f"a shared pretraining must return all that it learns, but this one changed {changed}, which `adapt` "
            "would not see. Return that as part of the prior"
        )
    return _packed(prior, pretraining), provenance


def own_prior(snapshot: Any, seed: int, *sources: Demonstrations) -> tuple[Kept | bytes, Provenance]:
    """The method may keep what it learns on itself or in a global. So, where it can, this process stays as it is."""
    method = _open(snapshot)
    prior, provenance = _pretrained(method.pretrain, seed, sources)
    if isinstance(snapshot, Snapshot):
        is_forkable = not fingerprint((method, prior), snapshot.package).unforkable
        if is_forkable and (kept := keep((method, prior))):
            return kept, provenance
        if changed := _first_change(snapshot, self_may_change=True):
            raise RuntimeError(
                f"pretrain changed {changed}, which cannot reach `adapt`: with JAX, a GPU, a cluster or no fork, only "
                "the prior and `self` do. Keep it in one of those"
            )
    return _packed((method, prior), snapshot), provenance


def _open(code: Any) -> Any:
    value = opened(code)
    if isinstance(code, Snapshot) and (its_recorder := recorder()):
        its_recorder.note_libraries(code.fingerprint.libraries)
    return value


def _first_change(code: Any, self_may_change: bool = False) -> str:
    """The name of something that the call has changed in a lab's code. Empty if there is none."""
    if not isinstance(code, Snapshot):
        return ""
    before, now = code.fingerprint, fingerprint(code.value, code.package)
    in_both = before.globals.keys() & now.globals.keys()
    changed = [name for name in now.changed_globals(before) if name in in_both or _is_new_on_a_class(name, before)]
    if its_recorder := recorder():
        changed += [f"the module {name}" for name in its_recorder.changed_modules()]
    if now.checksum != before.checksum and not self_may_change:
        changed.append("`self`")
    return next(iter(changed), "")


def _is_new_on_a_class(name: str, before: Fingerprint) -> bool:
    return name.rpartition(".")[0] in before.definitions


def _definitions(*codes: Any) -> dict[str, Any]:
    """The classes and functions of which a pickle must hold no copy, or `isinstance` would fail on it."""
    snapshots = [code for code in codes if isinstance(code, Snapshot)]
    return {name: each for snapshot in snapshots for name, each in snapshot.fingerprint.definitions.items()}


def _packed(learnt: Any, code: Any) -> bytes:
    try:
        return pack(learnt, _definitions(code))
    except pickle.PicklingError as error:
        raise RuntimeError(f"the prior must be copied to reach `adapt`, and cannot be: {error}") from error


class Scoring(NamedTuple):
    """What is the same for all of a method's scores on a grid. Each of the first three may be a snapshot."""

    method: Any
    pretraining: Any  # None unless it is shared
    definition: Any
    episodes: int
    view: View | None


@contextmanager
def _adapted(scoring: Scoring, learnt: Any, data: Demonstrations, seed: int) -> Iterator[Act]:
    """The policy, with the global generators as `adapt` left them."""
    if isinstance(learnt, tuple):  # it was kept in this process
        method, prior = learnt
    elif isinstance(learnt, dict):
        method, prior = _open(scoring.method), scoring.pretraining.read_prior(copy.deepcopy(learnt))
    else:
        method, _ = _open(scoring.method), opened(scoring.pretraining)
        prior = unpack(learnt, _definitions(scoring.pretraining, scoring.method))
        if scoring.pretraining is None:
            method, prior = prior
    with seeded(seed):
        policy = method.adapt(prior, visible(data), seed)
        if not callable(policy):
            raise TypeError(f"adapt must return a function from observations to actions, got {type(policy).__name__}")
        yield policy


def score(
    scoring: Scoring,
    target: int,
    seed: int,
    expert: Expert,
    measure: Callable[..., dict[str, float]] | None,
    pretrained: tuple[Any, Provenance],
    data: Demonstrations,
    reference: ReferenceReturns,
) -> dict[str, Any]:
    """The measured part of a row of scores, and the return and length of each of its episodes."""
    learnt, provenance = pretrained
    definition, expert = opened(scoring.definition), replace(opened(expert), find_reference=lambda: reference)
    start = processor_seconds()
    with _adapted(scoring, learnt, data, seed) as policy:
        returns, lengths, _ = _play(policy, scoring, target)
        seconds = _seconds_since(start)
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


class Replay(NamedTuple):
    policy: bytes | str  # its pickle from before it played, or why it has none
    returns: np.ndarray
    actions: list[list[np.ndarray]]  # of each episode


def replay(
    scoring: Scoring, target: int, seed: int, pretrained: tuple[Any, Provenance], data: Demonstrations
) -> Replay:
    """A score's policy and its episodes."""
    with _adapted(scoring, pretrained[0], data, seed) as policy:
        try:
            packed: bytes | str = _packed_policy(policy, scoring.method)
        except pickle.PicklingError as error:
            packed = str(error)
        returns, _, actions = _play(policy, scoring, target, keeps_actions=True)
    return Replay(packed, returns, actions)


def _packed_policy(policy: Act, code: Any) -> bytes:
    """With a copy of the lab's modules as they are here, since the caller may have others, or none."""
    if not isinstance(code, Snapshot):
        return pack(policy)
    modules = lab_modules(code.package)
    by_name = {name: each for name, each in _definitions(code).items() if _is_pickled_by_value(each, modules)}
    with ExitStack() as stack, suppress(pickle.PicklingError):
        for module in modules.values():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return pack(policy, by_name)
    return pack(policy, by_name)


def _is_pickled_by_value(definition: Any, modules: Collection[str]) -> bool:
    """To unpickle such a class would write over the caller's own."""
    return isinstance(definition, type) and (definition.__module__ not in modules or "<" in definition.__qualname__)


def unpack_policy(packed: bytes, code: Any) -> Act:
    policy: Act = unpack(packed, _definitions(code))
    return policy


def _play(
    policy: Act, scoring: Scoring, target: int, keeps_actions: bool = False
) -> tuple[np.ndarray, np.ndarray, list[list[np.ndarray]]]:
    """Each episode's return and length, and its actions if they are asked for."""
    definition, count = opened(scoring.definition), scoring.episodes
    returns, lengths = np.zeros(count), np.zeros(count, int)
    actions: list[list[np.ndarray]] = [[] for _ in range(count)]
    seeds = start_seeds(definition, target)[:count]
    for group, step in play_episodes(definition, target, policy, seeds, scoring.view, hide_successes=True):
        returns[group] += step.rewards
        lengths[group] += step.running
        for row in np.flatnonzero(step.running) if keeps_actions else ():
            actions[group.start + row].append(np.array(np.asarray(step.actions)[row]))  # a policy may reuse its array
    if not np.isfinite(returns).all():
        raise ValueError("the environment gave a reward that is NaN or infinite")
    return returns, lengths, actions
