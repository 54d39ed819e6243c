"""Tries an entry as another machine would: from a copy of its files alone, in a new interpreter."""

import importlib
import sys
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import mtil_envs
from mtil_baselines.runner.attempts import Attempts
from mtil_baselines.runner.lab.isolation import Isolation
from mtil_baselines.runner.lab.modules import is_library_file
from mtil_baselines.runner.lab.reads import ABSENT, Read, Reads
from mtil_baselines.runner.plan import Entry
from mtil_baselines.runner.run import run_request
from mtil_baselines.scoring.entries.source import ADVICE, MAIN_FILE, Source, in_a_copy_of, load_entry
from mtil_baselines.scoring.planning import suite_request
from mtil_baselines.suites.catalog import SUITES

_OF_ANY_MACHINE = ("HOME", "PATH", "PWD", "USER", "TMPDIR", "LANG", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")
_SECONDS_FOR_A_STEP = 1e-4  # of the sources, roughly
_STEPS_OF_AN_EPISODE = 100
_AGAIN = "If its files, attributes or globals have changed since, score it again"


class _Trial(NamedTuple):
    is_the_same_code: bool
    changed_module: str = ""
    mean_return: float = 0.0
    reads: Reads = frozenset()


def try_elsewhere(source: Source, root: Path, suite: str, scores: pd.DataFrame, made_with: Mapping[str, Any]) -> None:
    """A ValueError that names what the files lack, or that they do not make the scored method.

    `root` is the folder that they are from. The trial computes the score that took the least time.
    """
    reads: Reads = made_with["reads"]
    for read in sorted(read for read in reads if read.kind in ("code", "file") and not read.is_current()):
        raise ValueError(f"{read} has changed since the method was scored: score it again")
    _check_nothing_is_missing(reads, lambda path: _relative(path, root) in source)
    score = _cheapest(scores, suite)
    cell = str(score["task"]), int(score["seed"]), int(score["target"])
    modules = [read for read in reads if read.kind == "module"]
    with in_a_copy_of(source) as folder:
        ours = str(Path(mtil_envs.__file__).parents[1])
        libraries = [each for each in sys.path if is_library_file(each)]
        sys.path = [str(folder), *([] if ours in libraries else [ours]), *libraries]
        with closing(Isolation((), from_the_caller=False)) as isolation:
            try:
                outcome = isolation.submit(partial(_try, made_with["fingerprint"], modules, suite, cell)).result()
            except RuntimeError as error:
                raise ValueError(
                    f"cannot make the method from its files and run it: {error}\nName any file that it lacks with "
                    f"--files, or files=. {ADVICE}"
                ) from error
    trial: _Trial = outcome.value
    _check_nothing_is_missing(outcome.reads | trial.reads, lambda path: not Path(path).is_absolute())
    if trial.changed_module:
        raise ValueError(f"{trial.changed_module} is not as it was when the method was scored. {_AGAIN}")
    is_of_an_older_release = made_with["fingerprint"] is None
    if not trial.is_the_same_code or (is_of_an_older_release and abs(trial.mean_return - score["return"]) > 1e-6):
        made = source[MAIN_FILE].decode().splitlines()[-1]
        raise ValueError(f"`{made}` is not the method that was scored. {_AGAIN}. {ADVICE}")


def _relative(path: str, root: Path) -> str | None:
    full = Path(path).resolve()
    return full.relative_to(root).as_posix() if full.is_relative_to(root) else None


def _check_nothing_is_missing(reads: Collection[Read], is_in_the_entry: Any) -> None:
    found = sorted(read for read in reads if read.state != ABSENT)
    files = [read.name for read in found if read.kind in ("code", "file") and not is_in_the_entry(read.name)]
    if files:
        raise ValueError(
            f"the method reads {', '.join(dict.fromkeys(files))}, which another machine would lack. Keep each in the "
            "folder of the method's code, open it by a path from there, and name it with --files, or files="
        )
    if variables := [read.name for read in found if read.kind == "variable" and read.name not in _OF_ANY_MACHINE]:
        raise ValueError(
            f"the method reads the variable {', '.join(variables)}, which another machine would lack. Make it an "
            "argument of the method, and score that"
        )


def _cheapest(scores: pd.DataFrame, suite: str) -> pd.Series:
    in_episodes = scores["task"].map(lambda task: SUITES[suite].task(task).unit == "episodes")
    steps = scores["T"] * scores["N"] * (1 + in_episodes * _STEPS_OF_AN_EPISODE)
    times = scores.reindex(columns=["pretrain_seconds", "score_seconds"]).sum(axis=1)
    return scores.loc[(times + _SECONDS_FOR_A_STEP * steps).idxmin()]


def _try(fingerprint: str | None, modules: Collection[Read], suite: str, cell: tuple[str, int, int]) -> _Trial:
    """In the new interpreter."""
    method = load_entry()
    if fingerprint not in (None, Attempts().code("", method).fingerprint):
        return _Trial(False)
    task, seed, _ = cell
    grids = [replace(grid, seeds=(seed,)) for grid in SUITES[suite].grids([task])]
    request = suite_request(SUITES[suite], grids, {}, [], False, None, None)
    results = run_request(
        replace(request, entries={"it": Entry(method, True)}, only={cell}), None, False, None, quiet=True
    ).results
    for read in modules:
        importlib.import_module(read.name)
    changed = [str(read) for read in modules if " " not in read.state and not read.is_current()]
    [scores] = results.tables.values()
    return _Trial(True, next(iter(changed), ""), scores["return"].item(), results.made_with["it"]["reads"])
