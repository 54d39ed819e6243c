"""Whether a policy has learnt anything: its error, beside those of the mean action and of repeating the last one."""

import warnings
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.heads import row_blocks
from mtil_baselines.learners.scaling import mean_and_scale, varies
from mtil_baselines.learners.torch.fit import CPU
from mtil_baselines.learners.torch.keypoints import points_of
from mtil_baselines.own_data.holdout import Split
from mtil_baselines.own_data.reading import tell
from mtil_baselines.own_data.task import Task
from mtil_envs.policies.base_policy import BasePolicy
from mtil_envs.policies.policy import Policy
from mtil_envs.spec.observations import map_arrays


@dataclass(frozen=True)
class Errors:
    """Each is the share of wrong discrete actions, or else the mean squared error in the actions' deviations."""

    policy: float
    mean_action: float  # of discrete actions, the commonest
    last_action: float

    @property
    def learnt_nothing(self) -> bool:
        return self.policy >= self.mean_action > 0

    def __str__(self) -> str:
        return (
            f"{self.policy:.3g}, against {self.mean_action:.3g} for the mean action "
            f"and {self.last_action:.3g} for repeating the last action"
        )


def actions_taken(policy: BasePolicy, task: Task) -> np.ndarray:
    """At each of the task's steps. A policy may remember, so it is shown each episode in order."""
    if isinstance(policy, Policy) and not policy.transforms and not policy.cameras:
        blocks = row_blocks(len(task), policy.network)
        taken = np.concatenate([policy(task.observations[rows]) for rows in blocks])
    else:
        taken = np.empty_like(task.actions)
        lengths = task.episode_lengths
        seen = _seen_by(policy, task)
        policy.start_episodes(len(lengths))
        for step in range(lengths.max()):
            rows = task.episode_ends - lengths + np.minimum(step, lengths - 1)  # one that is over repeats its last step
            is_running = step < lengths
            taken[rows[is_running]] = policy.step(task.observations[rows], map_arrays(itemgetter(rows), seen))[
                is_running
            ]
    return taken - task.action_space.start if isinstance(task.action_space, spaces.Discrete) else taken


def _seen_by(policy: BasePolicy, task: Task) -> Any:
    """The keypoints of all steps, from the features in the cache. A lab's policy gets the images themselves."""
    if policy.image_encoder:
        return points_of(policy.image_encoder, list(task.cameras.values()), CPU)
    return {name: np.asarray(task.cameras[name]) for name in policy.cameras}


def errors(taken: np.ndarray, measured: Task, training: Task, whole: Task, median: bool = False) -> Errors:
    """Of the actions `taken` in place of those of `measured`.

    The mean action is that of `training`, and the deviations are those of the `whole` task. With `median`, the
    error of continuous actions is that of the median step, and not the mean over the steps.
    """
    actions = measured.actions
    if actions.ndim == 1:
        mean_action = np.bincount(training.actions).argmax()
    else:
        mean_action = training.actions.mean(axis=0, dtype=float)
        _, scale = mean_and_scale(whole.actions.astype(float))
        scale[~varies(whole.actions)] = np.inf  # the limits hold a locked axis, whatever the policy says
    last_actions = np.roll(actions, 1, axis=0)
    last_actions[measured.starts_a_stretch] = mean_action

    def error(guess: np.ndarray | np.integer) -> float:
        if actions.ndim == 1:
            return float((guess != actions).mean())
        step_errors = np.square((guess - actions.astype(float)) / scale).mean(axis=1)
        return float(np.median(step_errors) if median else step_errors.mean())

    return Errors(error(taken), error(mean_action), error(last_actions))


def tell_errors(policy: BasePolicy, split: Split) -> None:
    """Prints them, and warns if the policy is no better than the mean action. NaN is a RuntimeError."""
    found = errors(actions_taken(policy, split.measured), split.measured, split.training, split.whole)
    if not np.isfinite(found.policy):
        raise RuntimeError("the loss became NaN: try a tuned baseline, which does not depend on the data's units")
    kind = "Held-out error" if split.is_held_out else "Training error"
    line = f"{kind} of {split.training.name}, on {split.description}: {found}"
    tell(line)
    if found.learnt_nothing:
        warnings.warn(f"the policy is no better than the mean action. {line}", stacklevel=3)
