"""The shipped scores are whole, and are what the code gives."""

import pandas as pd
import pytest

from mtil_baselines import reference_scores
from mtil_baselines.benchmark.protocol import EXPERIMENTS, MAIN, PRESETS
from mtil_baselines.benchmark.reference import FOLDER, reference_grid, reference_results, shipped_cells
from mtil_baselines.benchmark.scores import COLUMNS, ESTIMATES, KEY
from mtil_baselines.methods.catalog import BASELINES, make_baseline, make_methods
from mtil_envs import ENV_IDS
from mtil_envs.registry import lookup


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_every_baseline_has_its_scores_at_todays_settings(env_id):
    scores, size = reference_scores(env_id), lookup(env_id).dataset_size
    assert list(scores)[: len(COLUMNS) + len(ESTIMATES)] == [*COLUMNS, *ESTIMATES]
    assert not scores.duplicated(KEY).any()
    assert scores["normalized_return"].notna().all()
    assert set(zip(scores["method"], scores["settings"], strict=True)) == {
        (name, repr(make_baseline(name))) for name in BASELINES
    }
    counts = scores.groupby(["method", "T", "N", "M"]).size()
    for name in BASELINES:
        for t, n in [(0, 0)] if name == "bc" else [(t, 8 * size) for t in (1, 4, 16)]:
            assert counts[name, t, n, size] == counts[name, t, n, size // 10] == 50


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_all_methods_saw_the_same_data(env_id):
    assert set(reference_scores(env_id).groupby(["T", "N", "M", "seed", "target"])["data_checksum"].nunique()) == {1}


@pytest.mark.parametrize(
    ("experiment", "name"),
    [(path.parent.name, path.stem) for path in sorted(FOLDER.glob("*/*.csv")) if path.parent.name != MAIN],
)
def test_a_shipped_ablation_has_every_cell_at_todays_settings(experiment, name):
    definition, grid = EXPERIMENTS[experiment], reference_grid(name, experiment)
    preset = definition.apply(PRESETS["standard"])
    methods = make_methods(definition.methods, preset.pretrain_updates, preset.updates)
    cells = [shipped_cells(grid, experiment, method, repr(methods[method])) for method in methods]
    scores = reference_scores(name, experiment)
    assert all(cells)
    assert len(scores) == sum(map(len, cells))
    assert scores["normalized_return"].notna().all()


def test_no_cell_of_any_experiment_is_missing():
    assert reference_results().missing == {}


def test_what_is_not_shipped_is_named():
    with pytest.raises(FileNotFoundError, match="--experiment subsampling"):
        reference_scores("FrozenLake", "subsampling")
    with pytest.raises(ValueError, match="experiment must be one of"):
        reference_scores("FrozenLake", "other")


@pytest.mark.newest_only
@pytest.mark.parametrize("name", ["FrozenLake", "Pendulum"])
def test_shipped_scores_are_computed_again_from_nothing(mtil, name):
    assert mtil(f"run --env {name} -T 1 --seeds 1 --targets 2 --workers 1 --method", *BASELINES) == 0
    both = pd.read_csv("results/scores.csv").merge(reference_scores(name), on=KEY)
    assert len(both) == 2 * len(BASELINES)
    gaps = (both["normalized_return_x"] - both["normalized_return_y"]).abs()
    # Another processor rounds differently, and one episode in ten may then take another course.
    assert gaps.median() < 0.01
    assert gaps.max() < 0.15
