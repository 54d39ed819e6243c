"""The pixel suite: the tabletop, seen through a camera.

It never changes.
"""

from typing import Any

from mtil_baselines.suites.suite import Suite, SuiteTask
from mtil_baselines.suites.tabletop import new_variants

_SEEDS, _TARGETS_PER_SEED, _VALIDATION_TARGETS = 5, 8, 4
_SOURCES = 16


def _task(name: str, env_id: str, skills: list[str], M: int, asks: str) -> SuiteTask:
    sources = new_variants("Tabletop", skills, _SOURCES, 0, unlike=[])
    validation = new_variants("Tabletop", skills, _VALIDATION_TARGETS, 500, unlike=sources)
    test = new_variants("Tabletop", skills, _SEEDS * _TARGETS_PER_SEED, 1000, unlike=[*sources, *validation])
    variants: dict[str, Any] = {"sources": sources, "validation_targets": validation, "targets": test}
    camera: dict[str, Any] = {"obs_type": "pixels", "image_size": 48, "camera_name": "front"}
    sizes: dict[str, Any] = {"T": _SOURCES, "N": 50, "M": M, "unit": "episodes", "targets_per_seed": _TARGETS_PER_SEED}
    return SuiteTask(name, env_id, source_env_id="Tabletop", asks=asks, **variants, **camera, **sizes)


TASKS = (
    _task("place", "Tabletop", ["place"], 5, "put another block in another place"),
    _task("looks", "TabletopLooks", ["place"], 10, "do that under another camera, light and colours"),
    _task("mixed", "Tabletop", ["lift", "hold", "place", "carry"], 5, "tell which of four skills is wanted"),
)
SUITE = Suite("pixels", TASKS, seeds=_SEEDS, episodes=10, scores="success rates", validation_seeds=3)
