"""Print what the Meta-World suite costs for a method that costs nothing, against Meta-World's own steps and resets."""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from multiprocessing import RawValue
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from mtil_baselines import evaluate_suite
from mtil_baselines.runner.work import processor_seconds
from mtil_baselines.suites import metaworld
from mtil_envs import Demonstrations
from mtil_envs.spec.definition import Act

MOST = 1.3


class Free:
    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        pass

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Act:
        return lambda observations: target.actions[np.zeros(len(observations), int)]


class Stopwatch:
    """Adds up the processor time of the functions that it wraps, also in forks."""

    def __init__(self) -> None:
        self._seconds = RawValue("d")

    @property
    def seconds(self) -> float:
        return float(self._seconds.value)

    def timed(self, function: Callable[..., Any], clock: Callable[[], float] = time.process_time) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start = clock()
            result = function(*arguments, **keywords)
            self._seconds.value += clock() - start
            return result

        return call


def data_files(folder: str) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("units/data/*")}


def main(seeds: int, targets: int | None, sources: int | None) -> bool:
    metaworld.register()
    from metaworld.sawyer_xyz_env import SawyerXYZEnv

    tasks = [replace(task, name=f"{task.name}-T", T=sources) if sources else task for task in metaworld.TASKS]
    # Tasks with other sources are not the suite's, and a folder's data for such tasks is reused only on request.
    setting: dict[str, Any] = {"suite": "metaworld", "tasks": tasks, "resume": bool(sources)}
    theirs, whole = Stopwatch(), Stopwatch()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        with patch.multiple(SawyerXYZEnv, step=theirs.timed(SawyerXYZEnv.step), reset=theirs.timed(SawyerXYZEnv.reset)):
            whole.timed(evaluate_suite, processor_seconds)(
                Free(), seeds=seeds, targets=targets, folder=folder, **setting
            )
        made = data_files(folder)
        evaluate_suite(Free(), seeds=1, targets=1, folder=folder, name="second", **setting)
        again = data_files(folder).items() - made.items()
    ratio = whole.seconds / theirs.seconds
    print(f"{seeds} seeds: {whole.seconds:.0f} s, of which {theirs.seconds:.0f} s are Meta-World's steps and resets")
    print(f"  ratio {ratio:.2f}, at most {MOST}  {'met' if ratio <= MOST else 'MISSED'}")
    print(f"  a second method in the folder made {len(again)} data sets")
    return ratio <= MOST and not again


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="default: 1")
    parser.add_argument("--targets", type=int, help="of each seed (default: all eight)")
    parser.add_argument("-T", type=int, help="the number of sources (default: the suite's)")
    arguments = parser.parse_args()
    raise SystemExit(not main(arguments.seeds, arguments.targets, arguments.T))
