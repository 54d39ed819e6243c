"""Cuts the steps in which nothing happens. Nothing tells a policy how long it has waited, so it would wait for ever.

A *run* is a step and those after it in which no number has moved from it by more than a tolerance. While the robot
moves, runs are short. One that lasts several times as long as usual is idle.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mtil_baselines.own_data.cleaning.positions import is_an_arm, is_smooth, reaches
from mtil_baselines.own_data.naming import counted
from mtil_baselines.own_data.task import Task
from mtil_envs.policies.limits import NO_INPUT

_TOLERANCE = 0.01  # of a number's range
_NOISE_WINDOW, _QUIET_SHARE = 8, 0.2  # the noise is measured in this share of the windows of so many steps
_IDLE_FACTOR = 4
_LEAST_REST, _REST_SHARE = 10, 0.15  # so much of an episode's last rest stays, from which the policy learns to stop


@dataclass
class _Counts:
    at_starts: int = 0
    in_pauses: int = 0
    at_ends: int = 0


def without_idle_steps(tasks: Sequence[Task]) -> list[Task]:
    """Both sides of a pause are the same to within the tolerance, so an episode goes on across it."""
    counts = _Counts()
    kept = [task.without_steps(_find_idle_steps(task, counts), "is_after_pause") for task in tasks]
    if total := counts.at_starts + counts.in_pauses + counts.at_ends:
        still = sum(task.episode_count for task in tasks) - sum(task.episode_count for task in kept)
        whole = f", among them {counted(still, 'episode')} in which nothing moves" if still else ""
        kept[0] = kept[0].with_notes(
            f"Cut {counted(total, 'idle step')}: {counts.at_starts:,} at the starts of episodes{whole}, "
            f"{counts.in_pauses:,} in pauses and {counts.at_ends:,} at the ends. "
            "--keep idle, or keep= in Python, keeps them"
        )
    return kept


def _find_idle_steps(task: Task, counts: _Counts) -> np.ndarray:
    is_idle = np.zeros(len(task), bool)
    if (found := _in_tolerances(task)) is None:
        return is_idle
    actions, inputs = found
    values = np.hstack([actions, inputs])
    episodes = task.episodes()
    runs = [_run_bounds(values[rows]) for rows in episodes]
    moves = np.array([len(bounds) > 2 for bounds in runs])
    if moves.mean() < 0.5:  # the task is to hold still
        return is_idle
    least_length = _IDLE_FACTOR * np.median(np.concatenate([np.diff(bounds) for bounds in runs]))
    starts = inputs[task.episode_starts]
    is_a_usual_start = ((starts > starts[moves].min(axis=0) - 1) & (starts < starts[moves].max(axis=0) + 1)).all(axis=1)
    for episode, (rows, bounds) in enumerate(zip(episodes, runs, strict=True)):
        if moves[episode]:
            _mark_idle_runs(is_idle[rows], bounds, least_length, counts)
        elif is_a_usual_start[episode] and bounds[-1] >= least_length:  # from another start, to stay may be right
            is_idle[rows] = True
            counts.at_starts += bounds[-1]
    return is_idle


def _mark_idle_runs(is_idle: np.ndarray, bounds: list[int], least_length: float, counts: _Counts) -> None:
    """In one episode. Of idle runs in a row, each keeps a step, so that a slow motion becomes faster and no jump."""
    *runs, (rest_start, end) = pairwise(bounds)
    was_idle = False
    for start, stop in runs:
        if stop - start >= least_length:
            is_idle[start + was_idle : stop] = True
        was_idle = stop - start >= least_length
    at_the_start = int(is_idle.argmin())
    counts.at_starts += at_the_start
    counts.in_pauses += int(is_idle.sum()) - at_the_start
    rest = max(_LEAST_REST, int(_REST_SHARE * (~is_idle[:rest_start]).sum()))
    if end - rest_start > max(rest, least_length):
        is_idle[rest_start:] = True
        is_idle[np.linspace(rest_start, end - 1, rest).astype(int)] = False
        counts.at_ends += end - rest_start - rest


def _in_tolerances(task: Task) -> list[np.ndarray] | None:
    """The actions and the inputs that show motion, each over its tolerance. None if there is no gradual motion."""
    actions = task.actions.reshape(len(task), -1)
    table = np.hstack([actions, task.observations], dtype=np.float32)
    ranges = table.max(axis=0).astype(float) - table.min(axis=0)
    shows_motion = is_smooth(task, table)
    shows_motion[0] |= task.actions.ndim == 1 and ranges[0] > 0  # any change of a discrete action counts
    if not shows_motion[: actions.shape[1]].any() or not shows_motion[actions.shape[1] :].any():
        return None
    if is_an_arm(task):
        commands = np.flatnonzero(task.positions != NO_INPUT)
        for joints in (commands, actions.shape[1] + task.positions[commands]):
            ranges[joints] = reaches(ranges[joints])
    table = table[:, shows_motion]
    tolerances = np.maximum(_TOLERANCE * ranges[shows_motion], 2 * _noise(table))
    if task.actions.ndim == 1:
        tolerances[0] = 0.5
    return np.hsplit(table / tolerances, [shows_motion[: actions.shape[1]].sum()])


def _noise(table: np.ndarray) -> np.ndarray:
    """For each column, the largest second difference in a quiet window. Steady motion has none."""
    bends = np.abs(np.diff(table, 2, axis=0))
    windows = bends[: len(bends) // _NOISE_WINDOW * _NOISE_WINDOW].reshape(-1, _NOISE_WINDOW, table.shape[1])
    return np.quantile(windows.max(axis=1), _QUIET_SHARE, axis=0)


def _run_bounds(values: np.ndarray) -> list[int]:
    """The first step of each of an episode's runs, and then its length."""
    bounds = [0]
    for step in range(1, len(values)):
        if np.abs(values[step] - values[bounds[-1]]).max() > 1:
            bounds.append(step)
    return [*bounds, len(values)]
