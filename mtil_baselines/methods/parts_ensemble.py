"""The default method: a few networks, its members, whose chunks are averaged.

Each member is adapted from the same prior as in `parts-first`, with random numbers of its own. A few episodes leave
much open, and the members settle that in different ways, so their mean errs less than any of them.

In a slow scene, where a hand moves among things, a member differs from `parts-first` in three ways:

- SOAP pretrains it, since precise motion depends on small differences between correlated inputs.
- It is fine-tuned on made-up steps. Each is a step of the target whose inputs x are moved by some d. Its chunk moves by
  f(x + d) - f(x), where f is the network before the fine-tuning. So the policy keeps the sources' way of steering back.
- Given several episodes, its gates open for all that moves in them, even if no source needed that. An open gate for a
  thing that lies still costs more with each of the first few episodes, as those show whether the thing matters.

Parts say how tasks differ, so one source gives them nothing to learn. Each member is then a `flow` with a prior
of its own, which learns the several ways in which that one task is done.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from itertools import cycle
from typing import Any, ClassVar, Self

import numpy as np

from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.torch import Tensor
from mtil_baselines.learners.torch.fit import tensor
from mtil_baselines.learners.torch.parts import outputs
from mtil_baselines.learners.torch.sequence import SequencePrior
from mtil_baselines.methods.flow import Flow
from mtil_baselines.methods.parts_first import PartsFirst, PartsPrior, TargetFit
from mtil_baselines.methods.sequence import OnWindows
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.chunk_policy import ChunkPolicy
from mtil_envs.spec.actions import ActionSpace
from mtil_envs.storage import from_arrays, prefixed, to_arrays, within

_SETTINGS_OF_A_FLOW = (*(setting.name for setting in fields(OnWindows)), "pretrain_updates", "earliness")
_SAMPLED_MOVES = 2048
_LEAST_MOTION = 0.25  # of a column within most episodes, as a share of its deviation in the sources

EnsemblePrior = Sequence[PartsPrior | SequencePrior]  # the members take these in turn; all have the same replay


@dataclass(frozen=True, repr=False)
class PartsEnsemble(PartsFirst):
    """`parts-ensemble`. It has the settings of `PartsFirst`, which hold for each member.

    With one source, only `members` and those that `Flow` has too take effect, except for `replay`.

    Attributes:
        members: How many networks are averaged.
        soap: Whether SOAP pretrains it in a slow scene. Otherwise AdamW does.
        displacement: The deviation of how far a made-up step is moved, in steps of the sources.
        most_gate_factor: In the fine-tuning, `gate_cost` is multiplied by the target's number of episodes, up to this.
    """

    history: int | None = field(default=None, kw_only=True)
    _: KW_ONLY
    members: int = 3
    soap: bool = True
    displacement: float = 1.0
    most_gate_factor: float = 3.0

    adapt_settings: ClassVar[tuple[str, ...]] = (*PartsFirst.adapt_settings, "displacement", "most_gate_factor")
    _longest_history: ClassVar[int] = 1
    _updates_per_step: ClassVar[float] = 0.5

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> EnsemblePrior:  # type: ignore[override]
        """One prior that the members share or, from one source, a flow's for each."""
        if len(sources) > 1:
            return [super().pretrain(sources, seed)]
        priors = [self._flow().pretrain(sources, each) for each in self._member_seeds(seed)]
        return [replace(prior, replay=priors[0].replay) for prior in priors]

    def adapt(self, prior: EnsemblePrior, target: Demonstrations, seed: int) -> ChunkPolicy:  # type: ignore[override]
        """One policy that holds all members. It runs in NumPy alone."""
        flow = replace(self._flow(), updates=self.updates)
        adapt: Any = flow.adapt if isinstance(prior[0], SequencePrior) else super().adapt
        policies = [adapt(its, target, each) for its, each in zip(cycle(prior), self._member_seeds(seed))]
        encoder = _stacked([policy.encoder for policy in policies])
        denoiser = _stacked([policy.denoiser for policy in policies])
        first: ChunkPolicy = policies[0]
        return replace(first, encoder=encoder, denoiser=denoiser)

    def for_an_arm(self) -> Self:
        """With the `history`, `chunk` and `play` that a flow has on one."""
        return self._with_windows_of(self._flow().for_an_arm())

    def for_states(self, states: Episodes) -> Self:
        """With the `history`, `chunk` and `play` that suit these states."""
        is_of_one_source = not states.tasks.any()
        return (
            self._with_windows_of(self._flow().for_states(states)) if is_of_one_source else super().for_states(states)
        )

    def prior_arrays(self, prior: EnsemblePrior) -> dict[str, np.ndarray]:
        """The replay is stored once."""
        arrays = {"priors": np.array(len(prior))} | prefixed("replay/", to_arrays(prior[0].replay))
        for index, its in enumerate(prior):
            own = {name: array for name, array in to_arrays(its).items() if not name.startswith("replay/")}
            arrays |= prefixed(f"prior{index}/", own)
        return arrays

    def read_prior(self, arrays: Mapping[str, np.ndarray]) -> EnsemblePrior:
        """The inverse of `prior_arrays`."""
        kind: Any = SequencePrior if "prior0/embeddings" in arrays else PartsPrior
        replay = prefixed("replay/", within("replay/", arrays))
        return [from_arrays(kind, within(f"prior{index}/", arrays) | replay) for index in range(arrays["priors"])]

    def _member_seeds(self, seed: int) -> range:
        return range(seed * self.members, (seed + 1) * self.members)

    def _flow(self) -> Flow:
        return Flow(**{name: getattr(self, name) for name in _SETTINGS_OF_A_FLOW})

    def _with_windows_of(self, flow: Flow) -> Self:
        return replace(self, history=flow.history, chunk=flow.chunk, play=flow.play)

    def _uses_soap(self, play: int) -> bool:
        return self.soap and play > 1

    def _target_fit(self, prior: PartsPrior, *arguments: Any) -> TargetFit:
        return (_SlowSceneFit if prior.play > 1 else TargetFit)(self, prior, *arguments)


def _stacked(members: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.stack(layers) for layers in zip(*members, strict=True)]


def _moving_inputs(prior: PartsPrior, target: Episodes) -> np.ndarray:
    """Which of the `window_features` change within the episodes. A difference counts if both its columns do."""
    ranges = [np.ptp(episode, axis=0) for episode in np.split(target.observations, target.ends[:-1])]
    moves = np.median(ranges, axis=0) > _LEAST_MOTION * prior.replay.observations.std(axis=0)
    angles, pairs = prior.scaling.angles, prior.scaling.pairs
    of_one_step = np.concatenate([moves[~angles], moves[angles], moves[angles], moves[pairs].all(axis=1)])
    return np.tile(of_one_step, prior.scaling.history)


class _SlowSceneFit(TargetFit):
    _method: PartsEnsemble

    def __init__(
        self, method: PartsEnsemble, prior: PartsPrior, target: Episodes, space: ActionSpace, rng: np.random.Generator
    ) -> None:
        super().__init__(method, prior, target, space, rng)
        self._is_still = self._steps.inputs.new_ones(len(prior.scaling.whitening))  # until the weights are fitted
        # The ways in which the world can move: how the inputs change over a step of the sources.
        windows = prior.replay.windows(rng.integers(len(prior.replay), size=_SAMPLED_MOVES), prior.scaling.history + 1)
        self._moves = prior.scaling.inputs(windows[:, :-1]) - prior.scaling.inputs(windows[:, 1:])

    def fit_weights(self, updates: int, step_size: float) -> None:
        self._before = [
            {name: each.clone() for name, each in tensors.items()} for tensors in (self.weights, self.parts)
        ]
        self._outputs_before = outputs(self.weights, self.parts, self._steps.inputs[None])[0]
        if "gates" in self.parts and len(self._target.ends) > 1:  # one episode would be learnt by heart
            self._is_still = tensor(~_moving_inputs(self._prior, self._target), self._method.device)
            self.parts["gates"][..., self._is_still == 0] = self._method.gate_limit
        super().fit_weights(updates, step_size)

    def _costly_gates(self) -> Tensor:
        if "gates" not in self.parts:
            return super()._costly_gates()
        return (self.parts["gates"].sigmoid() * self._is_still).sum((1, 2))

    def _finetuning_loss(self, size: int, jitter: float, gate_share: float) -> Tensor:
        method, rng = self._method, self._rng
        gate_share *= min(len(self._target.ends), method.most_gate_factor)
        if jitter or self._target.discrete:  # with jitter, the sources' way of steering is of no use
            return super()._finetuning_loss(size, jitter, gate_share)
        rows = rng.integers(self._step_count, size=(1, size))
        batch = self._steps[rows]
        moves = rng.normal(0, method.displacement, (size, 1)) * rng.choice(self._moves, size)
        inputs = batch.inputs + tensor(moves, method.device)
        weights_before, parts_before = self._before
        steering = outputs(weights_before, parts_before, inputs) - self._outputs_before[rows[0]]
        errors = batch.errors(outputs(self.weights, self.parts, inputs, rng) - steering)
        return errors.mean((1, 2)) + self._penalties(gate_share)
