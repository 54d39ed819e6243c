"""Fit a baseline to the Push-T demonstrations of Diffusion Policy (Chi et al., 2023), and score it in gym-pusht.

The score of an episode is the largest share of the goal that the block covered. It needs the torch and robots extras,
and `pip install gym-pusht`.
"""

import argparse
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from mtil_baselines import fit, train
from mtil_envs.policies.base_policy import BasePolicy

SUCCESS = 0.95  # the coverage at which gym-pusht ends an episode
AGENT = ["state[0]", "state[1]"]


def _named(observation: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """As the zarr has them. The rest of its state is where the block lies, which only the image may show."""
    return dict(zip(AGENT, observation["agent_pos"], strict=True)) | {"img": observation["pixels"]}


def best_coverage(env: gym.Env, policy: BasePolicy, seed: int, step_seconds: list[float]) -> float:
    """Play one episode. The processor time of each call of the policy is added to `step_seconds`."""
    observation, _ = env.reset(seed=seed)
    policy.start_episodes(1)
    best, is_over = 0.0, False
    while not is_over:
        start = time.process_time()
        action = policy(_named(observation) if policy.cameras else observation)
        step_seconds.append(time.process_time() - start)
        observation, _, terminated, truncated, info = env.step(action.clip(0, 512))
        best = max(best, info["coverage"])
        is_over = terminated or truncated
    return best


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="pusht_cchi_v7_replay.zarr")
    parser.add_argument("--method", help="default: that of `fit`")
    parser.add_argument("--episodes", type=int, default=100, help="with the seeds from 0 on (default: 100)")
    parser.add_argument("--seed", type=int, default=0, help="of the training (default: 0)")
    parser.add_argument("--updates", type=int, help="of pretraining (default: the method's own)")
    parser.add_argument("--images", action="store_true", help="in place of the block's position, with `train`")
    arguments = parser.parse_args()
    obs_type = "pixels_agent_pos" if arguments.images else "state"
    env = gym.make("gym_pusht:gym_pusht/PushT-v0", obs_type=obs_type, disable_env_checker=True)
    threadpool_limits(1)
    torch.set_num_threads(1)

    start = time.process_time()
    budget = {"updates": arguments.updates, "seed": arguments.seed}
    if arguments.images:
        policy = train(arguments.data, arguments.method, cameras=["img"], observation_keys=AGENT, **budget)
    else:
        policy = fit([arguments.data], arguments.method, **budget).transfer(arguments.data, seed=arguments.seed)
    print(f"training took {(time.process_time() - start) / 60:.1f} core-minutes", flush=True)

    step_seconds: list[float] = []
    scores = np.array([best_coverage(env, policy, seed, step_seconds) for seed in range(arguments.episodes)])
    error = scores.std() / np.sqrt(len(scores))
    print(f"mean best coverage {scores.mean():.3f} over {len(scores)} episodes, with a standard error of {error:.3f}")
    rewards = (scores / SUCCESS).clip(max=1)
    print(f"mean best reward {rewards.mean():.3f}: the coverage over {SUCCESS}, capped at 1, as published scores are")
    print(f"{(scores > SUCCESS).mean():.0%} of the episodes succeeded")
    print(f"a step of the policy took {1000 * np.mean(step_seconds):.2f} ms on average")
