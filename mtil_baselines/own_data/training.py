"""Runs any method on tasks: ours, or a lab's own."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from mtil_baselines.benchmark.method import Method, configuration, needs_sources
from mtil_baselines.learners.checkpoints import checkpoint, resuming
from mtil_baselines.methods.baseline import Baseline
from mtil_baselines.methods.on_keypoints import OnKeypoints
from mtil_baselines.own_data import arms
from mtil_baselines.own_data.cleaning.positions import is_an_arm
from mtil_baselines.own_data.extent import Extent
from mtil_baselines.own_data.settings import is_baseline
from mtil_baselines.own_data.task import Task
from mtil_baselines.own_data.units import find_rescaling, rescaled
from mtil_baselines.runner.identity import engine_checksum
from mtil_baselines.runner.seeding import seeded
from mtil_envs.data.demos import MAX_IMAGE_BYTES, Demonstrations
from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.function_policy import FunctionPolicy, as_policy
from mtil_envs.policies.transforms import Directions, Transform
from mtil_envs.spec.actions import counting_from_zero
from mtil_envs.spec.observations import STATE, images_of, map_arrays


@dataclass(frozen=True, eq=False)
class Pretrained:
    """A method as it is after pretraining, and the prior that it returned.

    A lab's method gets the steps as they were recorded. A baseline gets those of `units.py` and `arms.py`.

    Attributes:
        extent: That of the sources, unless the method has no use for them.
        directions: The further inputs that the prior takes, if it is of an arm.
    """

    method: Method
    prior: Any
    extent: Extent | None = None
    directions: Directions | None = None

    def adapt(self, target: Task, seed: int) -> BasePolicy:
        """A policy with the target's names, units and rate, and as yet no limits."""
        method, prior = _own_copy(self.method, self.prior)
        seen, transforms = self.as_seen(target)
        with seeded(seed), _resuming(method, [seen], seed, bool(seen.cameras)):
            policy: Any = method.adapt(prior, _lessons(method, seen, np.random.default_rng(seed)), seed)
        policy = as_policy(policy, seen.action_space, target.observations.shape[1])
        if policy.transforms:
            raise ValueError("adapt must return a policy without limits or transforms, which it is then given")
        columns = target.columns
        if isinstance(target.action_space, spaces.Discrete) and len(columns.outputs) > 1:  # it was one-hot
            columns = replace(columns, outputs=("action",))
        if policy.image_encoder or isinstance(policy, FunctionPolicy):
            policy = replace(policy, cameras={name: frames.shape[1:] for name, frames in target.cameras.items()})
        named: BasePolicy = replace(
            policy, action_space=seen.action_space, rate=target.rate, transforms=transforms, **vars(columns)
        )
        return named

    def as_seen(self, task: Task) -> tuple[Task, tuple[Transform, ...]]:
        """The task as the method's model sees it, and the transforms that lead there."""
        transforms: list[Transform] = []
        if self.extent and is_baseline(self.method) and (rescaling := find_rescaling(self.extent, task)):
            task = rescaled(task, rescaling)
            transforms.append(rescaling)
        if directions := self.directions if self.extent else _directions_for(self.method, [task]):
            task = arms.with_directions(task, directions)
            transforms.append(directions)
        if is_baseline(self.method) and is_an_arm(task):
            transforms.append(arms.smoothing_for(task))
        return task, tuple(transforms)


def pretrain(method: Method, sources: Sequence[Task], seed: int, resumes: bool = False) -> Pretrained:
    """With cameras, or if it `resumes`, a baseline's finished stages are kept in the cache."""
    method, _ = _own_copy(suited_to(method, sources), None)
    if not needs_sources(method):
        with seeded(seed):
            return Pretrained(method, method.pretrain([], seed))
    directions, rng = _directions_for(method, sources), np.random.default_rng(seed)
    seen = (arms.with_directions(task, directions) if directions else task for task in sources)
    ours: Any = method

    def prior() -> Any:
        return method.pretrain([_lessons(method, task, rng) for task in seen], seed)

    with seeded(seed), _resuming(method, sources, seed, resumes or bool(sources[0].cameras)) as is_resuming:
        if not is_resuming:
            return Pretrained(method, prior(), Extent.of(sources), directions)
        arrays = checkpoint(("prior", configuration(method)), lambda: ours.prior_arrays(prior()))
        return Pretrained(method, ours.read_prior(arrays), Extent.of(sources), directions)


@contextmanager
def _resuming(method: Method, tasks: Sequence[Task], seed: int, is_wanted: bool) -> Iterator[bool]:
    """What a lab's code reads is not recorded here, so it always runs anew."""
    is_resuming = is_wanted and is_baseline(method)
    with resuming((engine_checksum(), [task.checksum() for task in tasks], seed) if is_resuming else None):
        yield is_resuming


def suited_to(method: Method, sources: Sequence[Task]) -> Method:
    """The method with the settings that an arm needs, if the sources are of one."""
    if isinstance(method, Baseline) and is_baseline(method) and is_an_arm(sources[0]):
        return method.for_an_arm()
    return method


def _directions_for(method: Method, tasks: Sequence[Task]) -> Directions | None:
    return arms.find_directions(tasks) if is_baseline(method) and is_an_arm(tasks[0]) else None


def _lessons(method: Method, task: Task, rng: np.random.Generator) -> Demonstrations:
    """If the method may read final observations, an episode without one ends a step earlier, where one is known."""
    if is_baseline(method) and is_an_arm(task):
        task = arms.with_noisy_copies(arms.with_leading_commands(task), rng)
    if is_baseline(method) and not getattr(method, "reads_final_observations", True):
        return as_demonstrations(task)
    data = as_demonstrations(_with_true_final_observations(_in_stretches(task)))
    return _with_images_in_memory(data) if task.cameras and not isinstance(method, OnKeypoints) else data


def _with_images_in_memory(data: Demonstrations) -> Demonstrations:
    size = sum(math.prod(frames.shape) for frames in images_of(data.observations).values())
    if size > MAX_IMAGE_BYTES:
        raise ValueError(
            f"a task's images would take {size / 2**30:,.1f} GiB of memory, and the limit is {MAX_IMAGE_BYTES >> 30}. "
            "Take fewer cameras, or put a method for states in with_cameras, which reads them bit by bit"
        )
    observations, finals = (map_arrays(np.asarray, each) for each in (data.observations, data.final_observations))
    return replace(data, observations=observations, final_observations=finals)


def _own_copy(method: Method, prior: Any) -> tuple[Method, Any]:
    """A lab's method may train its prior, or itself, in place. No later call must see that."""
    if is_baseline(method):
        return method, prior
    try:
        return copy.deepcopy((method, prior))
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"each call needs its own copy of the method and its prior: {error}") from error


def _in_stretches(task: Task) -> Task:
    return task.cut_at(np.flatnonzero(task.steps["is_after_gap"]))


def as_demonstrations(task: Task) -> Demonstrations:
    """A gap ends an episode, and discrete actions count from 0. A final observation that is not known is NaN."""
    task = _in_stretches(task)
    space: Any = spaces.Box(-np.inf, np.inf, task.observations.shape[1:], np.float32)
    observations, finals = task.observations, task.final_observations
    if task.cameras:
        observations = {STATE: observations, **task.cameras}
        finals = {STATE: finals} | {
            name: each[task.episode_ends - 1].following() for name, each in task.cameras.items()
        }
        of_cameras = {name: spaces.Box(0, 255, each.shape[1:], np.uint8) for name, each in task.cameras.items()}
        space = spaces.Dict({STATE: space, **of_cameras})
    arrays = observations, task.actions, task.episode_ends, finals
    instruction = next(iter(task.instructions.values())) if len(task.instructions) == 1 else None
    return Demonstrations(
        *arrays, space, counting_from_zero(task.action_space), rate=task.rate, instruction=instruction
    )


def _with_true_final_observations(task: Task) -> Task:
    """Its arrays are copies."""
    is_dropped = np.zeros(len(task), bool)
    is_dropped[task.episode_ends - 1] = np.isnan(task.final_observations[:, 0])
    if is_dropped.all():
        raise ValueError(f"{task.name} has single steps and no next observations, which this method may need")
    return (
        task.without_steps(is_dropped, "is_after_pause")
        if is_dropped.any()
        else task.select(np.arange(task.episode_count))
    )
