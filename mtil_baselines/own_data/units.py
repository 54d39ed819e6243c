"""Brings a target's numbers to the sources' sizes, where a prior's scaling does not suit them.

A prior scales each column by its deviation in the sources. That says nothing of a column that stood still there, and
is wrong for a target in other units. Such a column is given the sources' mean and deviation, whatever its unit.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.scaling import varies
from mtil_baselines.own_data.cleaning.positions import is_smooth
from mtil_baselines.own_data.extent import Extent, Spread
from mtil_baselines.own_data.naming import listed
from mtil_baselines.own_data.reading import tell
from mtil_baselines.own_data.task import Task
from mtil_envs.policies.limits import NO_INPUT
from mtil_envs.policies.transforms import Rescaling

_FAR = 10  # in the sources' deviations
_OTHER_SIZE, _OTHER_DEVIATION = 10, 4  # the ratios that tell another unit, where half of the columns have them
_OTHER_SIZE_ALONE = 30  # and where one joint has, such as a gripper from 0 to 1 in place of 0 to 100


def rescaled_columns(sources: Extent, target: Task) -> tuple[np.ndarray, np.ndarray]:
    """For each input, and for each output, whether the sources' scaling does not suit it."""
    own = Extent.of([target])
    inputs = _is_far(sources.inputs, own.inputs) | _has_other_units(sources.inputs, own.inputs)
    outputs = np.zeros(len(own.outputs.low), bool)
    if len(sources.outputs.low):
        outputs = _is_far(sources.outputs, own.outputs) | _has_other_units(sources.outputs, own.outputs)
    if len(sources.outputs.low) and len(target.positions):
        is_joint = (target.positions != NO_INPUT) & is_smooth(target, target.actions)
        joints = is_joint & _differs(sources.outputs, own.outputs, _OTHER_SIZE_ALONE)
        outputs |= joints
        inputs[target.positions[joints]] = True
    return inputs, outputs


def find_rescaling(sources: Extent, target: Task) -> Rescaling | None:
    """None if the sources' scaling suits every column."""
    inputs, outputs = rescaled_columns(sources, target)
    if not inputs.any() and not outputs.any():
        return None
    own = Extent.of([target])
    # An input that never moves in the target tells nothing, and is ignored.
    input_map = _matching(inputs, sources.inputs, own.inputs, own.inputs.varies)
    output_map = _matching(outputs, sources.outputs, own.outputs, True) if outputs.any() else np.zeros((2, 0))
    return Rescaling(*input_map, *output_map)


def _matching(chosen: np.ndarray, sources: Spread, target: Spread, counts: np.ndarray | bool) -> list[np.ndarray]:
    """The factors and offsets that give the chosen columns the sources' means and scales."""
    factors = np.where(chosen, counts * sources.scale / target.scale, 1)
    return [factors, np.where(chosen, sources.mean - factors * target.mean, 0)]


def _is_far(sources: Spread, target: Spread) -> np.ndarray:
    distance = np.hypot(target.mean - sources.mean, target.deviation)
    leaves_a_constant = varies(np.stack([sources.mean, target.low, target.high]))
    return np.where(sources.varies, distance > _FAR * sources.scale, leaves_a_constant)


def _differs(sources: Spread, target: Spread, size_ratio: float) -> np.ndarray:
    """Whether a column moves in both, and is far larger in one of them."""

    def is_larger(first: Spread, second: Spread) -> np.ndarray:
        is_larger_in_size = np.hypot(first.mean, first.scale) > size_ratio * np.hypot(second.mean, second.scale)
        return is_larger_in_size & (first.scale > _OTHER_DEVIATION * second.scale)

    return sources.varies & target.varies & (is_larger(sources, target) | is_larger(target, sources))


def _has_other_units(sources: Spread, target: Spread) -> np.ndarray:
    differs = _differs(sources, target, _OTHER_SIZE)
    return differs & (2 * differs.sum() >= (sources.varies & target.varies).sum())


def rescaled(task: Task, rescaling: Rescaling) -> Task:
    space = task.action_space
    if isinstance(space, spaces.Box):
        space = spaces.Box(rescaling.model_actions(space.low), rescaling.model_actions(space.high))
    return replace(
        task,
        observations=rescaling.model_observations(task.observations),
        final_observations=rescaling.model_observations(task.final_observations),
        actions=rescaling.model_actions(task.actions),
        action_space=space,
    )


def tell_rescaling(sources: Extent, target: Task) -> None:
    """Names the columns that do not suit the sources, with a warning if that looks like other units."""
    own = Extent.of([target])
    inputs, outputs = rescaled_columns(sources, target)
    if not inputs.any() and not outputs.any():
        return
    ranges = _ranges(target.columns.inputs, inputs, own.inputs, sources.inputs)
    ranges |= _ranges(target.columns.outputs, outputs, own.outputs, sources.outputs)
    line = f"{target.name} has other ranges than the sources in {listed(ranges.values())}"
    if _are_other_units(sources, own):
        warnings.warn(
            f"{line}. Those look like other units. The policy takes and gives the target's, but the sources help more "
            "if you convert both to the same",
            stacklevel=3,
        )
    else:
        tell(f"{line}. The sources tell little about those")


def warn_of_mixed_units(sources: Sequence[Task]) -> None:
    if len(sources) < 2:
        return
    extent = Extent.of(sources)
    if smaller := [task.name for task in sources if _are_other_units(extent, Extent.of([task]))]:
        warnings.warn(
            f"the numbers of {listed(smaller)} are far smaller than those of the other tasks. If they are in other "
            "units, convert them: pretraining takes all to be in the same",
            stacklevel=3,
        )


def _are_other_units(sources: Extent, target: Extent) -> bool:
    sides = [(sources.inputs, target.inputs), (sources.outputs, target.outputs)]
    return any(_has_other_units(theirs, own).any() for theirs, own in sides if len(theirs.low))


def _ranges(names: Sequence[str], chosen: np.ndarray, own: Spread, theirs: Spread) -> dict[str, str]:
    return {
        names[
            k
        ]: f"{names[k]} ({own.low[k]:.3g} to {own.high[k]:.3g}, against {theirs.low[k]:.3g} to {theirs.high[k]:.3g})"
        for k in np.flatnonzero(chosen).tolist()
    }
