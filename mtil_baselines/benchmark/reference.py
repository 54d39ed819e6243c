"""The reference results that ship in the package: the `standard` preset on the test targets."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from gymnasium import spaces

from mtil_baselines.benchmark.method import configuration, needs_sources
from mtil_baselines.benchmark.protocol import EXPERIMENTS, MAIN, Cell, Grid
from mtil_baselines.benchmark.scores import Results, read_scores, suite_of, without_empty_columns
from mtil_envs.ids import ENV_IDS
from mtil_envs.registry import lookup

FOLDER = Path(__file__).parents[1] / "assets" / "reference"
METHODS = FOLDER / "methods.json"  # by experiment and name, the class and every setting of what was scored
MACHINES = FOLDER / "machines.csv"  # on which processor, and with which versions


def reference_path(name: str, experiment: str) -> Path:
    """Of an id or, in a suite, of a task."""
    return FOLDER / experiment / f"{name if suite_of(experiment) else lookup(name).folder_name}.csv"


def read_shipped(name: str, experiment: str, split: str = "test") -> pd.DataFrame:
    """The scores of an id or a task on all its targets, with the versions that made those of the split."""
    machines = pd.read_csv(MACHINES).query("experiment == @experiment and env == @name and split == @split")
    scores = read_scores(reference_path(name, experiment))
    return without_empty_columns(scores).assign(
        versions=scores["method"].map(dict(zip(machines["method"], machines["versions"], strict=True)))
    )


def reference_scores(env_id: str, experiment: str = MAIN) -> pd.DataFrame:
    """An id's shipped scores, with the columns of `scores.csv`: the main grid, or else the named ablation.

    Raises:
        ValueError: For an unknown id or experiment.
        FileNotFoundError: If the experiment does not ship for the id.
    """
    if experiment not in EXPERIMENTS:
        raise ValueError(f"experiment must be one of {tuple(EXPERIMENTS)}, got {experiment!r}")
    if not reference_path(env_id, experiment).exists():
        command = f"mtil run --env {lookup(env_id).name} --preset standard --experiment {experiment}"
        raise FileNotFoundError(f"no {experiment} scores are shipped for {env_id}: `{command}` computes them")
    return read_shipped(lookup(env_id).id, experiment)


def shipped_cells(grid: Grid, experiment: str, name: str, method: object) -> dict[Cell, dict[str, Any]]:
    """A baseline's shipped scores on a grid: all of them, or none. They must be of this very `method`."""
    usual_sources = grid.of_suite or grid.source_pool == lookup(grid.source_env_id).sources
    if not usual_sources or not reference_path(grid.name, experiment).exists():
        return {}
    scored = json.loads(METHODS.read_bytes())["methods"].get(experiment, {}).get(name)
    if scored is None or scored != configuration(method):
        return {}
    scores = read_shipped(grid.name, experiment, "validation" if grid.split == "validation" else "test")
    scores = scores[(scores["method"] == name) & (scores["episodes"] == grid.episodes)]
    shipped = {
        Cell(row["seed"], row["T"], row["N"], row["target"], row["M"], row.get("stride", 1)): row
        for row in scores.to_dict("records")
    }
    cells = list(grid.cells(needs_sources(method)))
    return {cell: shipped[cell] for cell in cells} if shipped.keys() >= set(cells) else {}


def reference_results() -> Results:
    """The shipped scores of the paper's study."""
    tables = {
        name: pd.concat([reference_scores(env_id, name) for env_id in experiment.envs], ignore_index=True)
        for name, experiment in EXPERIMENTS.items()
    }
    envs = {
        each.id: (each.dataset_size, isinstance(each.action_space, spaces.Discrete)) for each in map(lookup, ENV_IDS)
    }
    return Results(tables, envs)
