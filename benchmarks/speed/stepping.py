"""The fast path's steps a second under random actions, against dm_control, bare MuJoCo, EnvPool and Meta-World."""

import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec

import numpy as np
from dm_control import suite
from shimmy import DmControlCompatibilityV0

from mtil_envs import make_vec
from mtil_envs.families.so101 import simulator as so101
from mtil_envs.families.tabletop.simulator import SUBSTEPS, TabletopSimulator
from mtil_envs.registry import lookup
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.sim.control import ControlSimulator
from speed.ratios import Comparison, Workload

_SLOTS = 64
_TASKS = (  # our id, dm_control's names, the target against dm_control, and the steps in one repeat
    ("CartpoleSwingup", "cartpole", "swingup", 12, 250),
    ("CheetahRun", "cheetah", "run", 4, 250),
    ("WalkerWalk", "walker", "walk", 1.7, 50),
)


def _workload(step: Callable[[np.ndarray], object], shape: tuple[int, ...]) -> Workload:
    rng = np.random.default_rng(0)

    def run() -> int:
        actions = rng.uniform(-1, 1, shape)
        for action in actions:
            step(action)
        return actions[..., 0].size

    return run


def _ours(name: str, shape: tuple[int, ...]) -> Workload:
    envs = make_vec(name, _SLOTS)
    envs.reset(seed=0)
    return _workload(envs.step, shape)


def _shimmy(domain: str, task: str, actuators: int) -> Workload:
    env = DmControlCompatibilityV0(suite.load(domain, task))
    env.reset(seed=0)
    return _workload(env.step, (1000, actuators))


def _bare(name: str, shape: tuple[int, ...]) -> Workload:
    """The physics alone: no check, observation, reward or reset."""
    envs = EnvBatch(lookup(name), [None] * _SLOTS)
    envs.reset(range(_SLOTS))
    simulator = envs.simulator
    assert isinstance(simulator, ControlSimulator)

    def step(actions: np.ndarray) -> None:
        simulator.ctrl[:] = actions
        simulator.batch.step(nstep=simulator.domain.substeps, stage=simulator.stage)

    return _workload(step, shape)


def _envpool(name: str, shape: tuple[int, ...]) -> Workload:
    import envpool

    envs = envpool.make_gymnasium(f"{name}-v1", num_envs=_SLOTS, num_threads=1)
    envs.reset()
    return _workload(envs.step, shape)


def _bare_replay(name: str, substeps: int, shape: tuple[int, ...]) -> Workload:
    """The physics alone, on the same states: it replays the servos' goals of episodes under random actions."""
    envs = EnvBatch(lookup(name), [None] * _SLOTS)
    envs.reset(range(_SLOTS))
    assert isinstance(envs.simulator, TabletopSimulator | so101.SO101Simulator)
    batch = envs.simulator.batch
    start, controls, recorded = batch.state.copy(), batch.bind("ctrl"), []
    for actions in np.random.default_rng(0).uniform(-1, 1, shape):
        envs.step(actions)
        recorded.append(controls.copy())

    def run() -> int:
        batch.state[:] = start
        for goals in recorded:
            controls[:] = goals
            batch.step(nstep=substeps)
        return len(recorded) * _SLOTS

    return run


def _metaworld() -> Workload:
    """Its pick-and-place, with no wrapper. The time of its resets does not count against it."""
    import metaworld

    benchmark = metaworld.MT1("pick-place-v3", seed=0)
    env = benchmark.train_classes["pick-place-v3"]()
    env.set_task(benchmark.train_tasks[0])
    env.max_path_length = sys.maxsize
    env.reset()
    return _workload(env.step, (500, 4))


def tabletop_comparisons() -> Iterator[Comparison]:
    """Whole episodes, with our resets."""
    what, shape = "tabletop steps", (lookup("Tabletop").family.horizon, _SLOTS, 4)
    yield Comparison(
        what, "bare mujoco.batch", 0.85, _ours("Tabletop", shape), _bare_replay("Tabletop", SUBSTEPS, shape)
    )
    if find_spec("metaworld"):
        yield Comparison(what, "Meta-World", 4, _ours("Tabletop", shape), _metaworld())


def arm_comparisons() -> Iterator[Comparison]:
    """Whole episodes, with our resets. The arm moves to its zero pose, and trembles there."""
    shape = lookup("SO101").family.horizon, _SLOTS, 6
    bare = _bare_replay("SO101", so101.SUBSTEPS, shape)
    yield Comparison("SO-101 steps", "bare mujoco.batch", 0.85, _ours("SO101", shape), bare)


def comparisons() -> Iterator[Comparison]:
    for name, domain, task, target, steps in _TASKS:
        [actuators] = lookup(name).action_space.shape or ()
        what, shape = f"{domain} steps", (steps, _SLOTS, actuators)
        yield Comparison(
            what, "dm_control through shimmy", target, _ours(name, shape), _shimmy(domain, task, actuators)
        )
        yield Comparison(what, "bare mujoco.batch", 0.8, _ours(name, shape), _bare(name, shape))
        if find_spec("envpool"):
            yield Comparison(what, "EnvPool", 1, _ours(name, shape), _envpool(name, shape))
    yield from tabletop_comparisons()
    yield from arm_comparisons()
