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
from mtil_baselines.benchmark.suite import CEILING, ceiling_grid
from mtil_baselines.methods.baseline import TorchBaseline
from mtil_baselines.methods.catalog import PAPER_BASELINES, labelled, load_methods, make_baselines
from mtil_baselines.paper.correlations import correlate
from mtil_baselines.paper.estimates import Estimate, entry
from mtil_baselines.report.content import Table
from mtil_baselines.report.leaderboard import best_forms, leaderboard, wide_tables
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
        scores: The rows of `scores.csv` of your methods, as a DataFrame.
        baselines: Those of every baseline.
        versions: Those of mtil and MuJoCo.
    """

    def __init__(self, name: str | Sequence[str], results: Results) -> None:
        table, self._names, self._results = results.tables[MAIN], listed(name), results
        own = table["method"].isin(self._names)
        self.scores: pd.DataFrame = table[own].reset_index(drop=True)
        self.baselines: pd.DataFrame = table[~own].reset_index(drop=True)
        self.versions: str = results.versions
        self._shown = Table("leaderboard", "", leaderboard(best_forms(table, self._names), *self._names))

    @property
    def leaderboard(self) -> pd.DataFrame:
        """In each setting, every method's mean and interquartile mean, and the lead over it, with 95% intervals."""
        return Table("leaderboard", "", leaderboard(self._results.tables[MAIN], *self._names)).numbers()

    def to_latex(self, wide: bool = False) -> str:
        """The printed leaderboard as a tabular for the booktabs package.

        With `wide`, methods by id at the largest T and N, in a tabular for each M / |D|: the best is bold, and ties
        with it are underlined.
        """
        tables = [table for _, table in wide_tables(self._results)] if wide else [self._shown]
        return "\n".join(table.latex(self.versions) for table in tables)

    def report(self, out: PathLike) -> Path:
        """Write what `mtil report` does into the folder, and return the page's path. An OSError if it cannot."""
        from mtil_baselines.paper.sections import paper_sections
        from mtil_baselines.report.page import write_report

        return write_report(self._results, Path(out), paper_sections(self._results))

    def __repr__(self) -> str:
        return f"{self._shown.plain()}\nBy {self.versions}."


def evaluate(
    method: Method | Mapping[str, Method],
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
        method: See `Method`. A dict of names and methods scores them all, paired with each other.
        env_id: An id, a list of them, or "all" for the paper's nine.
        name: A single method's name in the tables. The default is its `name`, or its class's.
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
    own = named_methods(method, name)
    preset, grids = _grids(env_id, _SMALL, **setting)
    named = list(map(str, PAPER_BASELINES if baselines is None else listed(baselines)))
    plan = make_plan(grids, entries(own, named, preset, borrow=True), experts=as_path(experts))
    return Evaluation(list(own), run_plan(plan, folder, resume, workers))


def named_methods(method: Method | Mapping[str, Method], name: str | None) -> dict[str, Method]:
    several = isinstance(method, Mapping) and not hasattr(method, "adapt")
    if several and (name is not None or not method):
        raise ValueError("a dict of methods needs at least one, and gives their names itself: leave name= out")
    methods: dict[str, Any] = dict(method) if several else {name or method_name(method): method}  # type: ignore[arg-type]
    for label, each in methods.items():
        check_method(each)
        if not (isinstance(label, str) and label.strip()):
            raise ValueError(f"a method's name must be some text, got {label!r}")
        if label in RESERVED_NAMES:
            raise ValueError(f"{label!r} is the name of a baseline: pass another as name=")
    return methods


def entries(
    own: Mapping[str, Method], named: Sequence[str], preset: Preset, borrow: bool, **settings: Any
) -> dict[str, Entry]:
    """A lab's methods, and those `named` as baselines or as module:Class. With `borrow`, shipped scores serve."""
    references = [name for name in named if ":" in name]
    # Seeded so that every shard makes the same, also of a class that draws its weights as it is made.
    with seeded(0) if references else nullcontext():
        loaded = load_methods(references)
    if twice := sorted(loaded.keys() & own.keys()):
        raise ValueError(f"two methods are called {twice[0]!r}: give one another `name` attribute")
    own = {**own, **loaded}
    ours = make_baselines((name.lower() for name in named if ":" not in name), preset, **settings)
    return {name: entry(method, own=True) for name, method in own.items()} | {
        labelled(name, own): baseline_entry(name, method, borrow) for name, method in ours.items()
    }


def baseline_entry(name: str, method: Method, borrow: bool) -> Entry:
    regrid, extra = ceiling_grid if name == CEILING else None, "torch" if isinstance(method, TorchBaseline) else None
    return replace(entry(method, shipped_as=name if borrow else None), regrid=regrid, extra=extra)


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
    scores = run_plan(make_plan(grids, {method: mtbc}, experts=as_path(experts)), folder, resume, workers).tables[MAIN]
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


def listed(values: Any) -> list[Any]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [] if values is None else [values]


def as_path(path: PathLike | None) -> Path | None:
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
    ids = dict.fromkeys(lookup(env).id for env in (ENV_IDS if env_id == "all" else listed(env_id)))
    if not ids:
        raise ValueError("name at least one id")
    variants: Mapping[str, Any] = {
        "source_variants": listed(source_variants),
        "target_variants": listed(target_variants),
    }
    return chosen, [plan_grid(env, chosen, listed(T), listed(N), listed(M), targets, split, **variants) for env in ids]


def run_plan(plan: Plan, folder: PathLike | None, resume: bool, workers: int | None) -> Results:
    if resume and folder is None:
        raise ValueError("resume=True needs the folder= of the earlier run")
    with (
        tempfile.TemporaryDirectory() if folder is None else nullcontext(folder) as place,
        nullcontext(InProcess()) if workers is None else open_backend(workers) as backend,
    ):
        store = Store(Path(place))
        require_writable(store.folder)
        for line in settle_stored(plan, (0, 1), store, resume, "resume=True"):
            print(line, file=sys.stderr)
        record = store.record_run(plan.record())
        if failures := run_units(units_to_run(plan.goals(), store), store, backend):
            raise RuntimeError(describe(failures)) from failures[0].error
        return read_run(record, store)
