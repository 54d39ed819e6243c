"""The tutorial and the other examples run as they stand."""

import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mtil_baselines import TUNED_LEARNER, MTBCMethod, fit, load_prior
from mtil_baselines.benchmark.method import shared_pretraining
from mtil_baselines.runner.lab.modules import without_lab_modules
from mtil_envs import demonstrations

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


def test_the_example_of_a_way_to_adapt_shares_mtbcs_pretraining_and_finds_the_sources_head():
    method = replace(runpy.run_path(str(EXAMPLES / "new_adaptation.py"))["METHOD"], pretrain_updates=300)
    assert shared_pretraining(method) == MTBCMethod(300, learner=TUNED_LEARNER).shared_pretraining
    sources = [demonstrations("Pendulum", variant, 400) for variant in range(3)]
    prior = method.pretrain(sources, 0)
    target = replace(sources[1], actions=prior.outputs(sources[1].observations, head=1))
    actions = replace(method, ridge=1e-6).adapt(prior, target, 0).raw_outputs(target.observations)
    np.testing.assert_allclose(actions, target.actions, atol=1e-3)


def test_the_example_of_a_layout_gives_the_policy_of_the_same_arrays(mtil, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    joints = np.random.default_rng(0).normal(size=(200, 2))
    steps = [{"run": row // 50, "joints": [*each], "command": [np.tanh(each[0])]} for row, each in enumerate(joints)]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, steps)))
    with without_lab_modules():
        assert mtil("fit new_layout:log.jsonl --method mtbc-tuned --updates 200") == 0
        assert mtil("fit new_layout:log.jsonl --out log.jsonl") == 1
        assert mtil("fit json:log.jsonl") == 1
    output = capsys.readouterr().err
    assert all(text in output for text in ("200 steps in 4 episodes", "would overwrite", "needs a function read(path)"))
    expected = fit(
        [{"obs": joints, "acts": np.tanh(joints[:, :1]), "episode_lengths": [50] * 4}], "mtbc-tuned", updates=200
    )
    np.testing.assert_equal(load_prior("prior.npz").network.arrays(), expected.network.arrays())
