"""Demonstrations as a Minari data set. Needs the `minari` extra."""

import warnings
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import parse_dataset_id

from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.manifest import label


def export(data: Demonstrations, env_id: str, variant: int | None, dataset_id: str) -> None:
    """Write into Minari's own folder, with each episode's seed and the environment to replay it in."""
    assert data.rewards is not None
    assert data.episode_seeds is not None
    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"a Minari name is [namespace/]name-vN, such as mtil/cheetah-3-v0; got {dataset_id!r}"
        ) from error
    episodes = []
    for rows, final, seed in zip(data.episodes(), data.final_observations, data.episode_seeds, strict=True):
        length = rows.stop - rows.start
        arrays: dict[str, Any] = {
            "observations": np.concatenate([data.observations[rows], final[None]]),
            "actions": data.actions[rows],
            "rewards": data.rewards[rows],
            "terminations": np.zeros(length, bool),
            "truncations": np.arange(length) == length - 1,
        }
        episodes.append(EpisodeBuffer(seed=int(seed), **arrays))
    with gym.make(env_id, variant=variant) as env, warnings.catch_warnings():
        # Minari asks for an author, an address and a link, which are the user's to give.
        warnings.filterwarnings("ignore", ".* is set to None")
        minari.create_dataset_from_buffers(
            dataset_id,
            episodes,
            env=env,
            algorithm_name="PPO",
            description=f"Demonstrations of mtil's expert for variant {label(variant)} of {env_id}.",
        )
