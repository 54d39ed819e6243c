"""Brings several tasks to the same two spaces."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from mtil_baselines.own_data.columns import MAX_WIDTH, Steps
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.sources import read_steps
from mtil_envs.data.demos import Demonstrations
from mtil_envs.spec.actions import ActionSpace
from mtil_envs.spec.family import check_count

Actions = Literal["continuous", "discrete"] | int | None  # a number is that many discrete actions


def read_tasks(
    sources: Sequence[Any], actions: Actions, naming: Naming | None = None
) -> tuple[list[Steps], ActionSpace, list[Demonstrations]]:
    """Each as it was read, their action space, and each as demonstrations."""
    if isinstance(sources, str | os.PathLike) or not isinstance(sources, Sequence) or not sources:
        raise ValueError("sources must be a list with one entry per task")
    tasks = [read_steps(source, f"source {index}", naming) for index, source in enumerate(sources)]
    space, first = common_action_space(tasks, actions), tasks[0]
    data = [as_demonstrations(task, first.observations.shape[1], space, first.name) for task in tasks]
    named = [task for task in tasks if task.naming != Naming()]
    for task in named:
        if task.naming.observation_keys != named[0].naming.observation_keys:
            raise ValueError(f"{task.name} and {named[0].name} name their observations differently")
    return tasks, space, data


def common_action_space(tasks: Sequence[Steps], actions: Actions) -> ActionSpace:
    """What the user says, or else what the files state, or else what their actions can only be."""
    if actions not in ("continuous", "discrete", None):
        return _discrete(check_count('actions, unless "continuous" or "discrete",', actions, minimum=1))
    stated = [task for task in tasks if task.action_space is not None]
    for task in stated:
        if task.action_space != stated[0].action_space:
            raise ValueError(
                f"{task.name} acts in {task.action_space}, and {stated[0].name} in {stated[0].action_space}"
            )
    space = stated[0].action_space if stated else None
    if isinstance(space, spaces.Discrete) and actions != "continuous":
        return _discrete(int(space.n), int(space.start))
    if isinstance(space, spaces.Box) and actions != "discrete":
        return space
    whole = all(map(_could_be_discrete, tasks))
    if actions is None and whole != all(task.actions.dtype.kind in "biu" for task in tasks):
        raise ValueError(
            f"{tasks[0].name}: the actions are whole numbers that may be continuous or discrete (which is one column "
            "of integers from 0): say which with --actions, or actions= in Python"
        )
    if actions == "discrete" or (actions is None and whole):
        return _discrete(1 + max(0, *(int(task.actions.max()) for task in tasks)))
    return spaces.Box(-np.inf, np.inf, tasks[0].actions.shape[1:], np.float32)


def _discrete(count: int, start: int = 0) -> spaces.Discrete:
    if count > MAX_WIDTH:
        raise ValueError(f"there can be at most {MAX_WIDTH} discrete actions, got {count}")
    return spaces.Discrete(count, start=start)


def _could_be_discrete(task: Steps, start: int = 0) -> bool:
    return task.actions.shape[1] == 1 and task.actions.min() >= start and not (task.actions % 1).any()


def as_demonstrations(task: Steps, inputs: int, space: ActionSpace, other: str) -> Demonstrations:
    """`other` names where the two expected shapes come from. Discrete actions come out counted from 0."""
    if task.observations.shape[1] != inputs:
        raise ValueError(
            f"{task.name} has observations of {task.observations.shape[1]} numbers, and {other} of {inputs}"
        )
    actions: np.ndarray
    if isinstance(space, spaces.Box):
        if task.actions.shape[1:] != space.shape:
            raise ValueError(f"{task.name} has actions of shape {task.actions.shape[1:]}, and {other} of {space.shape}")
        actions = np.clip(task.actions.astype(np.float32), space.low, space.high)
    elif not _could_be_discrete(task, int(space.start)):
        raise ValueError(f"{task.name}: discrete actions must be one column of whole numbers from {space.start}")
    elif task.actions.max() >= space.start + space.n:
        raise ValueError(
            f"{task.name} has the action {task.actions.max():g}, past the {space.n} in use: fit with --actions COUNT"
        )
    else:
        actions, space = task.actions[:, 0].astype(np.int64) - space.start, spaces.Discrete(int(space.n))
    observation_space = spaces.Box(-np.inf, np.inf, (inputs,), np.float32)
    # No baseline reads the final observations, and many files have none.
    finals = task.observations[task.episode_ends - 1]
    return Demonstrations(task.observations, actions, task.episode_ends, finals, observation_space, space)
