"""The moves that the scripted experts are made of. Each maps a batch of observations to actions.

They use arithmetic and square roots alone, which give the same bits on every processor.
"""

import numpy as np

from mtil_envs.families.tabletop.scene import STRIDE, Scene, horizontal_distance

OPEN, NARROW, CLOSED = -1.0, 0.4, 1.0
TRAVEL_HEIGHT = 0.15  # a carried block clears a stack of two, and the fingers clear every fixture
_GAIN = 1.2


def choose(condition: np.ndarray, chosen: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(condition[:, None], chosen, otherwise)


def move_by(offset: np.ndarray, grip: np.ndarray | float) -> np.ndarray:
    """Along the offset: at full speed, or slower if it is short."""
    motion = _GAIN * offset / STRIDE
    motion = motion / np.maximum(np.abs(motion).max(axis=1, keepdims=True), 1)
    return np.column_stack([motion, np.broadcast_to(grip, len(motion))])


def approach(position: np.ndarray, goal: np.ndarray, grip: np.ndarray | float) -> np.ndarray:
    """Bring the hand, or the block in it, from its position to a goal: rise, travel high, and sink when near."""
    funnel = goal[..., 2] + 3 * np.maximum(horizontal_distance(position, goal) - 0.015, 0)
    height = np.maximum(goal[..., 2], np.minimum(funnel, TRAVEL_HEIGHT))
    offset = goal - position
    offset[:, 2] = 0
    actions = move_by(offset, grip)
    too_low_by = np.minimum(height, TRAVEL_HEIGHT) - position[:, 2]
    actions[:, :2] *= np.clip((0.07 - too_low_by) / 0.04, 0, 1)[:, None]
    actions[:, 2] = np.clip(_GAIN * (height - position[:, 2]) / STRIDE, -1, 1)
    return actions


def carry(scene: Scene, index: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Pick a block up, and bring it to the goal."""
    block = scene.block(index)
    around_it = (horizontal_distance(scene.hand, block) < 0.018) & (scene.hand[:, 2] < block[:, 2] + 0.018)
    pick_up = approach(scene.hand, block, np.where(around_it, CLOSED, OPEN))
    return choose(scene.holds(index), approach(block, goal, CLOSED), pick_up)


def let_go(scene: Scene) -> np.ndarray:
    """Open the fingers, and then rise."""
    actions = np.zeros((len(scene.rows), 4))
    actions[:, 2] = np.clip((scene.gap - 0.055) / 0.01, 0, 1)
    actions[:, 3] = OPEN
    return actions


def shove(hand: np.ndarray, contact: np.ndarray, direction: np.ndarray, grip: float) -> np.ndarray:
    """Come down behind a point, and push it along a horizontal unit vector while keeping in line with it."""
    to_contact = contact - hand
    ahead = to_contact[:, 0] * direction[..., 0] + to_contact[:, 1] * direction[..., 1]
    off_line = to_contact - ahead[:, None] * direction
    in_line = (np.abs(off_line) < 0.025).all(axis=1) & (ahead > 0) & (ahead < 0.09)
    # A hand that follows every swerve of a block makes it swerve further.
    push = move_by(off_line * (0.4, 0.4, 1) + 0.025 * direction, grip)
    return choose(in_line, push, approach(hand, contact - 0.065 * direction, grip))
