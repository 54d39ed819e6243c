"""What every id promises, on whichever Gymnasium is installed."""

import copy
import json
import os
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import mtil_envs
from mtil_envs.families import DEFINITIONS
from mtil_envs.ids import GYMNASIUM_1, HORIZONS

SPEC = {  # observation size, actions, horizon
    "FrozenLake": (65, spaces.Discrete(5), 200),
    "Pendulum": (3, spaces.Box(-2, 2, (1,)), 200),
    "PendulumDiscrete": (3, spaces.Discrete(11), 200),
    "CartpoleSwingup": (5, spaces.Box(-1, 1, (1,)), 1000),
    "CheetahRun": (17, spaces.Box(-1, 1, (6,)), 1000),
    "CheetahRunDiscrete": (17, spaces.Discrete(64), 1000),
    "CheetahRunWide": (17, spaces.Box(-1, 1, (6,)), 1000),
    "WalkerWalk": (24, spaces.Box(-1, 1, (6,)), 1000),
    "WalkerWalkDiscrete": (24, spaces.Discrete(64), 1000),
    "CheetahGoal": (17, spaces.Box(-1, 1, (6,)), 1000),
    "ReacherGoal": (8, spaces.Box(-1, 1, (2,)), 100),
    "WalkerRewired": (24, spaces.Box(-1, 1, (6,)), 1000),
    "WalkerSensors": (24, spaces.Box(-1, 1, (6,)), 1000),
    "Tabletop": (21, spaces.Box(-1, 1, (4,)), 100),
    "TabletopPairs": (21, spaces.Box(-1, 1, (4,)), 200),
    "TabletopLooks": (21, spaces.Box(-1, 1, (4,)), 100),
    "SO101": (
        33,
        spaces.Box(*np.float32([[-110, -100, -96.83, -95, -157.21, 0], [110, 100, 96.83, 95, 162.79, 100]])),
        80,
    ),
}


@pytest.fixture(params=SPEC)
def name(request):
    return request.param


def make(name, **kwargs):
    return gym.make(f"mtil/{name}-v0", **kwargs)


def trace(env, steps=60):
    env.action_space.seed(0)
    rows = [env.reset(seed=0)[0]]
    for _ in range(steps):
        observation, reward, *_ = env.step(env.action_space.sample())
        rows += [observation, [reward]]
    return np.concatenate(rows)


def test_the_ids_are_those_of_the_specification():
    ids = [f"mtil/{name}-v0" for name in SPEC]
    assert (list(mtil_envs.ENV_IDS), [each.id for each in DEFINITIONS], list(HORIZONS)) == (ids[:9], ids, ids)
    assert [gym.spec(each).max_episode_steps for each in ids] == [each.family.horizon for each in DEFINITIONS]


@pytest.mark.slow
def test_gymnasiums_checker_passes(name):
    with make(name, variant=1) as env, warnings.catch_warnings():
        warnings.simplefilter("error")
        if name.startswith(("Pendulum", "SO101")):
            # The checker objects to any Box beyond [-1, 1], that of the stock pendulum included.
            warnings.filterwarnings("ignore", ".*symmetric and normalized")
        check_env(env.unwrapped)
        if name.endswith("Discrete"):
            # It also objects to any wrapper, which is where the discrete actions are.
            warnings.filterwarnings("ignore", ".*(is different from the unwrapped|variables from other wrappers)")
            check_env(env, skip_render_check=True)


@pytest.mark.slow
def test_an_episode_stays_in_its_spaces_and_is_truncated_at_the_horizon(name):
    size, action_space, horizon = SPEC[name]
    env = make(name, variant=2)
    assert env.action_space == action_space
    assert env.observation_space == make(name).observation_space
    env.action_space.seed(0)
    env.reset(seed=0)
    for step in range(1, horizon + 1):
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        assert (observation.shape, observation.dtype) == ((size,), np.float32)
        assert observation in env.observation_space
        assert (terminated, truncated) == (False, step == horizon)


# The tabletop's and the arm's parameters change what counts as success, which has tests of its own.
@pytest.mark.parametrize("name", [name for name in SPEC if not name.startswith(("Tabletop", "SO101"))])
@pytest.mark.slow
def test_every_parameter_changes_what_happens(name):
    base = make(name, variant=0).unwrapped.params
    unchanged = trace(make(name, variant=0))
    for parameter, value in list(base.items())[:: 1 + len(base) // 30]:
        changed = -value if parameter.startswith("wire") else value + 1 if isinstance(value, int) else value / 2
        env = make(name, variant=0, params={parameter: changed})
        assert env.unwrapped.params == base | {parameter: changed}
        if parameter.startswith("p_"):  # a changed chance shows only now and then
            assert not np.array_equal(trace(env, 200), trace(make(name, variant=0), 200)), parameter
        else:
            assert not np.array_equal(trace(env), unchanged), parameter


def test_params_are_accepted_back(name):
    variant = make(name, variant=7)
    same = make(name, params=json.loads(json.dumps(variant.unwrapped.params)))
    np.testing.assert_array_equal(trace(same), trace(variant))


def test_an_environment_survives_its_spec_and_pickling(name):
    env = make(name, variant=3)
    expected = trace(env)
    np.testing.assert_array_equal(trace(gym.make(type(env.spec).from_json(env.spec.to_json()))), expected)
    np.testing.assert_array_equal(trace(pickle.loads(pickle.dumps(env))), expected)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (
            {"variant": np.int64(3), "params": {"max_torque": np.float32(1)}},
            {"variant": 3, "params": {"max_torque": 1}},
        ),
        ({"variants": np.arange(2), "observe_params": np.True_}, {"variants": [0, 1], "observe_params": True}),
        ({"variants": range(2)}, {"variants": [0, 1]}),
    ],
)
@pytest.mark.parametrize("env_id", ["mtil/Pendulum-v0", "mtil/PendulumDiscrete-v0"])
def test_numpy_arguments_are_plain_in_the_specs_json(env_id, given, stored):
    assert json.loads(gym.make(env_id, **given).spec.to_json())["kwargs"] == {"env_id": env_id} | stored
    if GYMNASIUM_1:
        assert json.loads(gym.make_vec(env_id, 2, **given).spec.to_json())["kwargs"].items() >= stored.items()


@pytest.mark.slow
def test_a_frame_shows_the_state(name):
    with make(name, variant=1, render_mode="rgb_array") as env:
        env.reset(seed=0)
        first = env.render()
        trace(env, 12)
        assert (first.dtype, first.shape[2]) == (np.uint8, 3)
        assert first.std() > 10
        assert not np.array_equal(first, env.render())


@pytest.mark.parametrize(("name", "size"), [("CheetahRun", "bfoot_radius"), ("WalkerWalk", "right_thigh_radius")])
def test_a_frame_shows_the_variants_geometry(name, size):
    def body_pixels(radius):
        with make(name, params={size: radius}, render_mode="rgb_array") as env:
            env.reset(seed=0)
            env.unwrapped.physics.data.qpos[:] = 0
            red, _, blue = env.render().astype(int).T
            return (red > blue + 30).sum()

    assert body_pixels(0.12) > body_pixels(0.04) + 100


def test_the_module_prefix_needs_no_import_and_loads_neither_torch_nor_numba():
    program = """
import sys, gymnasium as gym
assert gym.make("mtil_envs:mtil/CheetahRun-v0", variant=1, render_mode="rgb_array").reset()
import mtil_envs
mtil_envs.demonstrations("CheetahRun", 1, 10)
assert not {"torch", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_seed_may_have_any_size_and_the_fast_path_agrees(name):
    seeds, env = [5, 2**32 + 5, 2**63 + 5, 2**70], make(name, variant=3)
    envs = mtil_envs.make_vec(name, len(seeds), variant=3)
    starts = [env.reset(seed=seed)[0] for seed in seeds]
    np.testing.assert_array_equal(envs.reset(seed=seeds)[0], starts)
    assert len(np.unique(starts, axis=0)) == (1 if name == "FrozenLake" else len(seeds))


def steps_from_here(env, steps=15):
    env.action_space.seed(0)
    return np.array([env.step(env.action_space.sample())[0] for _ in range(steps)])


def test_setting_the_generator_decides_the_episode(name):
    def episode(earlier, seed):
        env.reset(seed=earlier)
        env.unwrapped.np_random = np.random.default_rng(seed)
        env.reset()
        return steps_from_here(env)

    env = make(name)
    np.testing.assert_array_equal(episode(1, seed=7), episode(2, seed=7))
    assert not np.array_equal(episode(1, seed=7), episode(1, seed=8))


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.slow
def test_a_copy_goes_on_with_the_same_steps(name, vector):
    env = mtil_envs.make_vec(name, variant=[1, 2]) if vector else make(name, variant=1, render_mode="rgb_array")
    env.reset(seed=0)
    steps_from_here(env, 40)
    frame = None if vector else env.render()
    twin = copy.deepcopy(env)
    if not vector:
        np.testing.assert_array_equal(twin.render(), frame)
    np.testing.assert_array_equal(steps_from_here(twin), steps_from_here(env))
    np.testing.assert_array_equal(twin.reset()[0], env.reset()[0])
    for each in (env, twin):
        each.close()


def test_dt_is_the_time_that_a_step_takes(name):
    env = make(name).unwrapped
    env.reset(seed=0)
    if physics := getattr(getattr(env, "body", env), "physics", None):
        before = physics.time()
        steps_from_here(env, 1)
        assert env.dt == pytest.approx(physics.time() - before)
    elif name.startswith(("Tabletop", "SO101")):
        steps_from_here(env, 1)
        assert env._simulator.batch.bind("time") == pytest.approx([env.dt])
    else:
        assert env.dt == (1 if name == "FrozenLake" else gym.make("Pendulum-v1").unwrapped.dt)
    assert mtil_envs.make_vec(name, 2).get_attr("dt") == (env.dt, env.dt)


RENDERING = """
import mtil_envs, gymnasium as gym
env = gym.make("mtil/CartpoleSwingup-v0", render_mode="rgb_array")
env.reset()
print("stepped", env.step([0.0])[2])
env.render()
"""


@pytest.mark.parametrize("variables", [{"MUJOCO_GL": "cgl"}, {"MUJOCO_GL": "egl", "PYOPENGL_PLATFORM": "osmesa"}])
@pytest.mark.slow
def test_only_rendering_fails_for_a_backend_that_does_not_work(variables):
    run = subprocess.run([sys.executable, "-c", RENDERING], env=os.environ | variables, capture_output=True, text=True)
    assert "stepped False" in run.stdout, run.stderr
    assert f"RuntimeError: cannot render: no OpenGL context with MUJOCO_GL='{variables['MUJOCO_GL']}'" in run.stderr


@pytest.mark.slow
@pytest.mark.newest_only
def test_a_program_that_has_rendered_exits_quietly():
    # Many libraries make a finalizer as they load, which puts all finalizers after MuJoCo's own handler at exit.
    program = f"import weakref; weakref.finalize(weakref, int){RENDERING}"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


FORKED = """
import gymnasium as gym, mtil_envs
make = lambda: gym.make("mtil/CartpoleSwingup-v0", render_mode="rgb_array")
env = make()
env.reset()
env.render()
for context in ("spawn", "fork"):
    envs = gym.vector.AsyncVectorEnv([lambda: __import__("mtil_envs") and make()], context=context)
    envs.reset()
    print(context, envs.call("render")[0].shape, flush=True)
"""


@pytest.mark.newest_only
@pytest.mark.slow
def test_an_async_vector_renders_when_spawned_and_says_so_when_forked():
    run = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, text=True, timeout=120)
    assert "spawn (240, 320, 3)" in run.stdout
    assert 'give AsyncVectorEnv context="spawn"' in run.stderr
