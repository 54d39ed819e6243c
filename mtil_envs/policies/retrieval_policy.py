"""A policy that looks its observations up among the steps that it was shown."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.network import Network
from mtil_envs.spec.actions import ActionSpace


@dataclass(frozen=True, eq=False)
class RetrievalPolicy(BasePolicy):
    """Takes a weighted mean of the actions at the nearest steps. Discrete actions vote.

    Attributes:
        network: Its features, times `metric`, are the space in which steps are compared.
        keys: Each shown step in that space.
        values: Each shown step's action, or its one-hot.
        neighbours: How many steps count.
        width: A step's weight falls by e over this many times the distance to the nearest one.
    """

    MODEL = "retrieval"

    network: Network
    metric: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    neighbours: int
    width: float
    action_space: ActionSpace

    @property
    def model_inputs(self) -> int:
        return len(self.network.w1)

    @property
    def recorded_steps(self) -> int:
        return len(self.keys)

    def act(self, observations: np.ndarray) -> np.ndarray:
        distances = cdist(self.network.features(observations) @ self.metric, self.keys)
        rows = distances.argsort(axis=1, kind="stable")[:, : self.neighbours]
        distances = np.take_along_axis(distances, rows, axis=1)
        weights = softmax(-distances / (self.width * distances[:, :1] + 1e-9), axis=1)
        mean = np.einsum("nk,nka->na", weights, self.values[rows])
        if isinstance(self.action_space, spaces.Discrete):
            return mean.argmax(axis=1) + self.action_space.start
        return np.clip(mean, self.action_space.low, self.action_space.high).astype(self.action_space.dtype)
