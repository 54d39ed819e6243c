"""The benchmark's environments, experts and demonstrations. Importing this registers the ids with Gymnasium."""

from mtil_envs.sim.graphics import load_mujoco

load_mujoco()

from mtil_envs.data.demos import Demonstrations, demonstrations, load_demonstrations
from mtil_envs.data.video import record_video
from mtil_envs.experts.expert import Expert, load_expert
from mtil_envs.own_family import register_family, register_rewired, register_sensors
from mtil_envs.policies.limits import Limits
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy, load_policy
from mtil_envs.registry import ENV_IDS, register_ids
from mtil_envs.spec.simulator import UnstableSimulationError
from mtil_envs.vector import make_vec
from mtil_envs.wrappers import BangBang, DiscreteActions

__version__ = "0.4.0"
__all__ = [
    "ENV_IDS",
    "BangBang",
    "Demonstrations",
    "DiscreteActions",
    "Expert",
    "Limits",
    "Network",
    "Policy",
    "UnstableSimulationError",
    "demonstrations",
    "load_demonstrations",
    "load_expert",
    "load_policy",
    "make_vec",
    "record_video",
    "register_family",
    "register_rewired",
    "register_sensors",
]

register_ids()
