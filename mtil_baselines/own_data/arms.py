"""What a baseline is taught of an arm that is driven by positions, so that its policy is stable and keeps moving.

A recorded command lies next to the present position, so a clone learns to copy that position and add a little. In a
loop nothing then draws the arm back to the recorded motion, and wherever the copy's gain is above 1, it runs away.
Whitening makes that worse, since it magnifies the difference between two almost equal steps. Three things prevent it:

- Copies of the episodes have noise on the joints, and the same commands. So the commands lead back to the motion.
- The policy is given the joints' `Directions`, in place of earlier observations. Any velocities of the joints are
  drowned in noise, since a policy that repeats them follows its servo and not the motion.
- Where a command lies within a policy's own error of the present position, one a few steps later takes its place.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mtil_baselines.own_data.cleaning.positions import are_rates_or_commands, find_joint_velocities, is_smooth, reaches
from mtil_baselines.own_data.task import Task, end_to_end
from mtil_envs.policies.limits import NO_INPUT
from mtil_envs.policies.transforms import Directions, Smoothing

_BACKLASH = 0.05  # of a joint's reach
_FAR_FROM_A_START = 0.3  # likewise
_MOST_INERTIA, _FAST = 0.5, 0.08  # an arm that moves this share of its reach in a step is not smoothed
_NOISY_COPIES = 3
_JOINT_NOISE, _DIRECTION_NOISE = 0.1, 0.5  # in the noisiest copy; the first is a share of a joint's reach
_PROBES, _UNCOVERED = 200, 0.5  # noise that leads so far from every recorded pose, for its size, is needed in full
_VELOCITY_NOISE = 2.0  # in their own deviations, in every copy
_LEAST_LEAD = 2  # of a command over the joints, in the distance that the arm usually moves in a step
_MOST_OTHER_SPEED = 0.5  # of that distance, for any other input while a command is advanced
_LOOK_AHEAD = 4  # steps
# With cameras, a policy needs time to see how far off it is. Its images show the arm too, so it bears more noise.
_CAMERA_LOOK_AHEAD, _CAMERA_NOISE_FACTOR = 2, 2.0


def _joints_and_reaches(tasks: Sequence[Task]) -> tuple[np.ndarray, np.ndarray]:
    """Of the joints that move at all."""
    joints = np.unique(tasks[0].positions[tasks[0].positions != NO_INPUT])
    ranges = np.ptp(np.concatenate([task.observations[:, joints] for task in tasks]), axis=0).astype(float)
    return joints[ranges > 0], reaches(ranges[ranges > 0])


def find_directions(sources: Sequence[Task]) -> Directions:
    joints, their_reaches = _joints_and_reaches(sources)
    return Directions(joints, _BACKLASH * their_reaches)


def with_directions(task: Task, directions: Directions) -> Task:
    """With the inputs that the transform gives when a policy is shown each episode."""
    observations, finals = [], []
    for rows, final in zip(task.episodes(), task.final_observations, strict=True):
        points = np.full(len(directions.joints), np.nan)
        observations += [directions.appended(points, observation) for observation in task.observations[rows]]
        finals.append(directions.appended(points, final))
    return replace(task, observations=np.array(observations), final_observations=np.array(finals))


class _Motion(NamedTuple):
    """An arm's commands and joints at each step, in the joints' reaches, and the last row of each step's stretch."""

    commands: np.ndarray
    joints: np.ndarray
    last_rows: np.ndarray

    @classmethod
    def of(cls, task: Task) -> "_Motion":
        moving = np.flatnonzero((task.positions != NO_INPUT) & (np.ptp(task.actions, axis=0) > 0))
        their_reaches = reaches(np.ptp(task.actions[:, moving], axis=0)) if len(moving) else 1
        last_rows = np.concatenate([np.full(rows.stop - rows.start, rows.stop - 1) for rows in task.stretches()])
        joints = task.observations[:, task.positions[moving]]
        return cls(task.actions[:, moving] / their_reaches, joints / their_reaches, last_rows)

    def usual_speed(self) -> float:
        """That of the fastest joint, as a mean over the way and not over the time."""
        ahead = np.minimum(np.arange(len(self.commands)) + _LOOK_AHEAD, self.last_rows)
        speeds = np.abs(self.commands[ahead] - self.commands).max(axis=1, initial=0) / _LOOK_AHEAD
        return float(np.average(speeds, weights=speeds)) if speeds.any() else 0.0


def smoothing_for(task: Task) -> Smoothing:
    """Smoothed commands trail the model's. The faster the arm, the less they may be smoothed."""
    inertia = np.clip(1 - _Motion.of(task).usual_speed() / _FAST, 0, _MOST_INERTIA)
    return Smoothing(inertia * (task.positions != NO_INPUT))


def with_leading_commands(task: Task) -> Task:
    motion = _Motion.of(task)
    speed = motion.usual_speed()
    can_advance = _speeds_of_the_rest(task) < _MOST_OTHER_SPEED * speed
    rows = np.arange(len(task))
    for _ in range(_CAMERA_LOOK_AHEAD if task.cameras else _LOOK_AHEAD):
        is_too_near = np.abs(motion.commands[rows] - motion.joints).max(axis=1, initial=0) < _LEAST_LEAD * speed
        rows = np.minimum(rows + (is_too_near & can_advance[rows]), motion.last_rows)
    return replace(task, actions=task.actions[rows])


def _speeds_of_the_rest(task: Task) -> np.ndarray:
    """At each step, that of the fastest input which is not of the joints. The arm may be waiting for it."""
    observations = task.observations[:, : len(task.columns.inputs)]
    is_other = is_smooth(task, observations) & ~are_rates_or_commands(task.columns.inputs)
    is_other &= ~find_joint_velocities(task)[: len(is_other)]
    is_other[task.positions[task.positions != NO_INPUT]] = False
    others = observations[:, is_other]
    speeds = np.zeros(len(others))
    later = np.flatnonzero(~task.starts_a_stretch)
    speeds[later - 1] = (np.abs(others[later] - others[later - 1]) / np.ptp(others, axis=0)).max(axis=1, initial=0)
    return speeds


def _has_arrived(task: Task) -> np.ndarray:
    """Whether each step is in its episode's last rest, if that is far from every start. There, no direction matters."""
    joints = _Motion.of(task).joints
    has_arrived = np.zeros(len(joints), bool)
    for rows in task.episodes():
        end = joints[rows.stop - 1]
        if np.abs(joints[task.episode_starts] - end).max(axis=1, initial=0).min() > _FAR_FROM_A_START:
            is_near = np.abs(joints[rows] - end).max(axis=1) < _BACKLASH / 2
            has_arrived[rows] = np.logical_and.accumulate(is_near[::-1])[::-1]
    return has_arrived


def _share_of_the_noise(task: Task, joints: np.ndarray, their_reaches: np.ndarray, rng: np.random.Generator) -> float:
    """Noise blurs where the arm is beside a thing that it moves. So it is less if episodes cover all poses anyway."""
    if not task.cameras and not _speeds_of_the_rest(task).any():
        return 1.0
    poses = task.observations[:, joints] / their_reaches
    noise = _JOINT_NOISE * rng.standard_normal((_PROBES, len(joints)))
    gaps, _ = KDTree(poses).query(rng.choice(poses, _PROBES) + noise)
    most = _CAMERA_NOISE_FACTOR if task.cameras else 1.0
    return min(most, float(np.median(gaps / np.linalg.norm(noise, axis=1))) / _UNCOVERED)


def with_noisy_copies(task: Task, rng: np.random.Generator) -> Task:
    """The task may have the directions, as inputs past those that it names."""
    joints, their_reaches = _joints_and_reaches([task])
    deviations = np.zeros(task.observations.shape[1], np.float32)
    deviations[joints] = _JOINT_NOISE * their_reaches * _share_of_the_noise(task, joints, their_reaches, rng)
    deviations[len(task.columns.inputs) :] = _DIRECTION_NOISE
    velocities = np.flatnonzero(find_joint_velocities(task)[: len(task.columns.inputs)])
    velocity_deviations = _VELOCITY_NOISE * task.observations[:, velocities].std(axis=0)

    has_arrived = _has_arrived(task)

    def noisy(table: np.ndarray, share: float) -> np.ndarray:
        its_deviations = np.float32(share) * deviations
        its_deviations[velocities] = velocity_deviations
        return table + its_deviations * rng.standard_normal(table.shape, np.float32)

    def copy(share: float) -> Task:
        observations = noisy(task.observations, share)
        if share:
            directions = observations[:, len(task.columns.inputs) :]
            directions[has_arrived] = rng.uniform(-1, 1, directions[has_arrived].shape)
        return replace(task, observations=observations, final_observations=noisy(task.final_observations, share))

    return end_to_end(task.name, [copy(share) for share in np.linspace(0, 1, 1 + _NOISY_COPIES)])
