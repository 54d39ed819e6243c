"""A sweep pretrains once, and gives the scores that it would give if it shared nothing."""

import enum
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import mtil_envs
from mtil_baselines import Cache, MTBCMethod, evaluate

SMALL = {"T": 1, "N": 50, "M": 10, "seeds": 1, "targets": 2, "episodes": 1, "baselines": [], "quiet": True}
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]


def returns(methods, env="Pendulum", **more):
    scores = evaluate(methods, env, **SMALL | more).scores
    return scores.groupby("method")["return"].apply(list).to_dict()


def pretrainings():
    """How many there have been."""
    return len(Path("log").read_text())


def constant(torque):
    return lambda observations: np.full((len(observations), 1), torque)


class Side(enum.Enum):
    LEFT, RIGHT = -1, 1


@dataclass
class Prior:
    torques: list
    side: Side
    scaled: object


def train(width, sources, seed):
    with Path("log").open("a") as file:
        file.write(".")
    return Prior([width * np.random.random() * sources[0].actions.std()], Side.LEFT, lambda x: x / 2)  # noqa: NPY002


@dataclass(frozen=True)
class Unshared:
    width: float = 1.0
    gain: float = 1.0

    def pretrain(self, sources, seed):
        return train(self.width, sources, seed)

    def adapt(self, prior, target, seed):
        sign = -1 if isinstance(prior, Prior) and prior.side == Side.LEFT else 1
        return constant(sign * self.gain * prior.scaled(prior.torques.pop()))  # each target must get its own list


class ByNames(Unshared):
    adapt_settings = ("gain",)


class ByFunction(Unshared):
    @property
    def shared_pretraining(self):
        return partial(train, self.width)


def sweep(kind, gains=(0.5, 1.0, 1.5)):
    return {f"{width} {gain}": kind(width, gain) for width in (1.0, 2.0) for gain in gains}


@pytest.mark.parametrize(
    ("kind", "workers"), [(ByNames, None), (ByFunction, None), pytest.param(ByNames, 1, marks=pytest.mark.slow)]
)
def test_settings_of_adapt_share_a_prior_of_any_kind_and_score_as_if_they_did_not(kind, workers):
    shared = returns(sweep(kind), workers=workers, folder="kept")
    assert pretrainings() == 2
    assert shared == returns(sweep(Unshared))
    assert (pretrainings(), len({tuple(each) for each in shared.values()})) == (2 + 6, 5)  # 1 x 1 is 2 x 0.5
    assert {path.parent.name for path in Path("kept/units").glob("*/*")} == {"data", "reads", "scores"}


def test_methods_of_different_classes_share_one_function():
    class Other(Unshared):
        shared_pretraining = partial(train, 1.0)

    assert len(set(map(tuple, returns({"one": ByFunction(), "other": Other()}).values()))) == 1
    assert pretrainings() == 1


def test_a_class_without_an_importable_name_is_one_class_to_the_prior_and_to_adapt():
    class Local: ...

    class Mine:
        adapt_settings = ()

        def pretrain(self, sources, seed):
            return Local()

        def adapt(self, prior, target, seed):
            assert isinstance(prior, Local)
            return constant(0.0)

    assert len(returns(Mine())["Mine"]) == 2


SEEN = []


@pytest.mark.parametrize(
    ("pretrain", "cause"),
    [
        (lambda self: self.gain, "pretrain reads 'gain'"),
        (lambda self: getattr(self, "gain", 1), "pretrain reads 'gain'"),
        (lambda self: setattr(self, "mean", 1), "must return all that it learns"),
        (lambda self: self.weights.fill(1), "must return all that it learns"),
        (lambda self: SEEN.append(1), "must return all that it learns"),
    ],
)
def test_a_sharing_that_would_change_a_score_is_an_error(pretrain, cause):
    class Mine:
        adapt_settings, gain = ("gain",), 1

        def __init__(self):
            self.gain, self.weights = 2, np.zeros(3)

        def pretrain(self, sources, seed):
            pretrain(self)

        def adapt(self, prior, target, seed): ...

    with pytest.raises(RuntimeError, match=cause):
        returns(Mine())


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ({"adapt_settings": "gain"}, "a list of names"),
        ({"adapt_settings": ["gian"]}, "'gian', which is no attribute"),
        ({"shared_pretraining": True}, "must be a function"),
    ],
)
def test_a_bad_declaration_is_named(declaration, cause):
    with pytest.raises(ValueError, match=cause):
        returns(type("Mine", (Unshared,), declaration)())


IMPORTS_LATE = """
import copy
import numpy as np

class Settings: ...

class Mine:
    adapt_settings = ()

    def pretrain(self, sources, seed):
        import imported_late
        return imported_late.Found(), copy.deepcopy(Settings())

    def adapt(self, prior, target, seed):
        import imported_late
        assert isinstance(prior[0], imported_late.Found)
        return lambda observations: np.zeros((len(observations), 1))
"""


def test_to_import_or_copy_something_is_no_change_of_a_global(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("imports_late.py").write_text(IMPORTS_LATE)
    Path("imported_late.py").write_text("class Found: ...")
    assert len(returns(importlib.import_module("imports_late").Mine())["Mine"]) == 2
    del sys.modules["imports_late"]


def test_a_cache_serves_later_calls_until_the_pretraining_or_its_data_is_another(monkeypatch, capsys):
    cache = Cache()
    first = returns(ByNames(gain=0.5), cache=cache)
    assert capsys.readouterr() == ("", "")
    second = returns(ByNames(gain=1.5), cache=cache, quiet=False)
    assert "2 scores planned; 2 jobs to run, 0 of them to pretrain" in capsys.readouterr().err
    assert pretrainings() == 1
    assert first != second == returns(ByNames(gain=1.5))
    Path("log").unlink()
    returns(ByNames(width=2.0), cache=cache)
    returns(ByNames(), cache=cache, N=60)
    monkeypatch.setitem(globals(), "constant", lambda torque: lambda observations: np.zeros((len(observations), 1)))
    assert returns(ByNames(gain=0.5), cache=cache) != first
    assert pretrainings() == 3
    with pytest.raises(ValueError, match="cache must be"):
        returns(ByNames(), cache="folder")


@pytest.mark.slow
def test_a_cache_serves_a_baselines_network_too(capsys):
    cache, method = Cache(), MTBCMethod(5, 5)
    returns(method, cache=cache)
    cached = returns(replace(method, updates=9), cache=cache, quiet=False)
    assert "0 of them to pretrain" in capsys.readouterr().err
    assert cached == returns(replace(method, updates=9))


@pytest.mark.usefixtures("forget_own_families")
@pytest.mark.slow
def test_a_cache_serves_a_family_of_ones_own():
    def make(mass):
        return gym.make("Pendulum-v1", g=10 * mass).unwrapped

    mtil_envs.register_family("Own", make, {"mass": (0.5, 1)}, horizon=10, expert=lambda o, mass: -o[2:])
    cache = Cache()
    for gain in (1.0, 2.0):
        returns(ByNames(gain=gain), "Own", cache=cache)
    assert pretrainings() == 1


def test_a_method_resumes_after_another_has_used_its_pretraining(capsys):
    for gain in (0.5, 1.5):
        returns({f"gain {gain}": ByNames(gain=gain)}, folder="kept")
    returns({"gain 0.5": ByNames(gain=0.5)}, folder="kept", resume=True, quiet=False)
    assert "2 stored scores of gain 0.5 are reused" in capsys.readouterr().err


@pytest.mark.slow
def test_calls_from_several_threads_give_the_scores_of_one():
    methods, cache = [ByNames(gain=gain) for gain in (0.5, 1.0, 1.5)], Cache()
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(partial(returns, cache=cache), methods))
    assert pretrainings() == 1
    assert together == list(map(returns, methods))
