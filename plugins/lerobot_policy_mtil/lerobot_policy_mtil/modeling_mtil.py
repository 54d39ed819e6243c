"""A policy of mtil behind LeRobot's interface. It acts in NumPy on the processor, within its own limits."""

import tempfile
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from lerobot.policies.pretrained import PreTrainedPolicy
from torch import Tensor

from lerobot_policy_mtil.configuration_mtil import CANNOT_TRAIN, MtilConfig
from mtil_envs import load_policy


class MtilPolicy(PreTrainedPolicy):
    config_class = MtilConfig
    name = "mtil"

    def __init__(self, config: MtilConfig, **_: Any) -> None:
        super().__init__(config)
        config.validate_features()
        # A parameter and no buffer, since LeRobot asks a policy's parameters for its device.
        self.file = torch.nn.Parameter(torch.zeros(config.file_size, dtype=torch.uint8), requires_grad=False)
        self._policy: Any = None
        self._has_started = False

    def reset(self) -> None:
        """LeRobot calls this before each episode. The file is opened here, and not in a step of the control loop."""
        if self._policy is None:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "policy.npz"
                path.write_bytes(self.file.cpu().numpy().tobytes())
                self._policy = load_policy(path)
        self._has_started = False

    def drop_queued_actions(self) -> None:
        """As after a person has taken over: the next command starts from where the arm is then."""
        self.reset()

    def select_action(self, batch: dict[str, Any], **_: Any) -> Tensor:
        observation = {name: _as_recorded(batch[name]) for name in self.config.input_features if name in batch}
        if not self._has_started:
            self.reset()
            self._policy.start_episodes(max(map(len, observation.values()), default=1))
            self._has_started = True
        return torch.from_numpy(self._policy(observation)).to(self.file.device)

    def predict_action_chunk(self, batch: dict[str, Any], **_: Any) -> Tensor:
        """A chunk of one action, since the policy smooths and limits each command by the step before it."""
        return self.select_action(batch)[:, None]

    def forward(self, batch: dict[str, Any]) -> NoReturn:
        raise NotImplementedError(CANNOT_TRAIN)

    def get_optim_params(self) -> NoReturn:
        raise NotImplementedError(CANNOT_TRAIN)


def _as_recorded(values: Tensor) -> np.ndarray:
    """LeRobot hands a policy its images with the colours first, from 0 to 1."""
    if values.ndim == 4:
        values = values.permute(0, 2, 3, 1)
        if values.is_floating_point():
            if values.min() < 0 or values.max() > 1:
                raise ValueError(f"expected images from 0 to 1, got {values.min():g} to {values.max():g}")
            values = values.mul(255).round_().byte()
    array: np.ndarray = values.contiguous().cpu().numpy()
    return array
