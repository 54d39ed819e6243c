"""The base of the baselines on the sequence learner: their settings, and what is chosen from the data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from mtil_baselines.learners import windows
from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.learner import SEQUENCE_LEARNER, Learner
from mtil_baselines.learners.pairs import NO_PAIRS
from mtil_baselines.learners.torch import Tensor, Tensors, Weights
from mtil_baselines.learners.torch.batch import Batch
from mtil_baselines.learners.torch.fit import CPU
from mtil_baselines.learners.torch.sequence import ChunkPrior, Finetuning, SequencePrior, SequenceTrainer
from mtil_baselines.methods.baseline import NOT_FOR_CHUNKS, Baseline
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.chunk_policy import ChunkPolicy, ChunkScaling
from mtil_envs.spec.actions import ActionSpace
from mtil_envs.spec.seeds import stream_seed

_PRETRAINING_PASSES, _LEAST_PRETRAINING = 200, 2000
_MOST_PRETRAINING, _MOST_PRETRAINING_IF_ROUGH = 8000, 4000  # where actions are smooth, and where not
_FINETUNING_PASSES, _MOST_FINETUNING = 10, 4000


@dataclass(frozen=True, repr=False, kw_only=True)
class OnWindows(Baseline):
    """Predicts a chunk of actions from a window of observations.

    A setting that is None is chosen from the data. docs/few_shot.md has the rules.

    Attributes:
        history: How many observations the network sees.
        chunk: How many actions it predicts.
        play: How many of them the policy takes before it predicts again.
        variance_floor: Whitening divides each principal direction of the inputs by sqrt(its variance + this).
        angles: Whether to give the network the sine and cosine of each column that wraps around as an angle does.
        differences: Whether to give it the difference of each two columns that are one coordinate of two things.
        device: Where torch trains, such as "cuda". Scores repeat on the processor. One that is absent is a ValueError.
    """

    history: int | None = None
    chunk: int | None = None
    play: int | None = None
    variance_floor: float | None = None
    angles: bool = True
    differences: bool = True
    device: str = CPU

    unused_learner_settings = NOT_FOR_CHUNKS
    # What a subclass predicts and plays where the actions are smooth.
    _usual_chunk: ClassVar[int]
    _longest_play: ClassVar[int]
    _longest_history: ClassVar[int] = 2
    _whitens: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.chunk is not None:
            self._check_play(self.chunk)

    def for_an_arm(self) -> Self:
        """With what is left to the data set for an arm that is driven by positions, and that is told its directions."""
        play = self.play or min(self._longest_play, self.chunk or self._longest_play)
        return replace(self, history=self.history or 1, play=play, chunk=self.chunk or max(play, self._usual_chunk))

    def for_states(self, states: Episodes) -> Self:
        """With the `play`, `chunk` and `history` that suit these states."""
        scaling, play = self._scaling_and_play(states)
        return replace(self, play=play, chunk=scaling.chunk, history=scaling.history)

    def _scaling_and_play(self, sources: Episodes) -> tuple[ChunkScaling, int]:
        """As the settings say or, where they are None, as the data suggests."""
        play = self.play or windows.steps_to_play(sources, self._longest_play)
        smooth = play > 1
        chunk = self.chunk or (max(play, self._usual_chunk) if smooth else 1)
        history = self.history or (self._longest_history if smooth and not windows.shows_motion(sources) else 1)
        usual_floor = (0.01 if smooth else 1.0) if self._whitens else None
        variance_floor = self.variance_floor or usual_floor
        angles = windows.wrapping_angles(sources) & self.angles
        pairs = windows.meeting_pairs(sources) if self.differences and smooth else NO_PAIRS
        return windows.chunk_scaling(sources, history, chunk, angles, pairs, variance_floor), min(play, chunk)

    def _usual_pretraining(self, sources: Episodes, most: int) -> int:
        """Its number of updates."""
        return int(np.clip(_PRETRAINING_PASSES * len(sources) // self.learner.batch_size, _LEAST_PRETRAINING, most))

    def _target_episodes(self, prior: ChunkPrior, target: Demonstrations) -> Episodes:
        """A target or a `play` that does not fit the prior is a ValueError."""
        self._check_play(prior.scaling.chunk)
        data = Episodes.of([target])
        sizes = data.observations.shape[1], data.action_size
        expected = len(prior.scaling.angles), prior.scaling.chunk_mean.shape[1]
        if sizes != expected:
            raise ValueError(f"the sources' observations and actions have sizes {expected}, the target's {sizes}")
        return data

    def _check_play(self, chunk: int) -> None:
        if self.play is not None and self.play > chunk:
            raise ValueError(f"play must be at most the chunk's {chunk} actions, got {self.play}")


@dataclass(frozen=True, repr=False)
class SequenceBaseline(OnWindows, ABC):
    """A subclass says what its network is, what its loss is, and which policy it gives.

    It has the settings of `OnWindows`, and these.

    Attributes:
        pretrain_updates: Each takes one batch from all the sources' steps.
        updates: Of the fine-tuning on the target.
        earliness: Pretraining draws a step at the fraction u^earliness of an episode, for a uniform u.
        step_size: The first of the fine-tuning.
        replay: The share of the fine-tuning's loss that is on the sources' steps.
    """

    learner: Learner = field(default=SEQUENCE_LEARNER, kw_only=True)
    pretrain_updates: int | None = None
    updates: int | None = None
    earliness: float = 2.0
    step_size: float = 3e-3
    replay: float = 0.5

    adapt_settings: ClassVar[tuple[str, ...]] = ("updates", "step_size", "replay")
    _prior_type = SequencePrior
    _least_finetuning: ClassVar[int] = 400

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.replay >= 1:
            raise ValueError(f"replay must be below 1, got {self.replay!r}")

    @abstractmethod
    def initial_weights(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        """For a `Batch` with rows of these sizes."""

    @abstractmethod
    def losses(self, weights: Tensors, batch: Batch, rng: np.random.Generator) -> Tensor:
        """The loss of each sample."""

    @abstractmethod
    def policy(
        self, weights: Weights, embedding: np.ndarray, scaling: ChunkScaling, space: ActionSpace, play: int
    ) -> ChunkPolicy:
        """The policy, in NumPy, of the task with this embedding."""

    def finetuning(self, prior: SequencePrior, target: Episodes, rng: np.random.Generator) -> Finetuning:
        """What to train on the target. The default is every weight, beside all the steps that the prior keeps."""
        return Finetuning(prior.weights)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> SequencePrior:
        """One network for all sources, and an embedding of each."""
        data = Episodes.of(sources)
        scaling, play = self._scaling_and_play(data)
        most = _MOST_PRETRAINING if play > 1 else _MOST_PRETRAINING_IF_ROUGH
        updates = self.pretrain_updates or self._usual_pretraining(data, most)
        rng = np.random.default_rng(stream_seed("pretraining", seed))
        trainer = SequenceTrainer(self, scaling, rng, self.device)
        weights, embeddings = trainer.pretrain(data, updates, self.learner, self.earliness)
        return SequencePrior(scaling, weights, play, embeddings, data.for_replay(rng))

    def adapt(self, prior: SequencePrior, target: Demonstrations, seed: int) -> ChunkPolicy:
        """The prior's network, fine-tuned on the target. Its policy runs in NumPy alone."""
        data = self._target_episodes(prior, target)
        wanted = _FINETUNING_PASSES * len(data) // self.learner.batch_size
        updates = self.updates or int(np.clip(wanted, self._least_finetuning, _MOST_FINETUNING))
        learner = replace(self.learner, learning_rate=self.step_size, weight_decay=0)
        rng = np.random.default_rng(stream_seed("fine-tuning", seed))
        plan = self.finetuning(prior, data, rng)
        trainer = SequenceTrainer(self, prior.scaling, rng, self.device)
        weights, embedding = trainer.finetune(prior, plan, data, updates, learner, self.replay)
        return self.policy(weights, embedding, prior.scaling, target.action_space, self.play or prior.play)
