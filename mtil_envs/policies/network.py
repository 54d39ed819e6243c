"""The one network type of experts and learners: two tanh layers and linear heads, as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

HIDDEN = 64


def _affine(inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    # Row by row: one matrix product can round differently at another batch width,
    # and locomotion turns the last bit into another episode.
    return (inputs[..., None, :] @ weights)[..., 0, :] + bias


@dataclass(frozen=True, eq=False)
class Network:
    """Float32 weights, each matrix as (inputs, outputs). The heads are stacked along the first axis.

    Head k gives `tanh(tanh(x @ w1 + b1) @ w2 + b2) @ head_w[k] + head_b[k]`.
    """

    w1: np.ndarray
    b1: np.ndarray
    w2: np.ndarray
    b2: np.ndarray
    head_w: np.ndarray
    head_b: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> "Network":
        """The inverse of `arrays`. A missing one is a KeyError."""
        return cls(*(arrays[prefix + field.name] for field in fields(cls)))

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """The six arrays by their names, each after `prefix`."""
        return {prefix + field.name: getattr(self, field.name) for field in fields(self)}

    def features(self, observations: np.ndarray) -> np.ndarray:
        """The encoder's output, for one observation or a batch."""
        return np.tanh(_affine(np.tanh(_affine(observations, self.w1, self.b1)), self.w2, self.b2))

    def outputs(self, observations: np.ndarray, head: int = 0) -> np.ndarray:
        """That head's action means, or logits."""
        return _affine(self.features(observations), self.head_w[head], self.head_b[head])

    def with_heads(self, other: "Network") -> "Network":
        """This encoder under the other's heads."""
        return replace(self, head_w=other.head_w, head_b=other.head_b)

    def only_head(self, head: int) -> "Network":
        """This encoder under that one of its heads."""
        return replace(self, head_w=self.head_w[[head]], head_b=self.head_b[[head]])
