"""What the baselines in torch share: their weights as tensors, and Adam's loop.

Every random number comes from NumPy, so that a seed gives the same draws on any device.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from mtil_baselines.learners.fit import initial_network
from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.torch import Tensor, Tensors, Weights, torch
from mtil_baselines.progress import stage
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network

CPU = "cpu"
_BETAS = 0.9, 0.99
_EPSILON = 1e-8
_COVARIANCE_PERIOD, _COVARIANCE_DECAY = 4, 0.95
_EARLY_UPDATES, _EARLY_BASIS_PERIOD, _BASIS_PERIOD = 400, 20, 100


def check_device(device: object) -> None:
    """The processor passes without an import of torch."""
    if not isinstance(device, str):
        raise ValueError(f'device must be a name such as "cpu" or "cuda", got {device!r}')
    if device == CPU:
        return
    zeros = torch.zeros  # without torch, this raises the error that names the extra
    try:
        zeros(1, device=device).cpu()
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(f"device must be one that torch can use here, and {device!r} is not: {cause}") from None


def tensor(array: ArrayLike, device: str) -> Tensor:
    return torch.tensor(np.asarray(array), dtype=torch.float32, device=device)


def tensors(arrays: Mapping[str, np.ndarray], device: str) -> Tensors:
    return {name: tensor(array, device) for name, array in arrays.items()}


def as_arrays(weights: Tensors) -> Weights:
    return {name: weight.detach().cpu().numpy() for name, weight in weights.items()}


def initial_layer(rng: np.random.Generator, inputs: int, outputs: int) -> np.ndarray:
    """The last row is the bias."""
    return (rng.uniform(-1, 1, (inputs + 1, outputs)) / np.sqrt(inputs)).astype(np.float32)


def linear(values: Tensor, layer: Tensor) -> Tensor:
    """Apply a layer whose last row is the bias, or a stack of such layers, each to its own steps."""
    weights, bias = layer.split([values.shape[-1], 1], -2)
    return values @ weights + bias


def initial_weights(rng: np.random.Generator, task: Demonstrations, hidden: int, device: str) -> Tensors:
    """The weights of a fresh `Network`, with one head that is not stacked."""
    arrays = initial_network(rng, task.observation_space, task.action_space, 1, hidden).arrays()
    return {name: tensor(array[0] if name.startswith("head") else array, device) for name, array in arrays.items()}


def as_network(weights: Tensors) -> Network:
    """The `Network` of weights that are laid out as those of `initial_weights`."""
    arrays = as_arrays(weights)
    return Network.from_arrays(arrays | {name: arrays[name][None] for name in ("head_w", "head_b")})


class _AdamGroup:
    """Weights that share a decay and a factor on the step size.

    It calls AdamW's function, which gives the same bits as `torch.optim.AdamW`. That class imports torch's compiler,
    which takes seconds, and its hooks cost as much as the update itself does on networks as small as ours.
    """

    def __init__(self, weights: Iterable[Tensor], decay: float, factor: float) -> None:
        self.weights = list(weights)
        self._decay = decay
        self._factor = factor
        # For each weight: the running means of its gradient and of its square, and its count of updates.
        self._states = [(torch.zeros_like(each), torch.zeros_like(each), each.new_zeros(())) for each in self.weights]

    def step(self, step_size: float) -> None:
        """Update the weights that have a gradient, and clear that."""
        from torch.optim.adamw import adamw

        pairs = zip(self.weights, self._states, strict=True)
        rows = [(weight, weight.grad, *state) for weight, state in pairs if weight.grad is not None]
        if not rows:
            return
        weights, gradients, means, squares, counts = map(list, zip(*rows, strict=True))
        adamw(
            weights,
            gradients,
            means,
            squares,
            max_exp_avg_sqs=[],
            state_steps=counts,
            fused=True,
            amsgrad=False,
            beta1=_BETAS[0],
            beta2=_BETAS[1],
            lr=step_size * self._factor,
            weight_decay=self._decay,
            eps=_EPSILON,
            maximize=False,
        )
        for weight in weights:
            weight.grad = None


class _SoapGroup:
    """AdamW on one layer, in the eigenbasis of its gradients' covariance over the inputs.

    That is the one-sided form of SOAP (Vyas et al., 2024, "SOAP: Improving and Stabilizing Shampoo using Adam"). It
    learns a small difference between two correlated inputs as fast as their sum.
    """

    def __init__(self, layer: Tensor, decay: float) -> None:
        self.weights = [layer]
        self._decay = decay
        self._updates = 0
        self._covariance = layer.new_zeros(len(layer), len(layer))
        self._basis = torch.eye(len(layer), device=layer.device)
        self._mean, self._square = torch.zeros_like(layer), torch.zeros_like(layer)  # of the gradient, in the basis

    def step(self, step_size: float) -> None:
        [layer] = self.weights
        assert layer.grad is not None
        self._follow(layer.grad)
        rotated = self._basis.T @ layer.grad
        self._mean.lerp_(rotated, 1 - _BETAS[0])
        self._square.lerp_(rotated.square(), 1 - _BETAS[1])
        self._updates += 1
        bias_correction = (1 - _BETAS[1] ** self._updates) ** 0.5 / (1 - _BETAS[0] ** self._updates)
        change = self._mean / (self._square.sqrt() + _EPSILON)
        layer.addmm_(self._basis, change, beta=1 - step_size * self._decay, alpha=-step_size * bias_correction)
        layer.grad = None

    def _follow(self, gradient: Tensor) -> None:
        """Keep the covariance and its basis roughly up to date."""
        if self._updates % _COVARIANCE_PERIOD == 0:
            self._covariance.addmm_(gradient, gradient.T, beta=_COVARIANCE_DECAY)
        period = _EARLY_BASIS_PERIOD if self._updates < _EARLY_UPDATES else _BASIS_PERIOD
        if self._updates % period == 0 and self._covariance.isfinite().all():
            mean = self._basis @ self._mean
            # In single precision, LAPACK can fail to converge on a covariance of low rank.
            self._basis = torch.linalg.eigh(self._covariance.cpu().double()).eigenvectors.to(gradient)
            self._mean = self._basis.T @ mean


def run_adam(
    loss: Callable[[int], Tensor],
    weights: Iterable[Tensor],
    updates: int,
    learner: Learner,
    without_decay: Iterable[tuple[Tensor, float]] = (),
    title: str = "Training",
    soap: bool = False,
) -> None:
    """Train the weights in place with AdamW, on `loss(update)`.

    The tensors in `without_decay` are trained too, with no weight decay. Each comes with a factor on its step size.
    With `soap`, the weights must be matrices, and SOAP trains them.
    """
    decay = learner.weight_decay
    groups: list[_AdamGroup | _SoapGroup]
    groups = [_SoapGroup(layer, decay) for layer in weights] if soap else [_AdamGroup(weights, decay, 1.0)]
    groups += [_AdamGroup([weight], 0.0, factor) for weight, factor in without_decay]
    trained = [weight.requires_grad_() for group in groups for weight in group.weights]
    for update, step_size in stage(enumerate(learner.step_sizes(np.arange(updates), updates)), updates, title):
        with torch.enable_grad():
            loss(update).backward()
        with torch.no_grad():
            for group in groups:
                group.step(step_size)
    for weight in trained:
        weight.requires_grad_(False)
    if not all(weight.isfinite().all() for weight in trained):
        raise RuntimeError("the loss became NaN: try smaller steps")
