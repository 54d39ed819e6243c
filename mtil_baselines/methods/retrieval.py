"""Retrieval, after VINN (Pari et al., 2022, "The Surprising Effectiveness of Representation Learning for Visual
Imitation"). The action at s is sum_i w_i a_i over the k steps of the target that are nearest in the pretrained
features f, with w = softmax(-|f(s) - f(s_i)| / width). Discrete actions vote.
"""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mtil_baselines.learners.heads import regression_targets
from mtil_baselines.learners.trainers import task_of
from mtil_baselines.methods.baseline import check_amounts
from mtil_baselines.methods.mtbc import OnMultitaskEncoder
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network
from mtil_envs.spec.definition import Act
from mtil_envs.spec.family import check_count


@dataclass(frozen=True, repr=False)
class Retrieval(OnMultitaskEncoder):
    """`retrieval`: pretrains as `MTBCMethod` does, and trains nothing on the target.

    Attributes:
        neighbours: k.
        width: In units of the distance to the nearest step.
        focus: Directions of the features count by the sources' heads' use of them, to this power. With 0 all are equal.
    """

    pretrain_updates: int = 5000
    trainer: str = "compiled"
    neighbours: int = 2
    width: float = 0.2
    focus: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("neighbours", self.neighbours, minimum=1)
        check_amounts(self)

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Act:
        """A function that looks its observations up among the target's."""
        directions, use, _ = np.linalg.svd(np.hstack(list(prior.head_w)), full_matrices=False)
        metric = directions * use**self.focus if self.focus else np.eye(len(directions))
        task, space = task_of(target), target.action_space
        keys = prior.features(task.observations) @ metric
        values = regression_targets(task.actions, int(space.n) if isinstance(space, spaces.Discrete) else 0)

        def act(observations: np.ndarray) -> np.ndarray:
            distances = cdist(prior.features(observations) @ metric, keys)
            rows = distances.argsort(axis=1, kind="stable")[:, : self.neighbours]
            distances = np.take_along_axis(distances, rows, axis=1)
            weights = softmax(-distances / (self.width * distances[:, :1] + 1e-9), axis=1)
            mean = np.einsum("nk,nka->na", weights, values[rows])
            if isinstance(space, spaces.Discrete):
                return mean.argmax(axis=1) + space.start
            return np.clip(mean, space.low, space.high).astype(space.dtype)

        return act
