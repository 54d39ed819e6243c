"""The ways in which files hold a camera's images: a video, an array, or an image file for each step."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mtil_baselines.learners.disk_cache import file_checksum
from mtil_baselines.own_data.files import is_fetched
from mtil_envs.policies.image_encoder import Size, resized

_BYTES_AT_ONCE = 2**25
_LARGEST_IMAGE = 4096 * 4096  # pixels
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP")  # Pillow hands some others to further programs
_CONTAINERS = "mp4,matroska"  # a playlist could name other files, or a server
_UNKNOWN_SHAPE = (1, 1, 3)


def colour_shape(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """As (rows, columns, 3), of an image whose colours are its last axis or its first. None for any other."""
    if len(shape) == 3 and shape[-1] in (3, 4):
        return (*shape[:2], 3)
    return (*shape[1:], 3) if len(shape) == 3 and shape[0] == 3 else None


def _check_size(rows: int, columns: int) -> None:
    if not 0 < rows * columns <= _LARGEST_IMAGE:
        raise ValueError(f"has images of {columns} x {rows}, and they may have from 1 to {_LARGEST_IMAGE:,} pixels")


def _checksum_of(path: Path) -> str:
    if not is_fetched(path):
        raise ValueError("is a placeholder of Git LFS" if path.is_file() else "is missing")
    return file_checksum(path)


@dataclass(frozen=True, eq=False)
class VideoFile:
    """Its places are times in seconds. Each gets the frame that lies within half a frame's time of it."""

    path: Path
    shape: tuple[int, ...]

    @property
    def name(self) -> str:
        return str(self.path)

    def checksum(self) -> str:
        return _checksum_of(self.path)

    def frame_times(self) -> np.ndarray:
        """Of all its frames, without decoding any. If the file cannot be read, it is empty and `read` says why."""
        with suppress(OSError, ValueError), self._opened() as container:
            packets = container.demux(video=0)
            return np.sort([float(each.pts * each.time_base) for each in packets if each.pts is not None])
        return np.empty(0)

    def read(self, places: np.ndarray, size: Size) -> Iterator[np.ndarray]:
        _check_size(*self.shape[:2])
        with self._opened() as container:
            yield from self._frames_at(container, places, size)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import av

        try:
            with (
                self.path.open("rb") as file,
                av.open(file, "r", options={"format_whitelist": _CONTAINERS}) as container,
            ):
                if not container.streams.video:
                    raise ValueError("has no images")
                yield container
        except av.FFmpegError as error:
            raise ValueError(f"is cut off or damaged ({error.strerror})") from error

    def _frames_at(self, container: Any, times: np.ndarray, size: Size) -> Iterator[np.ndarray]:
        from av.video.reformatter import VideoReformatter

        stream = container.streams.video[0]
        stream.thread_count = 1
        tolerance = 0.5 / float(stream.guessed_rate or stream.average_rate)
        container.seek(max(0, int((times[0] - tolerance) / stream.time_base)), stream=stream)
        frames, frame, reformatter = container.decode(stream), None, VideoReformatter()
        for time in times:
            while frame is None or frame.time < time - tolerance:
                if (frame := next(frames, None)) is None:
                    raise ValueError(f"is cut off: it ends before {time:.2f} s")
            if not abs(frame.time - time) <= tolerance:
                raise ValueError(f"has no frame at {time:.3f} s")
            if (frame.height, frame.width) != self.shape[:2]:
                raise ValueError(f"has frames of {frame.width} x {frame.height}, and meta/info.json another size")
            # The decoder could scale it too, but not exactly as the policy does.
            yield resized(reformatter.reformat(frame, format="rgb24").to_ndarray(), size)


@dataclass(frozen=True, eq=False)
class StoredImages:
    """An image for each row of a table or an array, as numbers or as the bytes of a JPEG or PNG file.

    Attributes:
        files: Those that hold it.
        open_rows: Gives something that has a `shape`, and whose slices are lists or arrays of images.
        is_reversed: Whether its colours are blue, green and red once they are decoded.
    """

    name: str
    files: tuple[Path, ...]
    open_rows: Callable[[], AbstractContextManager[Any]]
    is_reversed: bool = False

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """If the first image cannot be read, reading its episode says why."""
        with suppress(ValueError, IndexError), self.open_rows() as rows:
            return as_image(rows[:1][0]).shape
        return _UNKNOWN_SHAPE

    def checksum(self) -> str:
        return self._checksum

    @cached_property
    def _checksum(self) -> str:
        return repr((self.name.rpartition(": ")[2], self.is_reversed, [*map(_checksum_of, self.files)]))

    def read(self, places: np.ndarray, size: Size) -> Iterator[np.ndarray]:
        with self.open_rows() as rows:
            if places.max() >= rows.shape[0]:
                raise ValueError(f"is cut off: it has {rows.shape[0]} images, where {places.max() + 1} are needed")
            for value in _rows_at(rows, places, max(1, _BYTES_AT_ONCE // int(np.prod(self.shape)))):
                image = as_image(value)
                if image.shape != self.shape:
                    raise ValueError(f"has images of the shapes {self.shape} and {image.shape}")
                yield resized(np.ascontiguousarray(image[..., ::-1]) if self.is_reversed else image, size)


def _rows_at(rows: Any, places: np.ndarray, at_once: int) -> Iterable[Any]:
    block: Any = []
    first = 0
    for place in places.tolist():
        if not first <= place < first + len(block):
            block, first = rows[place : min(place + at_once, places.max() + 1)], place
        yield block[place - first]


def as_image(value: Any) -> np.ndarray:
    """As `uint8`, with the colours last. Fractions go from 0 to 1, or else to 255."""
    if isinstance(value, bytes) or np.ndim(value) == 1:
        try:
            with Image.open(io.BytesIO(bytes(value)), formats=_IMAGE_FORMATS) as decoded:
                _check_size(decoded.height, decoded.width)
                return np.asarray(decoded.convert("RGB"))
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError("has an image that is damaged, or no JPEG or PNG") from error
    image = np.asarray(value)
    if colour_shape(image.shape) is None:
        raise ValueError(f"has no colour images, but values of shape {image.shape}")
    image = image[..., :3] if image.shape[-1] in (3, 4) else image.transpose(1, 2, 0)
    if image.dtype != np.uint8:
        if not (image.min() >= 0 and image.max() < 256):
            raise ValueError(f"has images from {image.min():g} to {image.max():g}, and needs them from 0 to 1 or 255")
        image = np.rint(image * 255 if image.dtype.kind == "f" and image.max() <= 1 else image).clip(max=255)
    return np.ascontiguousarray(image, np.uint8)
