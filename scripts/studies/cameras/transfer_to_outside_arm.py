"""Pretrain the arm suite's baselines on its sources, adapt them to the outside arm, and print their success rates.

That arm has the same joints, and its own looks, cameras, physics and demonstrator.
"""

import argparse
import runpy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from mtil_baselines import baseline
from mtil_baselines.benchmark.method import needs_sources
from mtil_baselines.suites.arm import SUITE
from mtil_envs import Demonstrations, demonstrations
from mtil_envs.families.so101 import FAMILY
from mtil_envs.families.so101.arm import as_angles, as_readings, zero_angles

OutsideArm = runpy.run_path(str(Path(__file__).with_name("outside_arm.py")))["OutsideArm"]
METHODS = "arm-bc", "arm-language", "arm-finetune", "arm-flow", "arm-mtbc"
INSTRUCTION = "pick up the purple cube and set it on the left"
_ZEROS = zero_angles(FAMILY.params())


def readings(degrees: np.ndarray) -> np.ndarray:
    """The outside arm has degrees for its gripper too."""
    return as_readings(np.radians(degrees), _ZEROS).astype(np.float32)


def like_ours(joints: np.ndarray, front: np.ndarray, wrist: np.ndarray) -> dict[str, Any]:
    return {"agent_pos": readings(joints), "pixels": {"front": front, "wrist": wrist}}


def target_of(arm: Any, episodes: int, first_seed: int) -> Demonstrations:
    data = arm.demonstrations(episodes, first_seed)
    seen, lasts = (like_ours(*each.values()) for each in (data.observations, data.final_observations))
    actions = readings(data.actions).clip(FAMILY.action_space.low, FAMILY.action_space.high)  # type: ignore[union-attr]
    changes: dict[str, Any] = {"observations": seen, "final_observations": lasts, "actions": actions}
    return replace(data, **changes, action_space=FAMILY.action_space, instruction=INSTRUCTION)


def command(policy: Any, observation: dict[str, np.ndarray]) -> np.ndarray:
    return np.degrees(as_angles(policy(like_ours(*observation.values())), _ZEROS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=METHODS, help="default: the five that ship")
    parser.add_argument("--demonstrations", type=int, default=5, help="of the outside arm (default: 5)")
    parser.add_argument("--seed", type=int, default=0, help="of the data and the training (default: 0)")
    parser.add_argument("--episodes", type=int, default=30, help="of each success rate (default: 30)")
    arguments = parser.parse_args()
    threadpool_limits(1)
    torch.set_num_threads(1)
    seed, task = arguments.seed, SUITE.tasks[0]
    sources = [demonstrations("SO101", k, episodes=task.N, seed=seed, obs_type="pixels") for k in task.sources or ()]
    methods = {name: baseline(name) for name in arguments.methods}
    # All pretraining comes first, since parts of torch crash if they are loaded after software OpenGL.
    priors = {name: each.pretrain(sources if needs_sources(each) else [], seed) for name, each in methods.items()}
    arm = OutsideArm()
    target = target_of(arm, arguments.demonstrations, 100 * seed)
    for name, method in methods.items():
        policy: Any = method.adapt(priors[name], target, seed)
        start, play = partial(policy.start_episodes, 1), getattr(policy, "play", 1)
        rate = arm.success_rate(partial(command, policy), start, play, arguments.episodes)
        print(f"{name}: {rate:.2f} of {arguments.episodes} episodes succeed", flush=True)
    arm.close()


if __name__ == "__main__":
    main()
