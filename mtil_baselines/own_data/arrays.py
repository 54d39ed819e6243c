"""From named arrays, as people save them, to a task. Only the arrays that are chosen are read."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mtil_baselines.own_data.boundaries import Mark, episode_ends, episode_order, is_measurement, mark_of
from mtil_baselines.own_data.choice import ACTION, CAMERA, OBSERVATION, Choice, Entry, Part, choose, column_names
from mtil_baselines.own_data.layouts.videos import as_image
from mtil_baselines.own_data.naming import Naming, counted, listed, plain
from mtil_baselines.own_data.step_marks import are_flags, read_steps
from mtil_baselines.own_data.task import Columns, Task, check_size, errors_of, join
from mtil_envs.data.frames import Clip, Frames, ImagesInMemory, Video
from mtil_envs.spec.observations import flatten

_LONGEST_FRAME_STACK = 16  # an axis that is longer counts an episode's steps


@dataclass(frozen=True)
class StoredArray:
    """An array in a file, which `load` reads, or `video` bit by bit as images. `obstacle` is as for an `Entry`."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    obstacle: str = ""
    video: Callable[[], Video] | None = None


Arrays = Mapping[str, StoredArray]
ClipOf = Callable[[np.ndarray], Clip]  # a camera's images at an episode's rows of the file's observations


def in_memory(values: Mapping[Any, Any]) -> dict[str, StoredArray]:
    """For a dictionary of arrays or lists, which may hold further dictionaries."""
    return {name: _as_stored(value) for name, value in flatten(values).items()}


def _as_stored(value: Any) -> StoredArray:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        return unreadable(f"is no array: {error}")
    return StoredArray(array.shape, array.dtype, lambda: array)


def unreadable(obstacle: str) -> StoredArray:
    return StoredArray((), np.dtype(object), lambda: np.zeros(0), obstacle)


def task_of_arrays(
    name: str, arrays: Arrays, naming: Naming, one_episode: bool = False, is_table: bool = False
) -> Task:
    """The arrays have a row for each step, or the axes (episodes, steps, ...)."""
    with errors_of(name):
        arrays = _without_copies(arrays)
        if not one_episode and _has_an_axis_of_episodes(arrays, naming):
            return _task_of_rows_of_episodes(name, arrays, naming)
        choice = choose(_entries(arrays, leading_axes=1), naming, is_table)
        loaded = _load(arrays, [entry.name for entry in choice.entries])
        marks = _load(arrays, _mark_names(arrays, choice, leading_axes=1, one_episode=one_episode))
        cameras = {entry.key: partial(Clip, _video(name, entry, arrays)) for entry in choice.cameras}
        task = assemble(
            name, choice, loaded, {key: values.ravel() for key, values in marks.items()}, one_episode, cameras
        )
        _check_camera_lengths(task, choice, arrays)
        return _with_stored_final_observations(task, choice, arrays)


def _video(name: str, camera: Entry, arrays: Arrays) -> Video:
    array = arrays[camera.name]
    if array.obstacle not in ("", CAMERA):
        raise ValueError(f"its {camera.name} {array.obstacle}")
    return (
        array.video() if array.video else _in_memory_video(name, camera, _load(arrays, [camera.name], 1)[camera.name])
    )


def _in_memory_video(name: str, camera: Entry, images: np.ndarray) -> Video:
    if images.dtype != np.uint8 or images.shape[-1] != 3:
        with errors_of(f"{name}: {camera.name}"):
            images = np.stack([as_image(image) for image in images])
    return ImagesInMemory(images, f"{name}: {camera.name}")


def _check_camera_lengths(task: Task, choice: Choice, arrays: Arrays) -> None:
    """A file of one episode may have too few images, for which that episode is left out later."""
    rows = arrays[choice.observations[0].entry.name].shape[0]
    for camera in choice.cameras:
        array = arrays[camera.name]
        if array.shape[0] > rows or (array.shape[0] < rows and (task.episode_count > 1 or not array.video)):
            raise ValueError(f"its {camera.name} has {array.shape[0]} images, and it has {rows} observations")


def task_of_episodes(name: str, episodes: Iterable[tuple[str, Arrays]], naming: Naming) -> Task:
    """Each episode has a name, and arrays of its own. One with no steps is left out, and a note says so."""
    empty = []

    def read_each() -> Iterable[Task]:
        for episode, arrays in episodes:
            if has_no_steps(arrays):
                empty.append(episode)
            else:
                yield task_of_arrays(f"{name}: {episode}", arrays, naming, one_episode=True)

    with errors_of(name):
        task = join(name, read_each())
    return task.with_notes(f"Left out for having no steps: {listed(empty)}") if empty else task


def has_no_steps(episode: Arrays) -> bool:
    return any(ACTION.is_whole(name) and array.shape[:1] == (0,) for name, array in episode.items())


def assemble(
    name: str,
    choice: Choice,
    arrays: Mapping[str, np.ndarray],
    marks: Mapping[str, np.ndarray],
    one_episode: bool = False,
    cameras: Mapping[str, ClipOf] | None = None,
) -> Task:
    """`arrays` has the chosen entries, and `marks` has those that are a `Mark`."""
    observations = _matrix(choice.observations, arrays, keep_integers=False)
    actions = _matrix(choice.actions, arrays, keep_integers=True)
    steps = len(actions)
    marks = {key: values for key, values in marks.items() if not is_measurement(key, values)}
    notes: tuple[str, ...] = ()
    order = episode_order(marks, steps) if len(observations) == steps else None
    file_rows = np.arange(len(observations)) if order is None else order
    if order is not None:
        observations, actions = observations[order], actions[order]
        marks = {key: values[order] if len(values) == steps else values for key, values in marks.items()}
        notes = ("The episodes' rows were interleaved or out of order, and were put in order",)
    ends = np.array([steps]) if one_episode else episode_ends(marks, steps, len(observations))
    if ends is not None and len(observations) == steps + len(ends):
        final_rows = ends + np.arange(len(ends))
        finals = observations[final_rows]
        observations, file_rows = np.delete(observations, final_rows, axis=0), np.delete(file_rows, final_rows)
    elif len(observations) == steps:
        ends = np.array([steps]) if ends is None else ends
        finals = np.full((len(ends), observations.shape[1]), np.nan, np.float32)
    else:
        hint = "; for a final observation after each episode, add episode_ends" if ends is None else ""
        raise ValueError(f"it has {len(observations)} observations and {steps} actions{hint}")
    step_marks, rate = read_steps(marks, ends)
    used = [key for key, values in marks.items() if _is_used_up(mark_of(key), values)]
    return Task(
        name=name,
        observations=observations,
        actions=actions,
        steps=step_marks,
        episode_ends=ends,
        final_observations=finals,
        validation=np.zeros(len(ends), bool),
        columns=_columns(choice),
        naming=choice.naming,
        left_out={key: reason for key, reason in choice.left_out.items() if key not in used},
        notes=notes,
        rate=rate,
        cameras={
            key: Frames.of([*map(clip_of, np.split(file_rows, ends[:-1]))]) for key, clip_of in (cameras or {}).items()
        },
    )


def _is_used_up(mark: Mark | None, values: np.ndarray) -> bool:
    """Whether a column need not be listed among those that are left out."""
    return are_flags(values) if mark and mark.is_judgement else mark is not Mark.COUNTER


def _columns(choice: Choice) -> Columns:
    input_arrays = tuple(
        part.entry.key if part.index is None and part.entry.shape else ""
        for part in choice.observations
        for _ in part.indices
    )
    return Columns(column_names(choice.observations), column_names(choice.actions), input_arrays)


def _without_copies(arrays: Arrays) -> Arrays:
    """Some files hold one array under two names, such as obs and observations."""
    copies = set()
    for side in (OBSERVATION, ACTION):
        names = [name for name, array in arrays.items() if side.is_whole(name) and not array.obstacle]
        for name in names[1:]:
            both = _load(arrays, [names[0], name])
            if np.array_equal(both[names[0]], both[name]):
                copies.add(name)
    return {name: array for name, array in arrays.items() if name not in copies}


def _entries(arrays: Arrays, leading_axes: int) -> list[Entry]:
    entries = []
    for name, array in arrays.items():
        obstacle = array.obstacle
        if not obstacle and array.dtype.kind not in "biuf":
            obstacle = f"holds {array.dtype.name}, and no numbers"
        elif not obstacle and len(array.shape) < leading_axes:
            obstacle = "has no value for each step"
        entries.append(Entry(name, array.shape[leading_axes:], obstacle=obstacle))
    return entries


def _mark_names(arrays: Arrays, choice: Choice, leading_axes: int, one_episode: bool = False) -> list[str]:
    """A mark has one number for each step or episode, unlike a camera that is called frame."""
    names = []
    for name in choice.left_out:
        mark, array = mark_of(name), arrays[name]
        if mark is None or (one_episode and not mark.is_within_episodes):
            continue
        if array.obstacle and mark not in (Mark.ID, Mark.COUNTER):
            raise ValueError(f"its {name} {array.obstacle}")
        if not array.obstacle and (array.shape or mark.is_judgement) and math.prod(array.shape[leading_axes:]) == 1:
            names.append(name)
    return names


def _load(arrays: Arrays, names: Sequence[str], least_itemsize: int = 4) -> dict[str, np.ndarray]:
    check_size(sum(math.prod(arrays[name].shape) * max(least_itemsize, arrays[name].dtype.itemsize) for name in names))
    return {name: arrays[name].load() for name in names}


def _matrix(parts: Sequence[Part], arrays: Mapping[str, np.ndarray], keep_integers: bool) -> np.ndarray:
    """The parts side by side, in float32."""
    first = parts[0].entry.name
    steps = len(arrays[first])
    if not steps:
        raise ValueError(f"it is empty: its {first} has no steps")
    are_integers = keep_integers and all(arrays[part.entry.name].dtype.kind in "biu" for part in parts)
    blocks = [_block(part, arrays[part.entry.name], np.int64 if are_integers else np.float32) for part in parts]
    for part, block in zip(parts, blocks, strict=True):
        if len(block) != steps:
            raise ValueError(f"its {part.entry.name} has {len(block)} steps, and its {first} has {steps}")
    return np.hstack(blocks) if len(blocks) > 1 else np.ascontiguousarray(blocks[0])


def _block(part: Part, array: np.ndarray, dtype: type) -> np.ndarray:
    """As (steps, width). It is no copy if the array is of that type already."""
    values = array.reshape(len(array), part.entry.width)
    with np.errstate(over="ignore"):
        block: np.ndarray = np.asarray(values if part.index is None else values[:, [part.index]], dtype)
    if not np.isfinite(block).all():
        step = np.isfinite(block).all(axis=1).argmin()
        raise ValueError(
            f"its {part.entry.name} holds NaN, infinity or a number too large for float32, first in step {step}"
        )
    return block


def _with_stored_final_observations(task: Task, choice: Choice, arrays: Arrays) -> Task:
    """From arrays such as next_obs, with a row for each step, or final_observations, with one for each episode."""
    last_steps = task.episode_ends - 1
    layouts = ("next_", len(task), last_steps), ("final_", task.episode_count, slice(None))
    for prefix, length, rows in layouts:
        twins = {part.entry: arrays.get(prefix + part.entry.name) for part in choice.observations}
        if any(twin is None or twin.obstacle or twin.shape != (length, *entry.shape) for entry, twin in twins.items()):
            continue
        loaded = _load(arrays, [prefix + entry.name for entry in twins])
        finals = {name.removeprefix(prefix): values[rows] for name, values in loaded.items()}
        if all(values.dtype.kind in "biuf" and np.isfinite(values).all() for values in finals.values()):
            left_out = {name: reason for name, reason in task.left_out.items() if name not in loaded}
            return replace(task, final_observations=_matrix(choice.observations, finals, False), left_out=left_out)
    return task


def _has_an_axis_of_episodes(arrays: Arrays, naming: Naming) -> bool:
    """Whether the actions are (episodes, steps, width), or (episodes, steps) beside observations that are."""
    wanted = set(map(plain, naming.action_columns))
    actions = next((array for name, array in arrays.items() if ACTION.is_whole(name) or plain(name) in wanted), None)
    if actions is None or len(actions.shape) not in (2, 3):
        return False
    episodes, steps = actions.shape[:2]
    if len(actions.shape) == 2 and steps <= (1 if actions.dtype.kind in "iu" else _LONGEST_FRAME_STACK):
        return False
    wanted = set(map(plain, naming.observation_keys))
    return any(
        len(array.shape) == 3 and array.shape[:2] in ((episodes, steps), (episodes, steps + 1))
        for name, array in arrays.items()
        if plain(name) in wanted or re.match("|".join(OBSERVATION.prefixes), plain(name))
    )


def _task_of_rows_of_episodes(name: str, arrays: Arrays, naming: Naming) -> Task:
    """Shorter episodes are padded to the longest, which lengths, a mask, or steps of only zeros or NaN show."""
    choice = choose(_entries(arrays, leading_axes=2), naming)
    loaded = _load(arrays, [entry.name for entry in choice.entries])
    episodes, longest = loaded[choice.actions[0].entry.name].shape[:2]
    if any(array.shape[:2] not in ((episodes, longest), (episodes, longest + 1)) for array in loaded.values()):
        shapes = listed(f"{key} {array.shape}" for key, array in loaded.items())
        raise ValueError(f"its arrays differ in their numbers of episodes or steps: {shapes}")
    masks = [key for key in choice.left_out if re.fullmatch("masks?|valid", plain(key))]
    marks = _load(arrays, _mark_names(arrays, choice, leading_axes=2) + masks)
    lengths = _unpadded_lengths(loaded, marks, episodes, longest)
    flags = [values for key, values in marks.items() if mark_of(key) is Mark.END_FLAG]

    def real_steps(array: np.ndarray) -> np.ndarray:
        final_rows = array.shape[1] - longest
        return array[np.arange(array.shape[1]) < lengths[:, None] + final_rows]

    if all(array.shape[1] == longest for array in loaded.values()):
        # A row may hold several episodes, as when an environment resets itself.
        is_last = np.arange(longest) == lengths[:, None] - 1
        flagged = np.any([is_last, *(each.reshape(is_last.shape) for each in flags if each.size == is_last.size)], 0)
        flagged[:, :-1] &= ~flagged[:, 1:]
        boundaries = {"done": real_steps(flagged | is_last)}
    else:
        boundaries = {"episode_lengths": lengths}
    for key, values in marks.items():
        if (mark := mark_of(key)) and mark.is_within_episodes and values.size in (episodes, episodes * longest):
            boundaries[key] = real_steps(np.broadcast_to(values.reshape(episodes, -1), (episodes, longest)))
    cameras = {}
    for camera in choice.cameras:
        images = _load(arrays, [camera.name], 1)[camera.name]
        if images.shape[:2] != (expected := loaded[choice.observations[0].entry.name].shape[:2]):
            raise ValueError(
                f"its {camera.name} has {images.shape[:2]} episodes and steps, and its observations {expected}"
            )
        cameras[camera.key] = partial(Clip, _in_memory_video(name, camera, real_steps(images)))
    task = assemble(
        name, choice, {key: real_steps(array) for key, array in loaded.items()}, boundaries, cameras=cameras
    )
    task = replace(task, left_out={key: reason for key, reason in task.left_out.items() if key not in marks})
    note = "The arrays' axes were read as (episodes, steps, numbers)"
    padding = episodes * longest - int(lengths.sum())
    return task.with_notes(f"{note}, less {counted(padding, 'step')} of padding" if padding else note)


def _unpadded_lengths(
    loaded: Mapping[str, np.ndarray], marks: Mapping[str, np.ndarray], episodes: int, longest: int
) -> np.ndarray:
    for name, values in marks.items():
        if mark_of(name) is Mark.LENGTHS:
            if values.shape != (episodes,) or not np.isin(values, np.arange(1, longest + 1)).all():
                raise ValueError(
                    f"its {name} must be a whole number from 1 to {longest} for each of {episodes} episodes"
                )
            return values.astype(np.int64)
    for name, values in marks.items():
        if mark_of(name) is None and values.size == episodes * longest:
            is_real = values.reshape(episodes, longest).astype(bool)
            if is_real[:, 0].all() and not (is_real[:, 1:] & ~is_real[:, :-1]).any():
                return is_real.sum(axis=1)
    is_blank = np.ones((episodes, longest), bool)
    for array in loaded.values():
        values = array[:, -longest:].reshape(episodes, longest, -1)  # with final observations, those that follow
        is_blank &= ((values == 0) | np.isnan(values)).all(axis=2)
    return longest - is_blank[:, ::-1].argmin(axis=1)
