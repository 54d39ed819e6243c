"""What a release's docs showed stays. Later ones may add to it."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest

import mtil_envs
from mtil_baselines import reference_scores
from mtil_envs import registry
from mtil_envs.ids import GYMNASIUM_1

RELEASED = Path(__file__).parent / "released"
SURFACES = {path.stem: json.loads(path.read_text()) for path in sorted(RELEASED.glob("surface-*.json"))}
TODAY = runpy.run_path(RELEASED / "surface.py")
NINE = ["FrozenLake", "Pendulum", "PendulumDiscrete", "CartpoleSwingup", "CheetahRun", "CheetahRunDiscrete"]
NINE += ["CheetahRunWide", "WalkerWalk", "WalkerWalkDiscrete"]
# What differs from a release. The user docs never showed it, or the changelog has its upgrade step.
REMOVED = ("mtil_baselines.SuiteResult", "mtil_baselines.SUITE_TASKS", "mtil_envs.Policy.outputs")
REMOVED += tuple(f"mtil_envs.Expert.{name}" for name in ("network", "outputs", "save"))
MADE_BY_US_ALONE = ("mtil_envs.Expert", "mtil_envs.Expert.__call__", "mtil_baselines.Evaluation")
# These now leave the choice to the method or the suite. On data in its own units, the first default of `fit` was wrong.
NEW_DEFAULTS = {"fit": ["method", "updates"], "evaluate_suite": ["tasks", "seeds"], "suite": ["tasks", "seeds"]}
NEW_DEFAULTS |= {"transfer": ["updates"], "verify": ["targets"], "verify_entry": ["targets"]}
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


def breaks(released, today):
    """How a call that fitted the released parameters may fail, or mean something else."""
    positional = [[name for name, kind, _ in each if kind == "POSITIONAL_OR_KEYWORD"] for each in (released, today)]
    now = {name: (kind, default) for name, kind, default in today}
    faults = ["order"] * (positional[1][: len(positional[0])] != positional[0])
    for name, _, default in released:
        if name not in now or default not in (None, now.pop(name)[1]):
            faults.append(name)
    return faults + [name for name, (kind, default) in now.items() if default is None and kind not in VARIADIC]


@pytest.mark.parametrize(
    ("later", "faults"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, []),
        (lambda a=0, b=1: 0, []),
        (lambda a, b=2: 0, ["b"]),
        (lambda a, c=0, b=1: 0, ["order"]),
        (lambda a, b=1, *, c: 0, ["c"]),
        (lambda a: 0, ["order", "b"]),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(later, faults):
    assert breaks(TODAY["parameters"](lambda a, b=1: 0), TODAY["parameters"](later)) == faults


@pytest.mark.parametrize("release", SURFACES)
def test_names_and_signatures_stay(release):
    pytest.importorskip("imitation")
    released, today = SURFACES[release]["names"], TODAY["names"]()
    for name, parameters in released.items():
        if not name.startswith(REMOVED):
            assert name in today
            if parameters is not None and name not in MADE_BY_US_ALONE:
                assert set(breaks(parameters, today[name])) <= set(NEW_DEFAULTS.get(name.rpartition(".")[2], ())), name


@pytest.mark.parametrize(
    ("release", "command"), [(release, command) for release in SURFACES for command in SURFACES[release]["commands"]]
)
def test_commands_and_flags_stay(release, command):
    released, today = SURFACES[release]["commands"][command], TODAY["commands"]()[command]
    for flag, was in released.items():
        now = today.pop(flag)
        assert not now["choices"] or set(was["choices"]) <= set(now["choices"]), flag
        if flag.lstrip("-") in (*NEW_DEFAULTS.get(command, ()), "shard"):
            now["default"] = was["default"]  # a shard's is only written differently
        if (command, flag) == ("video", "id"):  # a score may now be named in its place
            now |= {"nargs": was["nargs"], "required": was["required"]}
        assert now | {"choices": was["choices"]} == was, flag
    assert not any(added["required"] for added in today.values())


@pytest.mark.parametrize("name", NINE)
def test_ids_keep_their_entry_points(name):
    spec = gym.spec(f"mtil/{name}-v0")
    assert spec.entry_point == "mtil_envs.registry:make_env"
    assert spec.vector_entry_point == ("mtil_envs.vector:make_vec" if GYMNASIUM_1 else None)


def test_later_ids_change_neither_the_nine_nor_a_short_name(monkeypatch):
    later = replace(registry.lookup("CheetahRun"), version=1)
    monkeypatch.setattr(registry, "DEFINITIONS", (later, *registry.DEFINITIONS))
    assert registry.lookup("CheetahRun").id == "mtil/CheetahRun-v0"
    assert registry.lookup("CheetahRun-v1") is later
    assert list(mtil_envs.ENV_IDS) == [f"mtil/{name}-v0" for name in NINE]


@pytest.mark.slow
def test_columns_stay_in_their_order(mtil):
    released = list(pd.read_csv(RELEASED / "format-1" / "results" / "scores.csv"))
    budgets = "--pretrain-updates 5 --updates 5 --episodes 1"
    assert mtil(f"run --env FrozenLake -T 2 -N 200 --seeds 1 --targets 1 --workers 1 {budgets}") == 0
    assert [name for name in pd.read_csv("results/scores.csv") if name in released] == released
    assert [name for name in reference_scores("FrozenLake") if name in released] == released[:-1]
