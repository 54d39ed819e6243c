"""Score a lab's own method, or its own estimate of transfer, in one call."""

import difflib
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtil_baselines.benchmark.method import Method, check_method
from mtil_baselines.benchmark.protocol import MAIN, PRESETS, Grid, Preset, plan_grid
from mtil_baselines.benchmark.scores import COLUMNS, ESTIMATES, Results
from mtil_baselines.benchmark.statistics import Interval
from mtil_baselines.methods.catalog import BASELINES, make_methods, method_name
from mtil_baselines.paper.correlations import correlate
from mtil_baselines.paper.estimates import Estimate
from mtil_baselines.report.content import Table
from mtil_baselines.report.leaderboard import leaderboard
from mtil_baselines.runner.backends import InProcess, open_backend
from mtil_baselines.runner.folders import read_run
from mtil_baselines.runner.plan import Plan, make_plan
from mtil_baselines.runner.run import describe, run_units, units_to_run
from mtil_baselines.runner.store import Store
from mtil_envs.registry import ENV_IDS, lookup
from mtil_envs.storage import PathLike, require_writable

Counts = int | Sequence[int] | None
_SMALL = replace(PRESETS["quick"], source_counts=(16,))


class Evaluation:
    """What `evaluate` returns. Print it for the leaderboard."""

    def __init__(self, name: str, results: Results) -> None:
        table = results.tables[MAIN]
        own = table["method"] == name
        self.scores: pd.DataFrame = table[own].reset_index(drop=True)
        self.baselines: pd.DataFrame = table[~own].reset_index(drop=True)
        self._results, self._table = results, Table("leaderboard", "", leaderboard(table, name))

    @property
    def leaderboard(self) -> pd.DataFrame:
        return self._table.numbers()

    def to_latex(self) -> str:
        """The leaderboard as a tabular for the booktabs package."""
        return self._table.latex()

    def report(self, out: PathLike) -> Path:
        """Write what `mtil report` does into the folder, and return the page's path."""
        from mtil_baselines.report.page import write_report

        return write_report(self._results, Path(out))

    def __repr__(self) -> str:
        return self._table.plain()


def evaluate(
    method: Method,
    env_id: str | Sequence[str] = "CheetahRun",
    *,
    name: str | None = None,
    baselines: Sequence[str] | None = None,
    folder: PathLike | None = None,
    workers: int | None = None,
    experts: PathLike | None = None,
    **setting: Any,
) -> Evaluation:
    """Score a method beside the baselines: their shipped scores where there are any, and else fresh ones.

    The setting is T = 16, N = 8|D|, M = |D| and two seeds, unless given: `preset`, `T`, `N`, `M`, `seeds`, `split`,
    `targets`, `episodes`, `source_variants` and `target_variants`, as for `mtil run`. `env_id` may be a list, or
    "all". A run resumes in `folder`. It stays in this process unless `workers` is given.
    """
    check_method(method)
    name = name or method_name(method)
    preset, grids = _grids(env_id, _SMALL, **setting)
    rivals = make_methods(
        BASELINES if baselines is None else _listed(baselines), preset.pretrain_updates, preset.updates
    )
    if name in BASELINES:
        raise ValueError(f"{name!r} is the name of a baseline: pass another as name=")
    plan = make_plan(grids, {name: method, **rivals}, experts=_path(experts), borrow=rivals)
    return Evaluation(name, _run(plan, folder, workers))


def evaluate_estimate(
    estimate: Estimate,
    env_id: str | Sequence[str] = "CheetahRun",
    *,
    name: str = "own",
    folder: PathLike | None = None,
    workers: int | None = None,
    experts: PathLike | None = None,
    **setting: Any,
) -> pd.DataFrame:
    """How well `estimate(network, sources, target)` predicts MTBC's normalised return, beside our estimates.

    `network` is the pretrained one, and higher should mean better. The arguments are those of `evaluate`, with the
    `quick` preset as the default. The table has each correlation within each T, and its mean over T.
    """
    if not callable(estimate):
        raise ValueError(f"an estimate is a function of (network, sources, target), got {estimate!r}")
    if name in (*COLUMNS, *ESTIMATES):
        raise ValueError(f"{name!r} is a column of the scores: pass another as name=")
    preset, grids = _grids(env_id, PRESETS["quick"], **setting)
    mtbc = make_methods(["mtbc"], preset.pretrain_updates, preset.updates)
    scores = _run(
        make_plan(grids, mtbc, experts=_path(experts), own_estimates={name: estimate}), folder, workers
    ).tables[MAIN]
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


def _run(plan: Plan, folder: PathLike | None, workers: int | None) -> Results:
    with (
        tempfile.TemporaryDirectory() if folder is None else nullcontext(folder) as place,
        nullcontext(InProcess()) if workers is None else open_backend(workers) as backend,
    ):
        store, record = Store(Path(place)), plan.record()
        require_writable(store.folder)
        store.record_run(record)
        if failures := run_units(units_to_run(plan.goals(), store), store, backend):
            raise RuntimeError(describe(failures)) from failures[0].error
        return read_run(record, store)
