"""Loads MuJoCo and dm_control whatever the state of OpenGL: only rendering may fail for that."""

import importlib
import os
import warnings


def load_mujoco() -> None:
    with warnings.catch_warnings():
        # dm_control looks for a display as it loads, and warns if there is none. We draw without one.
        warnings.filterwarnings("ignore", module="glfw")
        try:
            importlib.import_module("dm_control.mujoco")
        except Exception:  # each backend fails in its own way
            from unittest.mock import patch  # here, as it is slow to load

            with patch.dict(os.environ, MUJOCO_GL="off"):
                importlib.import_module("dm_control.mujoco")
