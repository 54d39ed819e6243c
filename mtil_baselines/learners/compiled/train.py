"""The default trainer: the same fit as imitation's BC, as a numba loop over BLAS."""

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  (the BLAS that numba calls: loaded now, so that its threads can be limited)
from gymnasium import spaces
from threadpoolctl import threadpool_limits

from mtil_baselines.learners.compiled.kernels import new_state, run_updates
from mtil_baselines.learners.fit import Fit, draw_batches
from mtil_envs.policies.network import Network

_SAMPLES_PER_CALL = 2**17  # Ctrl-C is noticed between calls, and a call's row numbers take little memory


def _views(flat: np.ndarray, like: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    pieces = np.split(flat, np.cumsum([array.size for array in like])[:-1])
    return tuple(piece.reshape(array.shape) for piece, array in zip(pieces, like, strict=True))


def train(fit: Fit) -> Network:
    start = list(fit.start.arrays().values())
    size = sum(array.size for array in start)
    state = new_state(size)
    state[0, :size] = np.concatenate([array.ravel() for array in start])
    weights, gradients = _views(state[0, :size], start), _views(state[1, :size], start)

    inputs = np.concatenate([task.observations for task in fit.tasks])
    if fit.freeze_encoder:
        inputs = fit.start.features(inputs)
    # Class numbers travel as floats too, so that one compilation serves both kinds of action.
    actions = np.concatenate([task.actions for task in fit.tasks]).astype(np.float32).reshape(len(inputs), -1)
    first_rows = np.cumsum([0] + [len(task.observations) for task in fit.tasks[:-1]], dtype=np.int32)[:, None]
    discrete = isinstance(fit.action_space, spaces.Discrete)
    bounds = np.zeros((0, 0), np.float32) if fit.bounds is None else fit.bounds.astype(np.float32)

    rng = np.random.default_rng(fit.batch_seed)
    updates_per_call = max(1, _SAMPLES_PER_CALL // (len(fit.tasks) * fit.batch_size))
    # Products this small lose time on more threads, and would round differently.
    with threadpool_limits(1, "blas"):
        for done in range(0, fit.updates, updates_per_call):
            steps = np.arange(done, min(done + updates_per_call, fit.updates))
            batches = draw_batches(rng, fit.tasks, len(steps), fit.batch_size) + first_rows
            step_sizes = fit.learner.step_sizes(steps, fit.updates)
            settings = discrete, fit.freeze_encoder, float(fit.head_l2), float(fit.learner.weight_decay), done
            run_updates(state, weights, gradients, inputs, actions, batches, step_sizes, bounds, *settings)
    return Network(*(array.copy() for array in weights))
