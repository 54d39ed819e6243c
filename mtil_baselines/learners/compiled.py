"""The default trainer: the same fit as imitation's BC, as a numba loop over BLAS."""

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  (the BLAS that numba calls: loaded now, so that its threads can be limited)
from gymnasium import spaces
from threadpoolctl import threadpool_limits

from mtil_baselines.learners.fit import BATCH_SIZE, LEARNING_RATE, Fit, draw_batches
from mtil_baselines.learners.kernels import new_state, run_updates
from mtil_envs.experts.network import Network

# Task-batches per call: Ctrl-C is noticed between calls, and their row numbers take little memory.
_CHUNK = 1024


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

    rng = np.random.default_rng(fit.batch_seed)
    chunk = max(1, _CHUNK // len(fit.tasks))
    # Products this small lose time on more threads, and would round differently.
    with threadpool_limits(1, "blas"):
        for done in range(0, fit.updates, chunk):
            batches = draw_batches(rng, fit.tasks, min(chunk, fit.updates - done), BATCH_SIZE) + first_rows
            settings = discrete, fit.freeze_encoder, float(fit.head_l2), LEARNING_RATE, done
            run_updates(state, weights, gradients, inputs, actions, batches, *settings)
    return Network(*(array.copy() for array in weights))
