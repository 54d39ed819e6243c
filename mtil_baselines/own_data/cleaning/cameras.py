"""Leaves out the episodes whose video is missing, cut off, black or frozen."""

from collections.abc import Sequence

import numpy as np

from mtil_baselines.learners.disk_cache import Named, cached
from mtil_baselines.learners.torch.image_features import USUAL_SIDE, small_images
from mtil_baselines.own_data.cleaning.positions import is_smooth
from mtil_baselines.own_data.naming import HOW_TO_CHOOSE_CAMERAS, counted, listed
from mtil_baselines.own_data.task import Task
from mtil_baselines.progress import stage
from mtil_envs.data.frames import Clip, Frames
from mtil_envs.policies.image_encoder import resized

_BLACK = 24  # no pixel of a black image is brighter, of 255
_STILL, _COARSE_SIZE = 12, (24, 32)  # at this size, compression changes no pixel of a frozen video by more
_FAULTY_SHARE = 0.5  # of an episode's steps
_MOTION = 0.2  # of an input's range in the task. A video that shows nothing of so much is frozen.
_FEWEST_STEPS = 10  # of a frozen stretch


def without_broken_videos(tasks: Sequence[Task]) -> list[Task]:
    """It is a ValueError if that is most of the episodes. Each video is decoded here, and its small images are kept."""
    if not tasks[0].cameras:
        return list(tasks)
    cuts = {task: np.zeros(len(task), bool) for task in tasks}
    clips = [(task, *each) for task in tasks for frames in task.cameras.values() for each in _clips_of(frames)]
    faults = []
    for task, clip, rows, steps in stage(clips, len(clips), "Decoding the videos"):
        if fault := _fault(clip, steps, task, rows):
            episode = np.searchsorted(task.episode_ends, rows[0], "right")
            faults.append(f"{clip.video.name} {fault} (episode {episode})")
            cuts[task][rows] = True
    broken = sum(int(cuts[task][task.episode_starts].sum()) for task in tasks)
    count = f"{broken:,} of {counted(sum(task.episode_count for task in tasks), 'episode')}"
    if 2 * broken > sum(task.episode_count for task in tasks):
        raise ValueError(
            f"{count} lack a whole video: {listed(faults[:3])}. Fetch the videos, as with git lfs pull, or "
            f"{HOW_TO_CHOOSE_CAMERAS}"
        )
    kept = [task.without_steps(cut) for task, cut in cuts.items() if not cut.all()]
    if faults:
        kept[0] = kept[0].with_notes(f"Left out {count} for their videos:", *(f"  {fault}" for fault in faults))
    for task in kept:
        _check_shapes(task)
    return kept


def _clips_of(frames: Frames) -> list[tuple[Clip, np.ndarray, np.ndarray]]:
    return [(clip, rows, frames.steps[rows]) for clip, rows in frames.by_clip()]


def _fault(clip: Clip, steps: np.ndarray, task: Task, rows: np.ndarray) -> str:
    """Empty if there is none. The task's `rows` are at these `steps` of the clip."""
    try:
        found = cached(("faults", clip.checksum(), _BLACK, _STILL), lambda: _inspected(small_images(clip, USUAL_SIDE)))
    except ValueError as error:
        return str(error)
    if found["black_share"] >= _FAULTY_SHARE:
        return "is black"
    first, end = found["longest_still"]
    meanwhile = task.observations[rows[(steps >= first) & (steps < end)]]
    if len(meanwhile) < max(_FEWEST_STEPS, _FAULTY_SHARE * len(rows)):
        return ""
    has_moved = np.ptp(meanwhile, axis=0) > _MOTION * np.ptp(task.observations, axis=0)
    return "is frozen while the robot moves" if (has_moved & is_smooth(task, task.observations)).any() else ""


def _inspected(images: np.ndarray) -> Named:
    """The share of black images, and the longest stretch of steps that all look like its first."""
    bounds, coarse = [0], [resized(image, _COARSE_SIZE).astype(np.int16) for image in images]
    for step, image in enumerate(coarse):
        if np.abs(image - coarse[bounds[-1]]).max() > _STILL:
            bounds.append(step)
    bounds.append(len(images))
    longest = np.diff(bounds).argmax()
    is_black = images.reshape(len(images), -1).max(axis=1) <= _BLACK
    return {"black_share": is_black.mean(), "longest_still": np.array(bounds[longest : longest + 2])}


def _check_shapes(task: Task) -> None:
    for camera, frames in task.cameras.items():
        by_shape = {clip.video.shape: clip.video.name for clip, _ in frames.by_clip()}
        if len(by_shape) > 1:
            sizes = listed(f"{shape} in {name}" for shape, name in by_shape.items())
            raise ValueError(f"{task.name} has images of several shapes from its camera {camera}: {sizes}")
