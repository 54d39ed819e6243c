"""An SO-101 arm at a table with three things, a bowl, a plate, a button and a drawer.

A variant is a skill with its arguments, which its instruction says, in a room.
Observation (33): the six joints' readings; the hand's x, y, z and yaw, and the jaw's angle; the x, y and z of each
thing; their yaws; the x and y of the bowl, plate, button and drawer; and how far the last two have moved.
Action (6): a position for each joint, in degrees, and for the gripper from 0 to 100.
Reward: 1 on success, which ends the episode, and otherwise 0.
Start: the hand above the things, which lie anywhere at any angle, and each fixture on either side.
"""

from functools import partial

import numpy as np
from gymnasium import spaces

from mtil_envs.families.so101 import arm, moves, rooms, variants
from mtil_envs.families.so101.scene import OBSERVATION_SIZE, Scene
from mtil_envs.families.so101.simulator import SO101Simulator
from mtil_envs.sim.control import observation_box
from mtil_envs.sim.single import OneSlotEnv
from mtil_envs.spec.definition import Definition, Script
from mtil_envs.spec.family import Family, Robot, draw_nothing
from mtil_envs.spec.simulator import Params

_JOINT_NAMES = tuple(f"{joint}.pos" for joint in arm.JOINTS)


class SO101Script:
    def __init__(self, params: Params) -> None:
        self._params, self._skill = params, variants.batched_skill([params])

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        scene = Scene(observations.astype(float))
        return moves.commands(scene, self._skill.act(scene), self._skill.turn(scene), self._params)


def _read_joints(params: Params, angles: np.ndarray) -> np.ndarray:
    return arm.as_readings(angles, arm.zero_angles(params))


FAMILY = Family(
    name="so101",
    parameters=variants.PARAMETERS,
    observation_space=observation_box(OBSERVATION_SIZE),
    action_space=spaces.Box(arm.LOWEST_READINGS, arm.HIGHEST_READINGS),
    horizon=80,
    evaluation_episodes=50,
    make_env=partial(OneSlotEnv, fps=10),
    make_simulator=SO101Simulator,
    make_model=rooms.picture_model,
    draw=draw_nothing,
    undrawn=variants.variant_params,
    check_together=variants.check_params,
    dt=0.1,
    ends_on_success=True,
    action_noise=1.5,
    instruction=variants.instruction,
    robot=Robot("so101_follower", _JOINT_NAMES, ("front", "wrist"), 96, _read_joints, moves.with_other_moves),
)

DEFINITIONS = (Definition("SO101", FAMILY, 300, Script(SO101Script)),)
