"""A picture of an episode's frames, with the keypoints that a policy finds in them."""

import io
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

from mtil_baselines.own_data.task import Task
from mtil_envs.policies.image_encoder import REACH, ImageEncoder, resized, scaled_size
from mtil_envs.storage import write_atomically

_FRAMES, _SIDE, _RADIUS = 6, 240, 4


def write_picture(encoder: ImageEncoder, task: Task, path: Path) -> None:
    """As PNG, with a row for each camera. A keypoint has one colour throughout its row."""
    steps = np.linspace(0, task.episode_ends[0] - 1, _FRAMES).astype(int)
    rows = []
    for camera, frames in enumerate(task.cameras.values()):
        images = np.asarray(frames[steps])
        grid = encoder.features(images[:1]).shape[1:3]
        points = encoder.keypoints(camera, images).reshape(len(images), -1, 2)
        cells = (points / REACH + 1) / 2 * np.subtract(grid, 1) + 0.5
        rows.append(np.hstack([_marked(*each) for each in zip(images, cells / grid, strict=True)]))
    width = max(row.shape[1] for row in rows)
    picture = np.vstack([np.pad(row, [(0, 0), (0, width - row.shape[1]), (0, 0)]) for row in rows])
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "png")
    write_atomically(path, buffer.getvalue())


def _marked(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`places` are shares of the image's height and width."""
    size = scaled_size(image.shape, _SIDE)
    marked = Image.fromarray(resized(image, size)).copy()
    colours = colormaps["turbo"](np.linspace(0, 1, len(places)), bytes=True).tolist()
    for (row, column), colour in zip(places * size, colours, strict=True):
        ImageDraw.Draw(marked).circle((column, row), _RADIUS, tuple(colour[:3]), "white")
    return np.asarray(marked)
