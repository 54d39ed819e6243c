"""The baselines that take pixels. All have the keypoint encoder, which learns from the actions alone."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from mtil_baselines.benchmark.method import Method, check_method, check_obs_type, method_name, needs_sources
from mtil_baselines.learners.learner import SEQUENCE_LEARNER, Learner
from mtil_baselines.learners.torch import Weights
from mtil_baselines.learners.torch.fit import CPU
from mtil_baselines.learners.torch.keypoints import encoded
from mtil_baselines.learners.torch.pixel_network import CHUNK, PixelNetwork
from mtil_baselines.methods.baseline import NOT_FOR_CHUNKS, Baseline
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.function_policy import as_policy
from mtil_envs.policies.image_encoder import Backbone, ImageEncoder, colour_patches
from mtil_envs.spec.seeds import stream_seed
from mtil_envs.storage import prefixed, within

_LEARNER = replace(SEQUENCE_LEARNER, learning_rate=1e-2, batch_size=32, weight_decay=0.05)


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
    _prior_type = PixelNetwork

    def __post_init__(self) -> None:
        super().__post_init__()
        if (play := getattr(self, "play", 1)) > CHUNK:
            raise ValueError(f"play must be at most the chunk's {CHUNK} actions, got {play}")

    def _from_scratch(
        self,
        tasks: Sequence[Demonstrations],
        updates: int,
        seed: int,
        pool: bool = False,
        backbone: Backbone = colour_patches,
    ) -> PixelNetwork:
        rng = np.random.default_rng(stream_seed("pretraining", seed))
        network = PixelNetwork.initial(tasks, backbone, self.keypoints, self.learner.hidden, rng)
        if pool:
            network = network.with_embedding(0)
        return network.fitted(tasks, backbone, updates, self.learner, rng, self.device)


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
        rng = np.random.default_rng(stream_seed("fine-tuning", seed))
        learner = replace(self.learner, learning_rate=self.step_size, weight_decay=0)
        network = prior.nearest_to(target, rng).fitted(
            [target], colour_patches, self.updates, learner, rng, self.device
        )
        return network.policy(target, self.play)


@dataclass(frozen=True, repr=False)
class OnKeypoints(PixelBaseline):
    """Lets a method for states take pixels, as in `pixel-mtbc` and `pixel-parts-first`.

    The encoder is pretrained as in `pixel-finetune`, and then frozen. The method gets the states, and then the
    keypoints. It has the settings of `PixelBaseline`, whose `learner` and `device` are for the encoder alone.

    Attributes:
        method: A baseline or your own.
        pretrain_updates: Of the encoder.
        backbone: The encoder's first, fixed part: a function from `uint8` images, as (count, rows, columns, 3), to
            maps of features, as (count, rows, columns, features). A policy with your own cannot be saved.
    """

    method: Method
    pretrain_updates: int = 3000
    backbone: Backbone = field(default=colour_patches, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_method(self.method)
        check_obs_type(method_name(self.method), self.method, "state", "OnKeypoints")

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> tuple[Weights, Any]:
        """The encoder, and the method's prior."""
        encoder = self._from_scratch(sources, self.pretrain_updates, seed, backbone=self.backbone).encoder
        on_states = (
            [encoded(encoder, self.backbone, source) for source in sources] if needs_sources(self.method) else []
        )
        return encoder, self.method.pretrain(on_states, seed)

    def adapt(self, prior: tuple[Weights, Any], target: Demonstrations, seed: int) -> BasePolicy:
        """The method's policy, behind the encoder."""
        encoder, its_prior = prior
        on_states = encoded(encoder, self.backbone, target)
        adapted = self.method.adapt(its_prior, on_states, seed)
        policy = as_policy(adapted, target.action_space, on_states.observations.shape[1])
        return replace(policy, image_encoder=ImageEncoder.of(encoder, self.backbone, target.features))

    def prior_arrays(self, prior: tuple[Weights, Any]) -> dict[str, np.ndarray]:
        """The method must store its own."""
        method: Any = self.method
        return prefixed("encoder/", prior[0]) | prefixed("method/", method.prior_arrays(prior[1]))

    def read_prior(self, arrays: Mapping[str, np.ndarray]) -> tuple[Weights, Any]:
        method: Any = self.method
        return within("encoder/", arrays), method.read_prior(within("method/", arrays))
