"""What LeRobot keeps in a checkpoint's config.json."""

from dataclasses import dataclass, field
from typing import NoReturn

from lerobot.configs.policies import PreTrainedConfig
from lerobot.configs.types import NormalizationMode

CANNOT_TRAIN = "LeRobot only runs this policy: train it with mtil train, and convert it with mtil-to-lerobot"


@PreTrainedConfig.register_subclass("mtil")
@dataclass
class MtilConfig(PreTrainedConfig):
    file_size: int = 0  # of mtil's policy file, whose bytes the checkpoint holds as one tensor
    action_feature_names: list[str] | None = None  # lerobot-rollout puts a robot's joints in this order
    normalization_mapping: dict[str, NormalizationMode] = field(default_factory=dict)  # nothing is normalised

    @property
    def observation_delta_indices(self) -> None:
        return None

    @property
    def action_delta_indices(self) -> None:
        return None

    @property
    def reward_delta_indices(self) -> None:
        return None

    def get_optimizer_preset(self) -> NoReturn:
        raise NotImplementedError(CANNOT_TRAIN)

    def get_scheduler_preset(self) -> None:
        return None

    def validate_features(self) -> None:
        if not self.file_size:
            raise ValueError(CANNOT_TRAIN)
