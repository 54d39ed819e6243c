"""One policy for all tasks, conditioned on a task embedding that is inferred from the target's demonstrations.

An embedding is added to the first layer's bias. The prior keeps the sources' as the last rows of that layer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from gymnasium import spaces
from scipy.optimize import minimize

from mtil_baselines.learners.heads import row_blocks, solved_head, summed_loss
from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.scaling import fold_normalizer, mean_and_scale
from mtil_baselines.methods.baseline import Baseline, pretrained_by
from mtil_baselines.methods.pooled import fit_pooled
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy

_ITERATIONS = 50


def fit_embedded(sources: Sequence[Demonstrations], updates: int, seed: int, trainer: str, learner: Learner) -> Network:
    """Pooled BC on standardised observations, each followed by the one-hot of its source."""
    count = len(sources)
    mean, scale = mean_and_scale(np.concatenate([source.observations for source in sources]))
    space = spaces.Box(-np.inf, np.inf, (len(mean) + count,))
    labelled = []
    for source, one_hot in zip(sources, np.eye(count, dtype=np.float32), strict=True):
        inputs = np.hstack([(source.observations - mean) / scale, np.tile(one_hot, (len(source), 1))])
        labelled.append(replace(source, observations=inputs, observation_space=space))
    network = fit_pooled(labelled, updates, seed, trainer, learner)
    w1, b1 = fold_normalizer(network.w1[:-count], network.b1, mean, scale)
    return replace(network, w1=np.vstack([w1, network.w1[-count:]]), b1=b1)


def conditioned(prior: Network, inputs: int, embedding: np.ndarray) -> Network:
    """The plain network of the task with this embedding, on observations of `inputs` numbers."""
    return replace(prior, w1=prior.w1[:inputs], b1=(prior.b1 + embedding).astype(np.float32))


def infer_embedding(
    prior: Network, target: Demonstrations, spread: float, learner: Learner, from_nearest: bool = False
) -> np.ndarray:
    """The target's embedding: start + sum_t c_t (e_t - mean), with the least summed loss + |c|^2 / spread.

    The e_t are the sources' embeddings. The start is their mean or, with `from_nearest`, the one with the least loss.
    """
    w1, embeddings = np.split(prior.w1, [target.observations.shape[1]])
    start = embeddings.mean(axis=0)
    directions = (embeddings - start) * math.sqrt(spread)
    sums = target.observations.astype(float) @ w1 + prior.b1
    loss_of = summed_loss(target, learner)

    def loss_and_gradient(embedding: np.ndarray, change: np.ndarray | float = 0.0) -> tuple[float, np.ndarray]:
        hidden = np.tanh(sums + embedding + change)
        features = np.tanh(hidden @ prior.w2 + prior.b2)
        loss, errors = 0.0, np.empty_like(features)
        for rows in row_blocks(len(features), prior):
            part, output_errors = loss_of(features[rows] @ prior.head_w[0] + prior.head_b[0], rows)
            loss, errors[rows] = loss + part, output_errors @ prior.head_w[0].T
        return loss, ((errors * (1 - features**2)) @ prior.w2.T * (1 - hidden**2)).sum(axis=0)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = loss_and_gradient(start, weights @ directions)
        return loss + weights @ weights, directions @ gradient + 2 * weights

    if from_nearest:
        start = min(embeddings, key=lambda embedding: loss_and_gradient(embedding)[0])
    best = minimize(objective, np.zeros(len(embeddings)), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    embedding: np.ndarray = start + best.x @ directions
    return embedding


@dataclass(frozen=True, repr=False)
class Embedding(Baseline):
    """`embedding`: infers the target's embedding, and then corrects the shared head a little.

    It takes `pretrain_updates` for each source. A larger `spread` lets the embedding move further from the sources'
    mean, and a larger `pull` holds the head nearer to the shared one. The rest is as for `MTBCMethod`.
    """

    pretrain_updates: int = 30_000
    trainer: str = "compiled"
    spread: float = 1.0
    pull: float = 3.0

    _from_nearest = False
    shared_pretraining = pretrained_by(fit_embedded)

    def adapt(self, prior: Network, target: Demonstrations, seed: int) -> Policy:
        """A plain network, with the embedding folded into its first bias."""
        embedding = infer_embedding(prior, target, self.spread, self.learner, self._from_nearest)
        network = conditioned(prior, target.observations.shape[1], embedding)
        return Policy(solved_head(network, target, self.learner, self.pull), target.action_space)


class EmbeddingFromNearest(Embedding):
    """`embedding-tuned`: starts from the source that fits best. The mean of unlike sources may be no task at all."""

    _from_nearest = True
