"""A function of a lab's own, as a policy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.spec.actions import ActionSpace, check_actions, counting_from_zero
from mtil_envs.spec.definition import Act
from mtil_envs.spec.observations import STATE
from mtil_envs.storage import Arrays, PathLike


@dataclass(frozen=True, eq=False)
class FunctionPolicy(BasePolicy):
    """What a lab's `adapt` returned, as `function`, with names and the usual ways to call it. It cannot be saved."""

    function: Act
    action_space: ActionSpace
    size: int

    @property
    def model_inputs(self) -> int:
        return self.size

    def start_episodes(self, count: int) -> None:
        super().start_episodes(count)
        if hasattr(self.function, "start_episodes"):
            self.function.start_episodes(count)

    def act(self, observations: np.ndarray) -> np.ndarray:
        return self._checked(self.function(observations.copy()), len(observations))

    def _act_on(self, seen: Any, rows: np.ndarray) -> np.ndarray:
        """Without an encoder of ours, the function takes the images themselves."""
        if self.image_encoder:
            return super()._act_on(seen, rows)
        features: Any = {STATE: rows.copy(), **seen}
        return self._checked(self.function(features), len(rows))

    def _checked(self, actions: Any, count: int) -> np.ndarray:
        if hasattr(actions, "detach"):  # a torch tensor
            actions = actions.detach().cpu().numpy()
        checked = check_actions(actions, counting_from_zero(self.action_space), (count,))
        return checked + self.action_space.start if isinstance(self.action_space, spaces.Discrete) else checked

    def save(self, path: PathLike) -> None:
        self.arrays()

    def arrays(self) -> dict[str, Any]:
        raise ValueError(
            "this method's policy is code of its own, which a file never holds: "
            "use it in Python, or have adapt return an mtil_envs.Policy"
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays, action_space: ActionSpace) -> Self:
        raise ValueError("a function is never stored")


def as_policy(adapted: Any, action_space: ActionSpace, observation_size: int) -> BasePolicy:
    """What a method's `adapt` returned, ready to be given names, transforms or an image encoder."""
    if not callable(adapted):
        raise ValueError(f"adapt must return a function from observations to actions, got {type(adapted).__name__}")
    return adapted if isinstance(adapted, BasePolicy) else FunctionPolicy(adapted, action_space, observation_size)
