"""The smallest case of each script and benchmark runs to its end. A new one needs a row here."""

import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from mtil_baselines.benchmark import reference
from mtil_baselines.methods import catalog

ROOT = Path(__file__).parents[1]
SMALL = "--seeds 1 --targets 2"
TINY_RUN = "--env Pendulum -T 1 -N 200 -M 100 --seeds 1 --targets 1 --pretrain-updates 3 --updates 3 --workers 1"
# The flags, a part of what it prints or the name of a file that it writes, and the modules that it needs.
CASES = {
    "scripts/run_mtbc.py": (f"{TINY_RUN} --method bc", "results/scores.csv", ""),
    "scripts/benchmark.py": ("--repeats 1 -T 1 --score -9", "the tuned learner", "imitation"),
    "scripts/figures/draw_families.py": ("--frames 1", "docs/images/families.webp", ""),
    "scripts/figures/draw_results.py": ("", "docs/images/methods.png", ""),
    "scripts/figures/draw_suite.py": ("", "docs/images/suite/unsteady.png", ""),
    "scripts/release/check_tabletop_gates.py": ("--variants 1 --episodes 2", "TabletopPairs", ""),
    "scripts/release/check_suite_gates.py": ("--tasks lake --seeds 1", "no trick has more", ""),
    "scripts/release/score_tuned.py": (f"--env Pendulum --method bc-tuned {SMALL} --workers 1", "bc-tuned", ""),
    "scripts/studies/ablate.py": (f"hierarchical --idea=sharpening {SMALL}", "change", ""),
    "scripts/studies/compare_guides.py": ("--on tabletop --tasks 1 --methods mtbc-tuned nearest-tuned", "median", ""),
    "scripts/studies/compare_objectives.py": ("--seeds 1 --steps 2048 --workers 1", "docs/images/objectives.png", ""),
    "scripts/studies/compare_suites.py": ("", "Spearman", ""),
    "scripts/studies/count_saved.py": (f"--tasks lake {SMALL}", "times M", ""),
    "scripts/studies/cross_play.py": ("", "docs/images/transfer_pendulum.png", ""),
    "scripts/studies/score_selection.py": (f"--env Pendulum --method mtbc-tuned {SMALL}", "4 chosen", ""),
    "scripts/studies/simulate_intervals.py": ("--tables 2", "correlation between blocks", ""),
    "scripts/studies/simulate_verify.py": ("--entries 2", "honest_refused", ""),
    "scripts/studies/study_goals.py": (SMALL, "16 random", ""),
    "scripts/studies/study_pixels.py": ("-T 1 --seeds 1 --targets 1", "pixel-finetune", ""),
    "scripts/studies/suite_curves.py": (f"M --tasks lake {SMALL}", "curves/suite_M.png", ""),
    "scripts/studies/tune_baselines.py": ("--suite retrieval --tasks lake", "retrieval, focus", ""),
    "benchmarks/metaworld_suite.py": ("-T 1 --targets 1", "made 0 data sets", "metaworld"),
    "benchmarks/cameras.py": ("--steps 12 --repeats 1", "99th percentile", ""),
    "benchmarks/reading.py": ("--steps 2000 --layouts table.csv", "table.csv", ""),
    "benchmarks/runner.py": (f"{TINY_RUN} --method bc --only-size", "ten times N", ""),
    "benchmarks/suite.py": ("--tasks goals --seeds 1 --targets 1 -T 8", "made 0 data sets", ""),
}


@pytest.fixture
def run_script(tmp_path, monkeypatch, forget_own_families):
    """Runs a copy of the script, so that what it writes beside itself stays out of the checkout."""
    for folder in ("scripts", "benchmarks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "docs" / "images").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(script, flags):
        monkeypatch.setattr(sys, "argv", [script, *flags.split()])
        try:
            runpy.run_path(str(tmp_path / script), run_name="__main__")
        except SystemExit as stop:
            return stop.code or 0
        return 0

    return run


def shortened(method):
    budgets = {key: 32 for key in ("pretrain_updates", "updates", "finetune_updates") if hasattr(method, key)}
    inner = {"method": shortened(method.method)} if hasattr(method, "method") else {}
    return replace(method, **budgets, **inner)


def test_every_script_has_a_case():
    scripts = {
        path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("scripts/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    }
    tested_below = (
        "release/ship_reference",
        "release/check_shipped_scores",
        "studies/score_pusht",
        "studies/drive_recordings",
    )
    # These need a simulator that the tests do not install, and the last one LeRobot too.
    not_run = (
        f"studies/cameras/{name}"
        for name in ("outside_arm", "score_outside_arm", "score_act", "transfer_to_outside_arm")
    )
    assert scripts == {*CASES, *(f"scripts/{name}.py" for name in (*tested_below, *not_run))}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")  # imitation's own logging
@pytest.mark.parametrize(
    "script",
    [
        pytest.param(script, marks=pytest.mark.pinned_only if needs == "imitation" else pytest.mark.newest_only)
        for script, (_, _, needs) in CASES.items()
    ],
)
def test_the_smallest_case_runs(script, run_script, monkeypatch, capfd):
    flags, result, needs = CASES[script]
    for module in needs.split():
        pytest.importorskip(module)
    for name, method in catalog.BASELINES.items():
        monkeypatch.setitem(catalog.BASELINES, name, shortened(method))
    status, printed = run_script(script, flags), capfd.readouterr().out
    # A case this small may miss a gate or a speed target. These then say so, and exit with 1.
    has_missed = script.startswith(("benchmarks/", "scripts/release/check_")) and "MISSED" in printed
    assert status == has_missed
    assert result in printed or Path(result).is_file()


@pytest.mark.slow
@pytest.mark.newest_only
def test_shipping_a_score_replaces_its_cell_and_keeps_the_others(run_script, mtil, tmp_path, monkeypatch):
    copy = shutil.copytree(reference.FOLDER, tmp_path / "reference")
    for name in ("METHODS", "MACHINES"):
        monkeypatch.setattr(reference, name, copy / getattr(reference, name).name)
    monkeypatch.setattr(reference, "FOLDER", copy)
    path = reference.reference_path("Pendulum", "main")
    shipped = pd.read_csv(path)
    cell = shipped.eval("method == 'bc-tuned' and M == 100 and seed == 0 and target == 30")
    shipped.assign(normalized_return=shipped["normalized_return"].mask(cell, 99)).to_csv(path, index=False)

    assert mtil("run --env Pendulum --preset standard --method bc-tuned -M 100 --seeds 1 --targets 1 --workers 1") == 0
    assert run_script("scripts/release/ship_reference.py", "results") == 0
    scores = pd.read_csv(path)["normalized_return"]
    assert cell.sum() == 1
    assert scores[cell].item() < 2
    pd.testing.assert_series_equal(scores[~cell], shipped["normalized_return"][~cell])


@pytest.mark.slow
@pytest.mark.newest_only
def test_shipped_scores_are_reproduced_until_the_baseline_is_broken(run_script, monkeypatch, capfd):
    script, flags = "scripts/release/check_shipped_scores.py", "--suite 2 --tasks skills --method bc-tuned --targets 2"
    assert run_script(script, flags) == 0
    assert "met    suite 2, bc-tuned" in capfd.readouterr().out
    monkeypatch.setitem(catalog.BASELINES, "bc-tuned", replace(catalog.BASELINES["bc-tuned"], updates=1))
    assert run_script(script, flags) == 1


@pytest.mark.slow
@pytest.mark.newest_only
def test_a_policy_is_driven_along_its_recordings(run_script, capfd):
    Path("arm").mkdir()
    for episode in range(6):
        way = np.linspace([0, 50], [60, -20], 80 + episode) + episode
        steps = pd.DataFrame(np.hstack([way[:-2], way[2:]]), columns=["obs_0", "obs_1", "action_0", "action_1"])
        steps.to_csv(f"arm/episode_{episode}.csv", index=False)
    assert run_script("scripts/studies/drive_recordings.py", "arm --method mtbc-tuned") == 0
    assert "mtbc-tuned: progress 1.00" in capfd.readouterr().out


class Ramp(gym.Env):
    """Stands in for Push-T, which the tests do not install. Its coverage peaks at 0.76 in the third of five steps."""

    observation_space, action_space = gym.spaces.Box(0, 512, (5,)), gym.spaces.Box(0, 512, (2,))

    def __init__(self, obs_type):
        assert obs_type == "state"

    def reset(self, *, seed=None, options=None):
        self.coverages = [0.1, 0.2, 0.76, 0.5, 0.3]
        return np.ones(5), {}

    def step(self, action):
        assert self.action_space.contains(action)
        coverage = self.coverages.pop(0)
        return np.ones(5), 0.0, False, not self.coverages, {"coverage": coverage}


@pytest.mark.slow
@pytest.mark.newest_only
def test_push_t_is_scored_by_the_best_coverage_of_each_episode(run_script, monkeypatch, capfd):
    zarr = pytest.importorskip("zarr")
    data, steps = zarr.open_group("pusht.zarr", mode="w"), np.random.default_rng(0).uniform(0, 512, (40, 5))
    data["data/state"], data["data/action"], data["meta/episode_ends"] = steps, steps[:, :2] + 1, np.array([20, 40])
    monkeypatch.setitem(sys.modules, "gym_pusht", ModuleType("gym_pusht"))
    monkeypatch.setitem(gym.registry, "gym_pusht/PushT-v0", gym.envs.registration.EnvSpec("gym_pusht/PushT-v0", Ramp))
    monkeypatch.setitem(catalog.BASELINES, "flow", replace(catalog.BASELINES["flow"], updates=30))
    assert run_script("scripts/studies/score_pusht.py", "pusht.zarr --updates 30 --episodes 2") == 0
    printed = capfd.readouterr().out
    assert "mean best coverage 0.760 over 2 episodes" in printed
    assert "mean best reward 0.800" in printed
