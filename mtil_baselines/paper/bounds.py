"""The paper's bounds with their constants (appendices A and C). They are for discrete actions and the log loss."""

import math
from dataclasses import dataclass

import numpy as np

from mtil_envs.policies.network import Network


@dataclass(frozen=True)
class Constants:
    """Assumptions 1 and 2. A head's bias is its weight on a feature that is always 1."""

    feature_norm: float  # C_Phi
    head_norm: float  # C_F, a Frobenius norm
    actions: int  # |A|

    @property
    def largest_loss(self) -> float:
        """B = log|A| + 2 C_Phi C_F (Proposition 1). A bound on a risk is vacuous from here on."""
        return math.log(self.actions) + 2 * self.feature_norm * self.head_norm


def constants_of(network: Network) -> Constants:
    """The least constants that cover the network's heads, and any encoder that ends in tanh."""
    _, features, actions = network.head_w.shape
    squares = np.square(network.head_w, dtype=float).sum(axis=(1, 2)) + np.square(network.head_b).sum(axis=1)
    return Constants(math.sqrt(features + 1), math.sqrt(squares.max()), actions)


def rademacher_bound(network: Network, observations: np.ndarray) -> float:
    """A bound on Definition 1's complexity, on these n observations, of the encoders that are no larger than this one.

    (|W2|_1 x B1 x sqrt(mean(|x|^2 + 1)) + |b2|_1) / sqrt(n), where B1 is the largest Euclidean norm of a first-layer
    unit with its bias. Each tanh goes by contraction, the second layer by Hoelder, the first by Cauchy-Schwarz.
    """
    first_layer = np.sqrt(np.square(network.w1, dtype=float).sum(axis=0) + np.square(network.b1)).max()
    inputs = np.sqrt(np.square(observations, dtype=float).sum(axis=1).mean() + 1)
    total = np.abs(network.w2).sum() * first_layer * inputs + np.abs(network.b2).sum()
    return float(total / math.sqrt(len(observations)))


def theorem_2(constants: Constants, rademacher: float, n: int, t: int, delta: float) -> float:
    """The learned representation's risk: 8 sqrt(2) C_F R + 2B sqrt(log(2 / delta) / 2NT)."""
    deviation = 2 * constants.largest_loss * math.sqrt(math.log(2 / delta) / (2 * n * t))
    return 8 * math.sqrt(2) * constants.head_norm * rademacher + deviation


def theorem_4(kl: float, gamma: float) -> float:
    """The imitation gap: 2 sqrt(2 KL) / (1 - gamma)^2. It is vacuous from 1 / (1 - gamma), the largest value, on."""
    return 2 * math.sqrt(2 * kl) / (1 - gamma) ** 2
