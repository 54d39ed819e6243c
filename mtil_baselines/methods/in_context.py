"""In-context imitation: a set encoder as in conditional neural processes (Garnelo et al., 2018), with FiLM (Perez et
al., 2018). The context is c = g(mean_i h(s_i, a_i)) over the target's steps, and each of the policy's layers sums to
(1 + scale(c)) (x W + b) + shift(c). Nothing is trained on the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from mtil_baselines.learners.learner import TORCH_LEARNER, Learner
from mtil_baselines.learners.scaling import Scaling
from mtil_baselines.learners.torch import Tensor, Tensors, Weights, fit, torch
from mtil_baselines.learners.torch.batch import Batch, standard_steps
from mtil_baselines.learners.torch.fit import as_arrays, linear, tensors
from mtil_baselines.methods.baseline import Baseline
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.policy import Policy

_TASKS_AT_ONCE = 32
_SUPPORT_STEPS = 16
_CONTEXT_SIZE = 16
_LAYERS = ("w1", "b1"), ("w2", "b2"), ("head_w", "head_b")


@dataclass(frozen=True, eq=False)
class ContextPrior:
    weights: Weights
    scaling: Scaling


@dataclass(frozen=True, repr=False)
class InContext(Baseline):
    """`in-context`. `earliness` is as in `Hierarchical`."""

    learner: Learner = field(default=replace(TORCH_LEARNER, learning_rate=4e-3), kw_only=True)
    device: str = field(default=fit.CPU, kw_only=True)
    pretrain_updates: int = 4000
    earliness: float = 4.0

    _prior_type = ContextPrior

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> ContextPrior:
        """The policy and the set encoder, trained to act on a task after reading a segment of it."""
        rng = np.random.default_rng(seed)
        steps, scaling, data = standard_steps(sources, self.learner, self.device)
        inputs, actions, hidden = steps.inputs.shape[1], steps.chunks.shape[1], self.learner.hidden
        widths = inputs + actions, hidden, hidden, hidden, _CONTEXT_SIZE, 4 * hidden + 2 * actions
        w = fit.initial_weights(rng, sources[0], hidden, self.device)
        for index, (width, next_width) in enumerate(pairwise(widths)):
            w[f"reader{index}"] = fit.tensor(fit.initial_layer(rng, width, next_width), self.device)

        def loss(_: int) -> Tensor:
            tasks = rng.integers(len(sources), size=_TASKS_AT_ONCE)
            modulations = _modulations(w, steps[data.draw_segments(rng, tasks, _SUPPORT_STEPS)])
            query = steps[data.draw(rng, tasks, self.learner.task_batch(_TASKS_AT_ONCE), self.earliness)]
            values = query.inputs
            for (matrix, bias), (scale, shift) in zip(_LAYERS, modulations, strict=True):
                sums = (1 + scale) * (values @ w[matrix] + w[bias]) + shift
                values = sums.tanh()
            return query.losses(sums).mean()

        fit.run_adam(loss, w.values(), self.pretrain_updates, self.learner)
        return ContextPrior(as_arrays(w), scaling)

    def adapt(self, prior: ContextPrior, target: Demonstrations, seed: int) -> Policy:
        """A plain network, with the scales and shifts folded into its layers."""
        w, scaling = tensors(prior.weights, self.device), prior.scaling
        folded: Tensors = {}
        modulations = _modulations(w, standard_steps([target], self.learner, self.device, scaling)[0])
        for (matrix, bias), (scale, shift) in zip(_LAYERS, modulations, strict=True):
            folded |= {matrix: (1 + scale) * w[matrix], bias: ((1 + scale) * w[bias] + shift)[0]}
        return Policy(scaling.raw_network(fit.as_network(folded)), target.action_space)


def _modulations(w: Tensors, steps: Batch) -> list[tuple[Tensor, ...]]:
    """Each layer's scale and shift, for the steps that lie along the last axis but one."""
    pairs = torch.cat([steps.inputs, steps.chunks], -1)
    encoded = linear(linear(pairs, w["reader0"]).relu(), w["reader1"]).relu()
    context = linear(linear(encoded.mean(-2, keepdim=True), w["reader2"]).relu(), w["reader3"])
    by_layer = linear(context, w["reader4"]).split([2 * len(w[bias]) for _, bias in _LAYERS], -1)
    return [layer.chunk(2, -1) for layer in by_layer]
