"""The tabletop's skills. Each has a goal, a test of success and an expert, and works on a batch of observations.

To add one, write its class and append it to `SKILLS`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mtil_envs.families.tabletop.moves import CLOSED, NARROW, OPEN, approach, carry, choose, let_go, move_by, shove
from mtil_envs.families.tabletop.scene import (
    BLOCK_SIZE,
    BLOCKS,
    FIXTURE_ROW,
    FIXTURES,
    ON_TABLE,
    STRIP,
    STRIP_ENDS,
    Motion,
    Scene,
    horizontal_distance,
    norm,
    point,
)

NEAR = 0.03  # a goal is met within this distance
SLOW, AT_REST = 0.2, 0.02  # in metres a second
FAR = 0.12  # at the start, whatever must move is at least this far from its goal
ROOM = 0.11  # between the centres of blocks, so that open fingers fit


@dataclass(frozen=True)
class Skill(ABC):
    """A skill with its arguments: one value for all rows of a batch, or one for each row."""

    block: np.ndarray  # the one to move, as an index into BLOCKS
    other: np.ndarray  # a second block, which stays
    side: np.ndarray  # -1 is left and 1 is right
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray

    name: ClassVar[str]
    arguments: ClassVar[tuple[str, ...]] = ()  # those that it reads
    lasts: ClassVar[bool] = True  # its result stays when the hand leaves, so another skill can follow it

    @abstractmethod
    def goal(self, scene: Scene) -> np.ndarray:
        """The point to which the hand or the block must go."""

    @abstractmethod
    def looks_done(self, scene: Scene) -> np.ndarray:
        """The part of the test of success that shows in the observation."""

    @abstractmethod
    def act(self, scene: Scene) -> np.ndarray:
        """The expert's actions."""

    def done_properly(self, scene: Scene, motion: Motion) -> np.ndarray | bool:
        """The rest of the test of success."""
        return True

    def can_start(self, scene: Scene) -> np.ndarray | bool:
        """Whether an episode may start so: there is work to do, and room to do it."""
        return True

    def afterwards(self, scene: Scene) -> Scene:
        """The scene with the block, if there is one, at its goal."""
        after = Scene(scene.observations.copy())
        if "block" in self.arguments:
            after.blocks[after.rows, self.block] = self.goal(scene)
        return after

    def moves(self) -> set[str]:
        """The block or fixture that it moves, for one row."""
        return {BLOCKS[int(self.block)]} if "block" in self.arguments else set()

    def needs(self) -> set[str]:
        """What another skill in the same episode must leave alone, for one row."""
        return self.moves() | ({BLOCKS[int(self.other)]} if "other" in self.arguments else set())


class Reach(Skill):
    """Bring the hand to a point in the air, and slow down there."""

    name, arguments, lasts = "reach", ("x", "y", "z"), False

    def goal(self, scene: Scene) -> np.ndarray:
        return point(self.x, self.y, self.z)

    def looks_done(self, scene: Scene) -> np.ndarray:
        return norm(scene.hand - self.goal(scene)) < NEAR

    def done_properly(self, scene: Scene, motion: Motion) -> np.ndarray:
        return motion.hand_speed < SLOW

    def can_start(self, scene: Scene) -> np.ndarray:
        return horizontal_distance(scene.hand, self.goal(scene)) > FAR

    def act(self, scene: Scene) -> np.ndarray:
        return approach(scene.hand, self.goal(scene), OPEN)


class Hold(Skill):
    """Hold a block at a point in the air."""

    name, lasts = "hold", False
    arguments: ClassVar[tuple[str, ...]] = ("block", "x", "y", "z")

    def goal(self, scene: Scene) -> np.ndarray:
        return point(self.x, self.y, self.z)

    def looks_done(self, scene: Scene) -> np.ndarray:
        return scene.holds(self.block) & (norm(scene.block(self.block) - self.goal(scene)) < NEAR)

    def done_properly(self, scene: Scene, motion: Motion) -> np.ndarray:
        return motion.block_speeds[scene.rows, self.block] < SLOW

    def act(self, scene: Scene) -> np.ndarray:
        return carry(scene, self.block, self.goal(scene))


class Lift(Hold):
    """Hold a block at a height, above any place."""

    name, arguments = "lift", ("block", "z")

    def goal(self, scene: Scene) -> np.ndarray:
        block = scene.block(self.block)
        return point(block[:, 0], block[:, 1], self.z)


class PutDown(Skill):
    """Carry a block to a goal, let go of it there, and withdraw the hand."""

    def at_goal(self, scene: Scene, within: float = NEAR) -> np.ndarray:
        block, goal = scene.block(self.block), self.goal(scene)
        return (horizontal_distance(block, goal) < within) & (np.abs(block[:, 2] - goal[..., 2]) < 0.01)

    def looks_done(self, scene: Scene) -> np.ndarray:
        return self.at_goal(scene) & (norm(scene.hand - scene.block(self.block)) > 0.06)

    def done_properly(self, scene: Scene, motion: Motion) -> np.ndarray:
        """It rests where it was last held, so it was not thrown, dropped or swept there."""
        drift = norm(scene.block(self.block) - motion.last_held_at[scene.rows, self.block])
        return (drift < NEAR) & (motion.block_speeds[scene.rows, self.block] < AT_REST)

    def can_start(self, scene: Scene) -> np.ndarray:
        distances = horizontal_distance(scene.blocks, self.goal(scene)[..., None, :])
        if "other" in self.arguments:  # the goal is meant to be close to that one
            distances[scene.rows, self.other] = np.inf
        return (distances > ROOM).all(axis=1) & (distances[scene.rows, self.block] > FAR)

    def act(self, scene: Scene) -> np.ndarray:
        # While it has the block it aims well inside the goal, since letting go moves the block a little.
        arrived = np.where(scene.holds(self.block), self.at_goal(scene, NEAR / 2), self.at_goal(scene))
        return choose(arrived, let_go(scene), carry(scene, self.block, self.goal(scene)))


class Place(PutDown):
    """Put a block down at a point on the table."""

    name, arguments = "place", ("block", "x", "y")

    def goal(self, scene: Scene) -> np.ndarray:
        return point(self.x, self.y, ON_TABLE)


class Stack(PutDown):
    """Put a block on top of another."""

    name, arguments = "stack", ("block", "other")

    def goal(self, scene: Scene) -> np.ndarray:
        return scene.block(self.other) + point(0, 0, BLOCK_SIZE)


class PutBeside(PutDown):
    """Put a block down 8 cm to the left or right of another."""

    name, arguments = "beside", ("block", "other", "side")

    def goal(self, scene: Scene) -> np.ndarray:
        return scene.block(self.other) + point(0.08 * self.side, 0, 0)


class PutBetween(PutDown):
    """Put a block down halfway between the other two."""

    name, arguments = "between", ("block",)

    def goal(self, scene: Scene) -> np.ndarray:
        return (scene.block((self.block + 1) % 3) + scene.block((self.block + 2) % 3)) / 2

    def needs(self) -> set[str]:
        return set(BLOCKS)


def nearest_on_strip(block: np.ndarray, side: np.ndarray) -> np.ndarray:
    """The nearest point that lies `NEAR` inside the strip, so that a block which is near it is on the strip."""
    front, back = STRIP_ENDS
    x = side * np.maximum(side * block[:, 0], STRIP + NEAR)
    return point(x, np.clip(block[:, 1], front + NEAR, back - NEAR), ON_TABLE)


class CarryToEdge(PutDown):
    """Put a block down anywhere on the strip along the left or right edge."""

    name, arguments = "carry", ("block", "side")

    def goal(self, scene: Scene) -> np.ndarray:
        return nearest_on_strip(scene.block(self.block), self.side)


class PushToEdge(Skill):
    """Push a block onto the strip along the left or right edge, and leave it there. It must never be held."""

    name, arguments = "push", ("block", "side")

    def goal(self, scene: Scene) -> np.ndarray:
        return nearest_on_strip(scene.block(self.block), self.side)

    def on_strip(self, scene: Scene) -> np.ndarray:
        return horizontal_distance(scene.block(self.block), self.goal(scene)) < NEAR

    def looks_done(self, scene: Scene) -> np.ndarray:
        return self.on_strip(scene) & (norm(scene.hand - scene.block(self.block)) > 0.06)

    def done_properly(self, scene: Scene, motion: Motion) -> np.ndarray:
        never_held = np.isnan(motion.last_held_at[scene.rows, self.block, 0])
        return never_held & (motion.block_speeds[scene.rows, self.block] < AT_REST)

    def can_start(self, scene: Scene) -> np.ndarray:
        block = scene.block(self.block)
        offsets = scene.blocks - block[:, None]
        in_lane = (np.abs(offsets[..., 1]) < ROOM) & (self.side * offsets[..., 0] > -0.14)
        distance = horizontal_distance(block, self.goal(scene))
        return (in_lane.sum(axis=1) == 1) & (distance > FAR) & (distance < 0.35)

    def act(self, scene: Scene) -> np.ndarray:
        withdraw = move_by(point(-0.01 * self.side, 0, np.full(len(scene.rows), 0.04)), NARROW)
        block = scene.block(self.block)
        to_goal = (self.goal(scene) - block) * (1, 1, 0)
        low_on_block = point(block[:, 0], block[:, 1], 0.01)  # the hand presses against its lowest height
        push = shove(scene.hand, low_on_block, to_goal / np.maximum(norm(to_goal), NEAR)[:, None], NARROW)
        return choose(self.on_strip(scene), withdraw, push)


class FixtureSkill(Skill):
    """Move one of the fixtures at the back of the table."""

    fixture: ClassVar[str]

    def fixture_x(self, scene: Scene) -> np.ndarray:
        return scene.fixture_x[:, FIXTURES.index(self.fixture)]

    def state(self, scene: Scene) -> np.ndarray:
        return scene.fixture_states[:, FIXTURES.index(self.fixture)]

    def moves(self) -> set[str]:
        return {self.fixture}


class PressButton(FixtureSkill):
    """Press the button down. It stays down."""

    name, fixture = "press", "button"

    def goal(self, scene: Scene) -> np.ndarray:
        return point(self.fixture_x(scene), FIXTURE_ROW, 0.025)

    def looks_done(self, scene: Scene) -> np.ndarray:
        return self.state(scene) > 0.8

    def act(self, scene: Scene) -> np.ndarray:
        return approach(scene.hand, self.goal(scene), CLOSED)


class OpenDrawer(FixtureSkill):
    """Pull the drawer, which starts about half open, to within 1.5 cm of its end."""

    name, fixture = "open", "drawer"
    wanted_state: ClassVar[float] = 1.0

    def handle(self, scene: Scene, state: np.ndarray | float) -> np.ndarray:
        return point(self.fixture_x(scene), FIXTURE_ROW - 0.005 - 0.1 * state, 0.035)

    def goal(self, scene: Scene) -> np.ndarray:
        return self.handle(scene, self.wanted_state)

    def looks_done(self, scene: Scene) -> np.ndarray:
        return np.abs(self.state(scene) - self.wanted_state) < 0.15

    def act(self, scene: Scene) -> np.ndarray:
        """With one finger on each side of the handle."""
        handle = self.handle(scene, self.state(scene))
        around_it = (np.abs(scene.hand - handle) < (0.025, 0.03, 0.015)).all(axis=1)
        slide = handle - scene.hand
        slide[:, 1] = 0.025 if self.wanted_state == 0 else -0.025
        return choose(around_it, move_by(slide, NARROW), approach(scene.hand, handle, -0.2))


class CloseDrawer(OpenDrawer):
    """Push the drawer to within 1.5 cm of shut."""

    name, wanted_state = "close", 0.0


class FlipLever(FixtureSkill):
    """Tilt the upright lever to the left or right."""

    name, fixture, arguments = "flip", "lever", ("side",)

    def knob(self, scene: Scene, state: np.ndarray) -> np.ndarray:
        return point(self.fixture_x(scene) + 0.052 * state, FIXTURE_ROW, 0.075)

    def goal(self, scene: Scene) -> np.ndarray:
        return self.knob(scene, self.side)

    def looks_done(self, scene: Scene) -> np.ndarray:
        return self.side * self.state(scene) > 0.8

    def act(self, scene: Scene) -> np.ndarray:
        return shove(scene.hand, self.knob(scene, self.state(scene)), point(self.side, 0, 0), CLOSED)


class TopplePost(FixtureSkill):
    """Knock the post over. It is hinged, and falls away from the camera."""

    name, fixture = "topple", "post"

    def goal(self, scene: Scene) -> np.ndarray:
        return point(self.fixture_x(scene), FIXTURE_ROW + 0.02, 0.075)

    def looks_done(self, scene: Scene) -> np.ndarray:
        return self.state(scene) > 0.8

    def act(self, scene: Scene) -> np.ndarray:
        return shove(
            scene.hand, self.goal(scene) + point(0, 0.06 * self.state(scene) - 0.02, 0), point(0, 1, 0), CLOSED
        )


# A skill's number is its place here, so a new one goes at the end.
SKILLS: tuple[type[Skill], ...] = (
    Reach,
    Lift,
    Hold,
    Place,
    Stack,
    PutBeside,
    PutBetween,
    CarryToEdge,
    PushToEdge,
    PressButton,
    OpenDrawer,
    CloseDrawer,
    FlipLever,
    TopplePost,
)
