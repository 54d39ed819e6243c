"""How a variant of `TabletopLooks` appears: where its cameras stand, where its light comes from, and its colours."""

import copy
import math

import mujoco
import numpy as np

from mtil_envs.families.tabletop.scene import PLAY_AREA, load_model
from mtil_envs.spec.family import Parameter
from mtil_envs.spec.simulator import Params

_CHANNELS = ("red", "green", "blue")
PARAMETERS = (
    Parameter("camera_turn", 0.0, (-0.25, 0.25), allowed=(-math.pi, math.pi)),
    Parameter("camera_tilt", 0.0, (-0.12, 0.12), allowed=(-0.5, 0.5)),
    Parameter("light_turn", 0.0, (-math.pi, math.pi), allowed=(-math.pi, math.pi)),
    *(Parameter(f"{channel}_gain", 1.0, (0.6, 1.0), allowed=(0.0, 1.0)) for channel in _CHANNELS),
)
_PIVOT = np.array([*PLAY_AREA.mean(axis=0), 0.0])  # the cameras circle the middle of where the blocks lie
_RIGHT, _UP = np.array([1.0, 0, 0]), np.array([0, 0, 1.0])


def picture_model(params: Params, textured: bool) -> mujoco.MjModel:
    """Nothing has a texture."""
    return with_looks(copy.copy(load_model(visual=True)), params, _PIVOT, _RIGHT)


def with_looks(model: mujoco.MjModel, params: Params, pivot: np.ndarray, right: np.ndarray) -> mujoco.MjModel:
    """Change the model in place. Its fixed cameras turn around the pivot, and tilt around their `right`."""
    move = _product(_rotation(_UP, params["camera_turn"]), _rotation(right, params["camera_tilt"]))
    for camera in np.flatnonzero(model.cam_bodyid == 0):
        model.cam_pos[camera] = pivot + _rotated(model.cam_pos[camera] - pivot, move)
        model.cam_quat[camera] = _product(move, model.cam_quat[camera])
    model.light_dir[0] = _rotated(model.light_dir[0], _rotation(_UP, params["light_turn"]))
    model.geom_rgba[:, :3] *= [params[f"{channel}_gain"] for channel in _CHANNELS]
    return model


def _rotation(axis: np.ndarray, angle: float) -> np.ndarray:
    """As a quaternion."""
    return np.array([math.cos(angle / 2), *(math.sin(angle / 2) * axis)])


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = np.empty(4)
    mujoco.mju_mulQuat(product, first, second)
    return product


def _rotated(vector: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    rotated = np.empty(3)
    mujoco.mju_rotVecQuat(rotated, vector, rotation)
    return rotated
