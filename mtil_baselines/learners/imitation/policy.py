"""The network in torch, as a Stable-Baselines3 policy."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from mtil_envs.policies.network import Network
from mtil_envs.spec.actions import ActionSpace


class MultiHeadPolicy(BasePolicy):
    """A shared encoder with a head per task. It acts deterministically, with head number `task`."""

    def __init__(self, observation_space: spaces.Box, action_space: ActionSpace, network: Network) -> None:
        super().__init__(observation_space, action_space)
        self.weights = torch.nn.ParameterDict({name: torch.tensor(array) for name, array in network.arrays().items()})
        self.task = 0

    def freeze_encoder(self) -> None:
        for name in ("w1", "b1", "w2", "b2"):
            self.weights[name].requires_grad_(False)

    def network(self) -> Network:
        """A NumPy copy of the weights."""
        return Network(**{name: weight.detach().cpu().numpy().copy() for name, weight in self.weights.items()})

    def features(self, observations: torch.Tensor) -> torch.Tensor:
        w = self.weights
        return torch.tanh(torch.tanh(observations @ w["w1"] + w["b1"]) @ w["w2"] + w["b2"])

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        """From (batch, tasks, observation) to each task's own outputs, (batch, tasks, outputs)."""
        products = torch.einsum("bth,tho->bto", self.features(observations), self.weights["head_w"])
        return products + self.weights["head_b"]

    def _predict(self, observation: Any, deterministic: bool = True) -> torch.Tensor:
        head_w, head_b = self.weights["head_w"][self.task], self.weights["head_b"][self.task]
        outputs = self.features(observation.float()) @ head_w + head_b
        space = self.action_space
        return outputs.argmax(dim=1) + int(space.start) if isinstance(space, spaces.Discrete) else outputs

    def _get_constructor_parameters(self) -> dict[str, Any]:
        raise NotImplementedError("Stable-Baselines3 would save a pickle: use MTBC.to_policy().save(path)")
