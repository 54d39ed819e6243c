"""A camera's images, which stay in their files until they are read."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from mtil_envs.policies.image_encoder import Size, resized


class Video(Protocol):
    """The images of one camera in one file. `name` stands for it in messages."""

    @property
    def name(self) -> str: ...

    @property
    def shape(self) -> tuple[int, ...]:
        """Of an image, as (rows, columns, 3)."""

    def checksum(self) -> str:
        """Of its content."""

    def read(self, places: np.ndarray, size: Size) -> Iterator[np.ndarray]:
        """The `uint8` image at each of these rising rows or times. A ValueError says why one cannot be read."""


@dataclass(frozen=True, eq=False)
class ImagesInMemory:
    images: np.ndarray
    name: str = "the images"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.images.shape[1:]

    def checksum(self) -> str:
        return self._checksum

    @cached_property
    def _checksum(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.images).data).hexdigest()

    def read(self, places: np.ndarray, size: Size) -> Iterator[np.ndarray]:
        return (resized(self.images[row], size) for row in places)


@dataclass(frozen=True, eq=False)
class Clip:
    """One episode of a video, as it was recorded. `places` are its rows or times there."""

    video: Video
    places: np.ndarray

    def checksum(self) -> str:
        return hashlib.sha256(
            repr((self.video.checksum(), self.video.shape, self.places.tolist())).encode()
        ).hexdigest()

    def read(self, size: Size) -> np.ndarray:
        return np.stack(list(self.video.read(self.places, size)))


@dataclass(frozen=True, eq=False)
class Frames:
    """It stands in for an array of images. Rows of it are `Frames` too, and `numpy.asarray` reads them.

    Attributes:
        clips: Those that its rows may be in.
        numbers: For each row, the number of its clip.
        steps: For each row, its step in that clip.
    """

    dtype: ClassVar = np.dtype(np.uint8)
    ndim: ClassVar = 4

    clips: Sequence[Clip]
    numbers: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, clips: Sequence[Clip]) -> "Frames":
        """All their images, end to end."""
        lengths = [len(clip.places) for clip in clips]
        return cls(clips, np.arange(len(clips)).repeat(lengths), np.concatenate([np.arange(each) for each in lengths]))

    @classmethod
    def end_to_end(cls, parts: Sequence["Frames"]) -> "Frames":
        """A clip that several of them have is listed once."""
        clips = list(dict.fromkeys(clip for part in parts for clip in part.clips))
        number_of = {clip: number for number, clip in enumerate(clips)}
        numbers = [np.array([number_of[clip] for clip in part.clips])[part.numbers] for part in parts]
        return cls(clips, np.concatenate(numbers), np.concatenate([part.steps for part in parts]))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.clips[self.numbers[0]].video.shape

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, rows: np.ndarray | slice) -> "Frames":
        return Frames(self.clips, self.numbers[rows], self.steps[rows])

    def following(self) -> "Frames":
        """The image after each, or the same one where it is the last of its clip."""
        lasts = np.array([len(clip.places) - 1 for clip in self.clips])
        return Frames(self.clips, self.numbers, np.minimum(self.steps + 1, lasts[self.numbers]))

    def by_clip(self) -> list[tuple[Clip, np.ndarray]]:
        """Each clip that is in use, with the rows that are in it."""
        order = self.numbers.argsort(kind="stable")
        numbers, firsts = np.unique(self.numbers[order], return_index=True)
        return [(self.clips[number], rows) for number, rows in zip(numbers, np.split(order, firsts[1:]), strict=True)]

    def __array__(self, dtype: Any = None, copy: object = None) -> np.ndarray:
        images = np.empty(self.shape, np.uint8)
        for clip, rows in self.by_clip():
            steps, positions = np.unique(self.steps[rows], return_inverse=True)
            images[rows] = Clip(clip.video, clip.places[steps]).read((self.shape[1], self.shape[2]))[positions]
        return images.astype(dtype or np.uint8, copy=False)


def as_frames(images: Frames | np.ndarray, episodes: Sequence[slice]) -> Frames:
    """An array gets a clip for each episode."""
    if isinstance(images, Frames):
        return images
    return Frames.of([Clip(ImagesInMemory(images[rows]), np.arange(rows.stop - rows.start)) for rows in episodes])
