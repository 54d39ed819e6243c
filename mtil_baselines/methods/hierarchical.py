"""One method for the whole suite: empirical Bayes (Robbins, 1956) over a few parts of each task's own.

A shared network has, for each task, an embedding, a map of its inputs, a map of its outputs and a change to its head.
The target gets the parts x with the least

    M (trust x -log p(action | x) + relevance^2 x -log p(next observation | x)) - log prior(x),

Here M is the target's number of steps, the prior is a Gaussian that is fitted to the sources' parts, and the relevance
is near 1 if the sources' input maps differ. So the data decides what kind of method this is: a part that was the same
in every source hardly moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.episodes import evenly_spaced_rows, target_rows
from mtil_baselines.learners.learner import TORCH_LEARNER, Learner
from mtil_baselines.learners.torch import Tensor, torch
from mtil_baselines.learners.torch.batch import standard_steps
from mtil_baselines.learners.torch.fit import CPU, run_adam
from mtil_baselines.learners.torch.task_distribution import TaskDistribution
from mtil_baselines.learners.torch.task_network import TaskNetwork, dynamics_nll, outputs, train_task_network
from mtil_baselines.methods.baseline import Baseline, checked_parts
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy

_TRUST_IN_DYNAMICS = 0.7
_CANDIDATES = 12
_STEP_SIZE, _COEFFICIENT_STEP_FACTOR = 0.15, 0.3
_PENALTIES = {"embedding": 0.05, "input_map": 2.0, "output_map": 0.6, "head": 10.0}  # on each part, in pretraining


@dataclass(frozen=True, repr=False)
class Hierarchical(Baseline):
    """`hierarchical`.

    Attributes:
        updates: Of the fit of the target's parts.
        parts: The names of the parts that each task has.
        dynamics: The weight in pretraining of a model of the next observation. With 0 there is none.
        earliness: As in `Episodes.redrawn`. Above 1, pretraining favours an episode's early steps.
        trust: What one step of the target counts for. It is below 1 because neighbouring steps say much the same.
        room: Scales the `variance_floor` of `TaskDistribution`: how far a part may move that no source has moved.
        reach: The `max_distance` of `TaskDistribution`: how far out the target may lie, relative to the sources.
        sharpening: A noisy demonstrator's mean action falls short of its bounds, so the outputs are scaled up by
            1 + sharpening x the loss left on the sources x the share of the target's actions that are at a bound.
    """

    pretrain_updates: int = 5000
    updates: int = 240
    parts: str = " ".join(_PENALTIES)
    dynamics: float = 2e-3
    earliness: float = 3.0
    trust: float = 0.7
    room: float = 0.3
    reach: float = 1.0
    sharpening: float = 5.0
    learner: Learner = field(default=TORCH_LEARNER, kw_only=True)
    device: str = field(default=CPU, kw_only=True)

    adapt_settings = ("updates", "trust", "room", "reach", "sharpening")
    reads_final_observations = True
    _prior_type = TaskNetwork

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_parts(self.parts, _PENALTIES)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> TaskNetwork:
        """The shared network, and each source's parts."""
        penalties = {name: _PENALTIES[name] for name in checked_parts(self.parts, _PENALTIES)}
        budget = self.pretrain_updates, self.learner, self.device
        return train_task_network(sources, seed, penalties, self.dynamics, self.earliness, *budget)

    def adapt(self, prior: TaskNetwork, target: Demonstrations, seed: int) -> Policy:
        """A plain network. The sources that fit best are each fitted briefly, and then the best of those in full."""
        rng = np.random.default_rng(seed)
        prior = prior.to(self.device)
        steps, *_ = standard_steps([target], self.learner, self.device, prior.scaling)
        action_size = steps.chunks.shape[1]
        variance_floor = self.room * (1 if steps.classes else 2 * prior.source_loss / action_size)
        distribution = TaskDistribution(prior.parts, variance_floor, self.reach)

        def costs(coefficients: Tensor, residuals: Tensor, rows: np.ndarray) -> Tensor:
            """The module's formula, for each candidate."""
            parts, batch = distribution.parts(coefficients, residuals), steps[rows]
            nll = batch.losses(outputs(prior.shared, parts, batch.inputs)).mean(1)
            if not steps.classes:  # Gaussian errors, whose variance is the target's own plus that on the sources
                nll = action_size / 2 * (nll + prior.source_loss).log()
            per_step = self.trust * nll
            if self.dynamics and "input_map" in parts:
                weight = _TRUST_IN_DYNAMICS * distribution.relevance["input_map"] ** 2
                per_step = per_step + weight * dynamics_nll(prior.shared, parts, batch)
            return len(target) * per_step + (coefficients.square().sum(1) + residuals.square().sum(1)) / 2

        # The first candidates are the sources and, as a row of zeros, their mean.
        coefficients = torch.nn.functional.pad(distribution.source_coefficients, (0, 0, 0, 1))
        residuals = coefficients.new_zeros(len(coefficients), len(distribution.residual_deviations))

        def loss(_: int) -> Tensor:
            return costs(coefficients, residuals, target_rows(rng, len(target), len(coefficients))).sum()

        rounds = (_CANDIDATES, 1 + self.updates // 6, _STEP_SIZE / 3), (1, self.updates, _STEP_SIZE)
        for kept, updates, step_size in rounds:
            best = costs(coefficients, residuals, evenly_spaced_rows(len(target), len(coefficients))).argsort()[:kept]
            coefficients, residuals = coefficients[best], residuals[best]
            trained = [(coefficients, _COEFFICIENT_STEP_FACTOR), (residuals, 1.0)]
            run_adam(loss, [], updates, replace(self.learner, learning_rate=step_size), without_decay=trained)
        network = prior.network(distribution.parts(coefficients, residuals))
        return Policy(self._sharpened(network, prior, target), target.action_space)

    def _sharpened(self, network: Network, prior: TaskNetwork, target: Demonstrations) -> Network:
        if isinstance(space := target.action_space, spaces.Discrete):
            return network
        at_a_bound = float(np.mean((target.actions <= space.low) | (target.actions >= space.high)))
        gain = 1 + self.sharpening * prior.source_loss * at_a_bound
        mean = prior.scaling.action_mean.astype(np.float32)
        return replace(network, head_w=gain * network.head_w, head_b=gain * (network.head_b - mean) + mean)
