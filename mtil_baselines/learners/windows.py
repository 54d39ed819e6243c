"""What the data says about how to window, chunk and scale it."""

import numpy as np

from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.heads import with_ones
from mtil_baselines.learners.pairs import Pairs, find_pairs
from mtil_baselines.learners.scaling import mean_and_scale, varies
from mtil_envs.policies.chunk_policy import ChunkScaling, window_features

_PAIR_STEPS = 16_000
_LONG_LAG, _SHORT_PLAY = 4, 2
_LEAST_AUTOCORRELATION = 0.75
_LEAST_SCENE_AUTOCORRELATION = 0.98
_LEAST_EXPLAINED = 0.95
_RIDGE = 1e-3


def steps_to_play(data: Episodes, longest: int) -> int:
    """How long a policy may act without looking.

    Only in a slow scene is that more than one step. It is then `longest` if the actions stay much the same over
    4 steps, and 2 if they do over 1 step.
    """
    if data.discrete or not is_slow_scene(data):
        return 1
    rows = data.sample(data.action_size * (_LONG_LAG + 1))
    chunks = data.chunks(rows, _LONG_LAG + 1)
    remaining = data.ends[data.episode_of(rows)] - rows
    moving = varies(chunks[:, 0])
    for lag, play in ((_LONG_LAG, longest), (1, _SHORT_PLAY)):
        lagged = chunks[remaining > lag][:, [0, lag]][..., moving]
        if lagged.size:
            changes = np.square(lagged[:, 1] - lagged[:, 0]).mean(axis=0)
            relative_change = (changes / chunks[:, 0, moving].var(axis=0)).mean()
            if 1 - relative_change / 2 >= _LEAST_AUTOCORRELATION:
                return play
    return 1


def is_slow_scene(data: Episodes) -> bool:
    """Whether most columns hardly change in a step, as where a hand moves among things that lie still."""
    rows = data.sample(2 * data.observations.shape[1])
    rows = rows[~np.isin(rows + 1, data.ends)]
    if not len(rows):
        return False
    now, following = data.observations[rows].astype(float), data.observations[rows + 1]
    moving = varies(now)
    relative_changes = np.square(following - now).mean(axis=0)[moving] / now.var(axis=0)[moving]
    return bool(moving.any() and 1 - np.median(relative_changes) / 2 >= _LEAST_SCENE_AUTOCORRELATION)


def shows_motion(data: Episodes) -> bool:
    """Whether one observation already tells how things move, as one with velocities or an earlier frame does.

    It does if a linear fit on it explains the last change of at least a third of the columns that change.
    """
    now, before = data.windows(data.sample(2 * data.observations.shape[1]), 2).astype(float).swapaxes(0, 1)
    changes = (now - before)[:, varies(now - before)]
    mean, scale = mean_and_scale(now)
    inputs = with_ones((now - mean) / scale)
    residuals = changes - inputs @ np.linalg.lstsq(inputs, changes, rcond=1e-6)[0]
    explained = residuals.var(axis=0) < (1 - _LEAST_EXPLAINED) * changes.var(axis=0)
    return bool(3 * explained.sum() >= len(explained))


def wrapping_angles(data: Episodes) -> np.ndarray:
    """Which columns span nearly one turn in radians, and jump from one end of it to the other within an episode."""
    turns = np.ptp(data.observations, axis=0) / (2 * np.pi)
    jumps = np.abs(np.diff(data.observations, axis=0))
    jumps[data.ends[:-1] - 1] = 0
    return (turns > 0.9) & (turns < 1.001) & (jumps.max(axis=0, initial=0) > 1.8 * np.pi)


def meeting_pairs(data: Episodes) -> Pairs:
    """The columns that are the same coordinate of different things."""
    rows = data.sample(data.observations.shape[1])[:_PAIR_STEPS]
    return find_pairs(data.observations[rows], data.tasks[data.episode_of(rows)])


def chunk_scaling(
    data: Episodes, history: int, chunk: int, angles: np.ndarray, pairs: Pairs, variance_floor: float | None
) -> ChunkScaling:
    """The scaling that whitens the data's windows and standardises its chunks.

    Precise motion depends on small differences between large, correlated numbers, such as the hand's position and an
    object's. So the features are standardised, and then each principal direction is divided by
    sqrt(its variance + variance_floor). With a floor of None they are only standardised.
    """
    rows = data.sample(history * data.observations.shape[1] + chunk * data.action_size)
    features = window_features(data.windows(rows, history), angles, *pairs)
    mean, scale = mean_and_scale(features)
    standard = (features - mean) / scale
    whitening = np.eye(len(mean))
    if variance_floor is not None:
        variances, directions = np.linalg.eigh(standard.T @ standard / len(rows))
        whitening = directions / np.sqrt(variances.clip(min=0) + variance_floor) @ directions.T
    inputs = standard @ whitening

    shape = chunk, data.action_size
    slopes = np.zeros((len(mean), chunk * data.action_size))
    chunk_mean, chunk_scale = np.zeros(shape), np.ones(shape)
    if not data.discrete:
        chunks = data.chunks(rows, chunk).astype(float)
        chunk_mean = chunks.mean(axis=0)
        slopes = _position_slopes(inputs, chunks - chunk_mean)
        residuals = (chunks - chunk_mean).reshape(len(rows), -1) - inputs @ slopes
        chunk_scale = mean_and_scale(residuals)[1].reshape(shape)
    input_scaling = mean.reshape(history, -1), whitening / scale[:, None]
    return ChunkScaling(angles, *pairs, *input_scaling, chunk_mean, slopes, chunk_scale)


def _position_slopes(inputs: np.ndarray, centred_chunks: np.ndarray) -> np.ndarray:
    """A linear fit of the chunks, for those numbers of an action that it explains almost wholly.

    Such a number is a position to move to, and lies near the present one. What matters is the small rest.
    """
    count, chunk, size = centred_chunks.shape
    gram = inputs.T @ inputs / count + _RIDGE * np.eye(inputs.shape[1])
    slopes = np.linalg.solve(gram, inputs.T @ centred_chunks.reshape(count, -1) / count)
    next_actions = centred_chunks[:, 0]
    unexplained = (next_actions - inputs @ slopes[:, :size]).var(axis=0)
    is_position = unexplained < (1 - _LEAST_EXPLAINED) * next_actions.var(axis=0)
    return slopes * np.tile(is_position, chunk)
