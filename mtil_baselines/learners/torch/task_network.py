"""One shared network in torch, in which each task has a few parts of its own.

The parts are an embedding that is added to the first layer, and changes to the inputs, to the head and to the outputs.
With all parts at zero, a task's network is the shared one.

The change to the outputs is a linear map of them. If there are more discrete actions than features, it is a linear map
of the features instead. That can make the same changes, and does not grow with the square of the number of actions.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.scaling import Scaling
from mtil_baselines.learners.torch import Tensor, Tensors, fit, torch
from mtil_baselines.learners.torch.batch import Batch, standard_steps
from mtil_baselines.learners.torch.fit import as_arrays, linear, tensor, tensors
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network

_EMBEDDING_SIZE = 8
_STEP_FACTORS = {"embedding": 1.0, "input_map": 0.2, "output_map": 0.5, "head": 0.1}  # larger parts move less
_USUAL_CHANGE = 0.3  # of an input in one step, in its standard deviations
_LEAST_LOG_SCALE, _MOST_LOG_SCALE = -4, 40  # twice the second would overflow
_DYNAMICS_EVERY = 2  # updates, since its determinants are slow


@dataclass(frozen=True, eq=False)
class TaskNetwork:
    """As a prior it holds arrays, and `to` gives one with tensors."""

    shared: dict[str, Any]
    parts: dict[str, Any]  # the sources', each as (tasks, rows, columns)
    scaling: Scaling
    source_loss: float

    def to(self, device: str) -> "TaskNetwork":
        return replace(self, shared=tensors(self.shared, device), parts=tensors(self.parts, device))

    def network(self, parts: Tensors) -> Network:
        """The plain network, on raw observations, of the first task in `parts`."""
        w = dict(self.shared)
        if "input_map" in parts:
            change = parts["input_map"][0] @ w["w1"]
            w["w1"], w["b1"] = w["w1"] + change[:-1], w["b1"] + change[-1]
        if "embedding" in parts:
            w["b1"] = w["b1"] + parts["embedding"][0, 0] @ w["directions"]
        if "head" in parts:
            w["head_w"] = w["head_w"] + parts["head"][0]
        if "output_map" in parts:
            matrix, offset = parts["output_map"][0, :-1], parts["output_map"][0, -1]
            if len(matrix) == len(offset):
                w["head_w"], w["head_b"] = w["head_w"] + w["head_w"] @ matrix, w["head_b"] + w["head_b"] @ matrix
            else:
                w["head_w"] = w["head_w"] + matrix
            w["head_b"] = w["head_b"] + offset
        return self.scaling.raw_network(fit.as_network(w))


def outputs(shared: Tensors, parts: Tensors, inputs: Tensor) -> Tensor:
    """Each task's outputs on its own inputs, which are given as (tasks, steps, inputs)."""
    sums = _mapped(inputs, parts.get("input_map")) @ shared["w1"] + shared["b1"]
    if "embedding" in parts:
        sums = sums + parts["embedding"] @ shared["directions"]
    features = (sums.tanh() @ shared["w2"] + shared["b2"]).tanh()
    head = shared["head_w"] + parts["head"] if "head" in parts else shared["head_w"]
    unmapped = features @ head + shared["head_b"]
    if "output_map" not in parts:
        return unmapped
    maps_outputs = parts["output_map"].shape[1] == unmapped.shape[-1] + 1
    return unmapped + linear(unmapped if maps_outputs else features, parts["output_map"])


def dynamics_nll(shared: Tensors, parts: Tensors, steps: Batch) -> Tensor:
    """For each task, the mean of -log p(next input | input), less a constant.

    One model serves all tasks. It gives the change in each mapped input a Student's t with 4 degrees of freedom.
    """
    sums = linear(_mapped(steps.inputs, parts.get("input_map")), shared["dynamics_in"])
    means, log_scales = linear(sums.relu(), shared["dynamics_out"]).chunk(2, -1)
    log_scales = log_scales.clamp(_LEAST_LOG_SCALE, _MOST_LOG_SCALE)
    assert steps.input_changes is not None
    changes, log_determinant = steps.input_changes, sums.new_zeros(())
    if "input_map" in parts:
        matrix = parts["input_map"][:, :-1] + torch.eye(changes.shape[-1], device=changes.device)
        changes, log_determinant = changes @ matrix, matrix.slogdet().logabsdet
    errors = (changes - _USUAL_CHANGE * means) / log_scales.exp()
    return (2.5 * (errors.square() / 4).log1p() + log_scales).sum(-1).mean(-1) - log_determinant


def _mapped(values: Tensor, change: Tensor | None) -> Tensor:
    return values if change is None else values + linear(values, change)


def train_task_network(
    sources: Sequence[Demonstrations],
    seed: int,
    penalties: Mapping[str, float],
    dynamics_weight: float,
    earliness: float,
    updates: int,
    learner: Learner,
    device: str,
) -> TaskNetwork:
    """Minimise the mean loss + dynamics_weight x `dynamics_nll` + a penalty on each part that `penalties` names.

    The penalty is its weight x the part's root mean square norm / sqrt(the steps of one source). That is a group lasso,
    so a part that the tasks do not need stays at zero. It trains on `device`, and the result is on the processor.
    """
    rng = np.random.default_rng(seed)
    steps, scaling, data = standard_steps(sources, learner, device)
    tasks = np.arange(len(sources))
    inputs, actions, hidden = steps.inputs.shape[1], steps.chunks.shape[1], learner.hidden
    shared = fit.initial_weights(rng, sources[0], hidden, device) | {
        "directions": tensor(rng.normal(0, 0.1, (_EMBEDDING_SIZE, hidden)), device),
        "dynamics_in": tensor(fit.initial_layer(rng, inputs, hidden), device),
        "dynamics_out": tensor(fit.initial_layer(rng, hidden, 2 * inputs), device),
    }
    shapes = {
        "embedding": (1, _EMBEDDING_SIZE),
        "input_map": (inputs + 1, inputs),
        "output_map": ((min(actions, hidden) if steps.classes else actions) + 1, actions),
        "head": (hidden, actions),
    }
    parts = {name: tensor(np.zeros((len(sources), *shapes[name])), device) for name in penalties}
    batch_size = learner.task_batch(len(sources))

    def mean_loss(size: int) -> Tensor:
        batch = steps[data.draw(rng, tasks, size, earliness)]
        return batch.losses(outputs(shared, parts, batch.inputs)).mean()

    def loss(update: int) -> Tensor:
        total = mean_loss(batch_size)
        for name, part in parts.items():
            weight = penalties[name] / math.sqrt(len(steps.inputs) / len(sources))
            total = total + weight * (part.square().sum() / len(sources) + 1e-4).sqrt()
        if dynamics_weight and update % _DYNAMICS_EVERY == 0:
            batch = steps[data.draw(rng, tasks, batch_size, earliness)]
            total = total + dynamics_weight * _DYNAMICS_EVERY * dynamics_nll(shared, parts, batch).mean()
        return total

    fit.run_adam(loss, shared.values(), updates, learner, [(parts[name], _STEP_FACTORS[name]) for name in parts])
    return TaskNetwork(as_arrays(shared), as_arrays(parts), scaling, float(mean_loss(16 * batch_size)))
