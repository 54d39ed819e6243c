"""Finds the actions that are positions to move to, and the input that is each one's present position."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from mtil_baselines.own_data.naming import listed, plain
from mtil_baselines.own_data.task import Task
from mtil_envs.policies.limits import NO_INPUT

_MOST_STEPS, _FEWEST_STEPS = 5000, 20
_ROUGHEST = 0.5  # mean squared change in a step over the variance within episodes, which is 2 for noise
_CANDIDATES = 4  # inputs, for each action
_NEAR, _NEAR_IF_QUIET, _SAME = 0.4, 0.1, 0.05  # the median gap between an action and an input, in deviations
_LEAST_CORRELATION = 0.5  # a torque and an angle that both come to rest at 0 are near each other too
_NEAR_IN_MOTION, _LEAST_PULL = 0.8, 0.5  # a mean gap in deviations; the correlation of the gap with the velocity
_LEAST_LEAD = 0.3  # in steps
_MOST_WIDENING = 4
_VELOCITY_CORRELATION = 0.8
_NO_JOINT = re.compile(
    "(^|[^a-z])(actions?|command|cmd|goal|target|leader|desired|last|prev|effort|torque|force)|vel|speed"
)


def is_smooth(task: Task, table: np.ndarray) -> np.ndarray:
    """Whether each column moves, and does so gradually. One that is constant, or mere noise, does not."""
    later = task.later_steps
    if len(later) < _FEWEST_STEPS:
        return np.zeros(table.shape[1], bool)
    later = later[:: 1 + len(later) // _MOST_STEPS]
    means = np.add.reduceat(table, task.episode_starts, dtype=float) / task.episode_lengths[:, None]
    variances = np.square(table[later] - means[np.searchsorted(task.episode_ends, later, "right")]).mean(axis=0)
    changes = np.square(np.subtract(table[later], table[later - 1], dtype=float)).mean(axis=0)
    return (changes > 0) & (changes < _ROUGHEST * variances)


def are_rates_or_commands(inputs: Sequence[str]) -> np.ndarray:
    """Whether each is named like a velocity, a force or a command, and so is no position."""
    return np.array([_NO_JOINT.search(plain(name)) is not None for name in inputs])


def is_an_arm(task: Task) -> bool:
    """Whether it is driven by positions, as most arms are."""
    return bool(len(task.positions) and (task.positions != NO_INPUT).mean() >= 0.5)


def reaches(ranges: np.ndarray) -> np.ndarray:
    """The sizes by which to judge the joints' motion, given the widths of their recorded ranges.

    A joint that hardly moves is judged somewhat as the others are. It is not wholly, since it may have another unit.
    """
    return np.clip(np.median(ranges) / 2, ranges, _MOST_WIDENING * ranges)


def find_joint_velocities(task: Task) -> np.ndarray:
    """Whether each input is little more than how fast a joint moves."""
    joints = task.positions[task.positions != NO_INPUT]
    _, inputs, velocities = _sample([task])
    is_velocity = np.zeros(inputs.shape[1], bool)
    if len(inputs) >= _FEWEST_STEPS:
        is_velocity = abs(correlations(inputs, velocities[:, joints])).max(axis=1) > _VELOCITY_CORRELATION
        is_velocity[joints] = False
    return is_velocity


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each column of the first with each of the second. Those of a constant column are 0."""

    def unit_columns(values: np.ndarray) -> np.ndarray:
        centred = values - values.mean(axis=0, dtype=float)
        norms = np.linalg.norm(centred, axis=0)
        return centred / np.where(norms > 0, norms, 1)

    return unit_columns(first).T @ unit_columns(second)


def with_positions(tasks: Sequence[Task]) -> list[Task]:
    """An action that is merely the present position gets a warning, and is replaced by that of the next step."""
    if tasks[0].actions.ndim == 1:
        return list(tasks)
    positions, is_copy = _find_positions(tasks)
    tasks = [replace(task, positions=positions) for task in tasks]
    if is_copy.any():
        names = listed(tasks[0].columns.outputs[index] for index in np.flatnonzero(is_copy))
        warnings.warn(
            f"in {tasks[0].name}, the action is just the present state, for {names}. A policy that learnt it could not "
            "move, so the next step's state is taken as the action. If you can, record the commands that the arm gets",
            stacklevel=4,
        )
        tasks = [_with_next_positions(task, is_copy) for task in tasks]
    return tasks


def _with_next_positions(task: Task, columns: np.ndarray) -> Task:
    following = np.arange(len(task))
    following[task.later_steps - 1] += 1
    return replace(task, actions=np.where(columns, task.observations[following][:, task.positions], task.actions))


def _find_positions(tasks: Sequence[Task]) -> tuple[np.ndarray, np.ndarray]:
    """Each action's input or `NO_INPUT`, and whether the action is a mere copy of that input."""
    width = tasks[0].actions.shape[1]
    positions, is_copy = np.full(width, NO_INPUT), np.zeros(width, bool)
    actions, inputs, velocities = _sample(tasks)
    if len(actions) < _FEWEST_STEPS:
        return positions, is_copy
    could_be_a_joint = ~are_rates_or_commands(tasks[0].columns.inputs)
    moves = np.any([is_smooth(task, task.observations) for task in tasks], axis=0) & velocities.any(axis=0)
    distances = np.where(could_be_a_joint & moves, cdist(actions.T, inputs.T), np.inf)
    for action, commands in enumerate(actions.T):
        closest = [each for each in distances[action].argsort()[:_CANDIDATES] if distances[action, each] < np.inf]
        gaps = {each: np.median(np.abs(commands - inputs[:, each])) for each in closest}
        near = [each for each in closest if gaps[each] < _NEAR * min(commands.std(), inputs[:, each].std())]
        near = [each for each in near if correlations(commands[:, None], inputs[:, [each]]) > _LEAST_CORRELATION]
        near = [each for each in near if _follows_in_motion(commands, inputs[:, each], velocities[:, each])]
        leads = {each: _lead(commands - inputs[:, each], velocities[:, each]) for each in near}
        if followers := [each for each in near if leads[each] > _LEAST_LEAD]:
            positions[action] = followers[0]
        elif near and (gaps[near[0]] < _SAME * commands.std() or leads[near[0]] < -_LEAST_LEAD):
            positions[action], is_copy[action] = near[0], True
    return _with_joints_in_line(positions, actions, inputs, moves), is_copy


def _sample(tasks: Sequence[Task]) -> list[np.ndarray]:
    """The actions, the inputs and the inputs' velocities, at steps that have a neighbour on both sides."""
    stride = 1 + sum(len(task) for task in tasks) // _MOST_STEPS
    parts = []
    for task in tasks:
        later, inputs = task.later_steps, task.observations
        rows = later[:-1][np.diff(later) == 1][::stride]
        parts.append((task.actions[rows], inputs[rows], (inputs[rows + 1] - inputs[rows - 1]) / 2))
    return [np.concatenate(each, dtype=float) for each in zip(*parts, strict=True)]


def _follows_in_motion(commands: np.ndarray, inputs: np.ndarray, velocities: np.ndarray) -> bool:
    """A moving joint stays near its command, or is pulled across the gap. A torque is near an input only at rest."""
    gaps = commands - inputs
    is_near = np.average(np.abs(gaps), weights=np.abs(velocities)) < _NEAR_IN_MOTION * min(commands.std(), inputs.std())
    return bool(is_near or correlations(gaps[:, None], velocities[:, None])[0, 0] > _LEAST_PULL)


def _lead(gaps: np.ndarray, velocities: np.ndarray) -> float:
    """By how many steps an action is ahead of an input, with or without a steady gap such as gravity leaves."""
    changes = velocities - velocities.mean()
    with_a_steady_gap = gaps @ changes / (changes @ changes) if changes.any() else 0
    return float(max(with_a_steady_gap, gaps @ velocities / (velocities @ velocities)))


def _with_joints_in_line(
    positions: np.ndarray, actions: np.ndarray, inputs: np.ndarray, moves: np.ndarray
) -> np.ndarray:
    """A joint that hardly moves, or a gripper that a thing holds open, shows nothing by itself.

    It counts if its input is in line with those of the others, and is near for the size of their motion. If most are
    found, it is enough that its input and its action have much the same range.
    """
    found = np.flatnonzero(positions != NO_INPUT)
    if len(offsets := set(positions[found] - found)) != 1:
        return positions
    in_line = np.arange(len(positions)) + offsets.pop()
    exists = (in_line >= 0) & (in_line < inputs.shape[1])
    inputs, moves = inputs[:, in_line * exists], moves[in_line * exists]
    is_near = np.median(np.abs(actions - inputs), axis=0) <= _NEAR_IF_QUIET * actions[:, found].std(axis=0).max()
    has_another_unit = moves & (np.ptp(actions, axis=0) > _MOST_WIDENING * np.ptp(inputs, axis=0))
    lows, highs = np.sort([actions.min(0), inputs.min(0)], axis=0), np.sort([actions.max(0), inputs.max(0)], axis=0)
    overlaps = (2 * (highs[0] - lows[1]) > highs[1] - lows[0]) & (2 * len(found) >= len(positions))
    return np.where((positions != NO_INPUT) | (exists & ~has_another_unit & (is_near | overlaps)), in_line, NO_INPUT)
