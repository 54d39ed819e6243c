"""The baselines that train a keypoint encoder on colours as one with their network, from the actions alone."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.learner import SEQUENCE_LEARNER, Learner
from mtil_baselines.learners.torch.fit import CPU
from mtil_baselines.learners.torch.pixel_network import CHUNK, ColourCamera, PixelNetwork
from mtil_baselines.methods.baseline import NOT_FOR_CHUNKS, Baseline
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.function_policy import FunctionPolicy
from mtil_envs.spec.observations import arrays_of
from mtil_envs.spec.seeds import stream_seed

_LEARNER = replace(SEQUENCE_LEARNER, learning_rate=1e-2, batch_size=32, weight_decay=0.05)


def constant_policy(target: Demonstrations) -> BasePolicy:
    """For a target with no episode, where a method cannot read the instruction. It takes the middle action."""
    space, features = target.action_space, target.features
    assert isinstance(space, spaces.Box)
    middle = (space.low + space.high) / 2
    size = sum(math.prod(each.shape) for each in features.values() if each.kind == "state")
    return FunctionPolicy(partial(_repeated, middle), space, size).behind(None, features)


def _repeated(action: np.ndarray, observations: Any) -> np.ndarray:
    return np.tile(action, (len(arrays_of(observations)[0]), 1))


@dataclass(frozen=True, repr=False)
class PixelBaseline(Baseline):
    """Trains the encoder under a network that predicts four actions from the keypoints and the states.

    Attributes:
        keypoints: How many the encoder gives.
        device: As for `OnWindows`.
    """

    _: KW_ONLY
    learner: Learner = _LEARNER
    keypoints: int = 16
    device: str = CPU

    obs_types = ("pixels",)
    unused_learner_settings = NOT_FOR_CHUNKS
    _prior_type: ClassVar[type] = PixelNetwork

    def __post_init__(self) -> None:
        super().__post_init__()
        if (play := getattr(self, "play", 1)) > CHUNK:
            raise ValueError(f"play must be at most the chunk's {CHUNK} actions, got {play}")

    def _from_scratch(
        self, tasks: Sequence[Demonstrations], updates: int, seed: int, pool: bool = False
    ) -> PixelNetwork:
        rng = np.random.default_rng(stream_seed("pretraining", seed))
        network = PixelNetwork.initial(tasks, self.keypoints, self.learner.hidden, rng)
        return self._fitted(network.with_embedding(0) if pool else network, tasks, updates, rng)

    def _fitted(
        self, network: PixelNetwork, tasks: Sequence[Demonstrations], updates: int, rng: np.random.Generator
    ) -> PixelNetwork:
        return network.fitted(tasks, ColourCamera.of(tasks, self.device), updates, self.learner, rng, self.device)


@dataclass(frozen=True, repr=False)
class PixelBC(PixelBaseline):
    """`pixel-bc`: ignores the sources, and takes `updates` on the target. `play` is as in `PixelFinetune`."""

    updates: int = 800
    play: int = field(default=2, kw_only=True)

    needs_sources = False

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        """There is nothing to learn."""

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> BasePolicy:
        """The policy that is fitted to the target."""
        if not len(target):
            return constant_policy(target)
        return self._from_scratch([target], self.updates, seed).policy(target, self.play)


@dataclass(frozen=True, repr=False)
class PixelPooled(PixelBaseline):
    """`pixel-pooled`: one policy for all sources, which ignores the target. Its settings are as in `PixelFinetune`."""

    pretrain_updates: int = 3000
    play: int = field(default=2, kw_only=True)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> PixelNetwork:
        """A network that is not told the task."""
        return self._from_scratch(sources, self.pretrain_updates, seed, pool=True)

    def adapt(self, prior: PixelNetwork, target: Demonstrations, seed: int) -> BasePolicy:
        """The prior as it is."""
        return prior.policy(target, self.play)


@dataclass(frozen=True, repr=False)
class PixelFinetune(PixelBaseline):
    """`pixel-finetune`: fine-tunes every weight, the encoder's too. It has the settings of `PixelBaseline`.

    Attributes:
        pretrain_updates: Each takes one batch from all the sources' steps.
        updates: Of the fine-tuning on the target.
        step_size: The first of the fine-tuning.
        play: How many of the four actions the policy takes before it predicts again.
    """

    pretrain_updates: int = 3000
    updates: int = 200
    step_size: float = 2e-3
    play: int = field(default=2, kw_only=True)

    adapt_settings = ("updates", "step_size", "play")

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> PixelNetwork:
        """One network for all sources, and an embedding of each."""
        return self._from_scratch(sources, self.pretrain_updates, seed)

    def adapt(self, prior: PixelNetwork, target: Demonstrations, seed: int) -> BasePolicy:
        """It starts from the embedding of the source that fits best."""
        if not len(target):
            return constant_policy(target)
        rng = np.random.default_rng(stream_seed("fine-tuning", seed))
        learner, cameras = (
            replace(self.learner, learning_rate=self.step_size, weight_decay=0),
            ColourCamera.of([target], self.device),
        )
        network = prior.nearest_to(target, rng).fitted([target], cameras, self.updates, learner, rng, self.device)
        return network.policy(target, self.play)
