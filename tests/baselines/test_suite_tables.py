"""Suite 2's tables, figure and report, on made-up scores."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mtil_baselines.benchmark.scores import Results
from mtil_baselines.report import comparison
from mtil_baselines.report.page import write_report
from mtil_baselines.scoring.evaluation import Evaluation, evaluate_suite
from mtil_baselines.suites import suite_1
from mtil_baselines.suites.catalog import shipped_results
from mtil_baselines.suites.suite_2 import SUITE
from mtil_envs.registry import lookup

TASKS = [task.name for task in SUITE.tasks]
GROUPS = ["familiar", "novel", "imperfect"]
MEANS = {
    "mine": dict.fromkeys(TASKS, 0.6) | {"misled": -0.5},
    "bc-tuned": dict.fromkeys(TASKS, 0.2) | {"misled": 0.45},
    "mtbc-shrunk-tuned": dict.fromkeys(TASKS, 0.4),
    "ceiling": dict.fromkeys(TASKS, 0.95),
}


@pytest.fixture(autouse=True)
def any_data_is_right(monkeypatch):
    monkeypatch.setattr(comparison, "unexpected_data", lambda suite, scores: scores[:0])


def made_up(means=MEANS, split="test", suite=SUITE):
    """Every score takes 3 seconds, and each seed's one pretraining a minute. `bc-tuned` has no times."""
    rows = []
    for task in suite.tasks:
        targets, count = task.targets_of(split), task.target_count(split)
        for place in range(suite.seed_count(split) * count):
            cell = {
                "task": task.name,
                "env": lookup(task.env_id).id,
                "episodes": suite.episode_count(task),
                "M": task.M,
            }
            cell |= {"seed": place // count, "target": targets[place % len(targets)]}
            rows += [cell | {"method": name, "normalized_return": each[task.name]} for name, each in means.items()]
    scores = pd.DataFrame(rows).assign(T=1, N=1, settings="", versions="mtil 1", suite=suite.name)
    scores = scores.assign(**{"return": 0.0}, sources_checksum="s", pretrain_seconds=60.0, score_seconds=3.0)
    scores.loc[scores["method"] == "bc-tuned", "score_seconds"] = np.nan
    return scores


def results_of(scores, own=("mine",)):
    return Results({SUITE.experiment: scores}, {}, own=list(own), blocks=shipped_results().blocks)


def shown(scores, **arguments):
    return Evaluation(results_of(scores, **arguments))


def test_the_table_has_the_headline_the_groups_harm_and_the_cost():
    result = shown(made_up())
    table = result.table
    assert [name for name in table if ":" not in name] == ["headline", *GROUPS, "harm", "core-minutes", *TASKS]
    summary = table.loc["mine", ["headline", *GROUPS, "harm", "core-minutes", "misled"]]
    assert summary.tolist() == pytest.approx([0.6 * 13 / 14, 0.6, 0.48, 0.6, 0.45, 5 + 14 * 80 / 20, -0.5])
    assert table["harm"].tolist() == pytest.approx([0.45, 0.05, 0, 0])
    assert np.isnan(table["core-minutes"]["bc-tuned"])
    assert re.search(r"bc-tuned .* unknown", repr(result))
    assert result.notes == []


def test_tasks_with_common_sources_or_targets_are_one_block_and_no_two_seeds_share_a_target():
    """So a seed's effect on the five cheetah tasks is one error, and that on the four tabletop tasks another."""
    scores = made_up({"mine": dict.fromkeys(TASKS, 0.5)})
    cheetahs, tabletop = np.array([0.1, 0, -0.05, 0.02, 0]), np.array([0.03, 0.04, 0, -0.06, 0])
    for family, effects in (("Cheetah", cheetahs), ("Tabletop", tabletop)):
        scores["normalized_return"] += scores["env"].str.contains(family) * effects[scores["seed"]]
    low, high = stats.ttest_ind(5 * cheetahs, -4 * tabletop, equal_var=False).confidence_interval()
    found = shown(scores).table.loc["mine", ["headline: low", "headline: high"]]
    assert found.tolist() == pytest.approx([0.5 + low / 14, 0.5 + high / 14])


@pytest.mark.slow
def test_harm_is_against_our_bc_tuned_and_its_absence_is_explained():
    scores = made_up(split="validation")
    for without in (shown(scores.query("method != 'bc-tuned'")), shown(scores, own=["bc-tuned"])):
        assert "harm" not in without.table
        assert "Harm is not shown: it needs the baseline bc-tuned" in repr(without)
    renamed = scores.replace({"method": {"bc-tuned": "bc-tuned (mtil)", "mine": "bc-tuned"}})
    assert shown(renamed, own=["bc-tuned"]).table["harm"]["bc-tuned"] == pytest.approx(0.45)


def test_a_method_that_lacks_a_task_has_no_headline_harm_or_cost():
    table = shown(made_up(split="validation").query("method != 'mine' or task != 'misled'")).table
    row = table.loc["mine (fewer scores)"]
    assert row[["headline", "novel", "harm", "core-minutes", "misled"]].isna().all()
    assert row["familiar"] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("split", "kept", "caveat", "headline"),
    [
        ("test", "task == 'lake'", "partial", "0.60 [0.60, 0.60]"),
        ("validation", "seed >= 0", "validation", "0.56 [0.56, 0.56]"),
        ("validation", "seed == 0", "validation, partial", "0.56 [no interval]"),
    ],
)
def test_the_headline_keeps_its_name_for_a_program_and_has_its_caveat_for_a_reader(split, kept, caveat, headline):
    result = shown(made_up(split=split).query(kept))
    assert f"{result.table['headline']['mine']:.2f}" == headline[:4]
    assert list(result.leads)[:2] == ["over, in the headline", "lead of mine"]
    assert result.table.columns.name == result.leads.columns.name == caveat
    assert repr(result).count(f"headline ({caveat})") == 2
    assert f"headline ({caveat})" in result.to_latex()
    assert headline in repr(result)


def test_the_printed_table_fits_80_columns_and_has_each_task_once_under_its_group():
    text = repr(shown(made_up()))
    assert max(map(len, text.splitlines())) <= 80
    headers = [line.split()[1:] for line in text.splitlines() if line.split()[:1] == ["method"]]
    assert headers == [["headline", *GROUPS, "harm", "core-minutes"], TASKS[:7], TASKS[7:]]
    assert re.findall(r"- (\w+) -", text) == GROUPS


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_the_latex_fits_the_page_of_a_one_column_article(tmp_path):
    validation = made_up(split="validation")
    tables = [shown(scores).to_latex() for scores in (made_up(), validation, validation.query("task != 'lake'"))]
    tables.append(shown(validation.query("task == 'lake'")).to_latex())
    body = "\n".join([*tables, Evaluation(shipped_results(suite_1.SUITE)).to_latex()])
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + body + r"\end{document}"
    (tmp_path / "table.tex").write_text(document, "ascii")
    run = subprocess.run(["pdflatex", "-halt-on-error", "table.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout


@pytest.mark.slow
def test_the_worst_target_is_the_lowest_and_then_the_one_that_another_method_solves():
    scores = made_up(split="validation")
    for method, seed, target, score in (("mine", 0, 25, -0.9), ("mine", 1, 27, -0.9), ("bc-tuned", 1, 27, 0.8)):
        chosen = scores.eval(f"task == 'goals' and method == '{method}' and seed == {seed} and target == {target}")
        scores.loc[chosen, "normalized_return"] = score
    mine, baseline, *_ = comparison.Comparison.of(results_of(scores), SUITE.experiment).section().items[-1].methods
    assert list(vars(mine.worst[0]).values()) == ["goals", 1, 27, -0.9, "bc-tuned", 0.8]
    assert [each.task for each in mine.worst[:2]] == ["goals", "misled"]
    assert mine.command == "mtil video --suite 2 --task goals --seed 1 --target 27 --method MODULE:CLASS"
    assert baseline.command.endswith("--method mtbc-shrunk-tuned")
    assert list(mine.leads) == ["mtbc-shrunk-tuned", "bc-tuned"]
    goals = mine.leads["bc-tuned"][TASKS.index("goals")]
    assert goals.leads.tolist() == pytest.approx([0.4, -1.1, *[0.4] * 7, -1.7, *[0.4] * 8])
    assert goals.dots(-1) == "M0 1h0M0 9h0"


@pytest.mark.slow
def test_each_suite_and_split_has_a_section_of_its_own_with_suite_2_first(tmp_path):
    old = made_up({"mine": {task.name: 0.1 for task in suite_1.SUITE.tasks}}, suite=suite_1.SUITE)
    test = results_of(made_up().query("method == 'mine'"))
    both = replace(test, tables={"suite-1": old} | test.tables)
    page = write_report(both, tmp_path, validation=results_of(made_up(split="validation"))).read_text("utf-8")
    titles = re.findall(r'<h2 id="section-\d">(.*)</h2>', page)
    assert titles == ["Suite 2", "Suite 2, validation targets", "Suite 1", "All scores"]
    tables = [pd.read_csv(tmp_path / f"tables/{name}.csv") for name in ("suite", "suite-2", "suite-2-validation")]
    assert [table["bodies"].tolist() for table in tables] == [
        pytest.approx(each) for each in ([0.1], [0.6], [0.6, 0.4, 0.2, 0.95])
    ]
    assert pd.read_csv(tmp_path / "tables/suite-2-targets.csv")["score of mine"].count() == 14 * 80
    assert "<code>mtil video --suite 2 --task misled" in page


class Stays:
    needs_sources = False

    def pretrain(self, sources, seed):
        return None

    def adapt(self, prior, target, seed):
        return lambda observations: np.full(len(observations), 4)


@pytest.mark.slow
def test_folders_of_two_suites_are_not_paired_although_they_have_the_same_task_and_target(mtil):
    for suite, name in ((1, "old"), (2, "new")):
        part = {"tasks": "lake", "split": "validation", "seeds": 1, "targets": 1, "baselines": []}
        evaluate_suite(Stays(), suite=suite, name=name, folder=name, **part)
    assert mtil("report old new") == 0
    assert [pd.read_csv(f"report/tables/{name}.csv")["method"].tolist() for name in ("suite", "suite-2")] == [
        ["old"],
        ["new"],
    ]
    assert not list(Path("report").glob("tables/*-leads.csv"))
