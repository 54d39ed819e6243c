"""Score LeRobot's ACT on a task of the arm suite. Run it in LeRobot's environment.

It learns from the target's episodes alone. Any other policy of LeRobot's needs only another configuration.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.envs.utils import preprocess_observation
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import make_policy, make_pre_post_processors

from mtil_baselines import evaluate_suite
from mtil_envs import Demonstrations
from mtil_envs.data.lerobot_export import export

RATE, CHUNK, PLAY, BATCH = 10, 10, 5, 8


class Acting:
    """A policy of LeRobot's with its processors, as the suite calls it."""

    def __init__(self, policy: Any, before: Any, after: Any, instruction: str) -> None:
        self.policy, self.before, self.after, self.instruction = policy.eval(), before, after, instruction

    def start_episodes(self, count: int) -> None:
        self.policy.reset()

    def __call__(self, observations: Any) -> np.ndarray:
        batch = preprocess_observation(observations) | {"task": [self.instruction] * len(observations["agent_pos"])}
        with torch.inference_mode():
            return self.after(self.policy.select_action(self.before(batch))).cpu().numpy()


@dataclass
class ACT:
    updates: int = 2000
    device: str = "cpu"

    obs_types = ("pixels",)
    needs_sources = False

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        pass

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Acting:
        assert target.instruction
        with tempfile.TemporaryDirectory() as folder:
            export(target, Path(folder, "target"), target.instruction, RATE)
            times = {"action": [step / RATE for step in range(CHUNK)]}
            data = LeRobotDataset("mtil/target", Path(folder, "target"), delta_timestamps=times, video_backend="pyav")
            samples = [data[row] for row in range(len(data))]

        config = ACTConfig(chunk_size=CHUNK, n_action_steps=PLAY, pretrained_backbone_weights=None, device=self.device)
        policy = make_policy(config, data.meta).train()
        before, after = make_pre_post_processors(config, dataset_stats=data.meta.stats)
        optimizer = torch.optim.AdamW(policy.parameters(), 1e-4)
        for _ in range(self.updates):
            batch = torch.utils.data.default_collate([samples[row] for row in torch.randint(len(samples), (BATCH,))])
            loss, _ = policy.forward(before(batch))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return Acting(policy, before, after, target.instruction)


if __name__ == "__main__":
    evaluate_suite(ACT(), suite="arm", tasks="skills", split="validation", seeds=1, targets=1)
