"""Reads sources or a target into tasks with the same columns and action space, and says what was read."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.scaling import varies
from mtil_baselines.own_data.action_spaces import Actions, common_action_space, in_space, is_one_hot
from mtil_baselines.own_data.choice import ACTION, CAMERA, OBSERVATION
from mtil_baselines.own_data.cleaning.positions import correlations, is_an_arm
from mtil_baselines.own_data.instructions import Which, pick
from mtil_baselines.own_data.naming import ALL_CAMERAS, Naming, counted, listed
from mtil_baselines.own_data.sources import TaskPer, check_task_per, read_source, read_sources
from mtil_baselines.own_data.task import Columns, Task, align, align_all
from mtil_envs.spec.actions import ActionSpace

_MOST_TASKS_LISTED = 20
_FEWEST_STEPS_COMPARED = 20
_MOST_STEPS_COMPARED = 1000
_COPY_CORRELATION = 1 - 1e-6
_THE_PRIOR_CHOOSES = "A target is read by its prior's columns, so pass that to fit"


def tell(line: str) -> None:
    print(line, file=sys.stderr)


def read_tasks(sources: Sequence[Any], actions: Actions, naming: Naming, task_per: TaskPer = None) -> list[Task]:
    """Their `action_space` is the common one, and their actions are as `in_space` gives them."""
    if isinstance(sources, str | os.PathLike) or not isinstance(sources, Sequence) or not sources:
        raise ValueError("sources must be a list with one entry per task")
    tasks = align_all(read_sources(sources, naming, task_per))
    for side in (OBSERVATION, ACTION):
        wanted = getattr(naming, side.keyword)
        if wanted and not getattr(tasks[0].naming, side.keyword):
            raise ValueError(f"{tasks[0].name} has no column or array {wanted[0]!r} for the {side.noun}")
    if naming.cameras == ALL_CAMERAS and not tasks[0].cameras:
        raise ValueError(f"{tasks[0].name} has no camera with colour images")
    space = common_action_space(tasks, actions)
    if actions is None and all(map(is_one_hot, tasks)):
        note = "The actions are one-hot, so the policy gives a score for each: --actions discrete gives its position"
        tasks[0] = tasks[0].with_notes(note)
    return [in_space(task, space) for task in tasks]


def read_target(
    target: Any, which: Which, task_per: TaskPer, naming: Naming, columns: Columns, space: ActionSpace
) -> Task:
    """By the sources' columns. Of a source with several tasks, `which` picks some, and "folder" takes all."""
    check_task_per(task_per)
    try:
        task = read_source(target, "the target", naming)
        if which is not None or task_per != "folder":
            task = pick(task, which)
        if isinstance(space, spaces.Discrete) and task.actions.shape[1] != len(columns.outputs):  # one is one-hot
            columns = Columns(columns.inputs, (), columns.input_arrays)
        task = align(task, columns, "the sources")
    except ValueError as error:
        if any(side.how_to_choose in str(error) for side in (OBSERVATION, ACTION)):
            raise ValueError(f"{error}. {_THE_PRIOR_CHOOSES}") from error
        raise
    fitted = in_space(task, space)
    if isinstance(space, spaces.Box) and (is_clipped := (fitted.actions != task.actions).mean(axis=0) > 0.5).any():
        _check_clipping(task, space, int(is_clipped.argmax()))
    return fitted


def _check_clipping(task: Task, space: spaces.Box, column: int) -> None:
    """A demonstrator's actions may overshoot their bounds, but not by several times the space's width."""
    values, low, high = task.actions[:, column], space.low[column], space.high[column]
    if np.median(np.abs(values - values.clip(low, high))) > 2 * (high - low):
        raise ValueError(
            f"{task.name} has {task.columns.outputs[column]} from {values.min():.4g} to {values.max():.4g}, and the "
            f"sources' must lie from {low:.4g} to {high:.4g}: convert it to their units"
        )


def describe(tasks: Sequence[Task], is_target: bool = False) -> None:
    """Prints what was taken and what was left out, and warns of an input that is the last action."""
    for task in tasks[:_MOST_TASKS_LISTED]:
        kept_out = f", of which it keeps {task.validation.sum()} for validation" if task.validation.any() else ""
        tell(f"{task.name}: {counted(len(task), 'step')} in {counted(task.episode_count, 'episode')}{kept_out}")
    if len(tasks) > _MOST_TASKS_LISTED:
        tell(f"and {counted(len(tasks) - _MOST_TASKS_LISTED, 'more task')}")
    columns, space = tasks[0].columns, tasks[0].action_space
    kind = "positions" if is_an_arm(tasks[0]) else "continuous"
    if isinstance(space, spaces.Discrete):
        kind = f"one of {space.n} choices"
    tell(f"Observation: {_abridged(columns.inputs)}")
    tell(f"Action ({kind}): {_abridged(columns.outputs)}")
    if tasks[0].cameras:
        sizes = (f"{name} ({frames.shape[2]} x {frames.shape[1]})" for name, frames in tasks[0].cameras.items())
        tell(f"Cameras: {', '.join(sizes)}")
    if tasks[0].rate:
        tell(f"Rate: {tasks[0].rate:.4g} Hz")
    left_out = {name: reason for task in tasks for name, reason in task.left_out.items()}
    if cameras := [name for name, reason in left_out.items() if reason == CAMERA]:
        tell(f"Cameras are left out: {', '.join(cameras)}. --cameras NAME takes one with colour images")
    if others := [name for name in left_out if name not in cameras]:
        tell(f"Left out: {', '.join(others)}")
    for note in dict.fromkeys(note for task in tasks for note in task.notes):
        tell(note)
    _warn_of_the_last_action(tasks, is_target)


def _warn_of_the_last_action(tasks: Sequence[Task], is_target: bool) -> None:
    copies = list(dict.fromkeys(name for task in tasks for name in _inputs_that_are_the_last_action(task)))
    if not copies:
        return
    inputs = tasks[0].columns.inputs
    are_joints = is_an_arm(tasks[0]) and set(copies) <= {inputs[index] for index in tasks[0].positions}
    has_others = any(
        name not in copies for name, moves in zip(inputs, varies(tasks[0].observations), strict=True) if moves
    )
    if are_joints and not has_others:
        tell("Each action is the next state, as when an arm is guided by hand")
        return
    advice = "record the robot's state too"
    if has_others:
        advice = f"choose the other inputs with {OBSERVATION.how_to_choose}" + f". {_THE_PRIOR_CHOOSES}" * is_target
    unless = "Unless those are the joints of an arm that was guided by hand, a" if are_joints else "A"
    warnings.warn(
        f"the last action is among the inputs, as {listed(copies)}. {unless} policy can learn to copy it, and then has "
        f"a low error and still fails: {advice}",
        stacklevel=4,
    )


def _abridged(names: Sequence[str]) -> str:
    """A run such as state[0], state[1], state[2] is given by its two ends."""
    runs: list[list[str]] = []
    for name in names:
        array, _, index = name.removesuffix("]").rpartition("[")
        if runs and index.isdecimal() and runs[-1][-1] == f"{array}[{int(index) - 1}]":
            runs[-1].append(name)
        else:
            runs.append([name])
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs)


def _inputs_that_are_the_last_action(task: Task) -> list[str]:
    """In whatever unit. One that follows the present action just as closely is no copy, but the action's cause."""
    steps = task.later_steps
    if len(steps) < _FEWEST_STEPS_COMPARED:
        return []
    steps = steps[:: 1 + len(steps) // _MOST_STEPS_COMPARED]
    inputs = task.observations[steps]
    used = np.unique(task.actions[steps]) if task.actions.ndim == 1 else None

    def follows(actions: np.ndarray) -> np.ndarray:
        if used is not None:  # a discrete action may be fed back as its number, or one-hot
            actions = np.column_stack([actions, actions[:, None] == used])
        return np.abs(correlations(inputs, actions)).max(axis=1) > _COPY_CORRELATION

    is_copy = follows(task.actions[steps - 1]) & ~follows(task.actions[steps])
    return [task.columns.inputs[index] for index in np.flatnonzero(is_copy)]
