"""One round of PPO, from a checkpoint to checkpoints."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

from mtil_baselines.expert_training.reverse_kl import ReverseKLPPO
from mtil_baselines.expert_training.vec_env import TrainingEnv
from mtil_envs.experts.checkpoint import Checkpoint, Critic
from mtil_envs.policies.network import HIDDEN, Network
from mtil_envs.policies.policy import Normalizer, Policy
from mtil_envs.spec.definition import Definition
from mtil_envs.spec.recipe import Recipe

# Statistics that are carried over count as this many samples, which holds them still.
_SETTLED_COUNT = 1e18


class _NumpyTanh(torch.autograd.Function):
    """NumPy's tanh, which is several times as fast as torch's on processors that MKL does not favour."""

    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor) -> torch.Tensor:
        outputs = torch.from_numpy(np.tanh(inputs.detach().numpy()))
        ctx.save_for_backward(outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return torch.ops.aten.tanh_backward(*gradients, *ctx.saved_tensors)


class Tanh(torch.nn.Module):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return _NumpyTanh.apply(inputs)


class Round:
    """Trains for `recipe.steps`, from scratch or from `start`, whose normaliser then stays as it is."""

    def __init__(
        self, definition: Definition, variant: int | None, recipe: Recipe, seed: int, start: Checkpoint | None = None
    ) -> None:
        torch.set_num_threads(1)
        torch.distributions.Distribution.set_default_validate_args(False)
        self._definition, self._recipe = definition, recipe
        self._learning_rate = recipe.learning_rate[0]
        self.env: Any = VecNormalize(
            TrainingEnv(definition, variant, recipe, seed), norm_obs=recipe.normalize_observations, gamma=recipe.gamma
        )
        settings: dict[str, Any] = {
            "learning_rate": lambda _: self._learning_rate,
            "n_steps": recipe.rollout_steps,
            "batch_size": recipe.minibatch,
            "n_epochs": recipe.epochs,
            "gamma": recipe.gamma,
            "gae_lambda": recipe.gae_lambda,
            "clip_range": recipe.clip,
            "ent_coef": recipe.entropy,
            "max_grad_norm": recipe.max_grad_norm or math.inf,
            "policy_kwargs": {
                "net_arch": {"pi": [HIDDEN] * 2, "vf": [recipe.critic_units] * 2},
                "activation_fn": Tanh,
                "optimizer_kwargs": {"eps": 1e-5, "fused": True},
            },
            "seed": seed,
            "device": "cpu",
        }
        if recipe.beta is None:
            self.model = PPO("MlpPolicy", self.env, **settings)
        else:
            self.model = ReverseKLPPO("MlpPolicy", self.env, beta=recipe.beta, **settings)
        self.model.set_logger(Logger(None, []))
        policy: Any = self.model.policy
        self._actor = [*policy.mlp_extractor.policy_net[::2], policy.action_net]
        self._critic = [*policy.mlp_extractor.value_net[::2], policy.value_net]
        self._log_std = getattr(policy, "log_std", None)
        if start is not None:
            self._restore(start)
        if self._log_std is not None and recipe.log_std is not None:
            self._log_std.data.fill_(recipe.log_std)

    def run(self) -> Iterator[tuple[int, Checkpoint]]:
        """Yield the steps so far and a checkpoint, `recipe.checks` times at even intervals."""
        recipe = self._recipe
        rollout_size = recipe.envs * recipe.rollout_steps
        rollouts = math.ceil(recipe.steps / rollout_size)
        check_after = {math.ceil(rollouts * (check + 1) / recipe.checks) for check in range(recipe.checks)}
        for done in range(rollouts):
            self._learning_rate = float(np.interp(done, [0, rollouts], recipe.learning_rate))
            if recipe.entropy_rollouts:
                self.model.ent_coef = recipe.entropy * max(0.0, 1 - done / recipe.entropy_rollouts)
            self.model.learn(rollout_size, reset_num_timesteps=False)
            if done + 1 in check_after:
                yield self.model.num_timesteps, self.checkpoint()
        self.env.close()

    def checkpoint(self) -> Checkpoint:
        env, normalizer = self.env, None
        if env.norm_obs:
            normalizer = Normalizer(env.obs_rms.mean.copy(), np.sqrt(env.obs_rms.var + env.epsilon), env.clip_obs)
        return Checkpoint(
            Policy(_read(self._actor), self._definition.action_space, normalizer),
            None if self._log_std is None else self._log_std.detach().numpy().copy(),
            Critic(_read(self._critic), float(np.sqrt(env.ret_rms.var))),
        )

    def _restore(self, start: Checkpoint) -> None:
        _write(self._actor, start.policy.network)
        if self._log_std is None:
            for parameter in self._actor[-1].parameters():
                parameter.data *= self._recipe.logit_scale
        else:
            self._log_std.data.copy_(torch.tensor(start.log_std))
        if normalizer := start.policy.normalizer:
            statistics = self.env.obs_rms
            statistics.mean, statistics.var = normalizer.mean, normalizer.std**2 - self.env.epsilon
            statistics.count = _SETTLED_COUNT
        if start.critic:
            _write(self._critic, start.critic.network)
            self.env.ret_rms.var, self.env.ret_rms.count = np.array(start.critic.reward_scale**2), _SETTLED_COUNT


def _read(layers: list[torch.nn.Linear]) -> Network:
    w1, b1, w2, b2, w3, b3 = (p.detach().numpy().T.copy() for layer in layers for p in (layer.weight, layer.bias))
    return Network(w1, b1, w2, b2, w3[None], b3[None])


def _write(layers: list[torch.nn.Linear], network: Network) -> None:
    arrays = (network.w1, network.b1, network.w2, network.b2, network.head_w[0], network.head_b[0])
    for parameter, array in zip((p for layer in layers for p in (layer.weight, layer.bias)), arrays, strict=True):
        parameter.data.copy_(torch.tensor(array.T))
