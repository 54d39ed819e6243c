"""Flow matching (Lipman et al., 2023, "Flow Matching for Generative Modeling") over chunks of actions.

People do one thing in several ways, and the mean of those may be no way at all. A flow draws one of them. From noise e
and a chunk y, training makes the noisy chunk z = (1 - t) e + t y at a time t in [0, 1), and a denoiser D estimates y:

    loss = mean |D(z, t, context) - y| / max(1 - t, 0.3).

The time is the square of a uniform draw. That favours early times, where z hides y and D must use the context.

An encoder gives the context from the last few observations and an embedding of the task. The policy starts at noise,
and follows the velocity (D - z) / (1 - t) to t = 1. For discrete actions, y holds one-hots, D their probabilities, and
the loss is the cross-entropy.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners.learner import SEQUENCE_LEARNER, Learner
from mtil_baselines.learners.torch import Tensor, Tensors, Weights, sequence, torch
from mtil_baselines.learners.torch.batch import Batch
from mtil_baselines.learners.torch.fit import linear
from mtil_baselines.methods.sequence import SequenceBaseline
from mtil_envs.policies.chunk_policy import TIME_FEATURES, ChunkPolicy, ChunkScaling, time_features
from mtil_envs.spec.actions import ActionSpace

_ENCODER_LAYERS, _DENOISER_HIDDEN_LAYERS = 4, 2
_NOISE_DRAWS = 2  # for each sample, which share the encoder's work
_LEAST_DIVISOR = 0.3
_LEARNER = replace(SEQUENCE_LEARNER, weight_decay=0.1)


@dataclass(frozen=True, repr=False)
class Flow(SequenceBaseline):
    """`flow`. It has the settings of `SequenceBaseline`, and two of its policy.

    Attributes:
        flow_steps: The Euler steps from the noise to a chunk.
        temperature: The deviation of that noise. The default is 1, or 0 for discrete actions, where one wrong
            draw is a wholly different action.
    """

    learner: Learner = field(default=_LEARNER, kw_only=True)
    flow_steps: int = 5
    temperature: float | None = None

    adapt_settings = (*SequenceBaseline.adapt_settings, "flow_steps", "temperature")
    _usual_chunk = 8
    _longest_play = 4
    _least_finetuning = 200

    def initial_weights(self, rng: np.random.Generator, inputs: int, outputs: int) -> Weights:
        hidden = self.learner.hidden
        encoder = sequence.initial_layers(rng, "encoder", [inputs, *[hidden] * _ENCODER_LAYERS])
        widths = [outputs + TIME_FEATURES, *[hidden] * _DENOISER_HIDDEN_LAYERS, outputs]
        return encoder | sequence.initial_layers(rng, "denoiser", widths)

    def losses(self, weights: Tensors, batch: Batch, rng: np.random.Generator) -> Tensor:
        chunks = batch.chunks
        noise = chunks.new_tensor(rng.standard_normal((_NOISE_DRAWS, *chunks.shape), np.float32))
        times = rng.random((_NOISE_DRAWS, len(chunks)), np.float32) ** 2
        noisy = noise.lerp(chunks, chunks.new_tensor(times[..., None]))

        context = sequence.through(sequence.layers_named(weights, "encoder"), batch.inputs)
        first, *later = sequence.layers_named(weights, "denoiser")
        sums = context + linear(torch.cat([noisy, chunks.new_tensor(time_features(times))], -1), first)
        estimates = sequence.through(later, torch.nn.functional.silu(sums))
        errors = batch.errors(estimates).mean(-1)
        if batch.classes:
            return errors.mean(0)
        # The error is not squared, so that small, precise motions are not drowned by the large ones.
        # The flow then takes the commonest way somewhat more often than the demonstrator did.
        return (errors / chunks.new_tensor(np.maximum(1 - times, _LEAST_DIVISOR))).mean(0)

    def policy(
        self, weights: Weights, embedding: np.ndarray, scaling: ChunkScaling, space: ActionSpace, play: int
    ) -> ChunkPolicy:
        encoder = sequence.with_embedding(sequence.layers_named(weights, "encoder"), embedding)
        denoiser = sequence.layers_named(weights, "denoiser")
        temperature = self.temperature
        if temperature is None:
            temperature = 0.0 if isinstance(space, spaces.Discrete) else 1.0
        return ChunkPolicy(scaling, space, play, encoder, denoiser, self.flow_steps, temperature)
