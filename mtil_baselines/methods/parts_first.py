"""One method for familiar and novel targets: fit a few small parts first, and the weights only as far as needed.

One network serves all sources, and each has three parts of its own: an embedding, a change to its inputs, and a linear
map of its actions. Penalties keep a part at rest unless the sources need it.

The target starts from the parts of the sources that fit it best, and those are fitted. Then every weight is fine-tuned,
beside replayed steps of the sources, with

    step size = boldness x sqrt(M x (the target's error^2 - the sources' error^2)).

M is the target's number of steps. So the weights stay if the parts explain the target, and move far if many steps
show that they do not. If the sources are of hardly any use, the target's inputs also get noise. Away from its few
steps, the policy then fades to a constant action, and not to the sources' habits.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.learner import SEQUENCE_LEARNER, Learner
from mtil_baselines.learners.torch import Tensor, Tensors, Weights, torch
from mtil_baselines.learners.torch.batch import window_batch
from mtil_baselines.learners.torch.fit import as_arrays, run_adam, tensors
from mtil_baselines.learners.torch.parts import (
    episode_batches,
    folded,
    initial_parts,
    initial_weights,
    mean_error,
    outputs,
)
from mtil_baselines.learners.torch.sequence import ChunkPrior
from mtil_baselines.methods.baseline import checked_parts
from mtil_baselines.methods.sequence import OnWindows
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.chunk_policy import ChunkPolicy
from mtil_envs.spec.actions import ActionSpace
from mtil_envs.spec.seeds import stream_seed
from mtil_envs.storage import PREFIXED

_PARTS = ("embedding", "gates", "input_map", "output_map")
_MAPS = ("input_map", "output_map")


@dataclass(frozen=True, eq=False)
class PartsPrior(ChunkPrior):
    """With the sources' parts, the error that is left on them, and some of their episodes."""

    parts: Weights
    source_error: float
    replay: Episodes = field(metadata=PREFIXED)


@dataclass(frozen=True, repr=False)
class PartsFirst(OnWindows):
    """`parts-first`. It has the settings of `OnWindows`. The first three here are as in `SequenceBaseline`.

    Attributes:
        parts: The names of the parts that a task may have, between spaces. It always has an embedding.
        gate_cost: The penalty on an open gate, before it is divided by the root of a task's number of steps.
        pull: How strongly the target's embedding is held among the sources'.
        boldness: The factor in the fine-tuning's step size. With 0, only the parts are fitted.
        largest_step: The limit on that step size.
        replay: The weight in the fine-tuning of the sources' error, where the target's has 1.
        jitter: Where the sources are of hardly any use, the deviation of the noise on the inputs is this / sqrt(M).
        most_pretraining: The limit on the updates of pretraining, where the data chooses them.
        least_finetuning: The fewest updates of the fine-tuning, where the data chooses them.
        most_finetuning: The most.
        embedding_step: The factor on the embedding's step size. `gates_step`, `input_map_step` and `output_map_step`
            are those of the other parts.
        embedding_cost: The penalty on the size of the sources' embeddings. `input_map_cost` and `output_map_cost` are
            those on their maps.
        input_map_pull: How strongly the target's input map is held at the sources' mean. So does `output_map_pull`.
        measured_batches: How many batches the sources' error is measured on.
        least_input_map: If the sources' input maps are smaller, a target's is not fitted, as it would only fit noise.
        candidates: How many sources' parts are fitted to the target, of which the best is kept.
        compared_steps: How many of the target's steps they are compared on.
        part_updates: The most updates that fit the parts.
        part_step_size: The first step size of those.
        part_step_factor: The parts' step size in the fine-tuning, as a multiple of the weights'.
        gate_limit: A target's gates start with logits within this, since a gate beyond it hardly moves.
        useless_share: The sources are of hardly any use if the parts leave this share of a constant action's error,
            and `useless_factor` times the sources' error.
    """

    learner: Learner = field(default=replace(SEQUENCE_LEARNER, weight_decay=0.1), kw_only=True)
    history: int | None = field(default=1, kw_only=True)
    pretrain_updates: int | None = None
    updates: int | None = None
    earliness: float = 2.0
    parts: str = " ".join(_PARTS)
    gate_cost: float = 0.05
    pull: float = 0.3
    boldness: float = 1.2e-3
    largest_step: float = 8e-3
    replay: float = 0.5
    jitter: float = 1.5
    _: KW_ONLY
    most_pretraining: int = 6000
    least_finetuning: int = 200
    most_finetuning: int = 4000
    embedding_step: float = 1.0
    gates_step: float = 4.0
    input_map_step: float = 0.3
    output_map_step: float = 1.5
    embedding_cost: float = 0.2
    input_map_cost: float = 4.5
    output_map_cost: float = 1.8
    input_map_pull: float = 20.0
    output_map_pull: float = 6.0
    measured_batches: int = 16
    least_input_map: float = 0.15
    candidates: int = 4
    compared_steps: int = 256
    part_updates: int = 120
    part_step_size: float = 0.05
    part_step_factor: float = 3.0
    gate_limit: float = 3.0
    useless_share: float = 0.4
    useless_factor: float = 4.0

    adapt_settings: ClassVar[tuple[str, ...]] = ("updates", "pull", "boldness", "largest_step", "replay", "jitter")
    _prior_type = PartsPrior
    _usual_chunk: ClassVar[int] = 4
    _longest_play: ClassVar[int] = 4
    _whitens: ClassVar[bool] = False  # a gate must act on one input
    _updates_per_step: ClassVar[float] = 1.0  # of the fine-tuning, for each step of the target

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_parts(self.parts, _PARTS)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> PartsPrior:
        """The shared network, and each source's parts."""
        data = Episodes.of(sources)
        scaling, play = self._scaling_and_play(data)
        updates = self.pretrain_updates or self._usual_pretraining(data, self.most_pretraining)
        rng = np.random.default_rng(stream_seed("pretraining", seed))
        weights = tensors(initial_weights(rng, scaling, self.learner.hidden), self.device)
        parts = tensors(initial_parts(rng, scaling, len(sources), self.parts.split()), self.device)
        space = sources[0].action_space
        batches = episode_batches(data, self.learner.batch_size, self.earliness, rng, scaling, self.device, space)
        with_costs = [name for name in ("embedding", *_MAPS) if name in parts]

        def loss(update: int) -> Tensor:
            penalty = sum(getattr(self, f"{name}_cost") * _size(parts[name]) for name in with_costs)
            # Gates that closed at once would never learn what their inputs are good for.
            penalty = penalty + self.gate_cost * min(1, 3 * update / updates) * _open_gates(parts).mean()
            error = mean_error(weights, parts, next(batches), rng)
            return error + penalty / np.sqrt(len(data) / len(sources))

        soap = self._uses_soap(play)
        run_adam(loss, weights.values(), updates, self.learner, _with_step_factors(self, parts), soap=soap)
        measured = [float(mean_error(weights, parts, next(batches))) for _ in range(self.measured_batches)]
        return PartsPrior(
            scaling, as_arrays(weights), play, as_arrays(parts), float(np.mean(measured)), data.for_replay(rng)
        )

    def adapt(self, prior: PartsPrior, target: Demonstrations, seed: int) -> ChunkPolicy:
        """A plain network, with the target's parts folded in. It runs in NumPy alone."""
        data = self._target_episodes(prior, target)
        wanted = self._updates_per_step * len(data)
        updates = self.updates or int(np.clip(wanted, self.least_finetuning, self.most_finetuning))
        fit = self._target_fit(
            prior, data, target.action_space, np.random.default_rng(stream_seed("fine-tuning", seed))
        )
        fit.fit_parts(min(updates, self.part_updates))
        if step_size := self.step_size(fit.error(), prior.source_error, len(data)):
            fit.fit_weights(updates, step_size)
        layers = folded(as_arrays(fit.weights), as_arrays(fit.parts))
        return ChunkPolicy(prior.scaling, target.action_space, self.play or prior.play, layers)

    def step_size(self, error: float, source_error: float, steps: int) -> float:
        """That of the fine-tuning, for a target of this many steps on which the parts leave this error."""
        unexplained = max(0.0, error**2 - source_error**2)
        return min(self.largest_step, self.boldness * float(np.sqrt(steps * unexplained)))

    def _uses_soap(self, play: int) -> bool:
        return False

    def _target_fit(self, *arguments: Any) -> "TargetFit":
        return TargetFit(self, *arguments)


class TargetFit:
    """`parts` has a row for each candidate: the sources that fit best and, once those are fitted, the best alone."""

    def __init__(
        self, method: PartsFirst, prior: PartsPrior, target: Episodes, space: ActionSpace, rng: np.random.Generator
    ) -> None:
        self._method, self._prior, self._target, self._space, self._rng = method, prior, target, space, rng
        self._step_count = len(target)
        self._steps = window_batch(target, np.arange(self._step_count), prior.scaling, method.device, space)
        self._compared_rows = rng.permutation(self._step_count)[: method.compared_steps]
        self._sources = tensors(prior.parts, method.device)
        self._means = {name: part.mean(0) for name, part in self._sources.items()}
        self._embedding_precision = _precision(self._sources["embedding"][:, 0])
        is_map_idle = "input_map" in self._sources and _size(self._sources["input_map"]) < method.least_input_map
        self._frozen = ["input_map"] if is_map_idle else []
        self.weights = tensors(prior.weights, method.device)
        self.parts = self._sources
        self._keep(method.candidates, self._errors(self._compared_rows[: method.compared_steps // 4]))

    def error(self) -> float:
        return float(self._errors(self._compared_rows))

    def fit_parts(self, updates: int) -> None:
        method = self._method
        if "gates" in self.parts:
            self.parts["gates"].clamp_(-method.gate_limit, method.gate_limit)
        size = max(1, method.learner.batch_size // 2 // len(self.parts["embedding"]))

        def loss(_: int) -> Tensor:
            return (self._errors(self._draw(size), self._rng) + self._pull() + self._penalties()).sum()

        learner = replace(method.learner, learning_rate=method.part_step_size)
        run_adam(loss, [], updates, learner, _with_step_factors(method, self._fitted_parts()))
        self._keep(1, self._errors(self._compared_rows) + self._pull() + self._penalties())

    def fit_weights(self, updates: int, step_size: float) -> None:
        """The embedding is now free, since the network needs it to tell a novel target from the replayed sources."""
        method, prior = self._method, self._prior
        size = max(1, method.learner.batch_size // 2)
        replayed = episode_batches(prior.replay, size, 1.0, self._rng, prior.scaling, method.device, self._space)
        jitter = method.jitter / np.sqrt(self._step_count) if self._sources_are_useless() else 0.0
        if "gates" in self.parts:  # the target may need an input that its nearest source did not
            usual_openings = self._sources["gates"].sigmoid().mean(0)
            self.parts["gates"].clamp_(min=usual_openings.logit()).clamp_(max=method.gate_limit)

        def loss(update: int) -> Tensor:
            new = self._finetuning_loss(size, jitter, gate_share=min(1, 2 * update / updates))
            old = mean_error(self.weights, self._sources, next(replayed), self._rng)
            return new.sum() + method.replay * old

        learner = replace(method.learner, learning_rate=step_size, weight_decay=0)
        parts = _with_step_factors(method, self._fitted_parts(), method.part_step_factor)
        run_adam(loss, self.weights.values(), updates, learner, parts)

    def _finetuning_loss(self, size: int, jitter: float, gate_share: float) -> Tensor:
        """That on a batch of the target."""
        rows = np.resize(self._draw(size), size) if jitter else self._draw(size)
        return self._errors(rows, self._rng, jitter) + self._penalties(gate_share)

    def _sources_are_useless(self) -> bool:
        """Whether the parts leave much of the error of a constant action, and far more than the sources have."""
        if self._target.discrete:
            return False
        chunks = self._target.scaled(self._compared_rows, self._prior.scaling)[1]
        constant_error = np.abs(chunks - np.median(chunks, axis=0)).mean()
        method = self._method
        return self.error() > max(
            method.useless_share * constant_error, method.useless_factor * self._prior.source_error
        )

    def _fitted_parts(self) -> Tensors:
        return {name: part for name, part in self.parts.items() if name not in self._frozen}

    def _keep(self, count: int, costs: Tensor) -> None:
        self.parts = {name: part[costs.argsort()[:count]] for name, part in self.parts.items()}

    def _draw(self, size: int) -> np.ndarray:
        """Random rows of the target, or all if they are no more than that."""
        if self._step_count <= size:
            return np.arange(self._step_count)
        return self._rng.integers(self._step_count, size=size)

    def _errors(self, rows: np.ndarray, noise: np.random.Generator | None = None, jitter: float = 0.0) -> Tensor:
        batch = self._steps[np.tile(rows, (len(self.parts["embedding"]), 1))]
        inputs = batch.inputs
        if jitter:
            inputs = inputs + inputs.new_tensor(self._rng.normal(0, jitter, inputs.shape))
        return batch.errors(outputs(self.weights, self.parts, inputs, noise)).mean((1, 2))

    def _pull(self) -> Tensor:
        """Each candidate's penalty for how far its embedding lies outside the sources'."""
        offsets = self.parts["embedding"] - self._means["embedding"]
        distances = (offsets @ self._embedding_precision * offsets).sum((1, 2))
        action_numbers = self._step_count * self._target.action_size
        return self._method.pull * self._prior.source_error * distances / action_numbers

    def _costly_gates(self) -> Tensor:
        """How many open gates each candidate pays for."""
        return _open_gates(self.parts)

    def _penalties(self, gate_share: float = 1.0) -> Tensor:
        """Those on each candidate's gates and maps. A map costs less to move if the sources have moved theirs."""
        method, steps = self._method, self._step_count
        total = gate_share * method.gate_cost * self._costly_gates() / np.sqrt(max(steps, method.compared_steps))
        for name in filter(self._fitted_parts().__contains__, _MAPS):
            sizes = ((self.parts[name] - self._means[name]).square().sum((1, 2)) + 1e-4).sqrt()
            total = total + getattr(method, f"{name}_pull") * sizes / (1 + _size(self._sources[name]) ** 2) / steps
        return total


def _precision(rows: Tensor) -> Tensor:
    """The inverse of the rows' covariance, which has a floor in the directions that they do not span."""
    offsets = rows - rows.mean(0)
    covariance = offsets.T @ offsets / len(offsets)
    floor = 1e-3 * covariance.trace() + 1e-6
    return torch.linalg.inv(covariance + floor * torch.eye(len(covariance), device=rows.device))


def _size(part: Tensor) -> Tensor:
    """The root mean square of the tasks' norms. As a penalty, it keeps a part that no task needs at zero."""
    return (part.square().sum() / len(part) + 1e-4).sqrt()


def _open_gates(parts: Tensors) -> Tensor:
    """How many each task has."""
    if "gates" not in parts:
        return parts["embedding"].new_zeros(len(parts["embedding"]))
    return parts["gates"].sigmoid().sum((1, 2))


def _with_step_factors(method: PartsFirst, parts: Tensors, factor: float = 1.0) -> list[tuple[Tensor, float]]:
    return [(part, factor * getattr(method, f"{name}_step")) for name, part in parts.items()]
