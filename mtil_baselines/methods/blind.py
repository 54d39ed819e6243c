"""The control that shows what the images are worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtil_baselines.learners.torch.keypoints import with_states
from mtil_baselines.methods.pixels import constant_policy
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.function_policy import as_policy
from mtil_envs.spec.definition import Act
from mtil_envs.spec.observations import states_of


@dataclass(frozen=True)
class Blind:
    """A `method` for states, which is given the joints and not the images. `arm-blind` is `flow` in this way."""

    method: Any

    obs_types = ("pixels",)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Any:
        """The method's prior."""
        return self.method.pretrain([_without_images(source) for source in sources], seed)

    def adapt(self, prior: Any, target: Demonstrations, seed: int) -> Act:
        """A policy that ignores the images."""
        if not len(target):
            return constant_policy(target)
        data = _without_images(target)
        adapted = self.method.adapt(prior, data, seed)
        return _IgnoringImages(as_policy(adapted, data.action_space, data.observations.shape[1]))

    def prior_arrays(self, prior: Any) -> Any:
        """The method must store its own."""
        return self.method.prior_arrays(prior)

    def read_prior(self, arrays: Any) -> Any:
        """The inverse of `prior_arrays`."""
        return self.method.read_prior(arrays)


@dataclass(frozen=True)
class _IgnoringImages:
    policy: Any

    def start_episodes(self, count: int) -> None:
        self.policy.start_episodes(count)

    def __call__(self, observations: Any) -> np.ndarray:
        return self.policy(states_of(observations))


def _without_images(data: Demonstrations) -> Demonstrations:
    return with_states(data, states_of(data.observations), states_of(data.final_observations))
