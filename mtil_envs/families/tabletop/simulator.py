"""The tabletop on `mujoco.batch`: start states, steps, and the test of success."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from mtil_envs.families.tabletop import scene as measures
from mtil_envs.families.tabletop.scene import BLOCKS, FIXTURES, Motion, Scene, horizontal_distance, load_model, norm
from mtil_envs.families.tabletop.skills import Skill
from mtil_envs.families.tabletop.variants import batched_skill, skills_of, stages
from mtil_envs.sim.camera import Mark
from mtil_envs.sim.control import check_stable
from mtil_envs.sim.single import OneSlotEnv
from mtil_envs.sim.success import SuccessSimulator
from mtil_envs.spec.simulator import Params, Pose

SUBSTEPS = 5
_RESOLUTION = 2.0**-13  # of the observation, about 0.1 mm, so that what lies still has exactly constant numbers
_RESTING_HEIGHT = 0.0249  # a block sinks into the table a little
_BLOCKS_APART = 0.14
_FIXTURE_PLACES = np.array([-0.3, -0.1, 0.1, 0.3])
_CANDIDATES, _ROUNDS = 64, 1000  # start states are drawn so many at a time, at most so often
_MOST_BLOCK_SHIFT, _MOST_FIXTURE_SHIFT = 0.04, 0.4  # of what the skills do not ask to be moved
_GOAL_COLOUR = (1, 0.25, 0.75, 1)


def draw_start(skills: Sequence[Skill], rng: np.random.RandomState) -> Scene:
    """One observation, from which every skill in turn can start."""
    low, high = measures.PLAY_AREA
    for _ in range(_ROUNDS):
        scene = Scene(np.zeros((_CANDIDATES, measures.OBSERVATION_SIZE)))
        scene.hand[:] = rng.uniform((*low, 0.15), (*high, 0.25), (_CANDIDATES, 3))
        scene.gap[:] = measures.WIDEST_GAP
        scene.blocks[..., :2] = rng.uniform(low, high, (_CANDIDATES, len(BLOCKS), 2))
        scene.blocks[..., 2] = _RESTING_HEIGHT
        scene.fixture_x[:] = rng.permutation(_FIXTURE_PLACES) + rng.uniform(-0.02, 0.02, len(FIXTURES))
        scene.fixture_states[:, FIXTURES.index("drawer")] = rng.uniform(0.45, 0.55)

        fits = (horizontal_distance(scene.blocks, np.roll(scene.blocks, 1, axis=1)) > _BLOCKS_APART).all(axis=1)
        current = scene
        for skill in skills:
            fits &= skill.can_start(current)
            current = skill.afterwards(current)
        if fits.any():
            return Scene(scene.observations[fits][:1])
    raise ValueError(f"no start state leaves room for {' and then '.join(skill.name for skill in skills)}")


class TabletopSimulator(SuccessSimulator):
    """A slot has one skill or two. It succeeds once all are done, in their order, and nothing else has been moved."""

    def __init__(self, params: Sequence[Params]) -> None:
        super().__init__(params)
        size = len(params)
        self.batch = Batch(load_model(), size, nthread=1)
        self._starts = np.zeros((size, measures.OBSERVATION_SIZE))
        self._last_held_at = np.zeros((size, len(BLOCKS), 3))
        self._first_came_first = np.zeros(size, bool)
        self._observations = np.zeros_like(self._starts)
        self._bind()
        self._assign(params)

    def _bind(self) -> None:
        """Views of MuJoCo's state, whose joints are the hand's five, the blocks' and the fixtures'."""
        qpos, qvel = self.batch.bind("qpos"), self.batch.bind("qvel")
        self._hand, self._fingers, self._fixtures = qpos[:, :3], qpos[:, 3:5], qpos[:, 26:]
        self._blocks = qpos[:, 5:26].reshape(-1, len(BLOCKS), 7)[..., :3]
        self._hand_velocity = qvel[:, :3]
        self._block_velocities = qvel[:, 5:23].reshape(-1, len(BLOCKS), 6)[..., :3]
        self._qpos, self._mocap_pos = qpos, self.batch.bind("mocap_pos")
        self._fixture_x = self._mocap_pos[..., 0]
        self._controls = self.batch.bind("ctrl")

    def _assign(self, params: Sequence[Params]) -> None:
        self._params = params
        self.skills = [skills_of(each) for each in params]
        moved = [set.union(*(skill.moves() for skill in skills)) for skills in self.skills]
        self._may_move = np.array([[name in names for name in BLOCKS + FIXTURES] for names in moved])
        # The slots that have the same skill at the same stage are tested together.
        by_skill: dict[tuple[int, float], dict[int, Params]] = defaultdict(dict)
        for slot, each in enumerate(params):
            for number, stage in enumerate(stages(each)):
                by_skill[number, stage["skill"]][slot] = stage
        self._groups = [
            (number, np.array(list(slots)), batched_skill(list(slots.values())))
            for (number, _), slots in by_skill.items()
        ]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"batch": self.batch.state.copy()}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored)
        self.batch = Batch(load_model(), len(self._params), nthread=1)
        self.batch.state[:] = stored["batch"]
        self._bind()

    def start(self, slots: np.ndarray) -> None:
        self.batch.reset(slots)
        for slot in slots:
            self._starts[slot] = draw_start(self.skills[slot], self.rngs[slot]).observations[0]
        start = Scene(self._starts[slots])
        self._hand[slots] = start.hand
        self._fingers[slots] = start.gap[:, None] / 2
        self._blocks[slots] = start.blocks
        self._fixture_x[slots] = start.fixture_x
        self._fixtures[slots] = start.fixture_states * measures.FIXTURE_TRAVEL
        self._last_held_at[slots] = np.nan
        self._first_came_first[slots] = False
        self._observations = self._measure()

    def advance(self, actions: np.ndarray, slots: np.ndarray) -> np.ndarray:
        low, high = measures.HAND_RANGE
        self._controls[:, :3] = np.minimum(np.maximum(self._hand + measures.STRIDE * actions[:, :3], low), high)
        self._controls[:, 3:] = (1 - actions[:, 3:]) * measures.WIDEST_GAP / 4
        if len(slots):
            self.batch.step(slots, nstep=SUBSTEPS)
        check_stable(self.batch, self._params)
        self._observations = self._measure()
        return self._test_success(Scene(self._observations))

    def observe(self) -> np.ndarray:
        return self._observations.astype(np.float32)

    def pose(self, slot: int) -> Pose:
        return Pose(self._qpos[slot], self._mocap_pos[slot])

    def _measure(self) -> np.ndarray:
        gap = self._fingers[:, :1] + self._fingers[:, 1:]
        states = self._fixtures / measures.FIXTURE_TRAVEL
        exact = np.concatenate([self._hand, gap, self._blocks.reshape(len(gap), -1), self._fixture_x, states], axis=1)
        return np.rint(exact / _RESOLUTION) * _RESOLUTION + 0.0

    def _test_success(self, scene: Scene) -> np.ndarray:
        squeezing = scene.gap > 2 * self._controls[:, 3] + 0.005  # the fingers try to close further
        held = scene.held_blocks() & squeezing[:, None]
        self._last_held_at[held] = scene.blocks[held]
        looks_done = np.zeros((len(self.skills[0]), len(scene.rows)), bool)  # by stage and slot
        done = np.zeros_like(looks_done)
        for stage, slots, skill in self._groups:
            part = Scene(scene.observations[slots])
            looks_done[stage, slots] = skill.looks_done(part)
            if np.count_nonzero(looks_done[stage, slots]):
                done[stage, slots] = looks_done[stage, slots] & skill.done_properly(part, self._motion(slots))
        success = np.logical_and.reduce(done)
        if len(done) == 2:
            self._first_came_first |= looks_done[0] & ~looks_done[1]
            success &= self._first_came_first
        return success & self._nothing_else_moved(scene) if np.count_nonzero(success) else success

    def _motion(self, slots: np.ndarray) -> Motion:
        return Motion(norm(self._hand_velocity[slots]), norm(self._block_velocities[slots]), self._last_held_at[slots])

    def _nothing_else_moved(self, scene: Scene) -> np.ndarray:
        start = Scene(self._starts)
        blocks_moved = norm(scene.blocks - start.blocks) > _MOST_BLOCK_SHIFT
        fixtures_moved = np.abs(scene.fixture_states - start.fixture_states) > _MOST_FIXTURE_SHIFT
        return ~(np.hstack([blocks_moved, fixtures_moved]) & ~self._may_move).any(axis=1)


class TabletopEnv(OneSlotEnv):
    _simulator: TabletopSimulator

    def marks(self) -> Sequence[Mark]:
        """A small ball at the goal of each skill that is still to do."""
        scene = Scene(self._simulator.observe().astype(float))
        goals = [skill.goal(scene).ravel() for skill in self._simulator.skills[0] if not skill.looks_done(scene)]
        return [Mark(mujoco.mjtGeom.mjGEOM_CAPSULE, goal, goal + 1e-4, 0.012, _GOAL_COLOUR) for goal in goals]
