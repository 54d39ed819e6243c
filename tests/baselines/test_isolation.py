"""No call of a lab's code reaches another, or the caller, whichever way its process is started."""

import importlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from mtil_baselines import evaluate
from mtil_baselines.runner.lab import isolation
from mtil_baselines.runner.lab.modules import without_lab_modules

SMALL = {"T": 1, "N": 200, "M": 50, "seeds": 1, "targets": 2, "episodes": 1, "baselines": [], "quiet": True}
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only, pytest.mark.slow]

METHOD = """
class Mine:
    def pretrain(self, sources, seed):
        return prepare(self) if "prepare" in globals() else None

    def adapt(self, prior, target, seed):
        torque = count(self, prior) / 2
        return lambda observations: [[torque]] * len(observations)
"""


@pytest.fixture
def lab(monkeypatch, tmp_path):
    """Makes the method whose torque is half of what `count` gives, beside any other files."""
    monkeypatch.syspath_prepend(tmp_path)

    def make(source, name="mine", **files):
        for file, text in {f"{name}.py": source + METHOD, **files}.items():
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module(name).Mine()

    with without_lab_modules():
        yield make


@pytest.fixture(params=["a fork", "a new origin", "no fork"])
def route(request, monkeypatch):
    if request.param != "a fork":
        monkeypatch.setattr(isolation, "can_fork", lambda: False)
    monkeypatch.setattr(isolation, "HAS_FORK", isolation.HAS_FORK and request.param != "no fork")
    return request.param


def returns(method, **more):
    return evaluate(method, "Pendulum", **SMALL | more).scores["return"].tolist()


@pytest.fixture
def of_one(lab):
    return returns(lab("def count(*_): return 1", "one"))


EVERYWHERE = """
import functools, os
import numpy as np
import src.memory

@functools.singledispatch
def size(value): return 0

@size.register
def _(value: list): return len(value)

def count(self, prior):
    from src import late
    late.SEEN.append(0), src.memory.SEEN.append(0), prior.append(0)
    np.SEEN = getattr(np, "SEEN", 0) + 1
    os.environ["SEEN"] = os.environ.get("SEEN", "") + "x"
    return size(late.SEEN) * size(src.memory.SEEN) * size(prior) * np.SEEN * len(os.environ["SEEN"])

def prepare(self): return []
"""


def test_state_in_a_bare_folder_a_library_or_the_environment_stays_in_its_call(lab, of_one, route):
    method = lab(EVERYWHERE, **{"src/memory.py": "SEEN = []", "src/late.py": "SEEN = []"})
    assert returns(method) == of_one
    assert not any([sys.modules["src.memory"].SEEN, hasattr(np, "SEEN"), "SEEN" in os.environ])


SB3 = """
import gymnasium, torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure

def count(self, prior):
    self.model.logger.log("adapted")
    with torch.no_grad():
        return self.model.policy.log_std.add_(1).item()

def make():
    model = PPO("MlpPolicy", gymnasium.make("Pendulum-v1"), device="cpu")
    model.set_logger(configure("logs", ["log"]))
    return model
"""


def test_a_model_that_logs_to_a_file_is_each_targets_own(lab, of_one, route):
    pytest.importorskip("stable_baselines3")
    method = lab(SB3)
    method.model = sys.modules["mine"].make()
    assert returns(method) == of_one
    assert method.model.policy.log_std.item() == 0
    method.model.logger.close()
    assert Path("logs/log.txt").read_text().count("adapted") == 2


def test_a_global_that_pretraining_sets_reaches_adapt_or_stops_the_run(lab, of_one, route):
    method = lab("FOUND = 0\ndef prepare(self):\n global FOUND; FOUND = 1\ndef count(*_): return FOUND")
    if route == "no fork":
        with pytest.raises(RuntimeError, match="pretrain changed mine:FOUND"):
            returns(method)
    else:
        assert returns(method) == of_one


def test_what_no_pickle_holds_is_forked_or_named(lab, of_one, route):
    method = lab("def count(self, prior): return next(self.numbers)")
    method.numbers = (number for number in (1, 2))
    if route == "a fork":
        assert returns(method) == of_one
    else:
        with pytest.raises(RuntimeError, match="cannot pickle 'generator'"):
            returns(method)


def test_each_call_reads_an_open_file_from_where_it_was(lab, of_one):
    method = lab("def count(self, prior): return int(self.file.read(1))", **{"numbers.txt": "123"})
    with Path("numbers.txt").open("rb", buffering=0) as method.file:
        assert returns(method) == of_one


def test_shared_memory_is_not_shared(lab, of_one):
    torch = pytest.importorskip("torch")
    method = lab("def count(self, prior): return self.weights.add_(1).item()")
    method.weights = torch.zeros(1).share_memory_()
    assert returns(method) == of_one
    assert method.weights.item() == 0


def test_a_running_thread_is_named(lab):
    method, stop = lab("def count(*_): return 1"), threading.Event()
    method.thread = threading.Thread(target=stop.wait)
    method.thread.start()
    try:
        with pytest.raises(RuntimeError, match="no fork of this one, and cannot be"):
            returns(method)
    finally:
        stop.set()


def test_a_call_that_crashes_fails_alone_and_no_process_is_left(lab):
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(RuntimeError, match=r"2 jobs failed(.|\n)*its process died"):
        returns(lab("import os\ndef count(*_): os._exit(1)"))
    assert set(psutil.Process().children(recursive=True)) <= before


def test_workers_run_calls_side_by_side(lab):
    meeting = """
import os, pathlib, time
def count(*_):
    pathlib.Path(f"came {os.getpid()}").touch()
    while len(list(pathlib.Path().glob("came *"))) < 2 and time.time() < DEADLINE:
        time.sleep(0.01)
    assert time.time() < DEADLINE
    return 1
"""
    assert len(returns(lab(f"{meeting}DEADLINE = {time.time() + 120}"), workers=2)) == 2


AFTER_THREADS = """
import torch
from mtil_baselines import evaluate

def work():
    return (torch.ones(300, 300) @ torch.ones(300, 300)).exp().isinf().float().mean().item()

class Mine:
    def pretrain(self, sources, seed):
        torch.set_num_threads(2)
        return work()

    def adapt(self, prior, target, seed):
        torch.set_num_threads(2)
        return lambda observations: [[prior * work() / 2]] * len(observations)

torch.set_num_threads(2)
work()
print(evaluate(Mine(), "Pendulum", **%r).scores["return"].tolist())
"""


def test_a_caller_that_has_used_torchs_threads_does_not_hang_its_calls(of_one):
    pytest.importorskip("torch")
    variables = os.environ | {"OMP_NUM_THREADS": "2"}
    printed = subprocess.check_output(
        [sys.executable, "-c", AFTER_THREADS % SMALL], env=variables, timeout=120, text=True
    )
    assert printed.strip() == str(of_one)


def test_a_policy_that_is_made_again_says_if_it_is_another(lab):
    method = lab("import pathlib\ndef count(*_): return int(pathlib.Path('torque').read_text())", torque="1")
    result = evaluate(method, "Pendulum", **SMALL)
    assert result.policy(result.worst)(np.zeros((1, 3))) == [[0.5]]
    Path("torque").write_text("3")
    with pytest.warns(UserWarning, match="not the very policy that was scored"):
        result.policy(result.worst)
