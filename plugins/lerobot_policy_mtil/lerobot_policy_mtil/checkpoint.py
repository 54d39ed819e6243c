"""Write a policy that mtil trained on a LeRobot folder as a checkpoint for lerobot-rollout and lerobot-eval."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from lerobot.configs.types import FeatureType, PolicyFeature

from lerobot_policy_mtil.configuration_mtil import MtilConfig
from lerobot_policy_mtil.modeling_mtil import MtilPolicy
from lerobot_policy_mtil.processor_mtil import make_mtil_pre_post_processors
from mtil_envs import load_policy


def _input_features(policy: Any) -> dict[str, PolicyFeature]:
    """LeRobot gives a policy whole vectors, with no names for their numbers."""
    if not policy.input_arrays or not all(name.startswith("observation.") for name in policy.input_arrays):
        raise ValueError("the policy must take whole features of a LeRobot folder, such as observation.state")
    if set(policy.inputs) == set(policy.outputs) and policy.inputs != policy.outputs:
        raise ValueError("LeRobot needs the joints in one order in the state and in the action")
    features = {
        name: PolicyFeature(FeatureType.ENV if "environment" in name else FeatureType.STATE, (width,))
        for name, width in Counter(policy.input_arrays).items()
    }
    for name, (rows, columns, colours) in policy.cameras.items():
        features[name] = PolicyFeature(FeatureType.VISUAL, (colours, rows, columns))
    return features


def write_checkpoint(file: Path, folder: Path) -> float | None:
    """Into a new or an empty folder. It returns the policy's rate."""
    policy, content = load_policy(file), bytearray(file.read_bytes())
    if not isinstance(policy.action_space, spaces.Box):
        raise ValueError("LeRobot runs only policies with continuous actions")
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} is there already, and is never overwritten: name a new or an empty folder")
    config = MtilConfig(
        input_features=_input_features(policy),
        output_features={"action": PolicyFeature(FeatureType.ACTION, policy.action_space.shape)},
        action_feature_names=list(policy.outputs),
        file_size=len(content),
        device="cpu",
        push_to_hub=False,
    )
    model = MtilPolicy(config)
    model.file.copy_(torch.frombuffer(content, dtype=torch.uint8))
    for part in (model, *make_mtil_pre_post_processors(config)):
        part.save_pretrained(folder)
    rate: float | None = policy.rate
    return rate


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("mtil-to-lerobot", description=__doc__)
    parser.add_argument("policy", type=Path, help="the file that mtil train wrote")
    parser.add_argument("folder", type=Path, help="a new or an empty one")
    arguments = parser.parse_args(argv)
    try:
        rate = write_checkpoint(arguments.policy, arguments.folder)
    except (ValueError, OSError) as error:
        print(f"mtil-to-lerobot: error: {error}", file=sys.stderr)
        return 1
    fps = f"--fps={rate:g}" if rate else "the --fps of its recordings"
    print(f"Wrote {arguments.folder}. Run it with --policy.path={arguments.folder} and {fps}")
    return 0
