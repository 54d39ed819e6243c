"""Observations from a camera, held to MuJoCo's own renderer, and the settings of `render`."""

import copy
import os
import subprocess
import sys
import warnings

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mtil_envs
from mtil_envs.families import DEFINITIONS
from mtil_envs.sim.camera import Camera
from mtil_envs.sim.pixels import TONES, RayCaster
from mtil_envs.sim.view import View
from mtil_envs.spec.observations import images_of

WITH_CAMERA = [each.id for each in DEFINITIONS if not each.name.startswith(("FrozenLake", "Pendulum"))]
BODIES = [
    f"mtil/{name}-v0" for name in ("CartpoleSwingup", "CheetahRun", "WalkerWalk", "ReacherGoal", "Tabletop", "SO101")
]


def stepped(env, steps=10):
    env.action_space.seed(0)
    env.reset(seed=0)
    return [env.step(env.action_space.sample())[0] for _ in range(steps)]


@pytest.mark.parametrize("env_id", WITH_CAMERA)
@pytest.mark.slow
def test_the_checker_passes_and_the_fast_path_gives_the_same_bytes(env_id):
    settings = {"obs_type": "pixels", "width": 24, "height": 16, "max_episode_steps": 2}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if "SO101" in env_id:  # its actions are in degrees
            warnings.filterwarnings("ignore", ".*symmetric and normalized")
        check_env(gym.make(env_id, **settings).unwrapped, skip_render_check=True)
    settings |= {"variants": [1, 2], "observe_params": True}
    fast = mtil_envs.make_vec(env_id, 2, **settings)
    slow = gym.vector.SyncVectorEnv([lambda: gym.make(env_id, **settings)] * 2)
    assert fast.observation_space == slow.observation_space
    observations = stepped(fast, 4)
    np.testing.assert_equal(observations, [dict(each) for each in stepped(slow, 4)])
    assert {images.shape for images in images_of(observations[0]).values()} == {(2, 16, 24, 3)}
    assert observations[0] in fast.observation_space


def segmentation(model, pose, width, height, camera):
    """The geom at each pixel, as OpenGL draws it."""
    model = copy.copy(model)
    model.vis.quality.offsamples = 0
    renderer = Camera(model, View(width, height, model.camera(camera).name, shadows=True))  # for its finer meshes
    for flag in (mujoco.mjtRndFlag.mjRND_SEGMENT, mujoco.mjtRndFlag.mjRND_IDCOLOR):
        renderer._scene.flags[flag] = True
    segments = renderer.shoot(pose)[..., 0]
    geoms = np.full(256, -1)
    for geom in renderer._scene.geoms[: renderer._scene.ngeom]:
        geoms[geom.segid + 1] = geom.objid
    renderer.close()
    return geoms[segments]


@pytest.mark.parametrize("env_id", BODIES)
def test_the_masks_overlap_those_of_mujocos_renderer(env_id):
    env = gym.make(env_id, variant=2).unwrapped
    stepped(env)
    model = env._family.make_model(env.params, False)
    moving = np.flatnonzero(model.geom_bodyid > 0)
    for camera in range(model.ncam):
        ours = RayCaster(model, 160, 120, camera).palette_rows(env.pose()) // TONES
        theirs = segmentation(model, env.pose(), 160, 120, camera)
        either = np.isin(ours, moving) | np.isin(theirs, moving)
        assert either.sum() > 50
        assert (ours == theirs)[either].mean() >= 0.98
        assert (ours == theirs).mean() >= 0.98


@pytest.mark.parametrize("name", ["ReacherGoal", "CheetahGoal", "Tabletop"])
def test_no_frame_shows_a_hidden_goal(name):
    variants = [9, 10] if name == "Tabletop" else [1, 2]  # these two skills have the same start states
    envs = mtil_envs.make_vec(name, variant=variants, obs_type="pixels", width=128, height=128)
    np.testing.assert_array_equal(*envs.reset(seed=[7, 7])[0]["pixels"])


def test_the_floor_shows_that_a_runner_moves_and_agent_pos_has_the_driven_joints():
    env = gym.make("mtil/CheetahRun-v0", obs_type="pixels").unwrapped
    before, _ = env.reset(seed=0)
    np.testing.assert_array_equal(before["agent_pos"], gym.make("mtil/CheetahRun-v0").reset(seed=0)[0][2:8])
    env.physics.data.qpos[0] += 0.25
    assert (env._shown(None)["pixels"] != before["pixels"]).any(axis=2).mean() > 0.03


def test_a_copy_has_the_same_pixels():
    env = gym.make("mtil/Tabletop-v0", obs_type="pixels")
    env.reset(seed=0)
    np.testing.assert_equal(copy.deepcopy(env).step(np.ones(4)), env.step(np.ones(4)))


@pytest.mark.parametrize("make", [gym.make, mtil_envs.make_vec])
@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("Pendulum", {"obs_type": "pixels"}, "pendulum has no camera"),
        ("FrozenLake", {"width": 64}, "frozen_lake has no camera"),
        ("Tabletop", {"obs_type": "rgb"}, "obs_type must be"),
        ("Tabletop", {"obs_type": "pixels", "width": 10**6}, "width must be at most 1024"),
        ("Tabletop", {"obs_type": "pixels", "height": 0}, "height must be an integer >= 1"),
        ("WalkerWalk", {"camera_name": "top"}, "one of .'side', 'back'., got 'top'"),
    ],
)
def test_a_bad_setting_is_named(make, name, settings, cause):
    with pytest.raises(ValueError, match=cause):
        make(f"mtil/{name}-v0", **settings)


@pytest.mark.slow
@pytest.mark.newest_only
@pytest.mark.parametrize("name", ["WalkerRewired", "Tabletop"])
def test_render_takes_a_size_a_camera_and_shadows(name):
    def frame(**settings):
        with gym.make(f"mtil/{name}-v0", render_mode="rgb_array", width=700, height=30, **settings) as env:
            env.reset(seed=0)
            return env.render()

    plain = frame()
    assert plain.shape == (30, 700, 3)
    assert not np.array_equal(plain, frame(shadows=True))
    if name == "WalkerRewired":
        np.testing.assert_array_equal(plain, frame(camera_name="side"))
        assert not np.array_equal(plain, frame(camera_name="back"))


PROGRAM = """
import hashlib, mtil_envs
for name in ("Tabletop", "CheetahRun"):
    print(hashlib.sha256(mtil_envs.make_vec(name, 2, obs_type="pixels").reset(seed=0)[0]["pixels"]).hexdigest())
"""


@pytest.mark.slow
@pytest.mark.newest_only
def test_another_process_with_no_opengl_has_the_same_bytes(capsys):
    exec(PROGRAM, {})
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], env=os.environ | {"MUJOCO_GL": "disable"}, text=True
    )
    assert output == capsys.readouterr().out
