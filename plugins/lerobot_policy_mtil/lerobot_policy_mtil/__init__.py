"""Importing this registers the policy type "mtil" with LeRobot, which its commands do by themselves."""

from lerobot_policy_mtil.configuration_mtil import MtilConfig

__all__ = ["MtilConfig"]
