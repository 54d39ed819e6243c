"""What keeps a robot safe from its policy: limits on the commands, and a check of where an episode starts."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mtil_envs.policies.transforms import Transform
from mtil_envs.spec.definition import Act

NO_INPUT = -1
CHANGEABLE = ("low", "high", "step", "slack")


@dataclass(frozen=True, eq=False)
class Limits(Transform):
    """The `limits` of a policy from your own data. Each field has an entry for each output, or for each input.

    With discrete actions, those for the outputs are empty.

    Attributes:
        outputs: Their names.
        low: The lowest command.
        high: The highest command.
        step: The largest change of a command from one step to the next.
        positions: The place of the input that is this output's present position, or -1 if it has none. An episode's
            first command lies within a step of that input, even if it is then not between `low` and `high`.
        inputs: Their names.
        recorded_low: The lowest value that was recorded.
        recorded_high: The highest.
        slack: How far beyond those an episode's first observation may lie.
    """

    NAME = "limits"

    outputs: np.ndarray
    low: np.ndarray
    high: np.ndarray
    step: np.ndarray
    positions: np.ndarray
    inputs: np.ndarray
    recorded_low: np.ndarray
    recorded_high: np.ndarray
    slack: np.ndarray

    @property
    def memory_size(self) -> int:
        """Whether the episode has started, and its last command."""
        return 1 + len(self.outputs)

    def around(self, act: Act, memory: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """The actions, within the limits."""
        is_first = np.isnan(memory[:, :1])
        self._check_start(observations[is_first[:, 0]])
        actions = act(observations)
        if len(self.outputs):
            if not np.isfinite(actions).all():
                raise ValueError("the policy has no finite action for this observation, which is far from its data")
            in_range = actions.clip(self.low, self.high)
            present = np.where(self.positions == NO_INPUT, in_range, observations[:, self.positions])
            last = np.where(is_first, present, memory[:, 1:])
            actions = in_range.clip(last - self.step, last + self.step).astype(np.float32)
            memory[:, 1:] = actions
        memory[:, 0] = 1
        return actions

    def _check_start(self, observations: np.ndarray) -> None:
        is_far = (observations < self.recorded_low - self.slack) | (observations > self.recorded_high + self.slack)
        if is_far.any():
            row, column = np.argwhere(is_far)[0]
            raise ValueError(
                f"the episode starts with {self.inputs[column]} at {observations[row, column]:.5g}, far outside the "
                f"recorded {self.recorded_low[column]:.5g} to {self.recorded_high[column]:.5g}. Check the units and "
                "the calibration, and start as the recordings do. To start there anyway, raise the limit `slack`"
            )

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these limits changed, as for a policy's `with_limits`."""
        limits = replace(self, **{kind: self._changed(kind, values) for kind, values in changes.items()})
        if (crossed := limits.low > limits.high).any():
            raise ValueError(f"the limit low of {self.outputs[crossed.argmax()]} is above its limit high")
        return limits

    def _changed(self, kind: str, values: Any) -> np.ndarray:
        if kind not in CHANGEABLE:
            raise ValueError(f"there is no limit {kind!r}; there are {', '.join(CHANGEABLE)}")
        names = [name.lower() for name in (self.inputs if kind == "slack" else self.outputs).tolist()]
        if not names:
            raise ValueError(f"discrete actions have no limit {kind}")
        if not isinstance(values, Mapping):
            if np.shape(values) not in ((), (len(names),)):
                raise ValueError(f"the limit {kind} takes one number or {len(names)}, got {values!r}")
            values = dict(zip(names, np.broadcast_to(values, len(names)).tolist(), strict=True))
        limit: np.ndarray = getattr(self, kind).copy()
        least = 0 if kind in ("step", "slack") else -np.inf
        for name, value in values.items():
            if (key := str(name).strip().lower()) not in names:
                raise ValueError(f"{name!r} has no limit {kind}; these have: {', '.join(names)}")
            if not (isinstance(value, numbers.Real) and float(value) >= least):
                raise ValueError(f"the limit {kind} of {name} must be a number of at least {least}, got {value!r}")
            limit[names.index(key)] = value
        return limit

    def __str__(self) -> str:
        """A table of the limits on the commands."""
        width = max(map(len, ["limits", *self.outputs]))
        lines = [f"{'limits':{width}} {'low':>11} {'high':>11} {'step':>11}"]
        for name, *limits, position in zip(self.outputs, self.low, self.high, self.step, self.positions, strict=True):
            remark = "" if position == NO_INPUT else "  at first from the present position"
            lines.append(" ".join([f"{name:{width}}", *(f"{limit:11.5g}" for limit in limits)]) + remark)
        return "\n".join(lines) if len(self.outputs) else "Discrete actions need no limits"
