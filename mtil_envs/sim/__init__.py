"""Stepping and drawing."""

from mtil_envs.sim.graphics import load_mujoco

load_mujoco()
