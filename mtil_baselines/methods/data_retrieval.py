"""Retrieving source data, after Behavior Retrieval (Du et al., 2023) and STRAP (Memmel et al., 2025).

The target's episodes are cut into stretches. For each, dynamic time warping finds the stretches of the sources that
are most like it. The network is then trained on the target and on those, where `chunked` replays all the sources.

Both papers compare steps in the features of a further network: an autoencoder of states and actions, or a vision
model. Here two steps differ by the mean square of their whitened observations' difference, plus `action_weight` x that
of their standardised actions'. STRAP cuts where the hand slows, and here all stretches have one length. Training starts
from `chunked`'s network, and only the episodes that its prior keeps are searched.
"""

from dataclasses import dataclass

import numpy as np

from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.torch.sequence import Finetuning, SequencePrior
from mtil_baselines.methods.chunked import Chunked, chunked_pretraining
from mtil_envs.policies.chunk_policy import ChunkScaling

_MOST_STRETCHES = 64  # of a longer target, a random choice is looked up
_STEPS_AT_ONCE = 4096


@dataclass(frozen=True, repr=False)
class DataRetrieval(Chunked):
    """`data-retrieval`. It has the settings of `SequenceBaseline`, whose `replay` is the share of the retrieved steps.

    Attributes:
        stretch: The steps in a stretch.
        matches: How many stretches of the sources are retrieved for each of the target's.
        action_weight: What the actions count for when steps are compared, where the observations count for 1.
        relabel: Train on retrieved steps as if they were the target's. Otherwise they keep their source's embedding.
    """

    stretch: int = 8
    matches: int = 128
    action_weight: float = 1.0
    relabel: bool = False

    shared_pretraining = property(chunked_pretraining)

    def finetuning(self, prior: SequencePrior, target: Episodes, rng: np.random.Generator) -> Finetuning:
        return Finetuning(prior.weights, replayed=self.retrieve(prior, target, rng), relabel=self.relabel)

    def retrieve(self, prior: SequencePrior, target: Episodes, rng: np.random.Generator) -> np.ndarray:
        """The rows of `prior.replay` that are like the target. A row comes once for each match that it is part of."""
        sources = prior.replay
        source_features = self._features(sources, prior.scaling)
        target_features = self._features(target, prior.scaling)
        rows = np.arange(len(sources))
        last_rows = sources.ends[sources.episode_of(rows)] - 1
        stretches = _stretches(target, self.stretch)
        retrieved = []
        for index in rng.permutation(len(stretches))[:_MOST_STRETCHES]:
            costs = warping_costs(target_features[stretches[index]], source_features, last_rows)
            for start in _least_local_minima(costs, self.matches):
                retrieved.append(rows[start : min(start + self.stretch, last_rows[start] + 1)])
        return np.concatenate(retrieved)

    def _features(self, data: Episodes, scaling: ChunkScaling) -> np.ndarray:
        """A row for each step, such that the squared distance of two rows is the module's difference."""
        blocks = []
        for rows in np.array_split(np.arange(len(data)), 1 + len(data) // _STEPS_AT_ONCE):
            inputs, chunks = data.scaled(rows, scaling)
            actions = chunks[:, : data.action_size]
            action_weight = self.action_weight / (1 if data.discrete else data.action_size)
            parts = inputs / np.sqrt(inputs.shape[1]), actions * np.sqrt(action_weight)
            blocks.append(np.hstack(parts, dtype=np.float32))
        return np.concatenate(blocks)


def warping_costs(stretch: np.ndarray, steps: np.ndarray, last_rows: np.ndarray) -> np.ndarray:
    """For each of `steps`, the least summed squared distance of a match to the stretch that starts there.

    For each step of the stretch, a match moves on by 0, 1 or 2 steps. `last_rows` has the last row of each step's
    episode, which a match does not pass.
    """
    distances = np.square(stretch).sum(1)[:, None] - 2 * stretch @ steps.T + np.einsum("ij,ij->i", steps, steps)
    one_on = np.minimum(np.arange(len(steps)) + 1, last_rows)
    costs = np.zeros(len(steps), np.float32)
    for step_distances in distances[::-1]:
        within_one = np.minimum(costs, costs[one_on])
        costs = step_distances + np.minimum(costs, within_one[one_on])
    return costs


def _stretches(data: Episodes, length: int) -> list[slice]:
    episodes = zip(data.starts, data.ends, strict=True)
    return [slice(first, min(first + length, end)) for start, end in episodes for first in range(start, end, length)]


def _least_local_minima(costs: np.ndarray, count: int) -> np.ndarray:
    """A start beside a better one is much the same match, so it is left out."""
    padded = np.pad(costs, 1, constant_values=np.inf)
    minima = np.flatnonzero((costs < padded[:-2]) & (costs <= padded[2:]))
    return minima[costs[minima].argsort(kind="stable")[:count]]
