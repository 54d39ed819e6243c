"""Brings tasks to one rate. Only positions mean the same at another rate, so other actions are refused."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtil_baselines.learners.scaling import varies
from mtil_baselines.own_data.naming import listed
from mtil_baselines.own_data.task import Task, check_size
from mtil_envs.policies.limits import NO_INPUT

_TOLERANCE = 1.1  # a recorder's loop is seldom more exact


def are_alike(first: float | None, second: float | None) -> bool:
    return not (first and second) or 1 / _TOLERANCE <= first / second <= _TOLERANCE


def can_be_resampled(task: Task) -> bool:
    return task.actions.ndim == 2 and bool(((task.positions != NO_INPUT) | ~varies(task.actions)).all())


def at_one_rate(tasks: Sequence[Task], rate: float | None) -> list[Task]:
    """At `rate`, or else at the lowest of theirs. A task that tells none is taken to have it."""
    slowest = min(tasks, key=lambda task: task.rate or np.inf)
    wanted = rate or slowest.rate
    others = [task for task in tasks if not are_alike(task.rate, wanted)]
    for task in others:
        if not can_be_resampled(task):
            where = "is asked for" if rate else f"is that of {slowest.name}"
            raise ValueError(
                f"{task.name} has a rate of {task.rate:.4g} Hz, and {wanted:.4g} Hz {where}. Its actions are not all "
                "positions, so they would mean something else at another rate: use recordings of one rate"
            )
    at_it = [_resampled(task, wanted) if wanted and task in others else replace(task, rate=wanted) for task in tasks]
    if others:
        names = listed(f"{task.name} from {task.rate:.4g} Hz" for task in others)
        at_it[0] = at_it[0].with_notes(f"Brought to a rate of {wanted:.4g} Hz: {names}")
    return at_it


def _resampled(task: Task, rate: float) -> Task:
    """Positions are interpolated, and other inputs are those of the nearest step."""
    assert task.rate
    stride = task.rate / rate
    check_size(int((task.observations.nbytes + task.actions.nbytes) / stride))
    times = [np.arange(rows.start, rows.stop - 1 + 1e-6, stride) for rows in task.stretches()]
    all_times = np.concatenate(times)
    nearest = all_times.round().astype(int)

    def interpolated(table: np.ndarray) -> np.ndarray:
        columns = [np.interp(all_times, np.arange(len(table)), column) for column in table.T]
        return np.stack(columns, axis=1, dtype=np.float32)

    joints = task.positions[task.positions != NO_INPUT]
    observations = task.observations[nearest]
    observations[:, joints] = interpolated(task.observations[:, joints])
    steps = task.steps[nearest]
    steps["is_after_gap"] = np.concatenate([np.arange(len(each)) == 0 for each in times])
    return replace(
        task,
        observations=observations,
        actions=interpolated(task.actions),
        steps=steps,
        cameras={name: frames[nearest] for name, frames in task.cameras.items()},
        episode_ends=np.searchsorted(nearest, task.episode_ends),
        final_observations=np.full_like(task.final_observations, np.nan),
        rate=rate,
    )
