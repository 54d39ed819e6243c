"""A lab's simulator and scripted expert as a task: counted in episodes, with named variants, and scored by success."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from mtil_baselines import Suite, SuiteTask, TrainedElsewhere, evaluate_suite
from mtil_baselines.benchmark.statistics import mean_with_interval
from mtil_baselines.runner.folders import read_folders
from mtil_envs import load_demonstrations, register_family

pytestmark = [pytest.mark.usefixtures("mtil", "forget_own_families"), pytest.mark.newest_only]
TASK = SuiteTask("walk", "Line", T=2, N=3, M=2, unit="episodes", sources=[0, 1], targets=[2, 3])


class Line(gym.Env):
    """Walk to the goal from 0 or, on odd seeds, from 1. The observation shows the place and the goal."""

    observation_space, action_space = gym.spaces.Box(-99, 99, (2,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, goal):
        self.goal = goal

    def reset(self, *, seed=None, options=None):
        self.place = seed % 2
        return np.float32([self.place, self.goal]), {}

    def step(self, action):
        self.place += round(float(action[0]))
        return np.float32([self.place, self.goal]), -7.0, False, False, {"success": self.place == self.goal}


def register(name="Line", first_goal=3):
    goals = [{"goal": first_goal + variant} for variant in range(6)]
    register_family(name, Line, goals, horizon=20, expert=lambda *_, goal: [1], ends_on_success=True)


class Walks:
    """Walks only from 0, and logs the goal and the number of episodes of all that it is given."""

    def pretrain(self, sources, seed):
        return sorted((int(source.observations[0, 1]), len(source.episodes())) for source in sources)

    def adapt(self, prior, target, seed):
        with Path("log").open("a") as log:
            print((seed, prior, int(target.observations[0, 1]), len(target.episodes())), file=log)
        return self

    def start_episodes(self, count):
        self.walks = None

    def __call__(self, observations):
        self.walks = observations[:, :1] == 0 if self.walks is None else self.walks
        return self.walks.astype(float)


def given():
    return [eval(line) for line in Path("log").read_text().splitlines()]


def test_sizes_are_whole_episodes_of_the_named_variants_and_the_score_is_the_success_rate():
    register()
    result = evaluate_suite(Walks(), tasks=TASK, seeds=1)
    assert given() == [(0, [(3, 3), (4, 3)], 5, 2), (0, [(3, 3), (4, 3)], 6, 2)]
    assert result.scores["normalized_return"].tolist() == [0.6, 0.6]  # three of five consecutive start seeds are even


def test_each_seed_takes_the_next_targets_and_the_rest_as_sources():
    register()
    evaluate_suite(Walks(), tasks=replace(TASK, sources=range(4), targets=[3, 0, 1, 2], targets_per_seed=2), seeds=2)
    assert [(seed, [goal for goal, _ in sources], target) for seed, sources, target, _ in given()] == [
        (0, [4, 5], 3),
        (0, [4, 5], 6),
        (1, [3, 6], 4),
        (1, [3, 6], 5),
    ]


@pytest.mark.slow
def test_one_number_may_be_a_source_of_one_id_and_a_target_of_another_also_in_an_export(mtil):
    register()
    register("Far", first_goal=10)
    Path("own_tasks.py").write_text(
        "from mtil_baselines import SuiteTask\n"
        "far = SuiteTask('far', 'Far', 1, 3, 2, 'Line', unit='episodes', sources=[0], targets=[0])"
    )
    evaluate_suite(Walks(), tasks="own_tasks:far", seeds=1)
    assert given() == [(0, [(3, 3)], 10, 2)]
    assert mtil("suite export data --tasks own_tasks:far --seeds 1 --workers 1") == 0
    assert len(load_demonstrations("data/far/seed-0/source-0.npz").episodes()) == 3
    back = evaluate_suite(TrainedElsewhere("data", lambda *_: Walks()), tasks="own_tasks:far", seeds=1, data="data")
    assert back.scores["return"].tolist() == [0.6]
    del sys.modules["own_tasks"]


@pytest.mark.slow
def test_a_labs_suite_has_its_own_counts_and_its_scores_stay_apart_from_another_suites(mtil):
    suite = Suite("lines", (TASK,), seeds=3, episodes=4, prepare=register)
    result = evaluate_suite(Walks(), suite=suite, folder="kept")
    assert (result.notes, len(result.scores), set(result.scores["episodes"])) == ([], 6, {4})
    assert result.table["headline"]["Walks"] == 0.5
    evaluate_suite(Walks(), tasks=TASK, seeds=1, folder="kept")
    assert pd.read_csv("kept/scores-suite.csv", dtype=str)["suite"].value_counts().to_dict() == {"lines": 6, "2": 2}
    assert {name: len(each) for name, each in read_folders([Path("kept")]).tables.items()} == {
        "suite-lines": 6,
        "suite-2": 2,
    }
    assert mtil("report kept") == 0
    assert "Suite lines" in Path("kept/report/index.html").read_text("utf-8")
    for name in ("1", "metaworld", "../up"):
        with pytest.raises(ValueError, match="name"):
            evaluate_suite(Walks(), suite=replace(suite, name=name))


def test_seeds_with_targets_of_their_own_have_students_interval():
    cells = pd.MultiIndex.from_tuples([(0, 0), (0, 1), (1, 2), (1, 3), (2, 4), (2, 5)])
    found = mean_with_interval(pd.Series([0, 2, 2, 2, 1, 5], cells))  # the seeds' means are 1, 2 and 3
    assert found.high == pytest.approx(2 + 4.303 / np.sqrt(3), abs=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"unit": "demos"}, "unit must be"),
        ({"targets": []}, "targets must be a list"),
        ({"sources": [0.5]}, "each of sources"),
        ({"targets": [1, 2]}, r"variants \[1\] are both sources and targets"),
        ({"validation_targets": [3]}, "both test targets and validation_targets"),
        ({"targets": None}, "Line has no variant 30"),
        ({"targets_per_seed": 3}, "targets_per_seed must be at most 2"),
        ({"targets": [1, 2], "targets_per_seed": 1}, "T must be at most 1"),
        ({"M": 10**6}, "M must be at most 100,000"),
    ],
)
def test_a_bad_task_is_refused_before_anything_runs(change, cause):
    register()
    with pytest.raises(ValueError, match=cause):
        evaluate_suite(Walks(), tasks=replace(TASK, **change))


@pytest.mark.slow
def test_it_needs_neither_ppo_nor_torch():
    script = f"""
import runpy, sys
sys.modules["torch"] = sys.modules["stable_baselines3"] = None
from mtil_baselines import baseline, evaluate_suite
lab = runpy.run_path({__file__!r})
lab["register"]()
print(evaluate_suite(baseline("mtbc-tuned"), tasks=lab["TASK"], seeds=1).scores["return"].tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("[1.0, 1.0]\n")
