"""Checksums for the keys of units. None reads a lab's code: no checksum could see every edit to it."""

import hashlib
from functools import cache
from pathlib import Path

import mujoco

import mtil_envs


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def engine_checksum() -> str:
    """Of all our code, and MuJoCo's version."""
    packages = Path(mtil_envs.__file__).parent, Path(__file__).parents[1]
    return digest(
        mujoco.__version__, sorted(file.read_text("utf-8") for each in packages for file in each.rglob("*.py"))
    )


def versions(mtil: str = mtil_envs.__version__, physics: str = mujoco.__version__) -> str:
    return f"mtil {mtil}, MuJoCo {physics}"
