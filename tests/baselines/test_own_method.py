"""The method that is passed is the method that is scored, wherever it runs."""

import copy
import functools
import importlib
import pickle
import random
import subprocess
import sys
import threading
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtil_baselines import BCMethod, MTBCMethod, Pooled, SelectSources, baseline, evaluate
from mtil_baselines.benchmark.method import configuration, needs_sources, shared_pretraining
from mtil_baselines.benchmark.protocol import MAIN, PRESETS, plan_grid
from mtil_baselines.benchmark.reference import shipped_cells
from mtil_baselines.benchmark.scores import TIMES
from mtil_baselines.methods.catalog import PAPER_BASELINES, STATE_BASELINES

SMALL = {"T": 2, "N": 200, "M": 50, "seeds": 1, "targets": 3, "episodes": 2, "baselines": []}
FLAGS = "--env Pendulum -T 2 -N 200 -M 50 --seeds 2 --targets 2 --episodes 2 --workers 1 --updates 5"
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]


def constant(torque):
    return lambda observations: np.full((len(observations), 1), float(torque))


class Constant:
    def __init__(self, torque):
        self.torque = torque

    def pretrain(self, sources, seed):
        return None

    def adapt(self, prior, target, seed):
        return constant(self.torque)


def returns(method, **more):
    return evaluate(method, "Pendulum", **SMALL | more).scores["return"].tolist()


@pytest.fixture
def lab(monkeypatch, tmp_path):
    """Writes a lab's modules, and imports the first."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(**sources):
        for name, source in sources.items():
            Path(f"{name}.py").write_text("import numpy as np\n" + source)
        importlib.invalidate_caches()
        return importlib.import_module(next(iter(sources)))

    yield write
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.slow
def test_a_subclass_of_any_baseline_has_its_pretrain_called_with_the_sources():
    class Mine:
        def pretrain(self, sources, seed):
            return len(sources)

        def adapt(self, prior, target, seed):
            return constant(prior / 2)

    classes = {type(method).__name__: type(method) for method in STATE_BASELINES.values()}
    methods = {name: type(name, (Mine, kind), {})() for name, kind in classes.items()}
    scores = evaluate(methods | {"expected": Constant(1)}, "Pendulum", **SMALL).scores
    by_method = scores.groupby("method")["return"].apply(list)
    assert by_method.to_dict() == dict.fromkeys([*methods, "expected"], by_method["expected"])


def test_a_capability_holds_until_pretrain_is_overridden_and_can_be_declared_again():
    class Adapts(MTBCMethod):
        def adapt(self, prior, target, seed): ...

    class Mixin:
        def pretrain(self, sources, seed): ...

    class Mixed(Mixin, Pooled): ...

    class Again(Mixin, BCMethod):
        needs_sources = False

    class Wrapper(Mixin):
        def __getattr__(self, name):
            return getattr(BCMethod(), name)

    patched = Adapts()
    patched.pretrain = print
    assert [shared_pretraining(each) is not None for each in (Adapts(), Mixed(), patched)] == [True, False, False]
    assert [needs_sources(each) for each in (BCMethod(), Again(), Wrapper())] == [False, False, True]


def test_any_method_may_declare_that_it_needs_no_sources():
    class Alone(Constant):
        needs_sources = False

        def pretrain(self, sources, seed):
            assert sources == []

    assert set(evaluate(Alone(0), "Pendulum", **SMALL).scores["T"]) == {0}


def test_a_method_without_sources_is_compared_with_the_baselines():
    named = ["bc", "mtbc", "pooled"]
    board = evaluate(BCMethod(50), "Pendulum", seeds=1, targets=2, baselines=named).leaderboard.set_index("method")
    assert set(board.index) == {"BCMethod", *named}
    assert board["lead of BCMethod"]["mtbc"] == pytest.approx(board["mean"]["BCMethod"] - board["mean"]["mtbc"])
    assert "BCMethod" in repr(evaluate(BCMethod(50), "Pendulum", **SMALL))


def closure():
    seen = []
    return lambda: seen.append(0) or len(seen)


def counter():
    count = 0

    def add():
        nonlocal count
        count += 1
        return count

    return add


def default_argument():
    return lambda seen=[]: seen.append(0) or len(seen)


def attribute():
    def add():
        add.count += 1
        return add.count

    add.count = 0
    return add


def bound_method():
    seen = []
    return functools.partial(lambda add, seen: add(0) or len(seen), seen.append, seen)


def beside_what_cannot_be_copied():
    seen, others = [], (threading.Event(), threading.Lock())
    return lambda: seen.append(others) or len(seen)


@pytest.mark.parametrize(
    "make", [closure, counter, default_argument, attribute, bound_method, beside_what_cannot_be_copied]
)
@pytest.mark.slow
def test_a_prior_that_is_a_function_does_not_leak_from_target_to_target(make):
    class Counts:
        def pretrain(self, sources, seed):
            return {"count": make()}

        def adapt(self, prior, target, seed):
            return constant(prior["count"]() / 2)

    assert returns(Counts()) == returns(Constant(0.5))


LEAKS = {
    "a global": "SEEN = []\ndef count(self): SEEN.append(0); return len(SEEN)",
    "a rebound global": "N = 0\ndef count(self):\n global N; N += 1; return N",
    "the class": "def count(self): self.seen.append(0); return len(self.seen)",
    "another module": "import other\ndef count(self): other.N += 1; return other.read()",
    "a late import": "import other\ndef count(self): import other as late; late.N += 1; return other.read()",
    "a first import": "def count(self): import other; other.N += 1; return other.N",
    "a computed import": "import sys, other\ndef count(self): sys.modules['other'].N += 1; return other.N",
    "globals()": "SEEN = []\ndef count(self): globals()['SEEN'].append(0); return len(globals()['SEEN'])",
    "a name in a string": "import pydoc\nSEEN = []\nfind = lambda: pydoc.locate(__name__ + '.SEEN')\n"
    "def count(self): find().append(0); return len(find())",
    "a cache": "import functools\n@functools.cache\ndef f(): return []\ndef count(_): f().append(0); return len(f())",
}
LEAKY = """
class Leaky:
    seen, count = [], count

    def pretrain(self, sources, seed):
        return None

    def adapt(self, prior, target, seed):
        torque = self.count() / 2
        return lambda observations: np.full((len(observations), 1), torque)
"""


@pytest.mark.parametrize("workers", [None, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_nothing_carries_over_from_one_target_to_the_next(lab, workers):
    modules = {f"leaky{number}": source + LEAKY for number, source in enumerate(LEAKS.values())}
    expected = returns(Constant(0.5))
    lab(**modules, other="N = 0\ndef read(): return N")
    methods = {kind: importlib.import_module(name).Leaky() for kind, name in zip(LEAKS, modules, strict=True)}
    scores = evaluate(methods, "Pendulum", workers=workers, **SMALL).scores
    assert scores.groupby("method")["return"].apply(list).to_dict() == dict.fromkeys(LEAKS, expected)
    assert methods["the class"].seen == []


def test_a_module_that_is_first_imported_by_a_call_is_new_to_the_next(lab):
    assert returns(lab(leaky=LEAKS["a first import"] + LEAKY, other="N = 0").Leaky()) == returns(Constant(0.5))


def test_a_package_may_import_its_own_modules_as_it_runs(lab):
    Path("pack").mkdir()
    Path("pack/__init__.py").write_text("from .method import Leaky, UNUSED")
    Path("pack/other.py").write_text("N = 0")
    counting = "def count(self): from . import other; other.N += 1; return other.N"
    Path("pack/method.py").write_text(f"import numpy as np\nUNUSED = 0\n{counting}{LEAKY}")
    assert returns(lab(user="from pack import Leaky").Leaky()) == returns(Constant(0.5))
    del sys.modules["pack"], sys.modules["pack.method"]


class Learns(Constant):
    def pretrain(self, sources, seed):
        Learns.torque_found = 0.5

    def adapt(self, prior, target, seed):
        return constant(pickle.loads(pickle.dumps(self)).torque_found)


def test_what_pretraining_keeps_on_its_class_reaches_adapt_which_may_pickle_itself():
    assert returns(Learns(0)) == returns(Constant(0.5))
    assert not hasattr(Learns, "torque_found")


def test_a_traceback_leads_to_the_labs_file():
    with pytest.raises(RuntimeError) as caught:
        returns(Constant("no number"))
    assert "return lambda observations: np.full" in "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
def test_a_method_may_log_to_an_open_file():
    class Logs(Constant):
        def adapt(self, prior, target, seed):
            print("adapted", file=self.file)
            return super().adapt(prior, target, seed)

    method = Logs(0)
    with Path("log").open("w") as method.file:
        returns(method)
        returns(method, workers=1)
    assert Path("log").read_text() == "adapted\n" * 6


def test_the_callers_generators_go_on_as_if_nothing_had_run():
    torch = pytest.importorskip("torch")

    def draws(between):
        random.seed(5), np.random.seed(5), torch.manual_seed(5)  # noqa: NPY002
        between()
        return random.random(), np.random.random(), torch.rand(1).item()  # noqa: NPY002

    assert draws(lambda: returns(Constant(0))) == draws(lambda: None)


def test_a_prior_of_tensors_is_each_targets_own():
    torch = pytest.importorskip("torch")

    class Adds:
        def pretrain(self, sources, seed):
            return torch.zeros(1, device="cuda" if torch.cuda.is_available() else "cpu")

        def adapt(self, prior, target, seed):
            return constant(prior.add_(0.5).item())

    assert returns(Adds()) == returns(Constant(0.5))


SET_LATER = """
import helper
SCALE = 1
LOG = open("log", "a")

class Mine:
    gain = 1

    def pretrain(self, sources, seed):
        import late
        print("pretrained", file=LOG, flush=True)
        return self.gain * SCALE * helper.Settings.factor * late.FACTOR

    def adapt(self, prior, target, seed):
        import late
        return lambda observations: np.full((len(observations), 1), prior * self.gain * late.FACTOR / 64)
"""


@pytest.mark.slow
def test_what_is_set_after_import_reaches_the_workers(lab):
    module = lab(mine=SET_LATER, helper="class Settings:\n    factor = 1", late="FACTOR = 1")
    with module.LOG:
        module.Mine.gain = module.SCALE = module.helper.Settings.factor = importlib.import_module("late").FACTOR = 2
        assert returns(module.Mine(), workers=1) == returns(module.Mine()) == returns(Constant(1))
    assert Path("log").read_text() == "pretrained\n" * 2


TORCH_INSIDE = """
import numpy as np
from mtil_baselines import evaluate

class Mine:
    def pretrain(self, sources, seed):
        import torch
        loader = torch.utils.data.DataLoader(torch.rand(4), batch_size=2, shuffle=True, num_workers=2)
        return float(next(iter(loader))[0]) / torch.get_num_threads()

    def adapt(self, prior, target, seed):
        return lambda observations: np.full((len(observations), 1), prior)

for workers in (1, None, None):  # torch is new to the worker, then to this process, then known
    print(evaluate(Mine(), "Pendulum", workers=workers, **%r).scores["return"].tolist())
"""


@pytest.mark.slow
def test_a_torch_that_is_imported_inside_is_seeded_and_may_start_processes():
    pytest.importorskip("torch")
    run = subprocess.run([sys.executable, "-c", TORCH_INSIDE % SMALL], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    first, second, third = run.stdout.splitlines()
    assert first == second == third


RANDOM_WEIGHTS = """
class Mine:
    def __init__(self):
        self.weights = np.random.normal(size=(3, 1))

    def pretrain(self, sources, seed):
        return None

    def adapt(self, prior, target, seed):
        return lambda observations: observations @ self.weights
"""


@pytest.mark.slow
def test_shards_of_a_method_that_draws_its_weights_merge_into_the_whole(mtil, lab):
    lab(mine=RANDOM_WEIGHTS)
    for out, shard in (("whole", "0/1"), ("a", "0/2"), ("b", "1/2")):
        assert mtil(f"run {FLAGS} --method mine:Mine bc --shard {shard} --out {out}") == 0
    assert mtil("report a b") == 0
    merged, whole = (pd.read_csv(f"{out}/scores.csv").drop(columns=TIMES) for out in ("report", "whole"))
    pd.testing.assert_frame_equal(merged, whole, check_exact=True)


def test_a_policy_learns_that_episodes_start_and_a_row_stays_one_episode():
    class Remembers:
        def pretrain(self, sources, seed):
            return None

        def adapt(self, prior, target, seed):
            return self

        def start_episodes(self, count):
            self.last = np.full((count, 3), np.nan)

        def __call__(self, observations):
            assert not (np.abs(observations - self.last)[:, :2] > 0.4).any()  # 8 rad/s for 0.05 s
            self.last = observations
            return constant(0)(observations)

    assert returns(Remembers(), episodes=9) == returns(Constant(0), episodes=9)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pooled-tuned", "mtbc"])
def test_a_labs_method_may_have_the_name_of_a_baseline(name):
    result = evaluate(Constant(0), "Pendulum", name=name, seeds=1, targets=2)
    assert result.scores["normalized_return"].max() < 0.3
    assert {f"{name} (mtil)", "pooled"} <= set(result.baselines["method"])
    assert f"{name} against the others" in result.report("report").read_text("utf-8")


def test_shipped_scores_stand_in_for_the_very_same_baseline_alone():
    class Lookalike(MTBCMethod):
        def __repr__(self):
            return repr(MTBCMethod())

    grid, mtbc = plan_grid("Pendulum", PRESETS["quick"]), baseline("mtbc")
    assert len(shipped_cells(grid, MAIN, "mtbc", mtbc)) == 60
    for other in (Lookalike(), replace(mtbc, learner=replace(mtbc.learner, batch_size=127)), replace(mtbc, updates=1)):
        assert not shipped_cells(grid, MAIN, "mtbc", other)


def test_only_our_own_code_is_known_by_its_settings():
    assert configuration(SelectSources()) == configuration(copy.deepcopy(SelectSources())) is not None
    assert configuration(SelectSources(count=np.int64(3))) == configuration(SelectSources(count=3))
    assert configuration(SelectSources(lambda *_: [0])) is configuration(SelectSources(method=Constant(0))) is None


@pytest.mark.slow
def test_the_printed_leaderboard_has_the_best_forms_and_the_tables_have_all():
    result = evaluate(Constant(0), "Pendulum", targets=2)
    printed = {line.split()[4] for line in repr(result).splitlines()[1:-2]}
    assert {"bc", "mtbc", "bc-tuned", "mtbc-tuned", "pooled-tuned", "nearest"} <= printed
    assert "pooled" not in printed
    assert set(result.leaderboard["method"]) == {"Constant", *PAPER_BASELINES}
