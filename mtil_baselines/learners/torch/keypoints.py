"""Trains the keypoints of `ImageEncoder`, whose file describes them, and encodes whole data sets."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.torch import Tensor, Weights
from mtil_baselines.learners.torch.fit import initial_layer, tensors
from mtil_baselines.learners.torch.image_features import Extractor, distinct_frames
from mtil_baselines.learners.torch.sequence import through
from mtil_baselines.progress import stage
from mtil_envs.data.demos import Demonstrations
from mtil_envs.data.frames import Frames, as_frames
from mtil_envs.policies.image_encoder import COLOURS, PATCH, SHARPNESS, ImageEncoder, grid_positions
from mtil_envs.spec.observations import images_of, states_of


def initial_encoder(rng: np.random.Generator, cameras: int, features: int | None, filters: int, count: int) -> Weights:
    """For this many keypoints of each camera, from so many features or, with None, from `colour_patches`.

    On colours, each filter starts as a contrast that ignores brightness. From filters that are wholly random, the
    keypoints often miss one of the things in the scene.
    """

    def first_layer() -> np.ndarray:
        if features:
            return initial_layer(rng, features, filters)
        contrasts = rng.normal(size=(COLOURS, filters))
        contrasts -= contrasts.mean(axis=0)
        return np.vstack([np.tile(contrasts, (PATCH**2, 1)) / PATCH**2, np.zeros(filters)])

    return {
        "filters": np.stack([first_layer() for _ in range(cameras)]),
        "maps": np.stack([3 * initial_layer(rng, filters, count)[:-1] for _ in range(cameras)]),
    }


def keypoints(filters: Tensor, maps: Tensor, features: Tensor) -> Tensor:
    """From a backbone's features, a row for each image, with the row and the column of each keypoint.

    The weights are one camera's. There may be `maps` for each image.
    """
    hidden = through([filters], features.flatten(1, 2)).relu_()
    weights = (SHARPNESS * maps.mT @ hidden.mT).softmax(-1)
    return (weights @ weights.new_tensor(grid_positions(*features.shape[1:3]))).flatten(1)


def frames_of(tasks: Sequence[Demonstrations]) -> list[Frames]:
    """Each camera's, over all the tasks."""
    by_task = [[as_frames(each, task.episodes()) for each in images_of(task.observations).values()] for task in tasks]
    return [Frames.end_to_end(parts) for parts in zip(*by_task, strict=True)]


def with_states(data: Demonstrations, states: np.ndarray, final_states: np.ndarray) -> Demonstrations:
    """The same episodes, with these rows as their observations."""
    space = spaces.Box(-np.inf, np.inf, states.shape[1:], np.float32)
    return replace(data, observations=states, final_observations=final_states, observation_space=space)


def points_of(encoder: ImageEncoder, cameras: Sequence[Frames], device: str, copies: int = 1) -> np.ndarray:
    """What the encoder gives for each row. Where a frame comes in several rows, its copies take turns."""
    weights, extractor = tensors(encoder.weights, device), Extractor(encoder.backbone, encoder.side, device)
    points = np.empty((len(cameras[0]), len(cameras), encoder.size // len(cameras)), np.float32)
    clips = [(camera, frames, *each) for camera, frames in enumerate(cameras) for each in frames.by_clip()]
    for camera, frames, clip, rows in stage(clips, len(clips), "Finding the keypoints"):
        steps = frames.steps[rows]
        turns = _earlier_equals(steps) % copies
        for copy in np.unique(turns).tolist():
            features = extractor.features(clip, copy)
            found = keypoints(weights["filters"][camera], weights["maps"][camera], features).cpu().numpy()
            points[rows[turns == copy], camera] = found[steps[turns == copy]]
    return points.reshape(len(points), -1)


def _earlier_equals(values: np.ndarray) -> np.ndarray:
    """For each value, how many before it are the same."""
    order = values.argsort(kind="stable")
    counts = np.empty(len(values), int)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts


def encoded(encoder: ImageEncoder, data: Demonstrations, device: str, copies: int = 1) -> Demonstrations:
    """The episodes with their states and then their keypoints as observations, repeated until each copy has a turn."""
    cameras = frames_of([data])
    repeats = math.ceil(copies * distinct_frames(cameras[0]) / len(data))
    finals = [as_frames(each, [slice(0, data.episode_count)]) for each in images_of(data.final_observations).values()]
    both = [Frames.end_to_end([*[frames] * repeats, last]) for frames, last in zip(cameras, finals, strict=True)]
    points, final_points = np.split(points_of(encoder, both, device, copies), [repeats * len(data)])
    final_rows = np.hstack([states_of(data.final_observations), final_points])
    repeated = with_states(data, states_of(data.observations), final_rows)
    repeated = repeated.select(np.tile(np.arange(data.episode_count), repeats))
    return with_states(repeated, np.hstack([repeated.observations, points]), repeated.final_observations)
