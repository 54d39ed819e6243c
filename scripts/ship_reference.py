"""Put the finished scores of `mtil run --preset standard` into the package, in place of those of the same cells."""

import argparse
from pathlib import Path

import pandas as pd

from mtil_baselines.benchmark.protocol import EXPERIMENTS, PRESETS
from mtil_baselines.benchmark.reference import reference_grid, reference_path
from mtil_baselines.benchmark.scores import KEY, read_scores, scores_csv
from mtil_baselines.methods.catalog import BASELINES, make_methods
from mtil_baselines.runner.folders import read_folders
from mtil_envs.storage import write_atomically


def ship(experiment: str, env_id: str, scores: pd.DataFrame) -> None:
    preset, grid = EXPERIMENTS[experiment].apply(PRESETS["standard"]), reference_grid(env_id, experiment)
    settings = [repr(method) for method in make_methods(BASELINES, preset.pretrain_updates, preset.updates).values()]
    for column, allowed in (("settings", settings), ("episodes", [grid.episodes]), ("target", grid.targets)):
        if foreign := set(scores[column]) - set(allowed):
            raise SystemExit(f"{env_id}, {experiment}: the reference has no {column} {sorted(foreign)}")
    path = reference_path(env_id, experiment)
    key = [column for column in (*KEY, "stride") if column in scores]
    merged = pd.concat([scores, *([read_scores(path)] if path.exists() else [])]).drop_duplicates(key)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, scores_csv(merged.sort_values(key), float_format="%.5g"))
    print(f"{env_id}, {experiment}: {len(merged):,} scores")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    for experiment, table in read_folders(parser.parse_args().folders).tables.items():
        for env_id, scores in table.groupby("env"):
            ship(experiment, env_id, scores)
