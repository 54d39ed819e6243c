"""Train LeRobot's ACT on the outside arm's folder, and print its success rate after some core-minutes of training.

Run it in LeRobot's environment, which `make test-lerobot` sets up. The frames are decoded before the clock starts.
"""

import argparse
import runpy
import time
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

CHUNK, PLAY, BATCH = 10, 5, 8


def main() -> None:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.factory import make_policy, make_pre_post_processors
    from lerobot.policies.utils import prepare_observation_for_inference
    from lerobot.utils.constants import IMAGENET_STATS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder fifty that score_outside_arm.py recorded")
    parser.add_argument("--step-size", type=float, default=1e-4, help="default: 1e-4, where ACT's own is 1e-5")
    parser.add_argument("--minutes", nargs="+", type=float, default=(3, 10, 30), help="at which it is scored")
    parser.add_argument("--episodes", type=int, default=30, help="of each success rate (default: 30)")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    chunk_times = {"action": [step / 10 for step in range(CHUNK)]}
    data = LeRobotDataset("outside/arm", arguments.data, delta_timestamps=chunk_times, video_backend="pyav")
    samples = [data[row] for row in range(len(data))]
    for camera in data.meta.camera_keys:  # as lerobot-train does
        data.meta.stats[camera] |= {name: torch.tensor(values) for name, values in IMAGENET_STATS.items()}
    step_sizes = {"optimizer_lr": arguments.step_size, "optimizer_lr_backbone": arguments.step_size}
    config = ACTConfig(
        chunk_size=CHUNK, n_action_steps=PLAY, pretrained_backbone_weights=None, device="cpu", **step_sizes
    )
    policy = make_policy(config, data.meta)
    weights = load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors"))  # ACT's own, from the hub
    assert not policy.model.backbone.load_state_dict(weights, strict=False).missing_keys
    before, after = make_pre_post_processors(config, dataset_stats=data.meta.stats)
    optimizer = torch.optim.AdamW(policy.get_optim_params(), arguments.step_size, weight_decay=1e-4, fused=True)

    def act(observation: dict[str, Any]) -> np.ndarray:
        with torch.inference_mode():
            batch = before(prepare_observation_for_inference(observation, torch.device("cpu")))
            action: np.ndarray = after(policy.select_action(batch))[0].numpy()
        return action

    # This comes last, since torch's compiler crashes if it is loaded after software OpenGL.
    arm = runpy.run_path(str(Path(__file__).with_name("outside_arm.py")))["OutsideArm"]()
    seconds, updates = 0.0, count(1)
    for minutes in sorted(arguments.minutes):
        policy.train()
        while seconds < 60 * minutes:
            start, done = time.process_time(), next(updates)
            batch = torch.utils.data.default_collate([samples[row] for row in torch.randint(len(samples), (BATCH,))])
            loss, _ = policy.forward(before(batch))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), 10)
            optimizer.step()
            optimizer.zero_grad()
            seconds += time.process_time() - start
        policy.eval()
        rate = arm.success_rate(act, policy.reset, PLAY, arguments.episodes)
        print(f"step size {arguments.step_size:g}, {minutes:g} core-minutes, {done:,} updates: {rate:.2f}", flush=True)
    arm.close()


if __name__ == "__main__":
    main()
