"""Stored scores of a lab's code come back only on request and for the same code, and old and new ones never mix."""

import ctypes
import json
import os
import subprocess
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

SMALL = {"T": 1, "N": 200, "M": 50, "seeds": 2, "targets": 2, "episodes": 2, "folder": "kept"}
FLAGS = "--env Pendulum -T 1 -N 200 -M 50 --seeds 2 --targets 2 --episodes 2 --workers 1 --updates 5"
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]


def setting():
    """Read as a compiled library would, so that no record of a call's reads has it."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    return getenv(b"TORQUE").decode()


@pytest.fixture(autouse=True)
def edit(monkeypatch):
    """An edit that mtil cannot see."""
    monkeypatch.setenv("TORQUE", "1")
    return lambda value: monkeypatch.setenv("TORQUE", str(value))


def log_call(seed=0):
    with Path("calls").open("a") as file:
        file.write(str(seed))


def take_calls():
    """The seed of each call since the last look."""
    path = Path("calls")
    path.touch()
    calls = path.read_text()
    path.unlink()
    return calls


class Mine:
    def __init__(self, gain=1):
        self.gain = gain

    def pretrain(self, sources, seed):
        if setting() == f"stop at {seed}":
            raise KeyboardInterrupt

    def adapt(self, prior, target, seed):
        log_call(seed)
        torque = 0 if setting().startswith("stop") else float(setting())
        return lambda observations: np.full((len(observations), 1), torque * getattr(self, "gain", 1))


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
    assert take_calls() == "0011"
    assert returns() == returns(folder=None) == returns(resume=True) != old
    assert "Starting Mine anew" in capsys.readouterr().err
    assert stored("data") == data


def test_a_resume_serves_each_setting_its_own_scores():
    weak = returns(Mine(0))
    assert returns(Mine(1.5), resume=True) == returns(Mine(1.5), folder=None) != weak
    take_calls()
    assert (returns(Mine(0), resume=True), take_calls()) == (weak, "")


def test_a_resume_sees_an_edit_to_the_code(monkeypatch):
    old = returns()
    monkeypatch.setattr(Mine, "adapt", lambda *_: lambda observations: np.zeros((len(observations), 1)))
    assert returns(resume=True) == returns(folder=None) != old


@pytest.mark.parametrize("part", [{"targets": 1}, {"T": 2}], ids=["narrower", "elsewhere"])
@pytest.mark.slow
def test_a_resume_never_mixes_old_and_new(edit, part):
    returns()
    edit(0)
    returns(**part)
    assert returns(resume=True) == returns(folder=None)


@pytest.mark.slow
def test_an_interrupted_run_resumes_with_its_own_scores_alone(edit):
    returns()
    edit("stop at 1")  # with a torque of 0
    with pytest.raises(KeyboardInterrupt):
        returns()
    edit(0)
    take_calls()
    assert (returns(resume=True), take_calls()) == (returns(folder=None), "11")


def test_a_rerun_that_is_killed_at_once_leaves_the_finished_run_as_it_was(edit):
    old = returns()
    edit("stop at 0")
    with pytest.raises(KeyboardInterrupt):
        returns()
    assert read_folders([Path("kept")]).tables["main"]["return"].tolist() == old
    edit(1)
    take_calls()
    assert (returns(resume=True), take_calls()) == (old, "")


@pytest.mark.parametrize(("resume", "of_the_pendulum"), [(True, "Mine"), (False, "Mine (earlier run)")])
@pytest.mark.slow
def test_another_id_joins_a_methods_scores_on_request_alone(resume, of_the_pendulum):
    returns(episodes=1, seeds=1)
    returns(env="CartpoleSwingup", episodes=1, seeds=1, resume=resume)
    scores = read_folders([Path("kept")]).tables["main"]
    assert dict(scores[["env", "method"]].to_numpy()) == {
        "mtil/Pendulum-v0": of_the_pendulum,
        "mtil/CartpoleSwingup-v0": "Mine",
    }


def test_our_baselines_and_a_pretraining_of_ours_resume_by_themselves():
    class Adapts(MTBCMethod):
        adapt = Mine.adapt

    returns(MTBCMethod(5, 5))
    encoders, scores = stored("encoders"), stored("scores")
    for method in (MTBCMethod(5, 5), Adapts(5), Adapts(5)):
        returns(method)
    assert (stored("encoders"), len(take_calls())) == (encoders, 8)
    assert scores.items() < stored("scores").items()


def test_resuming_needs_a_folder():
    with pytest.raises(ValueError, match="needs the folder="):
        returns(resume=True, folder=None)


def test_the_rule_holds_for_a_selector():
    method = SelectSources(lambda *_: log_call() or [0], 1, MTBCMethod(5, 5))
    for resume, calls in ((False, 4), (True, 0), (False, 4)):
        returns(method, resume=resume)
        assert len(take_calls()) == calls


def test_the_rule_holds_for_an_estimate(monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], pretrain_updates=5, updates=5))
    for resume, calls in ((False, 2), (True, 0), (False, 2)):
        evaluate_estimate(lambda *_: log_call() or 1, "Pendulum", resume=resume, **SMALL | {"seeds": 1})
        assert len(take_calls()) == calls


@pytest.mark.usefixtures("forget_own_families")
def test_the_rule_holds_for_a_family(edit):
    def run(horizon=20, **more):
        def make(mass):
            return gym.make("Pendulum-v1", g=10 * mass * float(setting())).unwrapped

        def brake(observation, mass):
            return -observation[2:]

        mtil_envs.register_family("Own", make, {"mass": (0.5, 1)}, horizon=horizon, expert=brake)
        part = SMALL | {"seeds": 1, "targets": 1, "baselines": []} | more
        return evaluate(MTBCMethod(5, 5), "Own", **part).scores[["return", "data_checksum"]].values.tolist()

    old = run()
    edit(2)
    assert run(resume=True) == old
    assert run(horizon=30, resume=True) == run(horizon=30, folder=None) != old
    assert run() == run(folder=None) != old


METHOD = f"""
import numpy as np
from {__name__} import setting

class Mine:
    def pretrain(self, sources, seed):
        return float(setting())

    def adapt(self, prior, target, seed):
        return lambda observations: np.full((len(observations), 1), prior)
"""


@pytest.mark.slow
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
    assert "Starting Mine anew" in capsys.readouterr().err
    del sys.modules["shared"]


CHECKSUM = """
import dataclasses, functools, logging, threading
import torch
from mtil_baselines.runner.lab.fingerprint import fingerprint

LOG, LOCK, WORDS = open("log", "a"), threading.Lock(), {"one", "two", "three", "four"}

@functools.cache
def known(word):
    return word in WORDS or word in {"five", "six", "seven"}

@dataclasses.dataclass
class Mine:
    network: torch.nn.Module

    def adapt(self):
        with LOCK:
            logging.info(known(helper.WORD), LOG)

import helper
for seed in (0, 0, 1):
    torch.manual_seed(seed)
    print(fingerprint(Mine(torch.nn.Linear(3, 2))).checksum)
"""


@pytest.mark.slow
def test_a_checksum_is_the_same_in_another_process_and_folder_and_sees_weights_and_imports():
    def checksums(folder, hash_seed, word):
        Path(folder).mkdir()
        Path(folder, "script.py").write_text(CHECKSUM)
        Path(folder, "helper.py").write_text(f"WORD = {word!r}")
        variables = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONSAFEPATH": ""}
        return subprocess.check_output([sys.executable, "script.py"], cwd=folder, env=variables).split()

    first, same, other_weights = here = checksums("here", "1", "one")
    assert first == same != other_weights
    assert checksums("there", "2", "one") == here
    assert checksums("edited", "1", "two")[0] != first


@pytest.mark.parametrize("kind", ["scores", "estimates"])
def test_a_result_of_a_newer_format_is_refused_and_kept(kind):
    returns(MTBCMethod(5, 5))
    path = next(iter(stored(kind)))
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format_version": 4}))
    for read in (lambda: returns(MTBCMethod(5, 5)), lambda: read_folders([Path("kept")])):
        with pytest.raises(ValueError, match=f"{path.name} has format version 4.*upgrade mtil"):
            read()
    assert path.read_text() == newer
