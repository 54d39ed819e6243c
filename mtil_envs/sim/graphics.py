"""Loads MuJoCo and dm_control whatever the state of OpenGL: only rendering may fail for that."""

import contextlib
import importlib.util
import io
import os
import warnings


def load_mujoco() -> None:
    if not importlib.util.find_spec("dm_control"):
        raise ImportError("mtil needs dm_control: on Python 3.13, run `pip install --no-deps dm-control`")
    with warnings.catch_warnings():
        # dm_control looks for a display as it loads, and warns if there is none. We draw without one.
        warnings.filterwarnings("ignore", module="glfw")
        try:
            importlib.import_module("dm_control.mujoco")
        except Exception:  # each backend fails in its own way
            from unittest.mock import patch  # here, as it is slow to load

            with patch.dict(os.environ, MUJOCO_GL="off"):
                importlib.import_module("dm_control.mujoco")
    # Without labmaze, as on Python 3.13, shimmy prints that it cannot register environments that we do not use.
    with contextlib.redirect_stdout(io.StringIO()):
        importlib.import_module("shimmy")
