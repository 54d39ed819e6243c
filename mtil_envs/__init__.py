"""The benchmark's environments, experts and demonstrations. Importing this registers the ids with Gymnasium."""

from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

if metadata.version("gymnasium").startswith("0."):
    # That Gymnasium loads dm_control as it starts, and fails with it if OpenGL is broken. Our way of loading does not.
    import_module("mtil_envs.sim")

from mtil_envs.ids import ENV_IDS, register_ids
from mtil_envs.policies.limits import Limits
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy, load_policy
from mtil_envs.spec.simulator import UnstableSimulationError
from mtil_envs.wrappers import BangBang, DiscreteActions

if TYPE_CHECKING:
    from mtil_envs.data.demos import Demonstrations, demonstrations, load_demonstrations
    from mtil_envs.data.video import record_video
    from mtil_envs.experts.expert import Expert, load_expert
    from mtil_envs.own_family import register_family, register_rewired, register_sensors
    from mtil_envs.vector import make_vec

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
# These have the other public names. They import MuJoCo, so they wait until one of those is used.
_SIMULATING_MODULES = ("data.demos", "data.video", "experts.expert", "own_family", "vector")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _SIMULATING_MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_ids()
