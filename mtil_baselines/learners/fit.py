"""What a trainer is asked to do. BC, pretraining and transfer are all this one fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from mtil_baselines.learners.learner import PAPER_LEARNER, Learner
from mtil_envs.experts.network import HIDDEN, Network
from mtil_envs.spec.actions import ActionSpace, check_actions


@dataclass(frozen=True, eq=False)
class Task:
    """One task's examples, checked against the spaces. Discrete actions count from 0. Make it with `checked_task`."""

    observations: np.ndarray
    actions: np.ndarray


def checked_task(
    observations: ArrayLike, actions: ArrayLike, observation_space: spaces.Box, action_space: ActionSpace
) -> Task:
    inputs = np.array(observations, np.float32)
    if inputs.size == 0:
        raise ValueError("a task has no demonstrations")
    if inputs.ndim != 2 or inputs.shape[1:] != observation_space.shape:
        raise ValueError(f"expected flat observations of shape {observation_space.shape}, got {inputs.shape[1:]}")
    if not np.isfinite(inputs).all():
        raise ValueError("observations must be finite, got NaN or infinity")
    targets = check_actions(actions, action_space, (len(inputs),))
    return Task(
        inputs,
        targets - action_space.start if isinstance(action_space, spaces.Discrete) else targets.astype(np.float32),
    )


@dataclass(frozen=True, eq=False)
class Fit:
    """Adam on: mean over tasks of (loss of the task's head on a batch + head_l2 x the head's squared parameters).

    The loss is the cross-entropy for discrete actions, and else the mean squared error over samples and dimensions.
    """

    tasks: Sequence[Task]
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
    """The lower and the upper bounds, if an output past the one that its action lies on is no error."""
    return np.stack([space.low, space.high]) if learner.saturate and isinstance(space, spaces.Box) else None


Trainer = Callable[[Fit], Network]


def draw_batches(rng: np.random.Generator, tasks: Sequence[Task], updates: int, batch_size: int) -> np.ndarray:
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
