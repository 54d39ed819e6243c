"""Files that a release wrote open whole. They are never written again: a new format version adds a folder.

They come from `mtil demos`, `mtil fit` and `mtil transfer` on the pendulum, `mtil run`, `mtil suite` and `mtil entry`
on the lake, and `mtil suite export` on the tabletop. The shipped experts stand for a folder of experts.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtil_baselines import SuiteTask, baseline, evaluate_suite, load_prior, verify_entry
from mtil_baselines.runner.folders import read_folders
from mtil_envs import load_demonstrations, load_policy
from mtil_envs.ids import GYMNASIUM_1

FORMAT_1 = Path(__file__).parents[1] / "released" / "format-1"


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("demonstrations", load_demonstrations),
        ("pixel-demonstrations", load_demonstrations),
        ("policy", load_policy),
        ("prior", load_prior),
    ],
)
def test_no_array_is_lost(name, load, tmp_path):
    load(FORMAT_1 / f"{name}.npz").save(tmp_path / "again.npz")
    with np.load(FORMAT_1 / f"{name}.npz") as released, np.load(tmp_path / "again.npz") as again:
        for array in set(released) - {"format", "format_version"}:
            np.testing.assert_array_equal(again[array], released[array], err_msg=array)


@pytest.mark.parametrize("name", ["chunk", "attention", "retrieval"])
def test_each_kind_of_policy_of_version_1_takes_the_actions_that_it_took(name, tmp_path):
    """actions.npz has those of that release, at the first twelve steps of the demonstrations."""
    observations = load_demonstrations(FORMAT_1 / "demonstrations.npz").observations[:12]
    load_policy(FORMAT_1 / f"{name}-policy.npz").save(tmp_path / "again.npz")
    for path in (FORMAT_1 / f"{name}-policy.npz", tmp_path / "again.npz"):
        policy = load_policy(path)
        with np.load(FORMAT_1 / "actions.npz") as released:
            np.testing.assert_allclose([policy(each) for each in observations], released[name], atol=1e-5)
        assert (policy.limits, policy.rate) == (None, None)


ON_A_ROBOT = """
import sys, mtil_envs
for path in sys.argv[1:]:
    mtil_envs.load_policy(path)([1, 0, 0])
print(sorted({"mujoco", "dm_control", "torch", "numba"} & set(sys.modules)))
"""


@pytest.mark.skipif(not GYMNASIUM_1, reason="Gymnasium 0.29 loads shimmy's plug-in, which imports MuJoCo")
def test_every_kind_of_policy_runs_without_mujoco_and_torch():
    paths = sorted(FORMAT_1.glob("*policy.npz"))
    assert len(paths) == 4
    assert subprocess.check_output([sys.executable, "-c", ON_A_ROBOT, *paths], text=True) == "[]\n"


def test_a_prior_in_torch_of_version_2_gives_a_policy_with_limits():
    data = load_demonstrations(FORMAT_1 / "demonstrations.npz")
    policy = load_prior(FORMAT_1.with_name("format-2") / "parts-first-prior.npz").transfer(data, updates=100)
    taken = np.array([policy(each) for each in data.observations])
    assert np.mean((taken - data.actions) ** 2) < 0.5 * data.actions.var()
    assert policy.limits.step == pytest.approx(
        max(abs(np.diff(data.actions[rows].T)).max() for rows in data.episodes())
    )


def test_a_prior_of_version_2_opens_with_a_setting_that_had_no_effect(tmp_path):
    arrays = dict(np.load(FORMAT_1.with_name("format-2") / "parts-first-prior.npz"))
    settings = json.loads(str(arrays["settings"])) | {"learner.head_l2": 0.5, "learner.batch_size": 64}
    np.savez(tmp_path / "prior.npz", **arrays | {"settings": json.dumps(settings)})
    assert load_prior(tmp_path / "prior.npz").settings["learner.batch_size"] == 64


def test_the_policy_and_the_prior_still_imitate_the_demonstrations():
    data = load_demonstrations(FORMAT_1 / "demonstrations.npz")
    transferred = load_prior(FORMAT_1 / "prior.npz").transfer(data, updates=2000)
    for policy in (load_policy(FORMAT_1 / "policy.npz"), transferred):
        assert np.mean((policy(data.observations) - data.actions) ** 2) < 0.2 * data.actions.var()


def test_fit_says_that_it_leaves_the_images_of_pixel_demonstrations_out(mtil, capsys):
    assert mtil("fit --updates 5", FORMAT_1 / "pixel-demonstrations.npz") == 0
    printed = capsys.readouterr().err
    assert "Cameras are left out: observations/pixels" in printed
    assert "Left out" not in printed


def test_a_folder_of_results_gives_the_scores_that_its_run_wrote(mtil):
    assert mtil("report --out report", FORMAT_1 / "results") == 0
    released = pd.read_csv(FORMAT_1 / "results" / "scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv("report/scores.csv")[released.columns], released)


def test_a_suites_scores_open_and_its_export_gives_their_data():
    released = pd.read_csv(FORMAT_1 / "suite" / "scores-suite.csv")
    columns = ["task", "method", "seed", "target", "normalized_return", "data_checksum"]
    pd.testing.assert_frame_equal(read_folders([FORMAT_1 / "suite"]).tables["suite-1"][columns], released[columns])
    assert set(read_folders([FORMAT_1 / "suite"]).tables["suite-1"]["suite"]) == {"1"}
    task = SuiteTask("tiny", "FrozenLake", T=1, N=50, M=10)
    again = evaluate_suite(baseline("pooled-tuned"), tasks=[task], seeds=1, targets=1, data=FORMAT_1 / "export")
    assert list(again.scores["data_checksum"]) == list(released["data_checksum"])


def test_a_folder_of_version_2_gives_the_scores_that_its_run_wrote():
    folder = FORMAT_1.with_name("format-2") / "results"
    released = pd.read_csv(folder / "scores-suite.csv", dtype={"suite": str}).dropna(axis=1, how="all")
    results = read_folders([folder])
    pd.testing.assert_frame_equal(results.tables["suite-1"], released.drop(columns="format_version"), check_dtype=False)
    assert results.own == ["Left"]


@pytest.mark.slow
def test_an_entry_of_version_1_is_verified():
    verdict = verify_entry(FORMAT_1 / "entry", run_code=True, partial=True)
    assert verdict
    assert len(verdict.scores) == 2


def test_the_files_that_macos_leaves_in_a_folder_are_passed_over(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1 / "results", tmp_path / "results"))
    for path in list(folder.rglob("*.json")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    assert len(read_folders([folder]).tables["main"]) == 8


def test_a_prior_of_version_3_and_an_ensemble_of_version_2_still_imitate_demonstrations_of_version_2():
    folder = FORMAT_1.with_name("format-3")
    data = load_demonstrations(folder / "demonstrations.npz")
    for policy in (load_policy(folder / "policy.npz"), load_prior(folder / "prior.npz").transfer(data, updates=20)):
        taken = np.array([policy(each) for each in data.observations])
        assert np.mean((taken - data.actions) ** 2) < 0.5 * data.actions.var()
