"""Curves, named targets, stored priors, and the tables of a sweep and for LaTeX."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
import pytest

from mtil_baselines import BCMethod, MTBCMethod, baseline, evaluate_suite, suite_scores
from mtil_baselines.methods import catalog
from mtil_baselines.suites.catalog import SUITES

PART = {"tasks": "lake", "seeds": 1, "targets": 2, "baselines": [], "quiet": True}
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]


@dataclass
class Copies:
    power: int = 2
    options: dict = field(default_factory=lambda: {"unused": "word"})

    def pretrain(self, sources, seed):
        with Path("pretrainings").open("a") as file:
            file.write("x")

    def adapt(self, prior, target, seed):
        return lambda new: target.actions[(abs(new[:, None] - target.observations) ** self.power).sum(2).argmin(1)]


def test_a_curve_comes_from_one_pretraining_and_has_the_scores_of_each_size():
    curve = evaluate_suite(Copies(), **PART, M=[50, 10])
    assert Path("pretrainings").read_text() == "x"
    assert curve.scores["M"].tolist() == [10, 10, 50, 50]
    alone = [evaluate_suite(Copies(), **PART, M=size).scores for size in (10, None)]
    columns = ["M", "target", "return", "data_checksum"]
    pd.testing.assert_frame_equal(curve.scores[columns], pd.concat(alone, ignore_index=True)[columns])
    assert curve.sweep["M"].tolist() == [10, 50]
    curve.save_figure("curve.svg")
    assert "demonstrations M" in Path("curve.svg").read_text()


@pytest.mark.slow
def test_the_command_draws_the_leading_baselines_curves_beside_a_labs(mtil, monkeypatch):
    for name in catalog.BASELINES:
        monkeypatch.setitem(catalog.BASELINES, name, BCMethod(5) if name == "bc-tuned" else MTBCMethod(5, 5))
    Path("curved.py").write_text(f"from {__name__} import Copies")
    assert mtil("suite --method curved:Copies --tasks lake --seeds 1 --targets 1 --workers 1 --M 10 40") == 0
    sizes = pd.read_csv("results/scores-suite.csv").groupby("method")["M"].apply(list).to_dict()
    assert {"Copies", "parts-ensemble", "bc-tuned"} <= sizes.keys()
    assert all(each == [10, 40] for each in sizes.values())


@pytest.mark.parametrize("sizes", [[], [0], [1.5], "many"])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(ValueError, match="M "):
        evaluate_suite(Copies(), **PART, M=sizes)


def test_a_named_target_has_the_score_that_it_has_among_all():
    whole = evaluate_suite(Copies(), **PART | {"seeds": 2}).scores
    target = whole["target"].iloc[-1]
    again = evaluate_suite(Copies(), **PART | {"seeds": None, "targets": [target]}).scores
    assert again[["seed", "target", "return"]].values.tolist() == [[1, target, whole["return"].iloc[-1]]]
    with pytest.raises(ValueError, match="some of the test targets"):
        evaluate_suite(Copies(), **PART | {"targets": [3]})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pooled-tuned", "anil", "chunked", "hierarchical"])
def test_a_baselines_prior_is_stored_and_gives_the_same_scores(name, capsys):
    pytest.importorskip("torch")
    budgets = {key: 32 for key in ("pretrain_updates", "updates") if hasattr(baseline(name), key)}
    method = replace(baseline(name), **budgets)
    evaluate_suite(method, **PART | {"targets": 1}, folder="kept")
    from_the_file = evaluate_suite(method, **PART | {"quiet": False}, folder="kept").scores
    assert "0 of them to pretrain" in capsys.readouterr().err
    assert from_the_file["return"].tolist() == evaluate_suite(method, **PART).scores["return"].tolist()


@pytest.mark.slow
def test_a_sweep_is_a_table_of_settings_and_scores_and_latex_takes_rows_and_a_caption():
    result = evaluate_suite({"one": Copies(1), "two": Copies()}, **PART | {"baselines": None})
    assert result.sweep[["method", "power", "options.unused"]].values.tolist() == [
        ["one", 1, "word"],
        ["two", 2, "word"],
    ]
    assert result.sweep["headline"].tolist() == result.table["headline"][["one", "two"]].tolist()
    for table in (result.sweep, result.scores, result.baselines, result.table):
        assert table.notna().any().all()
    latex = result.to_latex(rows=["two", "anil"], caption="Ours.", label="tab:ours")
    assert [line.split(" & ")[0] for line in latex.splitlines() if " & " in line][-2:] == ["two", "anil"]
    assert "\\caption{Ours.}\n\\label{tab:ours}" in latex
    with pytest.raises(ValueError, match="three"):
        result.to_latex(rows=["three"])


@pytest.mark.parametrize("suite", SUITES)
def test_every_baseline_has_validation_scores_of_enough_seeds_for_an_interval(suite):
    seeds = suite_scores(suite, "validation").groupby(["method", "task"])["seed"].nunique()
    assert set(seeds.index) == set(suite_scores(suite).groupby(["method", "task"]).groups)
    assert set(seeds) == {SUITES[suite].seed_count("validation")}
    assert seeds.min() >= 3


def test_no_run_hides_anothers_finished_scores_and_the_file_tells_variations_apart():
    evaluate_suite(Copies(), **PART, folder="kept")
    evaluate_suite(Copies(1), **PART, split="validation", folder="kept")
    evaluate_suite(Copies(1), **PART, M=5, folder="kept")
    evaluate_suite(Copies(1), **PART, episodes=1, folder="kept")
    variations = pd.read_csv("kept/scores-suite.csv")["variation"].fillna("")
    assert variations.value_counts().to_dict() == {"": 2, "validation": 2, "curve": 2, "1-episodes": 2}
