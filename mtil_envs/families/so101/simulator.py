"""The arm on `mujoco.batch`: start states, steps, and the test of success."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from mujoco.batch import Batch

from mtil_envs.families.so101.arm import Hand, as_angles, as_readings, zero_angles
from mtil_envs.families.so101.scene import (
    MOVING_FIXTURES,
    OBSERVATION_SIZE,
    ROLES,
    TRAVEL,
    Scene,
    physics_model,
    things_on_the_table,
)
from mtil_envs.families.so101.skills import ROOM, Past, Skill
from mtil_envs.families.so101.things import THINGS
from mtil_envs.families.so101.variants import batched_skill
from mtil_envs.families.tabletop.scene import horizontal_distance, norm
from mtil_envs.sim.control import check_stable
from mtil_envs.sim.success import SuccessSimulator
from mtil_envs.spec.simulator import Params, Pose

SUBSTEPS = 20
_RESOLUTION = 2.0**-13  # of the observation, which hides the last bits in which processors' sines differ
_PLAY_AREA = (0.16, -0.11), (0.26, 0.11)
_CANDIDATES = 256  # start states are drawn so many at a time
_MOST_THING_SHIFT, _MOST_FIXTURE_SHIFT = 0.04, 0.4  # of what the skill does not ask to be moved


def draw_start(skill: Skill, rng: np.random.RandomState) -> np.ndarray:
    """One observation, but for the readings and the things' heights."""
    while True:
        scene = Scene(np.zeros((_CANDIDATES, OBSERVATION_SIZE)))
        scene.hand.position[:] = rng.uniform((0.19, -0.04, 0.095), (0.22, 0.04, 0.11))
        scene.hand.yaw[:], scene.hand.jaw[:] = rng.uniform((-0.2, 0.3), (0.2, 0.9))
        scene.things[..., :2] = rng.uniform(*_PLAY_AREA, (_CANDIDATES, len(ROLES), 2))
        scene.yaws[:] = rng.uniform(-np.pi, np.pi, len(ROLES))
        # The bowl and the plate stand at the two sides, and the button and the drawer side by side at the far edge.
        side, other_side = rng.choice([-1, 1], 2)
        scene.fixtures[:, :2] = rng.uniform((0.13, 0.195), (0.22, 0.21), (2, 2)) * [[1, side], [1, -side]]
        scene.fixtures[:, 2] = rng.uniform((0.315, 0.04), (0.335, 0.13)) * (1, other_side)
        scene.fixtures[:, 3] = rng.uniform((0.345, 0.04), (0.355, 0.12)) * (1, -other_side)
        scene.fixture_states[:, MOVING_FIXTURES.index("drawer")] = rng.uniform(0.45, 0.55)

        apart = horizontal_distance(scene.things, np.roll(scene.things, 1, axis=1)) > ROOM
        if (fits := apart.all(axis=1) & skill.can_start(scene)).any():
            return scene.observations[fits][0]


class SO101Simulator(SuccessSimulator):
    """A slot succeeds once its skill is done, if nothing else has been moved."""

    def __init__(self, params: Sequence[Params]) -> None:
        super().__init__(params)
        self._starts, self._observations = np.zeros((2, len(params), OBSERVATION_SIZE))
        self._highest = np.zeros((len(params), len(ROLES)))
        self._open_batch()
        self._assign(params)

    def _open_batch(self) -> None:
        """With views of MuJoCo's state, whose joints are the arm's six, the fixtures' two, and the things'."""
        self.batch = Batch(physics_model(things_on_the_table(self._params[0])), len(self._params), nthread=1)
        self._qpos, self._mocap_pos, self._controls = map(self.batch.bind, ("qpos", "mocap_pos", "ctrl"))
        self._angles, self._fixture_joints = self._qpos[:, :6], self._qpos[:, 6:8]
        self._things = self._qpos[:, 8:].reshape(-1, len(ROLES), 7)

    def _assign(self, params: Sequence[Params]) -> None:
        self._params = params
        self.batch.set_models([physics_model(things_on_the_table(each)) for each in params])
        self._zeros = np.array([zero_angles(each) for each in params])
        self._skills = [batched_skill([each]) for each in params]
        self._may_move = np.array([_may_move(skill) for skill in self._skills])
        # The slots that have the same skill are tested together.
        by_skill = defaultdict(list)
        for slot, each in enumerate(params):
            by_skill[each["skill"]].append(slot)
        self._groups = [(np.array(slots), batched_skill([params[s] for s in slots])) for slots in by_skill.values()]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"batch": self.batch.state.copy()}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored)
        self._open_batch()
        self._assign(self._params)
        self.batch.state[:] = stored["batch"]

    def start(self, slots: np.ndarray) -> None:
        self.batch.reset(slots)
        start = Scene(np.array([draw_start(self._skills[slot], self.rngs[slot]) for slot in slots]))
        heights = [[THINGS[number].height for number in things_on_the_table(self._params[slot])] for slot in slots]
        start.things[..., 2] = np.array(heights) / 2
        halves, zeros = start.yaws / 2, np.zeros_like(start.yaws)
        quaternions = np.stack([np.cos(halves), zeros, zeros, np.sin(halves)], axis=-1)
        self._things[slots] = np.concatenate([start.things, _rounded(quaternions)], axis=-1)
        self._angles[slots] = _rounded(start.hand.angles())
        self._mocap_pos[slots, :, :2] = start.fixtures
        self._fixture_joints[slots] = start.fixture_states * TRAVEL
        self._observations = self._measure()
        self._starts[slots], self._highest[slots] = self._observations[slots], 0

    def advance(self, actions: np.ndarray, slots: np.ndarray) -> np.ndarray:
        self._controls[:] = as_angles(actions, self._zeros)
        if len(slots):
            self.batch.step(slots, nstep=SUBSTEPS)
        check_stable(self.batch, self._params)
        before, self._observations = self._observations, self._measure()
        scene = Scene(self._observations)
        self._highest = np.maximum(self._highest, scene.things[..., 2])
        done = np.zeros(len(actions), bool)
        for group, skill in self._groups:
            past = Past(Scene(self._starts[group]), Scene(before[group]), self._highest[group])
            done[group] = skill.is_done(Scene(self._observations[group]), past)
        return done & self._nothing_else_moved(scene) if np.count_nonzero(done) else done

    def observe(self) -> np.ndarray:
        return self._observations.astype(np.float32)

    def pose(self, slot: int) -> Pose:
        return Pose(self._qpos[slot], self._mocap_pos[slot])

    def _measure(self) -> np.ndarray:
        count = len(self._angles)
        w, x, y, z = self._things[..., 3:].transpose(2, 0, 1)
        yaws = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        things, fixtures = self._things[..., :3].reshape(count, -1), self._mocap_pos[..., :2].reshape(count, -1)
        arm = as_readings(self._angles, self._zeros), *Hand.at(self._angles)
        return _rounded(np.column_stack([*arm, things, yaws, fixtures, self._fixture_joints / TRAVEL]))

    def _nothing_else_moved(self, scene: Scene) -> np.ndarray:
        start = Scene(self._starts)
        things_moved = norm(scene.things - start.things) > _MOST_THING_SHIFT
        fixtures_moved = np.abs(scene.fixture_states - start.fixture_states) > _MOST_FIXTURE_SHIFT
        return ~(np.hstack([things_moved, fixtures_moved]) & ~self._may_move).any(axis=1)


def _may_move(skill: Skill) -> list[bool]:
    """For each thing, and then for each moving fixture."""
    things = [skill.moves == "thing" and place == skill.thing[0] for place in range(len(ROLES))]
    return things + [skill.moves == name for name in MOVING_FIXTURES]


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.rint(values / _RESOLUTION) * _RESOLUTION + 0.0
