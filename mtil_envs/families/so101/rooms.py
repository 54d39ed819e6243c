"""A room: the tabletop's looks, a table with a colour and a texture, and an arm whose calibration is a little off."""

import random
from collections.abc import Callable

import mujoco
import numpy as np

from mtil_envs.families.so101.arm import OFFSETS
from mtil_envs.families.so101.scene import scene_spec, things_on_the_table
from mtil_envs.families.tabletop import looks
from mtil_envs.spec.family import Parameter, draw_independently
from mtil_envs.spec.simulator import Params

_TABLE_COLOUR = {"table_red": 0.87, "table_green": 0.76, "table_blue": 0.6}
_CONTINUOUS = (
    *looks.PARAMETERS,
    *(Parameter(name, nominal, (0.6, 0.9), allowed=(0.0, 1.0)) for name, nominal in _TABLE_COLOUR.items()),
    *(Parameter(name, 0.0, (-3.0, 3.0), allowed=(-5.0, 5.0)) for name in OFFSETS),
)
_TEXTURE = Parameter("texture", 0, (1, 999), allowed=(0, 999))
PARAMETERS = (*_CONTINUOUS, _TEXTURE)

_PIVOT, _CAMERAS_RIGHT = np.array([0.24, 0, 0]), np.array([0, 1.0, 0])
_TEXELS, _TEXTURE_SIDE = 64, 0.5  # the second is in metres
_DARK_TEXEL = 220


def draw_room(uniform: Callable[[], float]) -> Params:
    low, high = _TEXTURE.sampled
    return draw_independently(_CONTINUOUS, uniform) | {"texture": int(low + (high - low + 1) * uniform())}


def picture_model(params: Params, textured: bool) -> mujoco.MjModel:
    """The table always has its texture."""
    spec = scene_spec(things_on_the_table(params))
    texture = spec.add_texture(name="table", type=mujoco.mjtTexture.mjTEXTURE_2D, width=_TEXELS, height=_TEXELS)
    texture.data = _texels(int(params["texture"])).repeat(texture.nchannel).tobytes()
    material = spec.add_material(name="table", texuniform=True, texrepeat=[2 / _TEXTURE_SIDE] * 2)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "table"
    table = spec.geom("table")
    table.material, table.rgba = "table", [*(params[name] for name in _TABLE_COLOUR), 1]
    return looks.with_looks(spec.compile(), params, _PIVOT, _CAMERAS_RIGHT)


def _texels(number: int) -> np.ndarray:
    """Light and dark patches of one size. Those of number 0 are long and thin, like the grain of wood."""
    uniform = random.Random(f"mtil/so101/texture/{number}").random
    across, along = (2 ** int(5 * uniform()) for _ in range(2)) if number else (16, 1)
    is_dark = np.array([[uniform() < 0.4 for _ in range(_TEXELS // along)] for _ in range(_TEXELS // across)])
    return np.where(is_dark, _DARK_TEXEL, 255).astype(np.uint8).repeat(across, axis=0).repeat(along, axis=1)
