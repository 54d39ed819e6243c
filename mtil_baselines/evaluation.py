"""Score a lab's own method, or its own estimate of transfer, in one call."""

import difflib
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtil_baselines.benchmark.method import RESERVED_NAMES, Method, check_method, method_name
from mtil_baselines.benchmark.protocol import MAIN, PRESETS, Grid, Preset, plan_grid
from mtil_baselines.benchmark.scores import COLUMNS, ESTIMATES, Results
from mtil_baselines.benchmark.statistics import Interval
from mtil_baselines.methods.catalog import BASELINES, labelled, load_methods, make_baselines
from mtil_baselines.paper.correlations import correlate
from mtil_baselines.paper.estimates import Estimate, entry
from mtil_baselines.report.content import Table
from mtil_baselines.report.leaderboard import best_forms, leaderboard
from mtil_baselines.runner.backends import InProcess, open_backend
from mtil_baselines.runner.folders import read_run
from mtil_baselines.runner.isolation import seeded
from mtil_baselines.runner.plan import Entry, Plan, make_plan
from mtil_baselines.runner.resume import settle_stored
from mtil_baselines.runner.run import describe, run_units, units_to_run
from mtil_baselines.runner.store import Store
from mtil_envs.registry import ENV_IDS, lookup
from mtil_envs.storage import PathLike, require_writable

Counts = int | Sequence[int] | None
_SMALL = replace(PRESETS["quick"], source_counts=(16,))


class Evaluation:
    """What `evaluate` returns. Print it for the leaderboard, which shows the best form of each baseline.

    Attributes:
        scores: The method's rows of `scores.csv`, as a DataFrame.
        baselines: Those of every baseline.
    """

    def __init__(self, name: str, results: Results) -> None:
        table = results.tables[MAIN]
        own = table["method"] == name
        self.scores: pd.DataFrame = table[own].reset_index(drop=True)
        self.baselines: pd.DataFrame = table[~own].reset_index(drop=True)
        self._name, self._results = name, results
        self._shown = Table("leaderboard", "", leaderboard(best_forms(table, [name]), name))

    @property
    def leaderboard(self) -> pd.DataFrame:
        """In each setting, every method's mean and interquartile mean, and the lead over it, with 95% intervals."""
        return Table("leaderboard", "", leaderboard(self._results.tables[MAIN], self._name)).numbers()

    def to_latex(self) -> str:
        """The printed leaderboard as a tabular for the booktabs package."""
        return self._shown.latex()

    def report(self, out: PathLike) -> Path:
        """Write what `mtil report` does into the folder, and return the page's path. An OSError if it cannot."""
        from mtil_baselines.paper.sections import paper_sections
        from mtil_baselines.report.page import write_report

        return write_report(self._results, Path(out), paper_sections(self._results))

    def __repr__(self) -> str:
        return self._shown.plain()


def evaluate(
    method: Method,
    env_id: str | Sequence[str] = "CheetahRun",
    *,
    name: str | None = None,
    baselines: Sequence[str] | None = None,
    folder: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    experts: PathLike | None = None,
    **setting: Any,
) -> Evaluation:
    """Score a method beside the baselines: their shipped scores where there are any, and else fresh ones.

    Args:
        method: See `Method`.
        env_id: An id, a list of them, or "all" for the paper's nine.
        name: The method's name in the tables. The default is its `name`, or its class's.
        baselines: Their names. The default is all.
        folder: Where the run is stored. Data and our baselines' scores are reused from there.
        resume: Also reuse what the folder has of this method, whose code must then be the same.
        workers: A number of processes. The default is to stay in this one.
        experts: A folder that `mtil experts` wrote.
        **setting: `preset`, `T`, `N`, `M`, `seeds`, `split`, `targets`, `episodes`, `source_variants` and
            `target_variants`, as for `mtil run`. The default is T = 16, N = 8|D|, M = |D| and two seeds.

    Raises:
        ValueError: For a bad argument, before anything runs.
        FileNotFoundError: For a variant that has no expert.
        RuntimeError: If the method failed, naming each target and seed. The other scores finish first.
    """
    check_method(method)
    name = name or method_name(method)
    preset, grids = _grids(env_id, _SMALL, **setting)
    if name in RESERVED_NAMES:
        raise ValueError(f"{name!r} is the name of a baseline: pass another as name=")
    named = list(map(str, BASELINES if baselines is None else _listed(baselines)))
    plan = make_plan(grids, entries({name: method}, named, preset, borrow=True), experts=_path(experts))
    return Evaluation(name, _run(plan, folder, resume, workers))


def entries(
    own: Mapping[str, Method], named: Sequence[str], preset: Preset, borrow: bool, **settings: Any
) -> dict[str, Entry]:
    """A lab's methods, and those `named` as baselines or as module:Class. With `borrow`, shipped scores serve."""
    with seeded(0):  # so that every shard makes the same, also of a class that draws its weights as it is made
        loaded = load_methods(name for name in named if ":" in name)
    if twice := sorted(loaded.keys() & own.keys()):
        raise ValueError(f"two methods are called {twice[0]!r}: give one another `name` attribute")
    own = {**own, **loaded}
    ours = make_baselines((name.lower() for name in named if ":" not in name), preset, **settings)
    return {name: entry(method, own=True) for name, method in own.items()} | {
        labelled(name, own): entry(method, shipped_as=name if borrow else None) for name, method in ours.items()
    }


def evaluate_estimate(
    estimate: Estimate,
    env_id: str | Sequence[str] = "CheetahRun",
    *,
    name: str = "own",
    method: str = "mtbc",
    folder: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    experts: PathLike | None = None,
    **setting: Any,
) -> pd.DataFrame:
    """How well `estimate(network, sources, target)` predicts MTBC's normalised return, beside our estimates.

    `network` is the pretrained one, and higher should mean better. `method` is "mtbc" or "mtbc-tuned". The other
    arguments and the errors are those of `evaluate`, with the `quick` preset as the default.

    Returns:
        A row for each `env`, `M`, `estimate`, `coefficient` and `T`, with the `correlation` and its interval from `low`
        to `high`. The T "mean" is the mean over T.
    """
    if not callable(estimate):
        raise ValueError(f"an estimate is a function of (network, sources, target), got {estimate!r}")
    if name in (*COLUMNS, *ESTIMATES):
        raise ValueError(f"{name!r} is a column of the scores: pass another as name=")
    preset, grids = _grids(env_id, PRESETS["quick"], **setting)
    if method not in ("mtbc", "mtbc-tuned"):
        raise ValueError(f'method must be "mtbc" or "mtbc-tuned", got {method!r}')
    mtbc = entry(make_baselines([method], preset)[method], own_estimates={name: estimate})
    scores = _run(make_plan(grids, {method: mtbc}, experts=_path(experts)), folder, resume, workers).tables[MAIN]
    rows = [
        [
            env,
            size,
            column,
            coefficient,
            count,
            *(vars(result).values() if isinstance(result, Interval) else [np.nan] * 3),
        ]
        for (env, size), group in scores.groupby(["env", "M"])
        for column in (name, *ESTIMATES)
        for (count, coefficient), result in correlate(group, column).items()
    ]
    return pd.DataFrame(rows, columns=["env", "M", "estimate", "coefficient", "T", "correlation", "low", "high"])


def _listed(values: Any) -> list[Any]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [] if values is None else [values]


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _grids(
    env_id: str | Sequence[str],
    default: Preset,
    *,
    preset: str | None = None,
    T: Counts = None,
    N: Counts = None,
    M: Counts = None,
    seeds: int | None = None,
    episodes: int | None = None,
    targets: int | None = None,
    split: str = "test",
    source_variants: Sequence[int] = (),
    target_variants: Sequence[int] = (),
    **unknown: Any,
) -> tuple[Preset, list[Grid]]:
    for argument in unknown:
        [nearest] = difflib.get_close_matches(argument, _grids.__kwdefaults__ or (), n=1, cutoff=0)
        raise ValueError(f"unknown argument {argument!r}: did you mean {nearest!r}?")
    if preset is not None and preset not in PRESETS:
        raise ValueError(f"preset must be one of {tuple(PRESETS)}, got {preset!r}")
    given: Mapping[str, Any] = {"seeds": seeds, "episodes": episodes}
    chosen = replace(
        PRESETS[preset] if preset else default, **{key: value for key, value in given.items() if value is not None}
    )
    ids = dict.fromkeys(lookup(env).id for env in (ENV_IDS if env_id == "all" else _listed(env_id)))
    if not ids:
        raise ValueError("name at least one id")
    variants: Mapping[str, Any] = {
        "source_variants": _listed(source_variants),
        "target_variants": _listed(target_variants),
    }
    return chosen, [
        plan_grid(env, chosen, _listed(T), _listed(N), _listed(M), targets, split, **variants) for env in ids
    ]


def _run(plan: Plan, folder: PathLike | None, resume: bool, workers: int | None) -> Results:
    if resume and folder is None:
        raise ValueError("resume=True needs the folder= of the earlier run")
    with (
        tempfile.TemporaryDirectory() if folder is None else nullcontext(folder) as place,
        nullcontext(InProcess()) if workers is None else open_backend(workers) as backend,
    ):
        store, record = Store(Path(place)), plan.record()
        require_writable(store.folder)
        for line in settle_stored(plan, (0, 1), store, resume, "resume=True"):
            print(line, file=sys.stderr)
        store.record_run(record)
        if failures := run_units(units_to_run(plan.goals(), store), store, backend):
            raise RuntimeError(describe(failures)) from failures[0].error
        return read_run(record, store)
