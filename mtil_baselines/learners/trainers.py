"""From demonstrations and a seed to a trained network, by either trainer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtil_baselines import extras
from mtil_baselines.learners.fit import (
    Examples,
    Fit,
    examples_of_tasks,
    initial_network,
    pooled_examples,
    saturation_bounds,
)
from mtil_baselines.learners.heads import solved_head
from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.scaling import Scaling, scaled_for, varies
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.spec.seeds import stream_seed

TRAINERS = ("compiled", "imitation")
_ROUNDING_SWAY = 1e-4  # of an action's size: a head with smaller weights has fitted only rounding errors


def check_trainer(name: str) -> None:
    if name not in TRAINERS:
        raise ValueError(f"trainer must be one of {TRAINERS}, got {name!r}")
    if name == "imitation":
        extras.require("imitation", "imitation's trainer")


def _train(trainer: str, fit: Fit) -> Network:
    # Imported late: numba and torch each take seconds.
    if trainer == "imitation":
        from mtil_baselines.learners.imitation.bc import train
    else:
        from mtil_baselines.learners.compiled.train import train
    return train(fit)


def _finetune(trainer: str, fit: Fit, data: Examples) -> Network:
    """On standardised data. An action that is constant there has no deviation to tell its unit.

    It is scaled by how far the network can move it. If the network gives that constant already, it stays so.
    """
    scaling, start = Scaling.of(data), fit.start
    is_locked = np.zeros(start.head_b.shape[1], bool)
    if not data.discrete:
        sway = np.linalg.norm(start.head_w, axis=1).max(axis=0)
        is_constant = ~varies(data.actions)
        is_locked = is_constant & (sway <= _ROUNDING_SWAY * np.abs(scaling.action_mean))
        scaling = replace(scaling, action_scale=np.where(is_constant & ~is_locked, sway, scaling.action_scale))
    network = scaling.raw_network(_train(trainer, scaling.standard_fit(fit)))
    head_w, head_b = (
        np.where(is_locked, start.head_w, network.head_w),
        np.where(is_locked, start.head_b, network.head_b),
    )
    return replace(network, head_w=head_w, head_b=head_b)


def fit_network(
    data: Sequence[Demonstrations],
    updates: int,
    seed: int,
    trainer: str,
    learner: Learner,
    head_l2: float = 0.0,
    frozen_encoder: Network | None = None,
    start: Network | None = None,
    pool: bool = False,
) -> Network:
    """Fit a fresh network, fresh heads on `frozen_encoder`, or all of `start`. Unless `pool`, each task has a head."""
    separate = examples_of_tasks(data)
    pooled = pooled_examples(separate)
    tasks = [pooled] if pool else separate
    observation_space, action_space = data[0].observation_space, data[0].action_space

    frozen = frozen_encoder is not None
    given = frozen_encoder or start
    hidden = len(given.b1) if given else learner.hidden
    rng = np.random.default_rng(stream_seed("initialisation", seed, frozen))
    fresh = initial_network(rng, observation_space, action_space, len(tasks), hidden)
    if learner.standardize:
        fresh = scaled_for(fresh, pooled, observation_space)
    is_finetuning = start is not None and not frozen
    start = frozen_encoder.with_heads(fresh) if frozen_encoder else start or fresh
    if start.w1.shape != fresh.w1.shape:
        raise ValueError(f"the encoder takes {len(start.w1)} inputs, the task has {len(fresh.w1)}")
    if start.head_w.shape != fresh.head_w.shape:
        raise ValueError(f"the network has heads of shape {start.head_w.shape}, the tasks need {fresh.head_w.shape}")

    if frozen and learner.head_ridge is not None:
        mean = 0 if pooled.discrete else pooled.actions.mean(axis=0)
        constant = replace(start, head_w=0 * start.head_w, head_b=0 * start.head_b + mean)
        network = solved_head(constant, data[0], learner, learner.head_ridge)
    else:
        bounds, batch_seed = saturation_bounds(action_space, learner), stream_seed("batches", seed, frozen)
        fit = Fit(tasks, action_space, start, updates, batch_seed, head_l2, frozen, learner, bounds)
        if learner.standardize and is_finetuning:
            network = _finetune(trainer, fit, pooled)
        elif learner.standardize:
            scaling = Scaling.of(pooled)
            network = scaling.raw_network(_train(trainer, scaling.standard_fit(fit)))
        else:
            network = _train(trainer, fit)
    if not all(np.isfinite(array).all() for array in network.arrays().values()):
        raise RuntimeError("the loss became NaN: try smaller steps, or a learner that standardises, like mtbc-tuned's")
    return frozen_encoder.with_heads(network) if frozen_encoder else network
