"""A backbone's features of whole recordings, also as they would be in other light and with a nudged camera.

Each clip is encoded in several *copies*. Copy 0 is as it was recorded. In the others, each image has its own random
light, pose and noise.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mtil_baselines.learners.disk_cache import Named, cached
from mtil_baselines.learners.torch import Tensor, Weights, torch
from mtil_baselines.learners.torch.fit import CPU, tensor
from mtil_baselines.learners.torch.resnet import resnet_features
from mtil_baselines.progress import stage
from mtil_envs.data.frames import Clip, Frames, ImagesInMemory
from mtil_envs.policies.image_encoder import Backbone, scaled_size
from mtil_envs.policies.resnet import ResNetStages

USUAL_SIDE = 96
_BRIGHTNESS, _TINT = (0.6, 1.3), 0.1  # factors on all colours, and the most by which one colour's differs
_SHIFT, _TURN, _ZOOM = 0.04, 0.06, 0.04  # at most: a share of the shorter side, radians, and a share
_NOISE = 8.0  # the most that is added to a pixel or taken from it, of 255
_AUGMENTATION = _BRIGHTNESS, _TINT, _SHIFT, _TURN, _ZOOM, _NOISE
_IMAGES_AT_ONCE = 128
_LEVELS = 255  # of a feature in the cache
_WHITENED_CLIPS, _WHITENED_IMAGES = 24, 8  # the whitening is found on so many images of each of so many clips
_VARIANCE_FLOOR = 1e-3  # as a share of the largest


def small_images(clip: Clip, side: int | None) -> np.ndarray:
    """With a shorter side of this length. A file is decoded once, and its small images are then in the cache."""
    size = scaled_size(clip.video.shape, side)
    if side is None or isinstance(clip.video, ImagesInMemory):
        return clip.read(size)
    return cached(("images", clip.checksum(), size), lambda: {"images": clip.read(size)})["images"]


def augmented(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each is shifted, turned, zoomed, made darker or brighter, and noisy. Its edges go on where it has moved away."""
    count, rows, columns, _ = images.shape
    turns, zooms = rng.uniform(-_TURN, _TURN, count), 1 + rng.uniform(-_ZOOM, _ZOOM, count)
    across, down = rng.uniform(-2 * _SHIFT, 2 * _SHIFT, (2, count)) * min(rows, columns) / [[columns], [rows]]
    cosines, sines = zooms * np.cos(turns), zooms * np.sin(turns)
    maps = np.array([[cosines, -sines * rows / columns, across], [sines * columns / rows, cosines, down]])
    gains = rng.uniform(*_BRIGHTNESS, (count, 1, 1, 1)) * rng.uniform(1 - _TINT, 1 + _TINT, (count, 3, 1, 1))
    values = tensor(images, CPU).permute(0, 3, 1, 2)
    grid = torch.nn.functional.affine_grid(tensor(maps.transpose(2, 0, 1), CPU), [*values.shape], align_corners=False)
    moved = torch.nn.functional.grid_sample(values, grid, padding_mode="border", align_corners=False)
    pattern, strengths = rng.uniform(-_NOISE, _NOISE, values.shape[1:]), rng.uniform(-1, 1, (count, 1, 1, 1))
    noise = tensor(pattern, CPU) * tensor(strengths, CPU)
    return (
        moved.mul_(tensor(gains, CPU))
        .add_(noise)
        .round_()
        .clamp_(0, 255)
        .byte()
        .permute(0, 2, 3, 1)
        .contiguous()
        .numpy()
    )


@dataclass(frozen=True, eq=False)
class Extractor:
    """Runs a backbone on images whose shorter side is `side`. Only the pretrained one's features are cached."""

    backbone: Backbone
    side: int | None
    device: str

    def features(self, clip: Clip, copy: int) -> Tensor:
        """As (steps, rows, columns, features)."""
        if not isinstance(stages := self.backbone, ResNetStages):
            return torch.cat([tensor(self.backbone(images), self.device) for images in self._images(clip, copy)])

        def compute() -> Named:
            features = torch.cat([resnet_features(stages, images, self.device) for images in self._images(clip, copy)])
            units = features.flatten(0, 2).amax(0).clamp(min=1e-6) / _LEVELS
            return {"levels": features.div_(units).round_().byte().cpu().numpy(), "units": units.cpu().numpy()}

        arrays = cached(("features", clip.checksum(), self.checksum, copy), compute)
        return torch.as_tensor(arrays["levels"], device=self.device) * tensor(arrays["units"], self.device)

    @cached_property
    def checksum(self) -> str:
        """Of the pretrained backbone, and of all else here that its features depend on."""
        assert isinstance(self.backbone, ResNetStages)
        digest = hashlib.sha256(repr((self.side, _AUGMENTATION, self.device)).encode())
        for weights in self.backbone.weights.values():
            digest.update(weights.tobytes())
        return digest.hexdigest()

    def _images(self, clip: Clip, copy: int) -> Iterator[np.ndarray]:
        images = small_images(clip, self.side)
        rng = np.random.default_rng([copy, int(clip.checksum(), 16)])
        for first in range(0, len(images), _IMAGES_AT_ONCE):
            some = images[first : first + _IMAGES_AT_ONCE]
            yield augmented(some, rng) if copy else some


class FeatureTable:
    """The features of one camera's frames in memory, in their principal directions and whitened.

    It holds one step in `stride` of each clip, so that its size has a limit.

    Attributes:
        rows: Those of the frames that it holds.
        whitening: A layer, whose last row is its bias, from the backbone's features to those here. The default is
            the one that suits these frames.
    """

    def __init__(
        self,
        frames: Frames,
        extractor: Extractor,
        copies: int,
        directions: int,
        most_bytes: int,
        whitening: Tensor | None = None,
    ) -> None:
        clips = frames.by_clip()
        some = [clip for clip, _ in clips[:: 1 + len(clips) // _WHITENED_CLIPS]]
        sample = torch.cat([_evenly_spaced(extractor.features(clip, copies - 1)) for clip in some])
        self.whitening = _whitening(sample.flatten(0, 2), directions) if whitening is None else whitening
        shape = *sample.shape[1:3], self.whitening.shape[1]
        stride = 1 + 2 * copies * distinct_frames(frames) * int(np.prod(shape)) // most_bytes

        self._slots = np.full(len(frames), -1)
        kept_steps = [np.unique(frames.steps[rows])[::stride] for _, rows in clips]
        self._table = sample.new_empty((sum(map(len, kept_steps)), copies, *shape), dtype=torch.float16)
        first = 0
        for (clip, rows), steps in stage(zip(clips, kept_steps, strict=True), len(clips), "Encoding the images"):
            for copy in range(copies):
                features = extractor.features(clip, copy)[steps]
                self._table[first : first + len(steps), copy] = features @ self.whitening[:-1] + self.whitening[-1]
            rows = rows[np.isin(frames.steps[rows], steps)]
            self._slots[rows] = first + np.searchsorted(steps, frames.steps[rows])
            first += len(steps)
        self.rows = np.flatnonzero(self._slots >= 0)

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> Tensor:
        """A random copy at each of these rows, which it must hold."""
        copies = self._table.shape[1]
        places = torch.as_tensor(self._slots[rows] * copies + rng.integers(copies, size=len(rows)))
        return self._table.flatten(0, 1).index_select(0, places.to(self._table.device)).float()


def on_raw_features(encoder: Weights, whitenings: np.ndarray) -> Weights:
    """Keypoints that were learnt on each camera's whitened features, so that they take the backbone's own."""
    filters = whitenings @ encoder["filters"][:, :-1]
    filters[:, -1] += encoder["filters"][:, -1]
    return encoder | {"filters": filters}


def distinct_frames(frames: Frames) -> int:
    return sum(len(np.unique(frames.steps[rows])) for _, rows in frames.by_clip())


def _evenly_spaced(features: Tensor) -> Tensor:
    return features[:: 1 + len(features) // _WHITENED_IMAGES].clone()


def _whitening(rows: Tensor, count: int) -> Tensor:
    mean = rows.mean(0)
    variances, directions = torch.linalg.eigh(((rows - mean).T @ (rows - mean) / len(rows)).double())
    matrix = (directions / (variances + _VARIANCE_FLOOR * variances[-1] + 1e-12).sqrt())[:, -count:].float()
    return torch.vstack([matrix, -mean @ matrix])
