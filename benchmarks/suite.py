"""Print what the suite costs for a method that costs nothing: against its own physics, and as T grows."""

import argparse
import contextlib
import io
import tempfile
import time
import tracemalloc
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing import RawValue
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
from mujoco.batch import Batch

from mtil_baselines import Cache, Method, baseline, evaluate_suite
from mtil_baselines.runner.work import processor_seconds
from mtil_baselines.suites.suite_2 import SUITE
from mtil_envs import Demonstrations
from mtil_envs.families.tabletop import simulator as tabletop
from mtil_envs.sim import control
from mtil_envs.spec.definition import Act

MOST_RATIO, MOST_MINUTES, MOST_BYTES = 1.5, 15, 1e9
MOST_QUICK_MINUTES = 2
MOST_GROWTH = 5  # of a baseline's time, for ten times the sources


class Free:
    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        pass

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Act:
        return lambda observations: target.actions[np.zeros(len(observations), int)]


class TimedBatch(Batch):
    """Times MuJoCo's own stepping, and so the very states and actions of the run. Its figures are shared with forks."""

    seconds, largest = RawValue("d"), RawValue("d")

    def step(self, *arguments: Any, **keywords: Any) -> None:
        start = time.process_time()
        super().step(*arguments, **keywords)
        TimedBatch.seconds.value += time.process_time() - start

    def set_models(self, models: Any) -> None:
        TimedBatch.largest.value = max(TimedBatch.largest.value, psutil.Process().memory_info().rss)
        super().set_models(models)


def seconds_of(method: Method | None = None, **arguments: Any) -> float:
    start = processor_seconds()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        result = evaluate_suite(method or Free(), suite=SUITE, **arguments)
    seconds = processor_seconds() - start
    for note in result.notes:
        if not note.startswith("Partial"):
            print(note)
    return seconds


def at_count(count: int) -> tuple[float, int]:
    """Seconds, and the most that Python and NumPy allocate at once."""
    settings: dict[str, Any] = {"tasks": replace(SUITE.task("many"), name="scaled", T=count), "seeds": 1}
    seconds = seconds_of(**settings)
    tracemalloc.start()
    seconds_of(**settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def with_more_sources(name: str, most_sources: int) -> bool:
    """On one target, so that the pretraining is nearly all of the time."""
    tasks = [replace(SUITE.task("many"), name="scaled", T=count) for count in (1, most_sources // 10, most_sources)]
    _warm_up, few, many = (seconds_of(baseline(name), tasks=task, seeds=1, targets=1) for task in tasks)
    is_met = many / few <= MOST_GROWTH
    print(
        f"{'met' if is_met else 'MISSED':<7}10 x T, to {most_sources}: time x {many / few:.2f}, at most {MOST_GROWTH}"
    )
    return is_met


def quick_setting() -> bool:
    cache = Cache()
    first, later = (seconds_of(quick=True, cache=cache) / 60 for _ in range(2))
    is_met = first <= MOST_QUICK_MINUTES
    print(f"{'met' if is_met else 'MISSED':<7}{first:.2f} core-minutes, at most {MOST_QUICK_MINUTES}")
    print(f"a second call with the same cache takes {later:.2f}")
    return is_met


def main(seeds: int, tasks: list[str], targets: int | None, most_sources: int) -> bool:
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(control, "Batch", TimedBatch),
        patch.object(tabletop, "Batch", TimedBatch),
    ):
        whole = seconds_of(seeds=seeds, tasks=tasks, targets=targets, folder=folder)
        physics = TimedBatch.seconds.value
        made = {path: path.stat().st_mtime_ns for path in Path(folder).glob("units/data/*")}
        seconds_of(seeds=1, tasks=tasks, targets=1, folder=folder, name="second")
        again = sum(made.get(path) != path.stat().st_mtime_ns for path in Path(folder).glob("units/data/*"))
    ratio, minutes, memory = whole / physics, whole / 60, TimedBatch.largest.value
    checks = {
        f"{ratio:.2f} times the bare physics, at most {MOST_RATIO}": ratio <= MOST_RATIO,
        f"{minutes:.1f} core-minutes, at most {MOST_MINUTES}": minutes <= MOST_MINUTES,
        f"{memory / 1e6:.0f} MB, under {MOST_BYTES / 1e6:.0f}": memory < MOST_BYTES,
    }
    print(f"{len(tasks)} tasks, {seeds} seeds: {whole:.0f} s, of which {physics:.0f} s are bare physics")
    for check, is_met in checks.items():
        print(f"  {'met' if is_met else 'MISSED':<7}{check}")
    print(f"  a second method made {again} data sets")
    few, many = at_count(most_sources // 8), at_count(most_sources)
    print(f"8 x T, to {most_sources}: time x {many[0] / few[0]:.2f}, allocated memory x {many[1] / few[1]:.2f}")
    return all(checks.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SUITE.seeds, help="default: %(default)s")
    parser.add_argument("--tasks", nargs="+", default=[task.name for task in SUITE.tasks], help="default: all")
    parser.add_argument("--targets", type=int, help="default: all")
    parser.add_argument("-T", type=int, default=256, help="the larger of two numbers of sources (default: 256)")
    parser.add_argument("--quick", action="store_true", help="measure the quick setting for tuning instead")
    parser.add_argument("--baseline", metavar="NAME", help="measure how its time grows from T / 10 to T instead")
    arguments = parser.parse_args()
    if arguments.baseline:
        raise SystemExit(not with_more_sources(arguments.baseline, arguments.T))
    if arguments.quick:
        raise SystemExit(not quick_setting())
    raise SystemExit(not main(arguments.seeds, arguments.tasks, arguments.targets, arguments.T))
