"""The headline, its interval, and the wide table."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from mtil_baselines.benchmark.headline import headline, lead, shortfall
from mtil_baselines.benchmark.statistics import mean_with_interval
from mtil_baselines.benchmark.suite import TASK_NAMES
from mtil_baselines.report.content import Table
from mtil_baselines.report.standings import Standings

CELLS = pd.MultiIndex.from_product([range(5), range(30, 40)], names=["seed", "target"])
APART = {"a": "one", "b": "two", "c": "three"}


def returns(mean, rng, by_target=None):
    by_target = rng.normal(0, 0.2, 10) if by_target is None else by_target
    return pd.Series((mean + rng.normal(0, 0.05, (5, 1)) + by_target + rng.normal(0, 0.1, (5, 10))).ravel(), CELLS)


def test_each_tasks_mean_is_clipped_and_not_each_score():
    swinging = pd.Series(np.tile([-1.0, 1.6], 25), CELLS)
    tasks = {"a": swinging, "b": swinging - 2, "c": swinging + 2}
    assert headline(tasks, APART).value == pytest.approx((0.3 + 0 + 1) / 3)
    assert lead(tasks, dict.fromkeys(tasks, swinging), APART).value == pytest.approx((0 - 0.3 + 0.7) / 3)


def test_tasks_that_share_their_targets_count_as_one_in_the_interval():
    one = returns(-0.5, np.random.default_rng(0))
    alone = mean_with_interval(one)
    for blocks, share in ((dict.fromkeys("abc", "same"), 1), (APART, 3**-0.5)):
        found = headline(dict.fromkeys("abc", one), blocks)
        assert (found.value, found.high) == pytest.approx((0, share * (alone.high - alone.value)))


def test_the_interval_covers():
    rng, covered = np.random.default_rng(1), 0
    for _ in range(200):
        shared = rng.normal(0, 0.2, 10)
        tasks = {"a": returns(0.4, rng, shared), "b": returns(0.5, rng, shared), "c": returns(0.6, rng)}
        found = headline(tasks, {"a": "one", "b": "one", "c": "two"})
        covered += found.low < 0.5 < found.high
    assert covered >= 188


def test_every_way_of_being_partial_is_named():
    whole = pd.DataFrame([(task, *cell) for task in TASK_NAMES for cell in CELLS], columns=["task", "seed", "target"])
    assert shortfall(whole) == ""
    assert shortfall(whole[3:]) == "3 scores missing"
    assert shortfall(whole.query("task != 'lake' and seed < 3")) == "7 of 8 tasks, 3 of 5 seeds"
    assert shortfall(whole.assign(target=whole["target"] - 6).query("target < 30")) == "validation targets"


@pytest.fixture
def table():
    rng = np.random.default_rng(2)
    base, noise = returns(0.5, rng), pd.Series(np.tile([0.05, -0.05], 25), CELLS)
    methods = {"top": base + 0.011, "near_$%": base + noise, "[low]": base - 0.02, "ceiling": base + 0.4}
    scores = pd.concat(methods, names=["method"]).rename("normalized_return").reset_index().assign(env="e", task="t#1")
    return Table("", "A caption\nwith 100%.", Standings(scores, "task", {}, "headline", aside=["ceiling"]).table())


def test_the_best_is_bold_and_a_tie_is_judged_on_the_paired_difference(table):
    assert [(method, cell.mark) for method, _, cell in table.cells.to_numpy()] == [
        ("top", "best"),
        ("near_$%", "tied"),
        ("[low]", ""),
        ("ceiling", ""),
    ]
    top, near = (cell.value for cell in table.cells["t#1"][:2])
    assert rf"\textbf{{{top:.2f}}} \\" in table.latex("")
    assert rf"\underline{{{near:.2f}}} \\" in table.latex("")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_the_wide_table_compiles(table, tmp_path):
    document = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}" + table.latex("mtil 1") + r"\end{document}"
    )
    (tmp_path / "table.tex").write_text(document)
    run = subprocess.run(["pdflatex", "-halt-on-error", "table.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
