"""Demonstrations in memory: a dict of arrays, a DataFrame, ours, Minari's and imitation's. They have no path."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from mtil_baselines.own_data.arrays import in_memory, task_of_arrays, task_of_episodes
from mtil_baselines.own_data.layouts import minari_dataset
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.task import Task, errors_of
from mtil_envs.data.demos import Demonstrations


def read(source: Any, name: str, naming: Naming) -> Task:
    with errors_of(name):
        if isinstance(source, Demonstrations):
            fields = ("observations", "actions", "episode_ends", "final_observations")
            task = task_of_arrays(name, in_memory({each: getattr(source, each) for each in fields}), naming)
            return replace(task, action_space=source.action_space, rate=source.rate)
        if isinstance(source, Mapping):
            return task_of_arrays(name, in_memory(source), naming)
        if isinstance(source, pd.DataFrame):
            return task_of_arrays(name, in_memory(source.to_dict("series")), naming, is_table=True)
        if hasattr(source, "iterate_episodes"):
            return minari_dataset.task_of_dataset(name, source, naming)
        if hasattr(source, "next_obs"):  # imitation's Transitions
            fields = ("obs", "acts", "next_obs", "dones")
            return task_of_arrays(name, in_memory({each: getattr(source, each) for each in fields}), naming)
        episodes = [source] if hasattr(source, "acts") else source
        if isinstance(episodes, Sequence) and all(map(_is_episode, episodes)):
            named = ((f"episode {index}", in_memory(_arrays_of(each))) for index, each in enumerate(episodes))
            return task_of_episodes(name, named, naming)
        raise ValueError(
            f"expected a path, a dict of arrays, a Minari data set or trajectories, got {type(source).__name__}"
        )


def _is_episode(episode: Any) -> bool:
    return isinstance(episode, Mapping) or hasattr(episode, "acts")


def _arrays_of(episode: Any) -> Mapping[str, Any]:
    return episode if isinstance(episode, Mapping) else {"obs": episode.obs, "acts": episode.acts}
