"""From demonstrations and a seed to a trained network, by either trainer."""

from collections.abc import Sequence

import numpy as np

from mtil_baselines import extras
from mtil_baselines.learners.fit import Fit, Trainer, checked_task, initial_network
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network
from mtil_envs.spec.seeds import stream_seed

TRAINERS = ("compiled", "imitation")


def check_trainer(name: str) -> None:
    if name not in TRAINERS:
        raise ValueError(f"trainer must be one of {TRAINERS}, got {name!r}")
    if name == "imitation":
        extras.require("imitation", "imitation's trainer")


def _trainer(name: str) -> Trainer:
    # Loaded late: numba and torch each take seconds.
    if name == "imitation":
        from mtil_baselines.learners import imitation_bc

        return imitation_bc.train
    from mtil_baselines.learners import compiled

    return compiled.train


def fit_network(
    data: Sequence[Demonstrations],
    updates: int,
    seed: int,
    trainer: str,
    head_l2: float = 0.0,
    frozen_encoder: Network | None = None,
    start: Network | None = None,
) -> Network:
    """Fit a head per task: fresh ones on a fresh or a frozen encoder, or else all of the network `start`."""
    if not data:
        raise ValueError("there are no tasks to learn from")
    observation_space, action_space = data[0].observation_space, data[0].action_space
    if any(task.action_space != action_space for task in data):
        raise ValueError("all tasks must have the same action space")
    tasks = [checked_task(task.observations, task.actions, observation_space, action_space) for task in data]

    frozen = frozen_encoder is not None
    rng = np.random.default_rng(stream_seed("initialisation", seed, frozen))
    fresh = initial_network(rng, observation_space, action_space, len(tasks))
    start = frozen_encoder.with_heads(fresh) if frozen_encoder else start or fresh
    if start.w1.shape != fresh.w1.shape:
        raise ValueError(f"the encoder takes {len(start.w1)} inputs, the task has {len(fresh.w1)}")
    if start.head_w.shape != fresh.head_w.shape:
        raise ValueError(f"the network has heads of shape {start.head_w.shape}, the tasks need {fresh.head_w.shape}")
    fit = Fit(tasks, action_space, start, updates, stream_seed("batches", seed, frozen), head_l2, frozen)
    return _trainer(trainer)(fit)
