"""Angles that wrap around, as from 180 to -180 degrees. The mean of those two is the opposite of both."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from mtil_baselines.own_data.naming import listed
from mtil_baselines.own_data.task import Task
from mtil_envs.policies.transforms import Angles, wrapped

_TURNS = (2 * np.pi, 200.0, 360.0, 4096.0)  # in radians, LeRobot's range from -100 to 100, degrees, and a servo's ticks
# These three are shares of a turn.
_NEAR_THE_END = 0.02
_LONGEST_STEP = 0.25
_LEAST_UNUSED = 0.1
_FEWEST_VALUES = 5  # an action that only switches between its two bounds is no angle


def with_continuous_angles(tasks: Sequence[Task]) -> list[Task]:
    """Each such angle is moved by whole turns, so that it would wrap around where the recordings never go.

    An input that goes all the way around is left as it is, and such an action is a ValueError.
    """
    columns, space = tasks[0].columns, tasks[0].action_space
    input_turns, _, input_lows = _find_angles(tasks, [task.observations for task in tasks])
    output_turns = recorded_lows = output_lows = np.zeros(0)
    if isinstance(space, spaces.Box):
        output_turns, recorded_lows, output_lows = _find_angles(tasks, [task.actions for task in tasks])
    if np.isnan(output_lows).any():
        raise ValueError(
            f"{tasks[0].name}: the action {columns.outputs[np.isnan(output_lows).argmax()]} is an angle that wraps "
            "around, and takes every direction. Record its change, or its sine and cosine, or undo its jumps with "
            "numpy.unwrap"
        )
    input_turns[np.isnan(input_lows)] = 0
    input_lows = np.nan_to_num(input_lows)
    if not input_turns.any() and not output_turns.any():
        return list(tasks)
    if isinstance(space, spaces.Box):
        is_angle = output_turns > 0
        space = spaces.Box(np.where(is_angle, -np.inf, space.low), np.where(is_angle, np.inf, space.high))
    moved = [
        replace(
            task,
            observations=wrapped(task.observations, input_turns, input_lows),
            final_observations=wrapped(task.final_observations, input_turns, input_lows),
            actions=wrapped(task.actions, output_turns, output_lows) if output_turns.any() else task.actions,
            action_space=space,
            angles=Angles(input_turns, input_lows, output_turns, recorded_lows),
        )
        for task in tasks
    ]
    names = [columns.inputs[index] for index in np.flatnonzero(input_turns)]
    names += [columns.outputs[index] for index in np.flatnonzero(output_turns)]
    moved[0] = moved[0].with_notes(
        f"These angles wrap around, and are learnt and limited without their jumps: {listed(dict.fromkeys(names))}"
    )
    return moved


def _find_angles(tasks: Sequence[Task], tables: Sequence[np.ndarray]) -> np.ndarray:
    """For each column its turn, the low end of the turn as recorded, and a better low end.

    All are 0 for a column that does not wrap, and the last is NaN for one that leaves no part of the turn unused.
    """
    lowest = np.min([table.min(axis=0) for table in tables], axis=0)
    highest = np.max([table.max(axis=0) for table in tables], axis=0)
    found = np.zeros((3, len(lowest)))
    for turn in _TURNS:
        for low in (-turn / 2, 0):
            spans_it = np.maximum(abs(lowest - low), abs(highest - low - turn)) < _NEAR_THE_END * turn
            for column in np.flatnonzero(spans_it):
                columns = [table[:, column].astype(float) for table in tables]
                changes = [np.diff(each)[task.later_steps - 1] for each, task in zip(columns, tasks, strict=True)]
                values = np.unique(np.concatenate(columns))
                if len(values) >= _FEWEST_VALUES and _wraps(abs(np.concatenate(changes)) / turn):
                    found[:, column] = turn, low, _middle_of_the_unused(values, turn)
    return found


def _wraps(changes: np.ndarray) -> bool:
    """Whether some are nearly a whole turn, and all others are short."""
    is_jump = changes > 1 - _LONGEST_STEP
    return bool(is_jump.any() and (is_jump | (changes < _LONGEST_STEP)).all())


def _middle_of_the_unused(sorted_values: np.ndarray, turn: float) -> float:
    widest = np.diff(sorted_values).argmax()
    below, above = sorted_values[widest : widest + 2]
    return (below + above) / 2 if above - below > _LEAST_UNUSED * turn else np.nan
