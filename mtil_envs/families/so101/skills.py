"""The arm's skills. Each has a test of success and an expert, and works on a batch of observations."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mtil_envs.families.so101.moves import approach, move_by, shove
from mtil_envs.families.so101.scene import TRAVEL, Scene
from mtil_envs.families.tabletop.moves import CLOSED, OPEN, choose
from mtil_envs.families.tabletop.scene import horizontal_distance, norm, point

SLOW, AT_REST = 0.01, 0.002  # in metres a step
ROOM = 0.08  # between the centres of things, so that open jaws fit
_FIXTURE_ROOM = 0.095  # between a thing's centre and a fixture's
_HALF_OPEN = 0.0


@dataclass(frozen=True)
class Past:
    """What the tests of success know besides the observation."""

    start: Scene
    before: Scene  # a step ago
    highest: np.ndarray  # that each thing has been


@dataclass(frozen=True)
class Skill(ABC):
    """A skill with its arguments, each with a value for every row of a batch, or with one for all."""

    thing: np.ndarray  # the one that is meant, as its place among those on the table
    other: np.ndarray  # a second one, which stays
    side: np.ndarray  # 1 is the arm's left, and -1 its right
    width: np.ndarray  # this and the next two are as in `Thing`
    height: np.ndarray
    symmetry: np.ndarray
    other_height: np.ndarray

    name: ClassVar[str]
    arguments: ClassVar[tuple[str, ...]] = ("thing",)  # those that its instruction names
    moves: ClassVar[str | None] = "thing"  # that, or a fixture

    @abstractmethod
    def is_done(self, scene: Scene, past: Past) -> np.ndarray: ...

    @abstractmethod
    def act(self, scene: Scene) -> np.ndarray:
        """The expert's moves."""

    def turn(self, scene: Scene) -> np.ndarray:
        """How far the expert wants to turn the wrist."""
        return -scene.hand.yaw

    def can_start(self, scene: Scene) -> np.ndarray | bool:
        """Whether an episode may start so: there is work to do, and room to do it."""
        return True

    def _speed(self, scene: Scene, past: Past) -> np.ndarray:
        return norm(scene.thing(self.thing) - past.before.thing(self.thing))

    def _is_clear(self, scene: Scene, place: np.ndarray, ignored: np.ndarray) -> np.ndarray:
        """Whether a thing could lie there, if the ignored one were gone."""
        to_things = horizontal_distance(scene.things, place[:, None])
        to_things[scene.rows, ignored] = np.inf
        to_fixtures = horizontal_distance(scene.fixtures, place[:, None])
        return (to_things.min(axis=1) > ROOM) & (to_fixtures.min(axis=1) > _FIXTURE_ROOM)


class Point(Skill):
    """Hold the closed jaws just above a thing."""

    name, moves = "point", None

    def _goal(self, scene: Scene) -> np.ndarray:
        return scene.thing(self.thing) + point(0, 0, self.height / 2 + 0.025)

    def is_done(self, scene: Scene, past: Past) -> np.ndarray:
        hand = scene.hand.position
        is_slow = norm(hand - past.before.hand.position) < SLOW
        return (norm(hand - self._goal(scene)) < 0.02) & (scene.hand.gap < 0.015) & is_slow

    def act(self, scene: Scene) -> np.ndarray:
        return approach(scene.hand.position, self._goal(scene), CLOSED)


class Carry(Skill):
    """Pick a thing up, and bring it to a goal."""

    @abstractmethod
    def goal(self, scene: Scene) -> np.ndarray:
        """Of the thing's centre."""

    def carried_to(self, scene: Scene) -> np.ndarray:
        return self.goal(scene)

    def holds(self, scene: Scene) -> np.ndarray:
        return scene.holds(self.thing, self.width)

    def turn(self, scene: Scene) -> np.ndarray:
        """The shortest way to fit the jaws to the thing."""
        difference, period = scene.yaws[scene.rows, self.thing] - scene.hand.yaw, np.maximum(self.symmetry, 1e-9)
        return np.where(self.holds(scene), 0, difference - period * np.rint(difference / period))

    def act(self, scene: Scene) -> np.ndarray:
        hand, thing = scene.hand.position, scene.thing(self.thing)
        around_it = (horizontal_distance(hand, thing) < 0.014) & (hand[:, 2] < thing[:, 2] + 0.012)
        is_ready = (np.abs(self.turn(scene)) < 0.5) & (scene.hand.gap > self.width + 0.015)
        waiting_height = np.where(is_ready | around_it, 0, 0.05)
        pick_up = approach(hand, thing + point(0, 0, 0.002 + waiting_height), np.where(around_it, CLOSED, OPEN))
        return choose(self.holds(scene), approach(thing, self.carried_to(scene), CLOSED), pick_up)


class Lift(Carry):
    """Hold a thing still, at least 10 cm above any place."""

    name = "lift"

    def goal(self, scene: Scene) -> np.ndarray:
        return scene.thing(self.thing) * (1, 1, 0) + (0, 0, 0.125)

    def is_done(self, scene: Scene, past: Past) -> np.ndarray:
        return (scene.thing(self.thing)[:, 2] > 0.1) & (self._speed(scene, past) < SLOW)


class Offer(Carry):
    """Hold a thing out in the air, to the left or right."""

    name, arguments = "offer", ("thing", "side")

    def goal(self, scene: Scene) -> np.ndarray:
        return point(0.22, 0.2 * self.side, 0.12)

    def is_done(self, scene: Scene, past: Past) -> np.ndarray:
        return (norm(scene.thing(self.thing) - self.goal(scene)) < 0.05) & (self._speed(scene, past) < SLOW)


class PutDown(Carry):
    """Carry a thing to a goal, let go of it there, and withdraw the hand."""

    within: ClassVar[float] = 0.04
    drop: ClassVar[float] = 0.012  # the expert lets go so far above the goal

    def _is_at_goal(self, scene: Scene, within: float, above: float) -> np.ndarray:
        thing, goal = scene.thing(self.thing), self.goal(scene)
        rise = thing[:, 2] - goal[..., 2]
        return (horizontal_distance(thing, goal) < within) & (rise > -0.008) & (rise < above + 0.008)

    def is_done(self, scene: Scene, past: Past) -> np.ndarray:
        is_left_alone = norm(scene.hand.position - scene.thing(self.thing)) > 0.03
        return self._is_at_goal(scene, self.within, 0) & is_left_alone & (self._speed(scene, past) < AT_REST)

    def carried_to(self, scene: Scene) -> np.ndarray:
        return self.goal(scene) + point(0, 0, self.drop)

    def turn(self, scene: Scene) -> np.ndarray:
        return np.where(self._is_at_goal(scene, self.within, self.drop), 0, super().turn(scene))

    def act(self, scene: Scene) -> np.ndarray:
        # While it has the thing it aims well inside the goal, since letting go moves the thing a little.
        arrived = self._is_at_goal(scene, self.within / 2, self.drop)
        has_let_go = self._is_at_goal(scene, self.within, self.drop) & ~self.holds(scene)
        rise = np.clip(2 * (scene.hand.gap - self.width - 0.004), 0, 0.02)
        return choose(arrived | has_let_go, move_by(point(0, 0, rise), OPEN), super().act(scene))


class PutInBowl(PutDown):
    name, drop = "bowl", 0.022

    def goal(self, scene: Scene) -> np.ndarray:
        return scene.fixture("bowl", self.height / 2 + 0.003)


class PutOnPlate(PutDown):
    name = "plate"

    def goal(self, scene: Scene) -> np.ndarray:
        return scene.fixture("plate", self.height / 2 + 0.006)


class PutBeside(PutDown):
    """Put a thing down 7.5 cm to the left or right of another."""

    name, arguments, within = "beside", ("thing", "other", "side"), 0.035

    def goal(self, scene: Scene) -> np.ndarray:
        return scene.thing(self.other) * (1, 1, 0) + point(0, 0.075 * self.side, self.height / 2)

    def can_start(self, scene: Scene) -> np.ndarray:
        return self._is_clear(scene, self.goal(scene), ignored=self.other)


class Stack(PutDown):
    """Put a thing on top of another."""

    name, arguments, within, drop = "stack", ("thing", "other"), 0.025, 0.004

    def goal(self, scene: Scene) -> np.ndarray:
        return scene.thing(self.other) + point(0, 0, (self.height + self.other_height) / 2)


class Push(Skill):
    """Push a thing 5 cm to the left or right. It must never leave the table."""

    name, arguments = "push", ("thing", "side")

    def is_done(self, scene: Scene, past: Past) -> np.ndarray:
        forwards, sideways, _ = (scene.thing(self.thing) - past.start.thing(self.thing)).T
        was_lifted = past.highest[scene.rows, self.thing] > self.height / 2 + 0.012
        return (self.side * sideways > 0.05) & (np.abs(forwards) < 0.04) & ~was_lifted

    def can_start(self, scene: Scene) -> np.ndarray:
        thing, along = scene.thing(self.thing), point(0, self.side, 0)
        ends = thing - 0.04 * along, thing + 0.065 * along
        return np.all([self._is_clear(scene, end, ignored=self.thing) for end in ends], axis=0)

    def act(self, scene: Scene) -> np.ndarray:
        direction = point(0, self.side, 0)
        contact = scene.thing(self.thing) * (1, 1, 0) - 0.016 * direction + (0, 0, 0.017)
        return shove(scene.hand.position, contact, direction)


class PressButton(Skill):
    """Press the button down. It stays down."""

    name, arguments, moves = "press", (), "button"

    def is_done(self, scene: Scene, past: Past) -> np.ndarray:
        return scene.state_of("button") > 0.7

    def act(self, scene: Scene) -> np.ndarray:
        return approach(scene.hand.position, scene.fixture("button", 0.012), CLOSED)


class PullDrawer(Skill):
    """Pull the drawer, which starts about half open, to within 5 mm of its end."""

    name, arguments, moves = "pull", (), "drawer"
    wanted_state: ClassVar[float] = 1.0

    def is_done(self, scene: Scene, past: Past) -> np.ndarray:
        return np.abs(scene.state_of("drawer") - self.wanted_state) < 0.1

    def act(self, scene: Scene) -> np.ndarray:
        """With one jaw on each side of the handle."""
        handle = scene.fixture("drawer", 0.024) - point(TRAVEL[1] * scene.state_of("drawer"), 0, 0)
        slide = handle - scene.hand.position
        around_it = (np.abs(slide) < (0.03, 0.015, 0.014)).all(axis=1)
        slide[:, 0] = 0.02 if self.wanted_state == 0 else -0.02
        return choose(around_it, move_by(slide, _HALF_OPEN), approach(scene.hand.position, handle, _HALF_OPEN))


class CloseDrawer(PullDrawer):
    """Push the drawer to within 5 mm of shut."""

    name, wanted_state = "close", 0.0


# A skill's number is its place here.
SKILLS: tuple[type[Skill], ...] = (
    PutInBowl,
    PutOnPlate,
    Lift,
    Offer,
    Point,
    PutBeside,
    Stack,
    Push,
    PressButton,
    PullDrawer,
    CloseDrawer,
)
