"""Observations from a camera, drawn by casting MuJoCo's own rays, so that they need no OpenGL."""

import copy
import math
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np
from gymnasium import spaces

from mtil_envs.sim.batch import EnvBatch
from mtil_envs.sim.view import View, arrange, plain_model
from mtil_envs.spec.family import Family
from mtil_envs.spec.observations import map_arrays
from mtil_envs.spec.simulator import Params, Pose

DEFAULT_SIDE = 64
_SKY = (0.55, 0.65, 0.78)
_TO_LIGHT = np.array([-0.36, -0.48, 0.8])  # where a model has no directional light. It shades each face differently
_SHADES = 32  # from facing away from the light to facing it
TONES = 2 * _SHADES  # of a geom's colour: each shade on a light and on a dark tile
_DARKEST = 0.15  # share of a colour that is left on a face that looks away from the light


class Tiles(NamedTuple):
    """The pattern on a floor. It repeats in both directions."""

    is_dark: np.ndarray  # by row and column. Their number is a power of 2
    side: float  # of a tile, in metres
    darkness: float  # the brightness of a dark one

    @classmethod
    def of(cls, model: mujoco.MjModel) -> "Tiles":
        """A chequerboard, unless the model has a texture. That must be square, and have two shades of grey."""
        if not model.ntex:
            return cls(np.array([[False, True], [True, False]]), 0.5, 0.7)
        texels = model.tex_data.reshape(model.tex_height[0], model.tex_width[0], -1)[::-1, :, 0]
        return cls(texels < 255, 2 / model.mat_texrepeat[0, 0] / len(texels), texels.min() / 255)

    def are_dark_at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        count = len(self.is_dark)
        column, row = (np.floor(each / self.side).astype(np.int32) & (count - 1) for each in (x, y))
        return self.is_dark.ravel().take(row * count + column)


class RayCaster:
    """One ray through the middle of each pixel. A geom with an alpha of 0 is invisible, and all others are opaque."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int, camera: int) -> None:
        self._model, self._data, self._camera = model, mujoco.MjData(model), camera
        self._shape = (height, width)
        # A camera looks along its own -z, with y up.
        pixel_size = 2 * math.tan(math.radians(model.cam_fovy[camera]) / 2) / height
        rows, columns = np.indices(self._shape).reshape(2, -1)
        self._right = (columns + 0.5 - width / 2) * pixel_size
        self._up = (height / 2 - rows - 0.5) * pixel_size
        self._rotation = np.zeros((3, 3))  # the camera's, for which the rays below hold
        self._rays = np.empty((width * height, 3))
        self._geoms = np.empty(width * height, np.int32)
        self._distances = np.empty(width * height)
        self._normals = np.empty((width * height, 3))

        # A row for each geom and tone. The sky's come last, where the geom -1 finds them.
        self._tiles = Tiles.of(model)
        brightness = np.outer([1, self._tiles.darkness], np.linspace(_DARKEST, 1, _SHADES)).reshape(1, TONES, 1)
        colours = model.geom_rgba[:, None, :3] * brightness
        sky = np.broadcast_to(_SKY, colours[:1].shape)
        self._palette = np.rint(255 * np.concatenate([colours, sky])).astype(np.uint8).reshape(-1, 3)
        directions = model.light_dir[model.light_type == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL]
        self._to_light = -directions[0] if len(directions) else _TO_LIGHT
        self._is_floor = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE

        # A picture is painted over a background. That is the sky, and for a fixed camera also the world's own geoms.
        self._background = np.full(width * height, -TONES, np.int32)
        self._background_distances = np.full(width * height, np.inf)
        self._skipped_body = -1
        if model.cam_bodyid[camera] == 0 and model.cam_mode[camera] == mujoco.mjtCamLight.mjCAMLIGHT_FIXED:
            self._paint_world()

    def draw(self, pose: Pose) -> np.ndarray:
        return self._palette.take(self.palette_rows(pose), axis=0)

    def palette_rows(self, pose: Pose) -> np.ndarray:
        """For each pixel, its geom times `TONES`, plus its tone."""
        arrange(self._model, self._data, pose)
        self._cast(self._model)
        return self._painted().reshape(self._shape)

    def _paint_world(self) -> None:
        world = copy.copy(self._model)
        world.geom_rgba[world.geom_bodyid > 0, 3] = 0
        arrange(world, self._data, Pose(world.qpos0))
        self._cast(world)
        self._background = self._painted()
        self._background_distances = np.where(self._geoms >= 0, self._distances, np.inf)
        self._skipped_body = 0

    def _cast(self, model: mujoco.MjModel) -> None:
        rotation = self._data.cam_xmat[self._camera].reshape(3, 3)
        if not np.array_equal(rotation, self._rotation):
            self._rotation = rotation.copy()
            self._rays = self._right[:, None] * rotation[:, 0] + self._up[:, None] * rotation[:, 1] - rotation[:, 2]
        mujoco.mj_multiRay(
            model,
            self._data,
            pnt=self._data.cam_xpos[self._camera],
            vec=self._rays.ravel(),
            geomgroup=None,
            flg_static=True,
            bodyexclude=self._skipped_body,
            geomid=self._geoms,
            dist=self._distances,
            normal=self._normals.ravel(),
            nray=len(self._rays),
            cutoff=mujoco.mjMAXVAL,
        )

    def _painted(self) -> np.ndarray:
        """The background with the last cast's hits on it. No matrix product, whose bits depend on the processor."""
        hits = np.flatnonzero((self._geoms >= 0) & (self._distances < self._background_distances))
        geoms, distances = self._geoms[hits], self._distances[hits]
        x, y, z = self._normals.take(hits, axis=0).T
        facing_light = x * self._to_light[0] + y * self._to_light[1] + z * self._to_light[2]
        shades = ((facing_light + 1) * ((_SHADES - 1) / 2) + 0.5).astype(np.int32)
        origin, rays = self._data.cam_xpos[self._camera], self._rays.take(hits, axis=0)
        places = (origin[axis] + distances * rays[:, axis] for axis in (0, 1))
        on_dark_tile = self._tiles.are_dark_at(*places) & self._is_floor[geoms]
        painted = self._background.copy()
        painted[hits] = geoms * TONES + on_dark_tile * _SHADES + shades
        return painted


def _driven_joints(model: mujoco.MjModel) -> np.ndarray:
    """Their places in qpos, in the order of their motors."""
    return model.jnt_qposadr[model.actuator_trnid[:, 0]]


def image_shape(family: Family, view: View) -> tuple[int, int, int]:
    side = family.robot.image_side if family.robot else DEFAULT_SIDE
    return view.height or side, view.width or side, 3


def image_bytes(family: Family, view: View) -> int:
    """Of one observation."""
    return math.prod(image_shape(family, view)) * (len(family.robot.cameras) if family.robot else 1)


def pixel_space(family: Family, view: View) -> spaces.Dict:
    cameras = family.robot.cameras if family.robot else ()
    return pixel_space_of(_driven_joints(plain_model(family)).shape, image_shape(family, view), cameras)


def pixel_space_of(
    joint_shape: tuple[int, ...], image_shape: tuple[int, ...], cameras: tuple[str, ...] = ()
) -> spaces.Dict:
    def images() -> spaces.Box:
        return spaces.Box(0, 255, image_shape, np.uint8)

    agent_pos = spaces.Box(-mujoco.mjMAXVAL, mujoco.mjMAXVAL, joint_shape, np.float32)
    pixels = spaces.Dict({name: images() for name in cameras}) if cameras else images()
    return spaces.Dict({"agent_pos": agent_pos, "pixels": pixels})


class PixelObserver:
    """What there is in place of the state: the driven joints' positions, and an image or a robot's images by name."""

    def __init__(self, family: Family, view: View) -> None:
        self._family, self._view = family, view
        self._params: Params | None = None
        self._drawn = b""

    def __call__(self, params: Params, pose: Pose) -> dict[str, Any]:
        if params != self._params:
            self._set_up(params)
        # A slot whose episode has ended stands still while the others go on.
        if (key := b"".join(part.tobytes() for part in pose if part is not None)) != self._drawn:
            self._images, self._drawn = map_arrays(lambda caster: caster.draw(pose), self._casters), key
        joints, robot = pose.qpos[self._joints], self._family.robot
        agent_pos = robot.read_joints(params, joints) if robot else joints
        return {"agent_pos": agent_pos.astype(np.float32), "pixels": map_arrays(np.copy, self._images)}

    def _set_up(self, params: Params) -> None:
        family = self._family
        assert family.make_model
        model = family.make_model(params, False)
        height, width, _ = image_shape(family, self._view)
        robot = family.robot
        cameras = {name: model.camera(name).id for name in robot.cameras} if robot else self._view.camera_index(model)
        self._casters = map_arrays(partial(RayCaster, model, width, height), cameras)
        self._joints = _driven_joints(model)
        self._params, self._drawn = params, b""


class BatchObserver:
    """Draws every slot of a batch, as a dictionary of arrays with a row for each."""

    def __init__(self, family: Family, view: View, batch: EnvBatch) -> None:
        self._batch = batch
        self._observers = [PixelObserver(family, view) for _ in batch.variants]

    def __call__(self) -> Any:
        batch = self._batch
        rows = [self._observers[slot](params, batch.simulator.pose(slot)) for slot, params in enumerate(batch.params)]
        return map_arrays(lambda *arrays: np.stack(arrays), *rows)


def wants_pixels(obs_type: str) -> bool:
    if obs_type not in ("state", "pixels"):
        raise ValueError(f'obs_type must be "state" or "pixels", got {obs_type!r}')
    return obs_type == "pixels"
