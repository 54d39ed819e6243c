"""A network that acts: raw observations in, deterministic actions out. And opening a policy of any kind."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from mtil_envs.policies.attention_policy import AttentionPolicy
from mtil_envs.policies.base_policy import FORMAT, BasePolicy, Observations, read_policy_as
from mtil_envs.policies.chunk_policy import ChunkPolicy
from mtil_envs.policies.limits import Limits
from mtil_envs.policies.network import Network
from mtil_envs.policies.retrieval_policy import RetrievalPolicy
from mtil_envs.spec.actions import ActionSpace
from mtil_envs.storage import Arrays, PathLike, read_arrays


@dataclass(frozen=True, eq=False)
class Normalizer:
    mean: np.ndarray
    std: np.ndarray
    clip: float

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return np.clip((observations - self.mean) / self.std, -self.clip, self.clip).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Policy(BasePolicy):
    """Maps a batch of observations, or a single one, to the mean clipped to the action space, or the arg max.

    It acts with the network's first head, on what `normalizer` makes of the observations if there is one.
    Observations of the wrong size are a ValueError. If it has `inputs`, it also takes a dictionary of them.
    """

    MODEL = "network"

    network: Network
    action_space: ActionSpace
    normalizer: Normalizer | None = None

    @property
    def model_inputs(self) -> int:
        """How many numbers the network takes."""
        return len(self.network.w1)

    def act(self, observations: np.ndarray) -> np.ndarray:
        """The network's actions for a batch, with no transform or limit."""
        outputs = self._network_outputs(observations)
        if isinstance(self.action_space, spaces.Discrete):
            return outputs.argmax(axis=-1) + self.action_space.start
        return np.clip(outputs, self.action_space.low, self.action_space.high)

    def raw_outputs(self, observations: Observations) -> np.ndarray:
        """The action means before clipping, or the logits."""
        if self.cameras or not all(isinstance(transform, Limits) for transform in self.transforms):
            raise ValueError("this policy's network does not act on raw observations: call the policy itself")
        return self._network_outputs(self._as_array(observations))

    def _network_outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self.network.outputs(self.normalizer(inputs) if self.normalizer else inputs)

    def arrays(self) -> dict[str, Any]:
        """The network and the normaliser, as the file holds them."""
        # Stated outright, so that a file that lost its normaliser is refused and does not act blindly.
        arrays: dict[str, Any] = {**self.network.arrays(), "normalized": self.normalizer is not None}
        if normalizer := self.normalizer:
            arrays |= {"obs_mean": normalizer.mean, "obs_std": normalizer.std, "obs_clip": normalizer.clip}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, action_space: ActionSpace) -> Self:
        """The inverse of `arrays`."""
        normalizer = None
        if arrays["normalized"]:
            normalizer = Normalizer(arrays["obs_mean"], arrays["obs_std"], float(arrays["obs_clip"]))
        return cls(Network.from_arrays(arrays), action_space, normalizer)


_KINDS = {kind.MODEL: kind for kind in (Policy, AttentionPolicy, ChunkPolicy, RetrievalPolicy)}
_FORMATS_OF_VERSION_1 = {f"mtil {model} policy": model for model in ("attention", "chunk", "retrieval")}


def read_policy(arrays: Arrays) -> Policy:
    policy: Policy = read_policy_as(Policy, arrays)
    return policy


def load_policy(path: PathLike) -> Any:
    """Read a file that a policy's `save` wrote, or an expert's. Another, a damaged or a newer one is a ValueError.

    It gives a `Policy`, unless the method's policy is no plain network. Every kind is called in the same ways, and
    has `inputs`, `outputs`, `action_space`, `rate`, `limits`, `with_limits` and `start_episodes`.
    """
    arrays = read_arrays(path, FORMAT.name)
    if model := _FORMATS_OF_VERSION_1.get(str(arrays.get("format"))):
        arrays |= {"format": np.array(FORMAT.name), "model": np.array(model)}
    model = str(FORMAT.checked(arrays)["model"])
    if model not in _KINDS:
        raise ValueError(f"{path} has the model {model!r}, which this mtil lacks: upgrade mtil")
    return read_policy_as(_KINDS[model], arrays)
