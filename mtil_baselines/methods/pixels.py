"""The baselines that take pixels. All have the keypoint encoder, which learns from the actions alone."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from mtil_baselines.benchmark.method import Method, check_method, check_obs_type, method_name, needs_sources
from mtil_baselines.learners.learner import SEQUENCE_LEARNER, Learner, check_amount
from mtil_baselines.learners.torch import Weights
from mtil_baselines.learners.torch.keypoints import behind_encoder, encoded
from mtil_baselines.learners.torch.pixel_network import CHUNK, PixelNetwork
from mtil_baselines.methods.baseline import TorchBaseline
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.function_policy import as_policy
from mtil_envs.spec.seeds import stream_seed
from mtil_envs.storage import prefixed, within

_LEARNER = replace(SEQUENCE_LEARNER, learning_rate=1e-2, batch_size=32, weight_decay=0.05)


@dataclass(frozen=True, repr=False)
class PixelBaseline(TorchBaseline):
    """Trains the encoder under a network that predicts four actions from the keypoints and the states.

    Attributes:
        keypoints: How many the encoder gives.
    """

    _: KW_ONLY
    learner: Learner = field(default=_LEARNER)
    keypoints: int = 16

    obs_types = ("pixels",)
    _prior_type = PixelNetwork

    def counted_sources(self, sources: int) -> int:
        """A batch has one size, however many sources there are."""
        return min(sources, 1)

    def _from_scratch(
        self, tasks: Sequence[Demonstrations], updates: int, seed: int, pool: bool = False
    ) -> PixelNetwork:
        rng = np.random.default_rng(stream_seed("pretraining", seed))
        network = PixelNetwork.initial(tasks, self.keypoints, self.learner.hidden, rng)
        if pool:
            network = network.with_embedding(0)
        return network.fitted(tasks, updates, self.learner, rng, self.device)


@dataclass(frozen=True, repr=False)
class EndToEnd(PixelBaseline):
    """A baseline whose policy is that network. It takes `play` of the four actions before it predicts again."""

    play: int = field(default=2, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.play > CHUNK:
            raise ValueError(f"play must be at most the chunk's {CHUNK} actions, got {self.play}")


@dataclass(frozen=True, repr=False)
class PixelBC(EndToEnd):
    """`pixel-bc`: ignores the sources, and takes `updates` on the target. It has the settings of `EndToEnd`."""

    updates: int = 800

    needs_sources = False

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        """There is nothing to learn."""

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> BasePolicy:
        """The policy that is fitted to the target."""
        return self._from_scratch([target], self.updates, seed).policy(target, self.play)


@dataclass(frozen=True, repr=False)
class PixelPooled(EndToEnd):
    """`pixel-pooled`: one policy for all sources, which ignores the target. It has the settings of `EndToEnd`."""

    pretrain_updates: int = 3000

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> PixelNetwork:
        """A network that is not told the task."""
        return self._from_scratch(sources, self.pretrain_updates, seed, pool=True)

    def adapt(self, prior: PixelNetwork, target: Demonstrations, seed: int) -> BasePolicy:
        """The prior as it is."""
        return prior.policy(target, self.play)


@dataclass(frozen=True, repr=False)
class PixelFinetune(EndToEnd):
    """`pixel-finetune`: fine-tunes every weight, the encoder's too. It has the settings of `EndToEnd`.

    Attributes:
        pretrain_updates: Each takes one batch from all the sources' steps.
        updates: Of the fine-tuning on the target.
        step_size: The first of the fine-tuning.
    """

    pretrain_updates: int = 3000
    updates: int = 200
    step_size: float = 2e-3

    adapt_settings = ("updates", "step_size", "play")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_amount("step_size", self.step_size)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> PixelNetwork:
        """One network for all sources, and an embedding of each."""
        return self._from_scratch(sources, self.pretrain_updates, seed)

    def adapt(self, prior: PixelNetwork, target: Demonstrations, seed: int) -> BasePolicy:
        """It starts from the embedding of the source that fits best."""
        rng = np.random.default_rng(stream_seed("fine-tuning", seed))
        learner = replace(self.learner, learning_rate=self.step_size, weight_decay=0)
        network = prior.nearest_to(target, rng).fitted([target], self.updates, learner, rng, self.device)
        return network.policy(target, self.play)


@dataclass(frozen=True, repr=False)
class OnKeypoints(PixelBaseline):
    """Lets a method for states take pixels, as in `pixel-mtbc` and `pixel-parts-first`.

    The encoder is pretrained as in `pixel-finetune`, and then frozen. The method gets the states, and then the
    keypoints. It has the settings of `PixelBaseline`, whose `learner` and `device` are for the encoder alone.

    Attributes:
        method: A baseline or your own.
        pretrain_updates: Of the encoder.
    """

    method: Method
    pretrain_updates: int = 3000

    def __post_init__(self) -> None:
        super().__post_init__()
        check_method(self.method)
        check_obs_type(method_name(self.method), self.method, "state", "OnKeypoints")

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> tuple[Weights, Any]:
        """The encoder, and the method's prior."""
        encoder = self._from_scratch(sources, self.pretrain_updates, seed).encoder
        on_states = [encoded(encoder, source) for source in sources] if needs_sources(self.method) else []
        return encoder, self.method.pretrain(on_states, seed)

    def adapt(self, prior: tuple[Weights, Any], target: Demonstrations, seed: int) -> BasePolicy:
        """The method's policy, behind the encoder."""
        encoder, its_prior = prior
        on_states = encoded(encoder, target)
        adapted = self.method.adapt(its_prior, on_states, seed)
        policy = as_policy(adapted, target.action_space, on_states.observations.shape[1])
        return behind_encoder(policy, encoder, target)

    def prior_arrays(self, prior: tuple[Weights, Any]) -> dict[str, np.ndarray]:
        """The method must store its own."""
        method: Any = self.method
        return prefixed("encoder/", prior[0]) | prefixed("method/", method.prior_arrays(prior[1]))

    def read_prior(self, arrays: Mapping[str, np.ndarray]) -> tuple[Weights, Any]:
        method: Any = self.method
        return within("encoder/", arrays), method.read_prior(within("method/", arrays))
