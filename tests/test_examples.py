"""The tutorial and the other examples run as they stand."""

import json
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

from mtil_baselines.runner.lab.modules import without_lab_modules

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = [pytest.mark.slow, pytest.mark.newest_only, pytest.mark.usefixtures("mtil")]


def test_the_tutorial_goes_from_an_idea_to_a_verified_entry(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    cells, names = json.loads((EXAMPLES / "tutorial.ipynb").read_bytes())["cells"], {}
    with without_lab_modules():
        for first, *rest in (cell["source"] for cell in cells if cell["cell_type"] == "code"):
            if first.startswith("%%writefile"):
                Path(first.split()[1]).write_text("".join(rest))
            else:
                exec("".join([first, *rest]), names)
    output = capsys.readouterr().out
    assert len(set(names["headlines"].values())) == 3
    assert r"\bottomrule" in output
    assert "Verified: the scores agree" in output
    assert Path("suite.pdf").read_bytes().startswith(b"%PDF")
    with Image.open("worst.gif") as video:
        assert video.n_frames > 1


def test_optuna_tunes_a_method_and_pretrains_once_for_each_width(monkeypatch, capsys):
    pytest.importorskip("optuna")
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["tune_with_optuna.py", "--trials", "4", "--tasks", "lake"])
    with without_lab_modules():
        names = runpy.run_path(str(EXAMPLES / "tune_with_optuna.py"))
    trials = names["study"].trials
    assert len({trial.value for trial in trials}) > 1
    assert f"a quick headline of {max(trial.value for trial in trials):.2f}" in capsys.readouterr().out
    priors = [result for result in names["cache"].results.values() if type(result) is tuple]  # with its provenance
    assert len(priors) == len({trial.params["width"] for trial in trials}) == 2


def test_the_extensions_are_scored(capsys):
    runpy.run_path(str(EXAMPLES / "extensions.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert all(text in output for text in ("lead of SmoothedMTBC", "Spearman", "lead of SelectSources"))
