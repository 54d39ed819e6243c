"""Stored scores of a lab's code come back only on request, and old and new ones never mix."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import mtil_envs
from mtil_baselines import MTBCMethod, SelectSources, evaluate, evaluate_estimate
from mtil_baselines.benchmark.protocol import PRESETS
from mtil_baselines.runner.folders import read_folders
from mtil_envs import registry
from mtil_envs.experts.manifest import SHIPPED, ExpertFolder, checksum, file_content

SMALL = {"T": 1, "N": 200, "M": 50, "seeds": 2, "targets": 2, "episodes": 2, "folder": "kept"}
FLAGS = "--env Pendulum -T 1 -N 200 -M 50 --seeds 2 --targets 2 --episodes 2 --workers 1 --updates 5"
CALLS = []
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]


@pytest.fixture(autouse=True)
def edit(monkeypatch):
    """An edit that no reading of the code could see."""
    monkeypatch.setenv("TORQUE", "1")
    CALLS.clear()
    return lambda value: monkeypatch.setenv("TORQUE", str(value))


class Mine:
    def pretrain(self, sources, seed):
        if os.environ["TORQUE"] == f"stop at {seed}":
            raise KeyboardInterrupt

    def adapt(self, prior, target, seed):
        CALLS.append(seed)
        torque = float(os.environ["TORQUE"].removeprefix("stop at ")) - os.environ["TORQUE"].startswith("stop")
        return lambda observations: np.full((len(observations), 1), torque)


def returns(method=None, env="Pendulum", **more):
    return evaluate(method or Mine(), env, **SMALL | {"baselines": []} | more).scores["return"].tolist()


def stored(kind):
    return {path: path.stat().st_mtime_ns for path in Path("kept/units", kind).iterdir()}


def test_scores_are_computed_again_unless_resumed(edit, capsys):
    old, data = returns(), stored("data")
    assert "resume" not in capsys.readouterr().err
    edit(0)
    assert returns(resume=True) == old
    assert "Resuming: 4 stored scores of Mine are reused." in capsys.readouterr().err
    assert len(CALLS) == 4
    assert returns() == returns(folder=None) == returns(resume=True) != old
    assert "resume=True reuses that" in capsys.readouterr().err
    assert stored("data") == data


@pytest.mark.parametrize("part", [{"targets": 1}, {"T": 2}], ids=["narrower", "elsewhere"])
def test_a_resume_never_mixes_old_and_new(edit, part):
    returns()
    edit(0)
    returns(**part)
    assert returns(resume=True) == returns(folder=None)


def test_an_interrupted_run_resumes_with_its_own_scores_alone(edit):
    returns()
    edit("stop at 1")  # with a torque of 0
    with pytest.raises(KeyboardInterrupt):
        returns()
    edit(0)
    CALLS.clear()
    assert (returns(resume=True), CALLS.copy()) == (returns(folder=None), [1, 1])


def test_a_run_that_ends_before_its_first_score_costs_nothing(edit):
    old = returns()
    edit("stop at 0")
    with pytest.raises(KeyboardInterrupt):
        returns()
    assert returns(resume=True) == old


def test_another_id_joins_a_folder_and_a_repeat_replaces_all(edit):
    for env in ("Pendulum", "CartpoleSwingup"):
        returns(env=env, episodes=1)
    assert len(read_folders([Path("kept")]).tables["main"]) == 8
    edit(0)
    returns(episodes=1)
    assert set(read_folders([Path("kept")]).tables["main"]["env"]) == {"mtil/Pendulum-v0"}


def test_our_baselines_and_a_pretraining_of_ours_resume_by_themselves():
    class Adapts(MTBCMethod):
        adapt = Mine.adapt

    returns(MTBCMethod(5, 5))
    encoders, scores = stored("encoders"), stored("scores")
    for method in (MTBCMethod(5, 5), Adapts(5), Adapts(5)):
        returns(method)
    assert (stored("encoders"), len(CALLS)) == (encoders, 8)
    assert scores.items() < stored("scores").items()


def test_resuming_needs_a_folder():
    with pytest.raises(ValueError, match="needs the folder="):
        returns(resume=True, folder=None)


def test_the_rule_holds_for_a_selector():
    method = SelectSources(lambda *_: CALLS.append(0) or [0], 1, MTBCMethod(5, 5))
    for resume, calls in ((False, 4), (True, 4), (False, 8)):
        returns(method, resume=resume)
        assert len(CALLS) == calls


def test_the_rule_holds_for_an_estimate(monkeypatch, capsys):
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], pretrain_updates=5, updates=5))
    for resume, calls in ((False, 2), (True, 2), (False, 4)):
        evaluate_estimate(lambda *_: CALLS.append(0) or 1, "Pendulum", resume=resume, **SMALL | {"seeds": 1})
        assert len(CALLS) == calls
    assert "2 stored scores of the estimate own are reused" in capsys.readouterr().err


def test_the_rule_holds_for_a_family(edit, monkeypatch):
    """It borrows the pendulum's experts, and has gravity where that has a motor."""
    monkeypatch.setitem(registry.OWN_DEFINITIONS, "mtil/Own-v0", registry.lookup("Pendulum"))
    monkeypatch.setitem(gym.registry, "mtil/Own-v0", gym.spec("mtil/Pendulum-v0"))  # so that it is removed afterwards

    def make(max_torque):
        return gym.make("Pendulum-v1", g=10 * float(os.environ["TORQUE"])).unwrapped

    own = registry.lookup(mtil_envs.register_family("Own", make, {"max_torque": (0.01, 4)}, horizon=20))
    source, folder = (ExpertFolder(*each) for each in ((registry.lookup("Pendulum"), SHIPPED), (own, Path("experts"))))
    folder.path.mkdir(parents=True)
    for variant in (0, 30):
        record, checkpoint = source.load(variant)
        sha256 = checksum(file_content(own, variant, checkpoint))
        folder.add(variant, replace(record, params=own.family.params(variant), sha256=sha256), checkpoint)

    def run(**more):
        setting = SMALL | {"targets": 1, "source_variants": [0], "experts": "experts", "baselines": []} | more
        return evaluate(MTBCMethod(5, 5), "Own", **setting).scores[["return", "data_checksum"]].values.tolist()

    old = run()
    edit(2)
    assert run(resume=True) == old
    assert run() == run(folder=None) != old


METHOD = """
import os
import numpy as np

class Mine:
    def pretrain(self, sources, seed):
        return float(os.environ["TORQUE"])

    def adapt(self, prior, target, seed):
        return lambda observations: np.full((len(observations), 1), prior)
"""


def test_shards_share_a_folder_and_the_command_resumes_on_request(mtil, edit, capsys):
    def run(flags, status=0):
        assert mtil(f"run {FLAGS} --method shared:Mine bc {flags}") == status
        return pd.read_csv("results/scores.csv").query("method == 'Mine'")["return"].tolist()

    Path("shared.py").write_text(METHOD)
    run("--shard 0/2")
    assert len(old := run("--shard 1/2")) == 4
    edit(0)
    assert run("--resume") == old
    assert "4 stored scores of Mine" in capsys.readouterr().err
    edit("broken")
    assert run("", status=1) == []  # the old scores are not shown as if they were these
    assert "--resume reuses that" in capsys.readouterr().err
    del sys.modules["shared"]


@pytest.mark.parametrize("kind", ["scores", "estimates"])
def test_a_unit_of_a_newer_format_is_refused_and_kept(kind):
    returns(MTBCMethod(5, 5))
    path = next(iter(stored(kind)))
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    for read in (lambda: returns(MTBCMethod(5, 5)), lambda: read_folders([Path("kept")])):
        with pytest.raises(ValueError, match=f"{path.name} has format version 2.*upgrade mtil"):
            read()
    assert path.read_text() == newer
