"""What a trainer is asked to do. BC, pretraining and transfer are all this one fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from mtil_baselines.learners.learner import PAPER_LEARNER, Learner
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import HIDDEN, Network
from mtil_envs.spec.actions import ActionSpace, check_actions


@dataclass(frozen=True, eq=False)
class Examples:
    """One task's observations and actions, without episodes. Discrete actions count from 0."""

    observations: np.ndarray
    actions: np.ndarray

    @property
    def discrete(self) -> bool:
        return self.actions.ndim == 1


def checked_examples(
    observations: ArrayLike, actions: ArrayLike, observation_space: spaces.Box, action_space: ActionSpace
) -> Examples:
    inputs = np.array(observations, np.float32)
    if inputs.size == 0:
        raise ValueError("a task has no demonstrations")
    if inputs.ndim != 2 or inputs.shape[1:] != observation_space.shape:
        raise ValueError(f"expected flat observations of shape {observation_space.shape}, got {inputs.shape[1:]}")
    if not np.isfinite(inputs).all():
        raise ValueError("observations must be finite, got NaN or infinity")
    targets = check_actions(actions, action_space, (len(inputs),))
    if isinstance(action_space, spaces.Discrete):
        return Examples(inputs, targets - action_space.start)
    return Examples(inputs, targets.astype(np.float32))


def examples_of(task: Demonstrations) -> Examples:
    return checked_examples(task.observations, task.actions, task.observation_space, task.action_space)


def examples_of_tasks(tasks: Sequence[Demonstrations]) -> list[Examples]:
    """The examples of each task. All must fit the first task's spaces."""
    if not tasks:
        raise ValueError("there are no tasks to learn from")
    observation_space, action_space = tasks[0].observation_space, tasks[0].action_space
    if any(task.action_space != action_space for task in tasks):
        raise ValueError("all tasks must have the same action space")
    return [checked_examples(task.observations, task.actions, observation_space, action_space) for task in tasks]


def pooled_examples(tasks: Sequence[Examples]) -> Examples:
    return Examples(np.concatenate([t.observations for t in tasks]), np.concatenate([t.actions for t in tasks]))


@dataclass(frozen=True, eq=False)
class Fit:
    """Adam on: mean over tasks of (loss of the task's head on a batch + head_l2 x the head's squared parameters).

    The loss is the cross-entropy for discrete actions, and else the mean squared error over samples and dimensions.
    """

    tasks: Sequence[Examples]
    action_space: ActionSpace
    start: Network  # with one head per task
    updates: int
    batch_seed: int
    head_l2: float = 0.0
    freeze_encoder: bool = False
    learner: Learner = PAPER_LEARNER  # for its step sizes and weight decay
    bounds: np.ndarray | None = None  # see `saturation_bounds`

    @property
    def batch_size(self) -> int:
        return self.learner.task_batch(len(self.tasks))


def saturation_bounds(space: ActionSpace, learner: Learner) -> np.ndarray | None:
    """The lower and upper bounds of the actions, if the learner saturates at them. See `Learner.saturate`."""
    return np.stack([space.low, space.high]) if learner.saturate and isinstance(space, spaces.Box) else None


def draw_batches(rng: np.random.Generator, tasks: Sequence[Examples], updates: int, batch_size: int) -> np.ndarray:
    """Rows of each task, with replacement, as (updates, tasks, batch). Drawing in pieces gives the same rows."""
    sizes = np.array([len(task.observations) for task in tasks])
    return (rng.random((updates, len(tasks), batch_size)) * sizes[:, None]).astype(np.int32)


def initial_network(
    rng: np.random.Generator, observation_space: spaces.Box, action_space: ActionSpace, heads: int, hidden: int = HIDDEN
) -> Network:
    """Every weight and bias uniform within 1 / sqrt(inputs), as in torch's linear layers."""
    outputs = int(action_space.n) if isinstance(action_space, spaces.Discrete) else action_space.shape[0]

    def layer(inputs: int, width: int, *stack: int) -> list[np.ndarray]:
        shapes = (*stack, inputs, width), (*stack, width)
        return [(rng.uniform(-1, 1, shape) / np.sqrt(inputs)).astype(np.float32) for shape in shapes]

    return Network(*layer(observation_space.shape[0], hidden), *layer(hidden, hidden), *layer(hidden, outputs, heads))
