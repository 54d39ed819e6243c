"""Whether a policy has learnt anything: its error beside that of always taking the mean action."""

from dataclasses import dataclass, replace

import numpy as np

from mtil_baselines.learners.scaling import mean_and_scale
from mtil_envs.data.demos import Demonstrations

_FOLDS, _LONGEST_STRETCH = 5, 20


@dataclass(frozen=True)
class Errors:
    """The share of wrong discrete actions, or else the mean squared error in the actions' deviations."""

    policy: float
    mean_action: float  # of discrete actions, the commonest

    @property
    def learnt_nothing(self) -> bool:
        return self.policy >= self.mean_action > 0

    def __str__(self) -> str:
        return f"{self.policy:.3g}, against {self.mean_action:.3g} for the mean action"


def errors(taken: np.ndarray, actions: np.ndarray, seen: np.ndarray) -> Errors:
    """Of the actions `taken` in place of `actions`, by a policy that was fitted to those in `seen`."""
    if actions.ndim == 1:
        return Errors(float((taken != actions).mean()), float((np.bincount(seen).argmax() != actions).mean()))
    mean, scale = mean_and_scale(seen.astype(float))
    return Errors(*(float(np.square((guess - actions) / scale).mean()) for guess in (taken, mean)))


def split(data: Demonstrations) -> tuple[Demonstrations, Demonstrations] | None:
    """The steps to fit and the fifth to hold out, in stretches since a step is nearly a copy of its neighbours."""
    if len(data) < _FOLDS:
        return None
    stretch = int(np.clip(len(data) // _FOLDS**2, 1, _LONGEST_STRETCH))
    held = np.arange(len(data)) // stretch % _FOLDS == _FOLDS - 1

    def part(rows: np.ndarray) -> Demonstrations:
        steps = {"observations": data.observations[rows], "actions": data.actions[rows]}
        return replace(data, **steps, episode_ends=np.array([rows.sum()]), final_observations=data.observations[-1:])

    return part(~held), part(held)
