"""LeRobot's steps before and after the policy. They scale nothing, since the policy takes the robot's own units."""

from typing import Any

from lerobot.processor.factory import make_default_policy_processor_steps, make_policy_processor_pipelines

from lerobot_policy_mtil.configuration_mtil import MtilConfig


def make_mtil_pre_post_processors(config: MtilConfig, dataset_stats: object = None) -> Any:
    steps = make_default_policy_processor_steps(config, None)
    before = [steps.rename_observations, steps.add_batch_dim, steps.to_device]
    return make_policy_processor_pipelines(input_steps=before, output_steps=[steps.to_cpu])
