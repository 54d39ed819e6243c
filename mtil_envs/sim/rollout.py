"""The one episode loop outside PPO."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from mtil_envs.sim.batch import EnvBatch
from mtil_envs.sim.pixels import BatchObserver
from mtil_envs.sim.view import View
from mtil_envs.spec.definition import Act, Definition
from mtil_envs.spec.seeds import Purpose, episode_seeds, stream_seed

Variants = int | None | list[int | None]  # one for all episodes, or one each


class Step(NamedTuple):
    """One step of several episodes, with a row for each."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    running: np.ndarray  # False where the episode had ended before this step


def play(batch: EnvBatch, policy: Act, seeds: Sequence[int], disturb: Act | None = None) -> Iterator[Step]:
    """Play an episode in each slot until all have ended. `disturb` alters the actions on their way to the slots."""
    observations = batch.reset(seeds)
    running = np.ones(len(seeds), bool)
    while running.any():
        actions = policy(observations)
        next_observations, rewards, terminated, truncated = batch.step(disturb(actions) if disturb else actions)
        yield Step(observations, actions, rewards, next_observations, running)
        observations = next_observations
        running = ~(terminated | truncated)


def episode_returns(definition: Definition, variant: Variants, policy: Act, seeds: Sequence[int]) -> np.ndarray:
    """The return of one episode for each seed, played as by `play_episodes`."""
    return _returns(play_episodes(definition, variant, policy, seeds), len(seeds))


def play_episodes(
    definition: Definition,
    variant: Variants,
    policy: Act,
    seeds: Sequence[int],
    view: View | None = None,
    hide_successes: bool = False,
) -> Iterator[tuple[slice, Step]]:
    """The steps of one episode for each seed, each with the slice of the seeds that its rows belong to.

    They run side by side, or in groups if the family limits its slots. A policy that has `start_episodes` is told the
    size of each group before its first step. With a `view`, the policy gets pixels in place of the states.

    With `hide_successes`, the policy cannot tell that an episode has ended on success: it plays on, for no reward.
    """

    def act(observations: np.ndarray) -> np.ndarray:
        actions = policy(observations)
        return actions.detach().cpu() if hasattr(actions, "detach") else actions  # a torch tensor

    def start(group_seeds: Sequence[int]) -> Act:
        if hasattr(policy, "start_episodes"):
            policy.start_episodes(len(group_seeds))
        return act

    return _play_groups(definition, variant, start, seeds, view, hide_successes and definition.family.ends_on_success)


def random_returns(definition: Definition, variant: int | None, seeds: Sequence[int]) -> np.ndarray:
    """Returns of the uniform random policy. An episode's actions depend on its seed alone."""
    space, horizon = definition.action_space, definition.family.horizon

    def draw(seed: int) -> np.ndarray:
        rng = np.random.default_rng(stream_seed("random policy", seed))
        if isinstance(space, spaces.Discrete):
            return rng.integers(space.n, size=horizon)
        return rng.uniform(space.low, space.high, (horizon, *space.shape)).astype(np.float32)

    def start(group_seeds: Sequence[int]) -> Act:
        steps = iter(np.stack([draw(seed) for seed in group_seeds], axis=1))
        return lambda _: next(steps)

    return _returns(_play_groups(definition, variant, start, seeds), len(seeds))


def _returns(steps: Iterator[tuple[slice, Step]], count: int) -> np.ndarray:
    returns = np.zeros(count)
    for group, step in steps:
        returns[group] += step.rewards
    return returns


def _play_groups(
    definition: Definition,
    variant: Variants,
    start_policy: Callable[[Sequence[int]], Act],
    seeds: Sequence[int],
    view: View | None = None,
    hide_successes: bool = False,
) -> Iterator[tuple[slice, Step]]:
    variants = variant if isinstance(variant, list) else [variant] * len(seeds)
    group_size = definition.family.max_slots or len(seeds)
    with closing(EnvBatch(definition, variants[:group_size])) as batch:
        for first in range(0, len(seeds), group_size):
            group = slice(first, first + group_size)
            batch.set_variants(variants[group])
            if hide_successes:
                batch.simulator.play_past_successes()
            policy = start_policy(seeds[group])
            if view:
                policy = _on_pixels(policy, BatchObserver(definition.family, view, batch))
            for step in play(batch, policy, seeds[group]):
                yield group, step
            if hide_successes and group.stop < len(seeds):
                _play_to_the_time_limit(batch, policy)


def _play_to_the_time_limit(batch: EnvBatch, policy: Act) -> None:
    """Or the early start of the next group would tell that this one has succeeded. No global generator moves on."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            undo.enter_context(torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized())))
        observations = batch.simulator.observe()
        for _ in range(batch.steps_left.max()):
            observations, *_ = batch.step(policy(observations))


def _on_pixels(policy: Callable[[Any], np.ndarray], observe: BatchObserver) -> Act:
    return lambda states: policy(observe())


def start_seeds(definition: Definition, variant: int | None, purpose: Purpose = Purpose.EVALUATION) -> list[int]:
    """The start states on which a variant is scored, or on which its expert's checkpoints are chosen."""
    body, variant = definition.body(variant)
    return episode_seeds(purpose, body.family.evaluation_episodes, body.family.name, variant)
