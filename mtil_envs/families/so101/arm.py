"""The SO-101's joints: their units, and the pose of the hand that they give. Angles are in radians, lengths in metres.

A *reading* is what LeRobot shows and commands: degrees, and for the gripper 0 to 100. The *hand* is the point between
the fingertips. Its *yaw* is the direction, seen from above, from the fixed jaw to the moving one.
"""

from typing import NamedTuple

import numpy as np

from mtil_envs.families.tabletop.scene import norm, point
from mtil_envs.spec.simulator import Params

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
OFFSETS = tuple(f"{joint}_offset" for joint in JOINTS[:-1])  # the parameters that are errors of calibration
LOWEST_READINGS = np.array([-110, -100, -96.83, -95, -157.21, 0], np.float32)
HIGHEST_READINGS = np.array([110, 100, 96.83, 95, 162.79, 100], np.float32)
_ANGLE_OF_A_UNIT = np.radians([1, 1, 1, 1, 1, 1.1])
_CLOSED_JAW = -10  # degrees

_PAN_AXIS, _SHOULDER_REACH, _SHOULDER_HEIGHT = 0.0388353, 0.0303992, 0.1166
# Each link at the zero pose, as a complex number: how far it leads outwards, and how far up.
_UPPER_ARM, _FOREARM, _WRIST_TO_FINGERTIPS = 0.028 + 0.11257j, 0.1349 + 0.0052j, 0.1583
_YAW_AT_ZERO = -0.0487
_FIXED_JAW = -0.0015  # from the wrist's axis, along the yaw


def zero_angles(params: Params) -> np.ndarray:
    """Each joint's angle where it reads 0."""
    return np.radians([*(-params[offset] for offset in OFFSETS), _CLOSED_JAW])


def as_angles(readings: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    return readings * _ANGLE_OF_A_UNIT + zeros


def as_readings(angles: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    return (angles - zeros) / _ANGLE_OF_A_UNIT


class Hand(NamedTuple):
    """A row for each arm."""

    position: np.ndarray
    yaw: np.ndarray
    jaw: np.ndarray  # the gripper's angle

    @classmethod
    def at(cls, angles: np.ndarray) -> "Hand":
        """Forward kinematics."""
        pan, lift, elbow, flex, roll, jaw = angles.T
        pitches = np.exp(-1j * np.cumsum([lift, elbow, flex], axis=0))
        tip = _UPPER_ARM * pitches[0] + _FOREARM * pitches[1] + _WRIST_TO_FINGERTIPS * pitches[2]
        reach, yaw = _SHOULDER_REACH + tip.real, roll - pan + _YAW_AT_ZERO
        on_axis = point(_PAN_AXIS + reach * np.cos(pan), -reach * np.sin(pan), _SHOULDER_HEIGHT + tip.imag)
        return cls(on_axis + _off_axis(yaw, jaw), yaw, jaw)

    @property
    def gap(self) -> np.ndarray:
        """Between the fingertips."""
        return _gap(self.jaw)

    def angles(self) -> np.ndarray:
        """Inverse kinematics. The fingers point down, and tilt outwards where the arm could not reach so."""
        x, y, z = (self.position - _off_axis(self.yaw, self.jaw) - (_PAN_AXIS, 0, 0)).T
        pan, reach = -np.arctan2(y, x), norm(point(x, y, 0))
        pitch = np.pi / 2 - 5 * np.maximum(z - 0.05, 0) - 6 * np.maximum(reach - 0.235, 0)
        wrist = reach - _SHOULDER_REACH + 1j * (z - _SHOULDER_HEIGHT) - _WRIST_TO_FINGERTIPS * np.exp(-1j * pitch)
        upper, fore = abs(_UPPER_ARM), abs(_FOREARM)
        bend = np.arccos(np.clip((np.abs(wrist) ** 2 - upper**2 - fore**2) / (2 * upper * fore), -1, 1))
        elbow = bend - np.angle(_UPPER_ARM / _FOREARM)
        lift = np.angle((_UPPER_ARM + _FOREARM * np.exp(-1j * elbow)) / wrist)
        return np.column_stack([pan, lift, elbow, pitch - lift - elbow, self.yaw + pan - _YAW_AT_ZERO, self.jaw])


def _gap(jaw: np.ndarray) -> np.ndarray:
    return 0.0172 + 0.07625 * np.sin(jaw) - 0.01233 * np.cos(jaw)


def _off_axis(yaw: np.ndarray, jaw: np.ndarray) -> np.ndarray:
    """From the wrist's axis to the hand. Only one jaw moves, so that depends on the gap."""
    distance = _FIXED_JAW + _gap(jaw) / 2
    return point(distance * np.cos(yaw), distance * np.sin(yaw), 0)
