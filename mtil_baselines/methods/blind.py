"""The control that shows what the images are worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtil_baselines.learners.torch.keypoints import with_states
from mtil_baselines.methods.flow import Flow
from mtil_baselines.methods.pixels import constant_policy
from mtil_envs.data.demos import Demonstrations
from mtil_envs.spec.definition import Act
from mtil_envs.spec.observations import states_of


@dataclass(frozen=True, repr=False)
class Blind(Flow):
    """`arm-blind`: `flow`, which is given the joints and not the images."""

    obs_types = ("pixels",)
    adapt_settings = Flow.adapt_settings

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Any:
        """As `flow`'s."""
        return super().pretrain([_without_images(source) for source in sources], seed)

    def adapt(self, prior: Any, target: Demonstrations, seed: int) -> Act:  # type: ignore[override]
        """A policy that ignores the images."""
        if not len(target):
            return constant_policy(target)
        return _IgnoringImages(super().adapt(prior, _without_images(target), seed))


@dataclass(frozen=True)
class _IgnoringImages:
    policy: Any

    def start_episodes(self, count: int) -> None:
        self.policy.start_episodes(count)

    def __call__(self, observations: Any) -> np.ndarray:
        return self.policy(states_of(observations))


def _without_images(data: Demonstrations) -> Demonstrations:
    return with_states(data, states_of(data.observations), states_of(data.final_observations))
