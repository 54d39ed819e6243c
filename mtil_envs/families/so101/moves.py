"""The experts move the hand with the tabletop's moves, and this file turns those into the joints' positions.

A *move* is the tabletop's action: a motion along x, y and z, and a grip, each from -1 to 1.
"""

from collections.abc import Callable

import numpy as np

from mtil_envs.families.so101.arm import HIGHEST_READINGS, LOWEST_READINGS, Hand, as_angles, as_readings, zero_angles
from mtil_envs.families.so101.scene import Scene
from mtil_envs.families.tabletop import moves as tabletop
from mtil_envs.families.tabletop.scene import STRIDE, norm, point
from mtil_envs.spec.simulator import Params

_SCALE = 0.6  # of this table, where the tabletop's is 1
_STRIDE = 0.75 * _SCALE * STRIDE  # with a longer one, the servos overshoot
_MOST_TURN = 0.35  # of the wrist in a step, in radians
_OPEN_JAW, _CLOSED_JAW = 0.9, 0.0  # radians
_SAG = 0.07  # the arm's weight keeps the hand below its command, by this times the square of its reach
_RESOLUTION = 1 / 64  # of a command, which hides the last bits in which processors' sines differ


def approach(position: np.ndarray, goal: np.ndarray, grip: np.ndarray | float) -> np.ndarray:
    return tabletop.approach(position / _SCALE, goal / _SCALE, grip)


def move_by(offset: np.ndarray, grip: np.ndarray | float) -> np.ndarray:
    return tabletop.move_by(offset / _SCALE, grip)


def shove(hand: np.ndarray, contact: np.ndarray, direction: np.ndarray) -> np.ndarray:
    return tabletop.shove(hand / _SCALE, contact / _SCALE, direction, tabletop.CLOSED)


def _sag(hand: Hand) -> np.ndarray:
    return point(0, 0, _SAG * norm(hand.position[:, :2]) ** 2)


def commands(scene: Scene, moves: np.ndarray, turn: np.ndarray, params: Params) -> np.ndarray:
    """The readings that make these moves, and turn the wrist towards its yaw plus `turn`."""
    hand = scene.hand
    position = hand.position + _STRIDE * moves[:, :3] + _sag(hand)
    # With the present gap, so that the hand stays where it is while one jaw closes.
    angles = Hand(position, hand.yaw + np.clip(turn, -_MOST_TURN, _MOST_TURN), hand.jaw).angles()
    angles[:, -1] = _CLOSED_JAW + (_OPEN_JAW - _CLOSED_JAW) * (1 - moves[:, 3]) / 2
    readings = np.rint(as_readings(angles, zero_angles(params)) / _RESOLUTION) * _RESOLUTION + 0.0
    return readings.clip(LOWEST_READINGS, HIGHEST_READINGS).astype(np.float32)


def with_other_moves(
    observations: np.ndarray, readings: np.ndarray, params: Params, alter: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """These commands, after `alter` has changed the moves that they make."""
    scene = Scene(observations.astype(float))
    angles = as_angles(readings, zero_angles(params))
    grip = 1 - 2 * (angles[:, -1] - _CLOSED_JAW) / (_OPEN_JAW - _CLOSED_JAW)
    angles[:, -1] = scene.hand.jaw
    wanted = Hand.at(angles)
    moves = np.column_stack([(wanted.position - _sag(scene.hand) - scene.hand.position) / _STRIDE, grip])
    return commands(scene, alter(moves), wanted.yaw - scene.hand.yaw, params)
