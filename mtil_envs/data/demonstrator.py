"""How an expert gives its demonstrations: the same on every processor, and with or without flaws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from mtil_envs.experts.expert import Expert, NetworkExpert
from mtil_envs.policies.policy import Normalizer
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.spec.definition import Act
from mtil_envs.spec.seeds import stream_seed

_LEVELS = 4096


def random_streams(purpose: str, seeds: Sequence[int]) -> list[np.random.RandomState]:
    """One for each episode, which depends on its seed alone. NumPy promises RandomState's stream for ever."""
    return [np.random.RandomState(stream_seed(purpose, seed)) for seed in seeds]


def rounded(values: np.ndarray) -> np.ndarray:
    """To multiples of 1/4096, which hides the last bits in which processors differ. Adding 0 turns -0 into 0."""
    return np.rint(values * _LEVELS) / _LEVELS + 0.0


@dataclass(frozen=True)
class Demonstrator:
    """Plays an expert. A network is computed in float64 and its actions are rounded.

    Attributes:
        noise: It acts on the observation plus uniform noise of up to this size. For an expert with a normaliser, the
            size is in that normaliser's deviations. The true observation is recorded.
        action_noise: The environment gets the action plus normal noise with this deviation. The clean action is
            recorded, so the demonstrations show how to recover from errors.
    """

    noise: float = 0.0
    action_noise: float = 0.0

    def acting(self, expert: Expert, seeds: Sequence[int], batch: EnvBatch) -> Act:
        """The function that gives the recorded actions, for one episode of each seed in the slots of one variant."""
        streams = random_streams("noise", seeds) if self.noise else []
        network = _in_float64(expert) if isinstance(expert, NetworkExpert) else None

        def act(observations: np.ndarray) -> np.ndarray:
            errors = np.zeros(observations.shape)
            for row, stream in enumerate(streams):
                errors[row] = self.noise * (2 * stream.random_sample(observations.shape[1]) - 1)
            return network(observations, errors) if network else expert(observations + errors)

        return act

    def disturbing(self, seeds: Sequence[int]) -> Act | None:
        """The function from the recorded actions to those that the environment gets, or None if they are the same."""
        if not self.action_noise:
            return None
        streams = random_streams("action noise", seeds)

        def disturb(actions: np.ndarray) -> np.ndarray:
            draws = np.array([stream.standard_normal(actions.shape[1]) for stream in streams])
            return (actions + self.action_noise * rounded(draws)).astype(np.float32)

        return disturb


def _in_float64(expert: NetworkExpert) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The expert as a function of observations and of the errors with which it sees them."""
    w1, b1, w2, b2, head_w, head_b = (array.astype(float) for array in expert.network.arrays().values())
    normalizer = expert.normalizer or Normalizer(np.zeros(1), np.ones(1), np.inf)
    space = expert.action_space

    def act(observations: np.ndarray, errors: np.ndarray) -> np.ndarray:
        inputs = (observations.astype(float) - normalizer.mean) / normalizer.std + errors
        inputs = _clipped(inputs, -normalizer.clip, normalizer.clip)
        outputs = np.tanh(np.tanh(inputs @ w1 + b1) @ w2 + b2) @ head_w[0] + head_b[0]
        if isinstance(space, spaces.Discrete):
            return outputs.argmax(axis=1)
        return _clipped(rounded(outputs).astype(np.float32), space.low, space.high)

    return act


def _clipped(values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """`np.clip` without its checks, which take longer than the work on a few numbers."""
    return np.minimum(np.maximum(values, low), high)
