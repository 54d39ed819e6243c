"""An expert's file: a saved policy, plus what PPO needs to go on from it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtil_envs.policies.base_policy import FORMAT, policy_arrays
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy, read_policy


@dataclass(frozen=True, eq=False)
class Critic:
    network: Network
    reward_scale: float  # it predicts returns of rewards divided by this


@dataclass(frozen=True, eq=False)
class Checkpoint:
    policy: Policy
    log_std: np.ndarray | None  # continuous actions only
    critic: Critic | None  # stored for nominal experts only

    def to_bytes(self, env_id: str) -> bytes:
        arrays = {"env_id": env_id, **policy_arrays(self.policy)}
        if self.log_std is not None:
            arrays["log_std"] = self.log_std
        if self.critic:
            arrays |= {**self.critic.network.arrays("critic_"), "reward_scale": self.critic.reward_scale}
        return FORMAT.pack(arrays)

    @classmethod
    def load(cls, path: Path, env_id: str) -> "Checkpoint":
        arrays = FORMAT.read(path)
        if "env_id" not in arrays:
            raise ValueError(f"{path} is a saved policy, and no expert")
        if str(arrays["env_id"]) != env_id:
            raise ValueError(f"{path} is an expert for {arrays['env_id']}, not for {env_id}")
        critic = None
        if "reward_scale" in arrays:
            critic = Critic(Network.from_arrays(arrays, "critic_"), float(arrays["reward_scale"]))
        return cls(read_policy(arrays), arrays.get("log_std"), critic)
