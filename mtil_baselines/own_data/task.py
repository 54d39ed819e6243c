"""What every reader gives: one task's episodes, in named columns."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mtil_baselines.own_data.choice import ACTION, OBSERVATION, Side
from mtil_baselines.own_data.naming import HOW_TO_CHOOSE_CAMERAS, Naming, listed, plain
from mtil_baselines.own_data.step_marks import GAP
from mtil_envs import storage
from mtil_envs.data.demos import Demonstrations
from mtil_envs.data.frames import Frames
from mtil_envs.policies.named_inputs import short_name
from mtil_envs.policies.transforms import Angles
from mtil_envs.spec.actions import ActionSpace

VALIDATION_SPLITS = ("valid", "validation", "val", "test")  # the names under which files keep episodes from training


@dataclass(frozen=True)
class Columns:
    """The names of an observation's and an action's numbers, as a policy has them."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    input_arrays: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(Demonstrations):
    """Demonstrations, with what their file says of them.

    The actions are integers if the file has integers, and their space is None until it is known. A final observation
    is a row of NaN where the file does not say.

    Attributes:
        steps: A `STEP` for each.
        validation: For each episode, whether the file keeps it from training.
        naming: Finds the same columns in another file.
        left_out: The file's other columns or arrays, each with the reason.
        notes: What else the user should know about how it was read.
        instructions: The text of each number that its steps have as their task, if they have any.
        checksums: Of each episode as it was before cleaning. By these a prior knows those that it was trained on.
        angles: What cleaning did to the angles that wrap around, if there are any.
        positions: For each number of an action, the input that is its present position, or `NO_INPUT`.
        cameras: Each one's images, in the order of their names. They stand beside the states in `observations`.
    """

    name: str
    observation_space: None = None
    action_space: Any = None
    steps: np.ndarray
    validation: np.ndarray
    columns: Columns
    naming: Naming
    left_out: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    instructions: dict[int, str] = field(default_factory=dict)
    checksums: np.ndarray | None = None
    angles: Angles | None = None
    positions: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    cameras: dict[str, Frames] = field(default_factory=dict)

    _OF_STEPS = (*Demonstrations._OF_STEPS, "steps", "cameras")
    _OF_EPISODES = (*Demonstrations._OF_EPISODES, "validation", "checksums")

    @property
    def starts_a_stretch(self) -> np.ndarray:
        """For each step, whether it is the first of its episode, or follows a gap."""
        is_first: np.ndarray = self.steps["is_after_gap"].copy()
        is_first[self.episode_starts] = True
        return is_first

    @property
    def later_steps(self) -> np.ndarray:
        """The rows that were recorded right after the row before them."""
        return np.flatnonzero(~self.starts_a_stretch & ~self.steps["is_after_pause"])

    def stretches(self) -> list[slice]:
        """The rows of each part of an episode that has no gap."""
        starts = np.flatnonzero(self.starts_a_stretch).tolist()
        return list(map(slice, starts, [*starts[1:], len(self)]))

    def without_steps(self, is_cut: np.ndarray, mark: str = "is_after_gap") -> "Task":
        """Each step that follows a cut gets the mark. An episode of which nothing is left is dropped."""
        if not is_cut.any():
            return self
        rows = np.flatnonzero(~is_cut)
        episodes, lengths = np.unique(np.searchsorted(self.episode_ends, rows, "right"), return_counts=True)
        task = self._with_rows(rows, episodes, lengths.cumsum())
        task.steps[mark][1:] |= np.diff(rows) > 1
        task.steps["is_after_gap"][1:] |= np.diff(self.steps["is_after_gap"].cumsum()[rows]) > 0
        following = rows[task.episode_ends - 1] + 1
        is_cut_short = following < self.episode_ends[episodes]
        following = following[is_cut_short]
        is_after_gap = self.steps["is_after_gap"][following, None]
        task.final_observations[is_cut_short] = np.where(is_after_gap, np.nan, self.observations[following])
        return task

    def cut_at(self, rows: np.ndarray) -> "Task":
        """With a new episode from each of these rows on. What followed the step before a gap is not known."""
        ends = np.union1d(self.episode_ends, rows[rows > 0])
        if len(ends) == self.episode_count:
            return self
        episodes = np.searchsorted(self.episode_ends, ends)
        task = self._with_rows(np.arange(ends[-1]), episodes, ends)
        is_new = ends < self.episode_ends[episodes]
        is_after_gap = self.steps["is_after_gap"][ends[is_new], None]
        task.final_observations[is_new] = np.where(is_after_gap, np.nan, self.observations[ends[is_new]])
        return task

    def checksum(self) -> str:
        """Of all that it holds, and of its videos' content."""
        cameras: Any = {
            name: ([clip.checksum() for clip, _ in frames.by_clip()], frames.numbers, frames.steps)
            for name, frames in self.cameras.items()
        }
        return hashlib.sha256(pickle.dumps(replace(self, cameras=cameras))).hexdigest()

    def with_notes(self, *notes: str) -> "Task":
        return replace(self, notes=self.notes + notes)


class ReadError(ValueError):
    """Its message starts with the name of what was being read."""


@contextmanager
def errors_of(name: object) -> Iterator[None]:
    try:
        yield
    except ReadError:
        raise
    except ValueError as error:
        raise ReadError(f"{name}: {error}") from error
    except PermissionError as error:
        raise PermissionError(f"{error.filename or name}: you have no permission to read it") from error


def check_size(size: int) -> None:
    if size > storage.MAX_UNPACKED_BYTES:
        raise ValueError(f"it holds more than {storage.MAX_UNPACKED_BYTES >> 20} MiB of observations and actions")


def join(name: str, parts: Iterable[Task]) -> Task:
    """One task of several files' or groups' episodes."""
    tasks: list[Task] = []
    size = 0
    for part in parts:
        size += part.observations.nbytes + part.actions.nbytes
        check_size(size)
        tasks.append(part)
    if not tasks:
        raise ValueError("it is empty: it has no episodes")
    return end_to_end(name, align_all(tasks))


def end_to_end(name: str, tasks: Sequence[Task]) -> Task:
    """They have the same columns."""
    return replace(
        tasks[0],
        name=name,
        observations=np.concatenate([task.observations for task in tasks]),
        actions=np.concatenate([task.actions for task in tasks]),
        steps=np.concatenate([task.steps for task in tasks]),
        episode_ends=np.concatenate([task.episode_lengths for task in tasks]).cumsum(),
        final_observations=np.concatenate([task.final_observations for task in tasks]),
        validation=np.concatenate([task.validation for task in tasks]),
        left_out={entry: reason for task in tasks for entry, reason in task.left_out.items()},
        notes=tuple(dict.fromkeys(note for task in tasks for note in task.notes)),
        action_space=stated_action_space(tasks),
        rate=_common_rate(tasks),
        cameras={key: Frames.end_to_end([task.cameras[key] for task in tasks]) for key in tasks[0].cameras},
        instructions={},
        checksums=None,
    )


def _common_rate(parts: Sequence[Task]) -> float | None:
    timed = sorted((part.rate, part.name) for part in parts if part.rate)
    if not timed:
        return None
    (slowest, slow_name), (fastest, fast_name) = timed[0], timed[-1]
    if fastest > GAP * slowest:
        raise ValueError(
            f"{slow_name} has a rate of {slowest:.4g} Hz, and {fast_name} of {fastest:.4g} Hz: "
            "give those of each rate as a task of their own"
        )
    return timed[len(timed) // 2][0]


def stated_action_space(tasks: Sequence[Task]) -> ActionSpace | None:
    stating = [task for task in tasks if task.action_space is not None]
    for task in stating:
        if task.action_space != stating[0].action_space:
            raise ValueError(
                f"{task.name} acts in {task.action_space}, and {stating[0].name} in {stating[0].action_space}"
            )
    return stating[0].action_space if stating else None


def align_all(tasks: Sequence[Task]) -> list[Task]:
    """With the columns of the first task that names them."""
    seeing = next((task for task in tasks if _has_names(OBSERVATION, task.columns.inputs)), tasks[0])
    acting = next((task for task in tasks if _has_names(ACTION, task.columns.outputs)), tasks[0])
    columns = replace(seeing.columns, outputs=acting.columns.outputs)
    naming = Naming(seeing.naming.observation_keys, acting.naming.action_columns)
    for task in tasks:
        check_cameras(task, list(tasks[0].cameras), tasks[0].name)
    return [
        replace(
            align(task, columns, seeing.name),
            columns=columns,
            naming=naming,
            cameras=dict(zip(tasks[0].cameras, task.cameras.values(), strict=True)),
        )
        for task in tasks
    ]


def check_cameras(task: Task, cameras: Sequence[str], other: str) -> None:
    """It must have those of `other`, by the last parts of their names."""
    if [*map(short_name, task.cameras)] != [*map(short_name, cameras)]:
        raise ReadError(
            f"{task.name} and {other} have other cameras: the first has {listed(task.cameras)}, and the second "
            f"{listed(cameras)}. For those in common, {HOW_TO_CHOOSE_CAMERAS}"
        )


def align(task: Task, columns: Columns, other: str) -> Task:
    """With its numbers in the order of `columns`, which are those of `other`.

    Numbers are matched by name, or by position if one of the two has no names. The result has whatever names there are.
    """
    if task.columns == columns:
        return task
    inputs = _positions(OBSERVATION, task.columns.inputs, columns.inputs, task.name, other)
    outputs = _positions(ACTION, task.columns.outputs, columns.outputs, task.name, other)
    seeing = columns if _has_names(OBSERVATION, columns.inputs) else task.columns
    acting = columns if _has_names(ACTION, columns.outputs) else task.columns
    return replace(
        task,
        observations=np.ascontiguousarray(task.observations[:, inputs]),
        final_observations=task.final_observations[:, inputs],
        actions=np.ascontiguousarray(task.actions[:, outputs]),
        columns=replace(seeing, outputs=acting.outputs),
    )


def _has_names(side: Side, names: tuple[str, ...]) -> bool:
    return not all(side.is_whole(name.partition("[")[0]) for name in names)


def _positions(side: Side, own: tuple[str, ...], wanted: tuple[str, ...], name: str, other: str) -> list[int] | slice:
    if not (_has_names(side, own) and _has_names(side, wanted)):
        if wanted and len(own) != len(wanted):
            raise ReadError(f"{name} has {side.noun}s of {len(own)} numbers, and {other} of {len(wanted)}")
        return slice(None)
    position = {plain(column): index for index, column in enumerate(own)}
    wanted_names = set(map(plain, wanted))
    if position.keys() != wanted_names:
        own_alone = listed(column for column in own if plain(column) not in wanted_names)
        wanted_alone = listed(column for column in wanted if plain(column) not in position)
        raise ReadError(
            f"{name} and {other} name their {side.noun}s differently: the first has {own_alone} where the second has "
            f"{wanted_alone}. Rename them, or choose those in common with {side.how_to_choose}"
        )
    return [position[plain(column)] for column in wanted]
