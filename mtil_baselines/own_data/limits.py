"""The limits that follow from the recordings."""

import numpy as np
from gymnasium import spaces

from mtil_baselines.own_data.cleaning.positions import reaches
from mtil_baselines.own_data.extent import Extent
from mtil_baselines.own_data.task import Task
from mtil_baselines.own_data.units import rescaled_columns
from mtil_envs.policies.limits import NO_INPUT, Limits

_MARGIN = 0.04  # of a command's recorded range, on each side
_ENOUGH_EPISODES = 10  # fewer do not show the range that a task needs, so that of the sources counts too
_JOINT_SLACK, _LEAST_JOINT_SLACK = 0.25, 0.05  # of a joint's own reach, and of the usual one


def recorded_limits(target: Task, sources: Extent | None) -> Limits:
    """The sources count for nothing in a column where they have other units, or in a command that the target locks."""
    own = Extent.of([target])
    sources = sources or own
    rescaled_inputs, rescaled_outputs = rescaled_columns(sources, target)
    has_their_inputs = ~rescaled_inputs
    has_their_outputs = ~rescaled_outputs & own.outputs.varies & (target.episode_count < _ENOUGH_EPISODES)
    recorded_low = np.minimum(own.inputs.low, np.where(has_their_inputs, sources.inputs.low, np.inf))
    recorded_high = np.maximum(own.inputs.high, np.where(has_their_inputs, sources.inputs.high, -np.inf))
    low, high, step = own.outputs.low, own.outputs.high, own.largest_steps
    if len(sources.largest_steps):
        low = np.minimum(low, np.where(has_their_outputs, sources.outputs.low, np.inf))
        high = np.maximum(high, np.where(has_their_outputs, sources.outputs.high, -np.inf))
        step = np.maximum(step, np.where(has_their_outputs, sources.largest_steps, 0))
    if isinstance(space := target.action_space, spaces.Box):
        margin = _MARGIN * (high - low)
        low, high = np.maximum(low - margin, space.low), np.minimum(high + margin, space.high)
    return Limits(
        outputs=np.array(target.columns.outputs[: len(low)], str),
        low=low,
        high=high,
        step=step,
        positions=target.positions,
        inputs=np.array(target.columns.inputs),
        recorded_low=recorded_low,
        recorded_high=recorded_high,
        slack=_slack(recorded_low, recorded_high, target.positions[target.positions != NO_INPUT]),
    )


def _slack(low: np.ndarray, high: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """A joint must start near its range. Another input, such as where a thing lies, may be a whole range away."""
    ranges = high - low
    usual = np.median(ranges[ranges > 0]) if ranges.any() else np.abs(high).max()
    slack: np.ndarray = np.maximum(ranges, usual)
    if len(joints):
        least = _LEAST_JOINT_SLACK * np.median(ranges[joints][ranges[joints] > 0])
        slack[joints] = np.maximum(_JOINT_SLACK * reaches(ranges[joints]), least)
    return slack
