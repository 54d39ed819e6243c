"""The reference results that ship in the package: the `standard` preset on the test targets."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from gymnasium import spaces

from mtil_baselines.benchmark import suite
from mtil_baselines.benchmark.method import TUNED, configuration, needs_sources
from mtil_baselines.benchmark.protocol import EXPERIMENTS, MAIN, PRESETS, Cell, Grid, plan_grid
from mtil_baselines.benchmark.scores import COLUMNS, Results, read_scores
from mtil_envs import __version__
from mtil_envs.families import DEFINITIONS
from mtil_envs.registry import ENV_IDS, lookup

FOLDER = Path(__file__).parents[1] / "assets" / "reference"
METHODS = FOLDER / "methods.json"  # by experiment and name, the class and every setting of what was scored
MACHINES = FOLDER / "machines.csv"  # where


def reference_path(name: str, experiment: str) -> Path:
    """Of an id or, in the suite, of a task."""
    return FOLDER / experiment / f"{name if experiment == suite.SUITE else lookup(name).folder_name}.csv"


def reference_grid(env_id: str, experiment: str) -> Grid:
    definition = EXPERIMENTS[experiment]
    return plan_grid(env_id, definition.apply(PRESETS["standard"]), experiment=definition)


def shipped_settings(name: str, unit: int) -> list[tuple[tuple[int, ...], int, tuple[int, ...]]]:
    """Where a baseline ships at the least, as lists of T, an N and lists of M, for an id whose |D| is `unit`."""
    usual = (unit // 10, unit)
    if name.removesuffix(TUNED) == "bc":
        return [((1,), 8 * unit, (*usual, 2 * unit))]
    if name.removesuffix(TUNED) == "mtbc":
        return [((1, 2, 4, 8, 16), 8 * unit, usual), ((16,), 8 * unit, (2 * unit,)), ((1, 4, 16), unit, (unit,))]
    return [((1, 4, 16), 8 * unit, usual)]


def reference_scores(env_id: str, experiment: str = MAIN) -> pd.DataFrame:
    """An id's shipped scores, with the columns of `scores.csv`: the main grid, or else the named ablation.

    Raises:
        ValueError: For an unknown id or experiment.
        FileNotFoundError: If the experiment does not ship for the id.
    """
    if experiment not in EXPERIMENTS:
        raise ValueError(f"experiment must be one of {tuple(EXPERIMENTS)}, got {experiment!r}")
    if not (path := reference_path(env_id, experiment)).exists():
        command = f"mtil run --env {lookup(env_id).name} --preset standard --experiment {experiment}"
        raise FileNotFoundError(f"no {experiment} scores are shipped for {env_id}: `{command}` computes them")
    return read_scores(path)


def shipped_cells(grid: Grid, experiment: str, name: str, method: object) -> dict[Cell, dict[str, Any]]:
    """A baseline's shipped scores on a grid: all of them, or none. They must be of this very `method`."""
    if grid.source_pool != lookup(grid.source_env_id).sources or not reference_path(grid.name, experiment).exists():
        return {}
    scored = json.loads(METHODS.read_bytes())["methods"].get(experiment, {}).get(name)
    if scored is None or scored != configuration(method):
        return {}
    scores = read_scores(reference_path(grid.name, experiment))
    scores = scores[(scores["method"] == name) & (scores["episodes"] == grid.episodes)]
    shipped = {
        Cell(row["seed"], row["T"], row["N"], row["target"], row["M"], row.get("stride", 1)): row
        for row in scores.to_dict("records")
    }
    cells = list(grid.cells(needs_sources(method)))
    return {cell: shipped[cell] for cell in cells} if shipped.keys() >= set(cells) else {}


def reference_results() -> Results:
    """All that is shipped, and what of the study is not."""
    shipped: dict[str, list[pd.DataFrame]] = {}
    missing = {}
    for experiment, env_id in _planned():
        counts = {}
        if reference_path(env_id, experiment).exists():
            shipped.setdefault(experiment, []).append(scores := reference_scores(env_id, experiment))
            counts = scores["method"].value_counts().to_dict()
        for method in EXPERIMENTS[experiment].methods:
            planned = sum(1 for _ in reference_grid(env_id, experiment).cells(with_sources=method != "bc"))
            if lacking := planned - counts.get(method, 0):
                missing[experiment, env_id, method] = lacking, planned
    envs = {d.id: (d.dataset_size, isinstance(d.action_space, spaces.Discrete)) for d in map(lookup, ENV_IDS)}
    tables = {name: pd.concat(parts, ignore_index=True) for name, parts in shipped.items()}
    of_suite = shipped_suite(suite.suite_grids())
    return replace(of_suite, tables=of_suite.tables | tables, envs=envs, missing=missing)


def suite_scores() -> pd.DataFrame:
    """The baselines' shipped scores on the suite: the columns of `scores.csv`, and `task`."""
    paths = [reference_path(name, suite.SUITE) for name in suite.TASK_NAMES]
    tables = [read_scores(path) for path in paths if path.exists()]  # they are shipped one by one
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["task", *COLUMNS])


def shipped_suite(grids: Sequence[Grid]) -> Results:
    cells = [(grid.name, seed, target) for grid in grids for seed in grid.seeds for target in grid.targets]
    scores = suite_scores().merge(pd.DataFrame(cells, columns=["task", "seed", "target"]))
    mujoco = pd.read_csv(MACHINES)["libraries"].str.extract(r"mujoco=(\S+)")[0].dropna().unique()
    versions = f"mtil {__version__}, MuJoCo {' and '.join(sorted(mujoco))}"
    blocks = {each.id: each.body()[0].family.name for each in DEFINITIONS}
    return Results({suite.SUITE: scores}, {}, versions=versions, blocks=blocks)


def unexpected_data(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows on the suite's own tasks whose `data_checksum` is not the shipped one."""
    key = ["task", "T", "N", "M", "seed", "target"]
    shipped = suite_scores().drop_duplicates(key).set_index(key)["data_checksum"].rename("expected").reset_index()
    both = scores.merge(shipped)
    return both[both["data_checksum"] != both["expected"]]


def _planned() -> Iterator[tuple[str, str]]:
    for name, experiment in EXPERIMENTS.items():
        for env in experiment.envs:
            yield name, lookup(env).id
