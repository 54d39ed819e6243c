"""The one episode loop outside PPO."""

from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium import spaces

from mtil_envs.sim.batch import EnvBatch
from mtil_envs.spec.definition import Act, Definition
from mtil_envs.spec.seeds import Purpose, episode_seeds, stream_seed

Variants = int | None | list[int | None]  # one for all episodes, or one each


def play(
    definition: Definition, variant: Variants, policy: Act, seeds: Sequence[int]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray | bool]]:
    """Yield (observations, actions, rewards, next observations, ended before it) for each step of an episode per seed.

    Every episode has its own slot and the whole horizon, so none weighs more than another.
    """
    batch = EnvBatch(definition, variant if isinstance(variant, list) else [variant] * len(seeds))
    observations = batch.reset(seeds)
    for _ in range(definition.family.horizon):
        actions, ended = policy(observations), batch.simulator.ended()
        next_observations, rewards = batch.step(actions)
        yield observations, actions, rewards, next_observations, ended
        observations = next_observations


def episode_returns(definition: Definition, variant: Variants, policy: Act, seeds: Sequence[int]) -> np.ndarray:
    returns = np.zeros(len(seeds))
    for _, _, rewards, *_ in play(definition, variant, policy, seeds):
        returns += rewards
    return returns


def random_returns(definition: Definition, variant: int | None, seeds: Sequence[int]) -> np.ndarray:
    """Returns of the uniform random policy. An episode's actions depend on its seed alone."""
    space, horizon = definition.action_space, definition.family.horizon

    def draw(seed: int) -> np.ndarray:
        rng = np.random.default_rng(stream_seed("random policy", seed))
        if isinstance(space, spaces.Discrete):
            return rng.integers(space.n, size=horizon)
        return rng.uniform(space.low, space.high, (horizon, *space.shape)).astype(np.float32)

    steps = iter(np.stack([draw(seed) for seed in seeds], axis=1))
    return episode_returns(definition, variant, lambda _: next(steps), seeds)


def start_seeds(definition: Definition, variant: int | None, purpose: Purpose = Purpose.EVALUATION) -> list[int]:
    """The start states on which a variant is scored, or on which its expert's checkpoints are chosen."""
    body, variant = definition.body(variant)
    return episode_seeds(purpose, body.family.evaluation_episodes, body.family.name, variant)
