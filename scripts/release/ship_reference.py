"""Put the finished scores of `mtil run --preset standard` or `mtil suite` into the package, over the same cells."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mtil_baselines.benchmark import reference
from mtil_baselines.benchmark.method import Method, configuration
from mtil_baselines.benchmark.protocol import EXPERIMENTS, PRESETS, Experiment, Preset, plan_grid
from mtil_baselines.benchmark.scores import (
    FORMAT_VERSION,
    KEY,
    read_scores,
    scores_csv,
    suite_of,
    without_empty_columns,
)
from mtil_baselines.methods.catalog import make_baselines
from mtil_baselines.runner.folders import read_folders
from mtil_baselines.runner.identity import digest, versions
from mtil_baselines.runner.store import Store
from mtil_baselines.suites.catalog import find_suite
from mtil_envs.storage import write_atomically


def standard_preset(experiment: str) -> Preset:
    return EXPERIMENTS.get(experiment, Experiment()).apply(PRESETS["standard"])


def grid_of(run: dict[str, Any], env_id: str) -> dict[str, Any]:
    [grid] = [each for each in run["grids"] if (each.get("task") or each["env_id"]) == env_id]
    return dict(grid)


def check(experiment: str, env_id: str, name: str, method: Method, runs: Sequence[dict[str, Any]]) -> None:
    for run in runs:
        its = grid_of(run, env_id)
        if suite := suite_of(experiment):
            [grid] = find_suite(suite).grids([env_id], split=its["split"])
        else:
            grid = plan_grid(env_id, standard_preset(experiment), experiment=EXPERIMENTS[experiment])
        for what, same in (
            ("settings", run["methods"][name]["fingerprint"] == digest(configuration(method))),
            ("episodes", its["episodes"] == grid.episodes),
            ("targets", set(its["target_pool"]) <= set(grid.target_pool)),
            ("sources", its["source_pool"] == list(grid.source_pool)),
            ("task", not suite or its["row"] == grid.row()),
        ):
            if not same:
                raise SystemExit(f"{env_id}, {experiment}: a run of {name} has other {what} than the reference")


def ship(experiment: str, env_id: str, scores: pd.DataFrame, all_runs: Sequence[dict[str, Any]]) -> None:
    """In the suite, a task's name stands for `env_id`."""
    methods = make_baselines(scores["method"].unique(), standard_preset(experiment))
    described, machines = json.loads(reference.METHODS.read_bytes()), []
    for name, method in methods.items():
        runs = [
            run
            for run in all_runs
            if run["experiment"] == experiment and any(row[:2] == [env_id, name] for row in run["scores"])
        ]
        check(experiment, env_id, name, method, runs)
        if described["methods"].setdefault(experiment, {}).setdefault(name, configuration(method)) != configuration(
            method
        ):
            raise SystemExit(f"{name} was shipped with other settings: a changed baseline needs a new name")
        for run in runs:
            libraries = " ".join(f"{each}={run['libraries'][each]}" for each in ("mujoco", "numpy", "scipy", "numba"))
            place = {"processor": run["processor"], "numba_cpu_name": run["numba_cpu_name"], "libraries": libraries}
            place["versions"] = versions(run["libraries"]["mtil"], run["libraries"]["mujoco"])
            split = grid_of(run, env_id)["split"]
            machines.append({"experiment": experiment, "env": env_id, "method": name, "split": split, **place})

    # Folders that are read together share their columns, also those that only another id has.
    scores = without_empty_columns(scores).drop(columns="versions")  # machines.csv has the versions
    path = reference.reference_path(env_id, experiment)
    key = [column for column in (*KEY, "stride") if column in scores]
    merged = pd.concat([*([read_scores(path)] if path.exists() else []), scores]).drop_duplicates(key, keep="last")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, scores_csv(without_empty_columns(merged).sort_values(key), float_format="%.5g"))
    write_atomically(reference.METHODS, json.dumps(described, indent=1).encode() + b"\n")
    known = pd.concat([pd.read_csv(reference.MACHINES), pd.DataFrame(machines).assign(format_version=FORMAT_VERSION)])
    known = known.fillna("").drop_duplicates(keep="last").sort_values(["experiment", "env", "method", "split"])
    write_atomically(reference.MACHINES, scores_csv(known))
    print(f"{env_id}, {experiment}: {len(merged):,} scores")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    folders = parser.parse_args().folders
    results, records = read_folders(folders), [run for folder in folders for run in Store(folder).runs()]
    if results.own or results.missing:
        raise SystemExit("only baselines ship, and only from runs that have ended")
    for name, table in results.tables.items():
        experiment = name.partition(" ")[0]  # without its variation
        for env_id, scores in table.groupby("task" if suite_of(experiment) else "env"):
            ship(experiment, env_id, scores, records)
