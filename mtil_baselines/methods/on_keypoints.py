"""The wrapper that gives any method cameras. It learns keypoints in the images, and appends them to the states."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from mtil_baselines.benchmark.method import (
    Method,
    check_method,
    check_obs_type,
    configuration,
    method_name,
    needs_sources,
)
from mtil_baselines.learners.checkpoints import checkpoint
from mtil_baselines.learners.learner import SEQUENCE_LEARNER
from mtil_baselines.learners.torch import Weights
from mtil_baselines.learners.torch.image_features import (
    USUAL_SIDE,
    Extractor,
    FeatureTable,
    distinct_frames,
    on_raw_features,
)
from mtil_baselines.learners.torch.keypoints import encoded, frames_of
from mtil_baselines.learners.torch.pixel_network import CHUNK, FILTERS, PixelNetwork, without_images
from mtil_baselines.learners.torch.resnet import ResNet
from mtil_baselines.methods.baseline import Baseline
from mtil_baselines.methods.pixels import PixelBaseline, constant_policy
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.function_policy import as_policy
from mtil_envs.policies.image_encoder import Backbone, ImageEncoder, colour_patches
from mtil_envs.spec.seeds import stream_seed
from mtil_envs.storage import prefixed, within

_WANTED_IMAGES = 60_000  # of a camera, in all copies together
_FEWEST_COPIES, _MOST_COPIES = 2, 6
_TABLE_BYTES = 700 * 2**20  # of all cameras' features in memory

KeypointsPrior = tuple[ImageEncoder | None, Any]


@dataclass(frozen=True, repr=False)
class OnKeypoints(PixelBaseline):
    """Lets a method for states take images. `with_cameras` gives it the settings for real scenes.

    The encoder is pretrained as in `pixel-finetune`, and then frozen. The method gets the states, and then the
    keypoints. It has the settings of `PixelBaseline`, whose `learner` and `device` are for the encoder alone.

    Attributes:
        method: A baseline or your own.
        pretrain_updates: Of the encoder.
        backbone: The encoder's first, fixed part. It is a `ResNet`, or a function from `uint8` images, as (count, rows,
            columns, 3), to features, as (count, rows, columns, features). A policy with your own cannot be saved.
        side: Images are scaled so that their shorter side has so many pixels. With None they stay as they are.
        copies: How many times the method gets each image: as it is, and then in other light and slightly moved. With
            None, few images get 6 copies and many get 2.
        directions: How many principal directions of the backbone's features the keypoints are learnt from.
        filters: The width of the layer between those and the keypoints' maps.
        chunk: How many actions the network predicts under which the keypoints are learnt.
    """

    method: Method
    pretrain_updates: int = 3000
    _: KW_ONLY
    backbone: Backbone | ResNet = colour_patches
    side: int | None = None
    copies: int | None = 1
    directions: int = 48
    filters: int = FILTERS
    chunk: int = CHUNK

    def __post_init__(self) -> None:
        super().__post_init__()
        check_method(self.method)
        check_obs_type(method_name(self.method), self.method, "state", "OnKeypoints")
        if not (isinstance(self.backbone, ResNet) or callable(self.backbone)):
            raise ValueError(f"backbone must be a ResNet or a function of images, got {self.backbone!r}")
        if self.backbone is colour_patches and (self.side, self.copies, self.directions) != (None, 1, 48):
            raise ValueError("side, copies and directions need another backbone than the default, such as ResNet()")

    @property
    def needs_sources(self) -> bool:
        """With a method that needs none, any backbone but the default gets its keypoints from the target."""
        return self.backbone is colour_patches or needs_sources(self.method)

    @property
    def reads_final_observations(self) -> bool:  # type: ignore[override]
        """Whether the method does."""
        return getattr(self.method, "reads_final_observations", True)

    def for_an_arm(self) -> Self:
        """With the method's settings for an arm."""
        return replace(self, method=self.method.for_an_arm()) if isinstance(self.method, Baseline) else self

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> KeypointsPrior:
        """The encoder, and the method's prior."""
        if not self.needs_sources:
            return None, self.method.pretrain([], seed)
        encoder, copies = self.encoder_for(sources, seed), self._copies(sources)
        if not needs_sources(self.method):
            return encoder, self.method.pretrain([], seed)
        method = self.method
        if self.backbone is not colour_patches and isinstance(method, Baseline):
            method = method.for_states(without_images(sources))
        return encoder, method.pretrain([encoded(encoder, source, self.device, copies) for source in sources], seed)

    def adapt(self, prior: KeypointsPrior, target: Demonstrations, seed: int) -> BasePolicy:
        """The method's policy, behind the encoder. A target with no episode gets a constant one."""
        if not len(target):
            return constant_policy(target)
        encoder, its_prior = prior
        encoder = encoder or self.encoder_for([target], seed)
        on_states = encoded(encoder, target, self.device, self._copies([target]))
        adapted = self.method.adapt(its_prior, on_states, seed)
        policy = as_policy(adapted, target.action_space, on_states.observations.shape[1])
        return policy.behind(encoder, target.features)

    def _copies(self, tasks: Sequence[Demonstrations]) -> int:
        if self.copies:
            return self.copies
        return int(np.clip(_WANTED_IMAGES // distinct_frames(frames_of(tasks)[0]), _FEWEST_COPIES, _MOST_COPIES))

    def encoder_for(self, tasks: Sequence[Demonstrations], seed: int) -> ImageEncoder:
        """The encoder whose keypoints predict these tasks' actions."""
        if self.backbone is colour_patches:
            rng = np.random.default_rng(stream_seed("pretraining", seed))
            network = PixelNetwork.initial(tasks, self.keypoints, self.learner.hidden, rng, self.chunk, self.filters)
            return ImageEncoder(self._fitted(network, tasks, self.pretrain_updates, rng).encoder)
        backbone = self.backbone.load() if isinstance(self.backbone, ResNet) else self.backbone
        settings = [configuration(value) or value for name, value in vars(self).items() if name != "method"]
        weights = checkpoint(
            ("keypoints", settings, self.reads_final_observations), lambda: self._learnt(backbone, tasks, seed)
        )
        return ImageEncoder(weights, backbone, self.side)

    def _learnt(self, backbone: Backbone, tasks: Sequence[Demonstrations], seed: int) -> Weights:
        """The keypoints' weights. They are learnt on whitened features, and then take the backbone's own."""
        cameras, extractor = frames_of(tasks), Extractor(backbone, self.side, self.device)
        sizes = self._copies(tasks), self.directions, _TABLE_BYTES // len(cameras)
        tables = [FeatureTable(frames, extractor, *sizes) for frames in cameras]
        whitenings = np.stack([table.whitening.cpu().numpy() for table in tables])
        rng = np.random.default_rng(stream_seed("pretraining", seed))
        widths = self.chunk, self.filters, whitenings.shape[-1]
        network = PixelNetwork.initial(tasks, self.keypoints, self.learner.hidden, rng, *widths)
        weights = network.fitted(tasks, tables, self.pretrain_updates, self.learner, rng, self.device).encoder
        return on_raw_features(weights, whitenings)

    def prior_arrays(self, prior: KeypointsPrior) -> dict[str, np.ndarray]:
        """The method must store its own."""
        method: Any = self.method
        encoder, its_prior = prior
        return prefixed("encoder/", encoder.arrays() if encoder else {}) | prefixed(
            "method/", method.prior_arrays(its_prior)
        )

    def read_prior(self, arrays: Mapping[str, np.ndarray]) -> KeypointsPrior:
        """The inverse of `prior_arrays`."""
        method: Any = self.method
        encoder = ImageEncoder.from_arrays(arrays, "encoder/") if "encoder/side" in arrays else None
        return encoder, method.read_prior(within("method/", arrays))


def with_cameras(method: Method, **settings: Any) -> OnKeypoints:
    """The method behind the pretrained encoder, which bears other light and a nudged camera.

    `settings` are those of `OnKeypoints`, such as `device="cuda"` or `backbone=ResNet("model.safetensors")`.
    """
    learner = replace(SEQUENCE_LEARNER, learning_rate=5e-3, batch_size=64, weight_decay=0.05)
    usual = {"backbone": ResNet(), "side": USUAL_SIDE, "copies": None, "filters": 32, "chunk": 10, "learner": learner}
    return OnKeypoints(method, **usual | settings)  # type: ignore[arg-type]
