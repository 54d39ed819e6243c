"""The baselines on the network of `learners/torch/film.py`, which differ in what tells it the task.

`arm-language` reads the instruction, after BC-Z (Jang et al., 2021). `arm-finetune` learns an embedding for each
source. `arm-deaf` is told nothing, so it pools the sources, and `arm-bc` has no sources.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from mtil_baselines.learners import windows
from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.learner import SEQUENCE_LEARNER, Learner
from mtil_baselines.learners.pairs import NO_PAIRS
from mtil_baselines.learners.torch import Tensor, Tensors, Weights, film, torch
from mtil_baselines.learners.torch.fit import as_arrays, run_adam, tensor, tensors
from mtil_baselines.learners.torch.image_features import USUAL_SIDE, Extractor, FeatureTable, on_raw_features
from mtil_baselines.learners.torch.keypoints import frames_of
from mtil_baselines.learners.torch.pixel_network import CHUNK, without_images
from mtil_baselines.learners.torch.resnet import ResNet
from mtil_baselines.learners.torch.sequence import ChunkPrior
from mtil_baselines.learners.torch.text import MiniLM
from mtil_baselines.methods.pixels import PixelBaseline, constant_policy
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.chunk_policy import ChunkPolicy, ChunkScaling
from mtil_envs.policies.image_encoder import Backbone, ImageEncoder
from mtil_envs.spec.definition import Act
from mtil_envs.spec.seeds import stream_seed

CONDITIONS = ("instruction", "source", "nothing")
_LEARNER = replace(SEQUENCE_LEARNER, batch_size=64, hidden=256)
_COPIES, _DIRECTIONS, _TABLE_BYTES = 2, 48, 800 * 2**20  # as in `OnKeypoints`
_EARLINESS = 1.5  # as in `SequenceBaseline`
_TOKEN_DIRECTIONS = 96
_REPLAYED_STEPS, _COMPARED_STEPS = 2048, 32
_EMBEDDING_STEP_FACTOR = 20.0


@dataclass(frozen=True, eq=False)
class FiLMPrior(ChunkPrior):
    """With what fine-tuning needs of the sources."""

    whitenings: np.ndarray  # each camera's, as in `FeatureTable`
    token_layer: np.ndarray  # from the text encoder's features to their principal directions
    embeddings: np.ndarray  # a row for each source
    replay: Weights  # the `features`, `states`, `chunks` and `sources` of some steps


@dataclass(frozen=True, repr=False)
class FiLM(PixelBaseline):
    """Pretrains one network on all sources, and fine-tunes all of it beside replayed steps of those.

    It has the settings of `PixelBaseline`. Its policy has the task folded in, so it needs no text encoder.

    Attributes:
        condition: What tells the sources apart: their "instruction", which "source" they are, or "nothing".
        pretrain_updates: Each takes one batch from all the sources' steps.
        updates: Of the fine-tuning on the target.
        step_size: The first of the fine-tuning.
        play: How many of the four actions the policy takes before it predicts again.
        backbone: As for `OnKeypoints`, and so is `side`.
        text_encoder: A `MiniLM`, or a function from a sentence to a row of features for each of its tokens.
    """

    condition: str = "instruction"
    pretrain_updates: int = 6000
    updates: int = 150
    step_size: float = 1e-3
    _: KW_ONLY
    learner: Learner = _LEARNER
    play: int = 2
    backbone: Backbone | ResNet = field(default_factory=ResNet)
    side: int = USUAL_SIDE
    text_encoder: MiniLM = field(default_factory=MiniLM)

    adapt_settings = ("updates", "step_size")
    _prior_type = FiLMPrior

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.condition not in CONDITIONS:
            raise ValueError(f"condition must be one of {CONDITIONS}, got {self.condition!r}")

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> FiLMPrior:
        """The network, and each source's embedding."""
        rng = np.random.default_rng(stream_seed("pretraining", seed))
        token_layer, tokens = self._tokens_of_sources(sources)
        states = without_images(sources, self.keypoints)
        scaling = windows.chunk_scaling(states, 1, CHUNK, np.zeros(states.observations.shape[1], bool), NO_PAIRS, None)
        data = _Data(self, sources, scaling)
        sizes = tokens.shape[-1], self.keypoints, self.learner.hidden
        weights = tensors(film.initial_weights(rng, scaling, data.whitenings, *sizes), self.device)

        def loss(_: int) -> Tensor:
            steps, tasks = data.draw(self.learner.batch_size, rng)
            return _error(weights, steps, film.embeddings_of(weights, tokens[tasks]), rng)

        decayed = [weight for name, weight in weights.items() if name not in film.UNDECAYED]
        run_adam(loss, decayed, self.pretrain_updates, self.learner, [(weights[name], 1.0) for name in film.UNDECAYED])
        steps, tasks = data.draw(min(_REPLAYED_STEPS, _COPIES * len(states)), rng)
        features = torch.stack([each.half() for each in steps.features])
        replay = as_arrays({"features": features, "states": steps.states, "chunks": steps.chunks}) | {"sources": tasks}
        embeddings = film.embeddings_of(weights, tokens).cpu().numpy()
        return FiLMPrior(scaling, as_arrays(weights), self.play, data.whitenings, token_layer, embeddings, replay)

    def adapt(self, prior: FiLMPrior, target: Demonstrations, seed: int) -> Act:
        """It starts from the embedding of the instruction, or else of the source that fits best."""
        rng = np.random.default_rng(stream_seed("fine-tuning", seed))
        weights, candidates = tensors(prior.weights, self.device), tensor(prior.embeddings, self.device)
        if self.condition == "instruction":
            tokens = self._padded([_projected(self._read(target), prior.token_layer)])
            candidates = film.embeddings_of(weights, tokens)
        if not len(target):  # with no way to choose, any source is as good as another
            return self._policy(prior, weights, candidates[rng.integers(len(candidates))], target)

        data = _Data(self, [target], prior.scaling, prior.whitenings)
        compared, _ = data.draw(_COMPARED_STEPS, rng)
        embedding = min(candidates.unique(dim=0), key=lambda each: float(_error(weights, compared, each))).clone()
        size = max(1, self.learner.batch_size // 2)

        def loss(_: int) -> Tensor:
            new = _error(weights, data.draw(size, rng)[0], embedding, rng)
            return new + _error(weights, *self._replayed(prior, size, rng), rng)

        trained = [weight for name, weight in weights.items() if name != "pooling"]
        learner = replace(self.learner, learning_rate=self.step_size, weight_decay=0)
        run_adam(loss, trained, self.updates, learner, [(embedding, _EMBEDDING_STEP_FACTOR)])
        return self._policy(prior, weights, embedding, target)

    def extractor(self) -> Extractor:
        """What gives the images' features."""
        backbone = self.backbone.load() if isinstance(self.backbone, ResNet) else self.backbone
        return Extractor(backbone, self.side, self.device)

    def _replayed(self, prior: FiLMPrior, size: int, rng: np.random.Generator) -> tuple[film.Steps, Tensor]:
        """Some steps of the sources, and their embeddings."""
        rows = rng.integers(len(prior.replay["sources"]), size=size)
        features = torch.as_tensor(prior.replay["features"][:, rows], device=self.device).float()
        states, chunks = (tensor(prior.replay[name][rows], self.device) for name in ("states", "chunks"))
        return film.Steps(list(features), states, chunks), tensor(
            prior.embeddings[prior.replay["sources"][rows]], self.device
        )

    def _read(self, task: Demonstrations) -> np.ndarray:
        if not (task.instruction or "").strip():
            raise ValueError('this baseline reads instructions, and a task has none: try condition="source"')
        return self.text_encoder(str(task.instruction))

    def _tokens_of_sources(self, sources: Sequence[Demonstrations]) -> tuple[np.ndarray, Tensor]:
        """The prior's `token_layer`, which is empty if no text is read, and the tokens."""
        if self.condition != "instruction":
            marks = 4 * np.eye(len(sources)) if self.condition == "source" else np.ones((len(sources), 1))
            return np.empty(0), self._padded(list(marks[:, None]))
        features = [self._read(source) for source in sources]
        rows = np.concatenate(features)
        directions = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:_TOKEN_DIRECTIONS].T
        matrix = directions / (2 * rows.std(axis=0).mean())
        layer = np.vstack([matrix, -rows.mean(axis=0) @ matrix])
        return layer, self._padded([_projected(each, layer) for each in features])

    def _padded(self, tokens: Sequence[np.ndarray]) -> Tensor:
        marked = [tensor(np.column_stack([each, np.ones(len(each))]), self.device) for each in tokens]
        return torch.nn.utils.rnn.pad_sequence(marked, batch_first=True)

    def _policy(self, prior: FiLMPrior, weights: Tensors, embedding: Tensor, target: Demonstrations) -> Act:
        keypoints, layers = film.folded(as_arrays(weights), embedding.cpu().numpy())
        encoder = ImageEncoder(on_raw_features(keypoints, prior.whitenings), self.extractor().backbone, self.side)
        return ChunkPolicy(prior.scaling, target.action_space, self.play, layers).behind(encoder, target.features)


@dataclass(frozen=True, repr=False)
class FiLMFromScratch(FiLM):
    """`arm-bc`: ignores the sources, and takes `updates` on the target. It has the settings of `FiLM`."""

    condition: str = "nothing"
    updates: int = 400

    needs_sources = False

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:  # type: ignore[override]
        """There is nothing to learn."""

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Act:  # type: ignore[override]
        """The policy that is fitted to the target."""
        if not len(target):
            return constant_policy(target)
        fitted = FiLM.pretrain(replace(self, pretrain_updates=self.updates), [target], seed)
        weights, [embedding] = tensors(fitted.weights, self.device), tensor(fitted.embeddings, self.device)
        return self._policy(fitted, weights, embedding, target)


class _Data:
    """The steps of some tasks, with their images' features in memory."""

    def __init__(
        self, method: FiLM, tasks: Sequence[Demonstrations], scaling: ChunkScaling, whitenings: np.ndarray | None = None
    ) -> None:
        cameras, extractor = frames_of(tasks), method.extractor()
        given = [None] * len(cameras) if whitenings is None else list(tensor(whitenings, method.device))
        sizes = _COPIES, _DIRECTIONS, _TABLE_BYTES // len(cameras)
        self._tables = [FeatureTable(each, extractor, *sizes, its) for each, its in zip(cameras, given, strict=True)]
        self._episodes: Episodes = without_images(tasks, method.keypoints)
        self._state_size = without_images(tasks[:1]).observations.shape[1]
        self._scaling, self._device = scaling, method.device
        self.whitenings = np.stack([table.whitening.cpu().numpy() for table in self._tables])

    def draw(self, size: int, rng: np.random.Generator) -> tuple[film.Steps, np.ndarray]:
        """Random steps, and the number of each one's task."""
        episodes, held = self._episodes, self._tables[0].rows
        rows = episodes.redrawn(rng.integers(len(episodes), size=size), rng, _EARLINESS)
        rows = held[np.searchsorted(held, rows).clip(max=len(held) - 1)]
        inputs, chunks = (tensor(each, self._device) for each in episodes.scaled(rows, self._scaling))
        steps = film.Steps([table.draw(rows, rng) for table in self._tables], inputs[:, : self._state_size], chunks)
        return steps, episodes.tasks[episodes.episode_of(rows)]


def _projected(features: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """With each token's place in the sentence, which tells the thing to move from the other."""
    return np.column_stack([features @ layer[:-1] + layer[-1], np.linspace(-2, 2, len(features))])


def _error(weights: Tensors, steps: film.Steps, embeddings: Tensor, rng: np.random.Generator | None = None) -> Tensor:
    """With one embedding for all steps, or one for each."""
    predicted = film.outputs(weights, steps, embeddings.expand(len(steps.chunks), -1), rng)
    return (predicted - steps.chunks).abs().mean()
