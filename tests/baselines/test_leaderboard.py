"""The headline, its interval, and the wide table."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from mtil_baselines.benchmark.headline import headline, lead
from mtil_baselines.benchmark.statistics import mean_with_interval
from mtil_baselines.report.content import Table, numbers
from mtil_baselines.report.figures import render
from mtil_baselines.report.leaderboard import Leaderboard, SuiteFacts
from mtil_baselines.report.names import checked_name
from mtil_baselines.suites.catalog import shortfall
from mtil_baselines.suites.suite_1 import SUITE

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
    whole = pd.DataFrame(
        [(task.name, *cell) for task in SUITE.tasks for cell in CELLS], columns=["task", "seed", "target"]
    ).assign(episodes=10, M=1)
    assert shortfall(SUITE, whole) == ""
    assert shortfall(SUITE, whole[3:]) == "3 scores missing"
    assert shortfall(SUITE, whole.query("task != 'lake' and seed < 3")) == "7 of 8 tasks, 3 of 5 seeds"
    validation = whole.assign(target=whole["target"] - 6).query("target < 30 and seed < 3")
    assert shortfall(SUITE, validation) == "validation targets"


def board(methods):
    scores = pd.concat(methods, names=["method"]).rename("normalized_return").reset_index().assign(env="e", task="t#1")
    return Leaderboard(scores, {}, [], SuiteFacts())


@pytest.fixture
def table():
    rng = np.random.default_rng(2)
    base, noise = returns(0.5, rng), pd.Series(np.tile([0.05, -0.05], 25), CELLS)
    methods = {"top": base + 0.011, "near_$%": base + noise, "[low]": base - 0.02, "ceiling": base + 0.4}
    return Table("", "A caption\nwith 100%.", board(methods).table())


def test_the_best_is_bold_and_a_tie_is_judged_on_the_paired_difference(table):
    assert [(method, cell.mark) for method, _, cell in table.cells.to_numpy()] == [
        ("top", "best"),
        ("near_$%", "tied"),
        ("[low]", ""),
        ("ceiling", ""),
    ]
    top, near = (cell.mean.value for cell in table.cells["t#1"][:2])
    assert rf"\textbf{{{top:.2f}}} \\" in table.latex("")
    assert rf"\underline{{{near:.2f}}} \\" in table.latex("")


def test_two_seeds_show_their_range_and_tie_with_nothing():
    cells = pd.MultiIndex.from_product([range(2), range(30, 32)], names=["seed", "target"])
    methods = {"high": pd.Series([0.9, 1.0, 0.7, 0.76], cells), "low": pd.Series([0.1, 0.2, 0.54, 0.6], cells)}
    table = Table("", "", board(methods).table())
    assert [line.split() for line in table.plain().splitlines()[1:]] == [
        ["high", "0.84", "(seeds:", "0.73", "to", "0.95)*", "0.84*"],
        ["low", "0.36", "(seeds:", "0.15", "to", "0.57)", "0.36"],
    ]
    row = numbers(table.cells).iloc[1]
    assert row[["headline: lowest seed", "headline: highest seed"]].tolist() == pytest.approx([0.15, 0.57])
    assert "headline: low" not in row


def is_accepted(name):
    try:
        return bool(checked_name(name))
    except ValueError:
        return False


@pytest.mark.parametrize("name", ["", " ", "a\nb", "方法", "a" * 61, "bc (mtil)", "🙂", 3])
def test_a_name_that_cannot_be_shown_is_refused(name):
    assert not is_accepted(name)


def test_a_name_is_the_same_however_its_accents_are_typed():
    assert checked_name(" Mu\u0308ller") == checked_name("Müller") == "Müller"


@pytest.fixture
def every_accepted_character():
    """As names of the greatest length."""
    characters = "".join(character for character in map(chr, range(0x3000)) if is_accepted(f"-{character}-"))
    assert set("üéñçßøłčπΩ_$&") <= set(characters)
    names = [checked_name(characters[start : start + 60]) for start in range(0, len(characters), 60)]
    return board({name: returns(0.5, np.random.default_rng(0)) for name in (*names, "W" * 60, "[a]", "*a")})


@pytest.mark.slow
def test_every_accepted_name_can_be_drawn(every_accepted_character):
    """A missing glyph or a collapsed layout would warn, and so fail."""
    assert render(every_accepted_character.figure(), "pdf").startswith(b"%PDF")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_every_accepted_name_compiles(every_accepted_character, tmp_path):
    table = Table("", "Müller (папка)\nwith 100%.", every_accepted_character.table()).latex("mtil 1")
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + table + r"\end{document}"
    (tmp_path / "table.tex").write_text(document, "ascii")
    run = subprocess.run(["pdflatex", "-halt-on-error", "table.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
