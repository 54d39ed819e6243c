"""The shipped scores are whole, and are what the code gives."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

from mtil_baselines import baseline, evaluate, reference_scores
from mtil_baselines.benchmark.protocol import EXPERIMENTS, MAIN, PRESETS, SPLITS, plan_grid
from mtil_baselines.benchmark.reference import (
    MACHINES,
    reference_results,
    shipped_cells,
)
from mtil_baselines.benchmark.scores import COLUMNS, ESTIMATES, KEY
from mtil_baselines.methods.catalog import PAPER_BASELINES, make_baseline, make_baselines
from mtil_baselines.suites.catalog import SUITES, shipped_results
from mtil_envs import ENV_IDS
from mtil_envs.registry import lookup

shipped_settings = runpy.run_path(Path(__file__).parents[2] / "scripts/release/score_tuned.py")["shipped_settings"]


@pytest.mark.parametrize("env_id", ENV_IDS)
@pytest.mark.slow
def test_every_baseline_has_its_scores_at_todays_settings(env_id):
    scores, size = reference_scores(env_id), lookup(env_id).dataset_size
    assert list(scores)[: len(COLUMNS)] == COLUMNS
    assert set(ESTIMATES) - set(scores) <= {"bhattacharyya"}  # which is for discrete actions
    assert not scores.duplicated(KEY).any()
    assert scores.notna().any().all()
    assert scores["normalized_return"].notna().all()
    assert set(zip(scores["method"], scores["settings"], strict=True)) == {
        (name, repr(make_baseline(name))) for name in PAPER_BASELINES
    }
    for name in PAPER_BASELINES:
        for counts, n, sizes in shipped_settings(name, size):
            assert shipped_cells(
                plan_grid(env_id, PRESETS["standard"], counts, [n], sizes), MAIN, name, baseline(name)
            ), name


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_all_methods_of_a_learner_saw_the_same_data(env_id):
    scores = reference_scores(env_id)
    cells = scores.groupby([scores["method"].str.endswith("-tuned"), "T", "N", "M", "seed", "target"])
    assert set(cells["data_checksum"].nunique()) == {1}


@pytest.mark.slow
def test_every_shipped_score_has_its_machine():
    machines = pd.read_csv(MACHINES).dropna(subset="processor")[["experiment", "env", "method", "split"]]
    results = [("test", reference_results())]
    results += [(split, shipped_results(*SUITES.values(), split=split)) for split in SPLITS]
    shipped = {
        (name, *row, split)
        for split, each in results
        for name, table in each.tables.items()
        for row in table[["task" if "task" in table else "env", "method"]].values
    }
    assert set(map(tuple, machines.values)) == shipped


@pytest.mark.parametrize(
    ("experiment", "name"),
    [(name, env) for name, experiment in EXPERIMENTS.items() for env in experiment.envs if name != MAIN],
)
@pytest.mark.slow
def test_a_shipped_ablation_has_every_cell_at_todays_settings(experiment, name):
    definition = EXPERIMENTS[experiment]
    preset = definition.apply(PRESETS["standard"])
    grid = plan_grid(name, preset, experiment=definition)
    methods = make_baselines(definition.methods, preset)
    cells = [shipped_cells(grid, experiment, method, methods[method]) for method in methods]
    scores = reference_scores(name, experiment)
    assert all(cells)
    assert len(scores) == sum(map(len, cells))
    assert scores["normalized_return"].notna().all()


@pytest.mark.parametrize("env_id", ENV_IDS)
@pytest.mark.slow
def test_the_papers_two_methods_have_the_whole_main_grid(env_id):
    for name in ("bc", "mtbc"):
        assert shipped_cells(plan_grid(env_id, PRESETS["standard"]), MAIN, name, baseline(name))


def test_what_is_not_shipped_is_named():
    with pytest.raises(FileNotFoundError, match="--experiment subsampling"):
        reference_scores("FrozenLake", "subsampling")
    with pytest.raises(ValueError, match="experiment must be one of"):
        reference_scores("FrozenLake", "other")


@pytest.mark.newest_only
@pytest.mark.parametrize("name", ["FrozenLake", "Pendulum"])
@pytest.mark.slow
def test_shipped_scores_are_computed_again_from_nothing(mtil, name):
    assert mtil(f"run --env {name} -T 1 --seeds 1 --targets 2 --workers 1 --method", *PAPER_BASELINES) == 0
    both = pd.read_csv("results/scores.csv").merge(reference_scores(name), on=KEY)
    assert len(both) == 2 * len(PAPER_BASELINES)
    gaps = (both["normalized_return_x"] - both["normalized_return_y"]).abs()
    # Another processor rounds differently, and one episode in ten may then take another course.
    assert gaps.median() < 0.01
    assert gaps.max() < 0.15


@pytest.mark.newest_only
@pytest.mark.slow
def test_a_shipped_multitask_score_is_computed_again():
    again = pd.concat(
        evaluate(baseline(name), "Pendulum", T=4, M=100, seeds=1, baselines=[]).scores.assign(method=name)
        for name in ("mtbc-shrunk", "mtbc-tuned")
    )
    both = again.merge(reference_scores("Pendulum"), on=KEY)
    assert len(both) == 20
    assert (both["normalized_return_x"] - both["normalized_return_y"]).abs().groupby(
        both["method"]
    ).median().max() < 0.02
    assert both["approx_kl_x"].median() == pytest.approx(both["approx_kl_y"].median(), rel=0.1)
