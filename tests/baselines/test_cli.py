import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mtil_envs
from mtil_baselines import extras
from mtil_baselines.benchmark.scores import TIMES
from mtil_baselines.cli.main import _COMMANDS

SCRIPT = Path(__file__).parents[2] / "scripts" / "run_mtbc.py"
SMALL = "--env pendulum -T 1 2 -N 400 -M 100 --seeds 1 --targets 2 --episodes 3 --pretrain-updates 60 --updates 60"


pytestmark = pytest.mark.usefixtures("mtil")  # for its scratch folder


@pytest.mark.pinned_only
def test_the_script_shows_transfer_on_the_cheetah():
    flags = "-T 1 16 --seeds 1 --targets 3 --out new/folder"
    output = subprocess.run([sys.executable, SCRIPT, *flags.split()], capture_output=True, text=True, check=True)
    scores = pd.read_csv("new/folder/scores.csv")
    assert list(scores)[:9] == ["env", "method", "T", "N", "M", "seed", "target", "return", "normalized_return"]
    means = scores.groupby(["method", "T", "N", "M"])["normalized_return"].mean()
    bc, one, sixteen = means["bc", 0, 0, 1000], means["mtbc", 1, 8000, 1000], means["mtbc", 16, 8000, 1000]
    assert sixteen > max(bc, one)
    assert min(means["bc-tuned", 0, 0, 1000], means["mtbc-tuned", 1, 8000, 1000]) > max(bc, one) + 0.2
    assert f"{sixteen:.2f}" in output.stdout
    assert "18 scores planned" in output.stderr
    with Image.open("new/folder/scores.png") as plot:
        assert plot.width > 400


@pytest.mark.newest_only
@pytest.mark.slow
def test_scores_do_not_depend_on_the_workers_and_earlier_ones_are_kept(mtil):
    assert mtil(f"run {SMALL} --workers 1") == 0
    first = pd.read_csv("results/scores.csv").drop(columns=TIMES)
    shutil.rmtree("results/units")  # or nothing would be computed
    assert mtil(f"run {SMALL} --workers 2") == 0
    [table] = Path("results").glob("*.csv")
    assert pd.read_csv(table).drop(columns=TIMES).equals(first)
    second = table.read_bytes()
    assert mtil(f"run {SMALL} --workers 1 -M 50") == 0
    assert [path.read_bytes() for path in Path("results").glob("scores.*.csv")] == [second]


def test_the_whole_job_through_imitation_gives_the_same_scores(mtil):
    pytest.importorskip("imitation")
    for trainer in ("compiled", "imitation"):
        assert mtil(f"run {SMALL} --workers 1 --trainer {trainer} --out {trainer}") == 0
    ours, theirs = pd.read_csv("compiled/scores.csv"), pd.read_csv("imitation/scores.csv")
    assert theirs["settings"].str.contains("imitation").all()
    np.testing.assert_allclose(ours["return"], theirs["return"], rtol=1e-3)


@pytest.mark.pinned_only
def test_ctrl_c_ends_a_run_and_its_workers():
    command = [sys.executable, SCRIPT, "--env", "Pendulum", "--preset", "paper", "--workers", "1"]
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True, preexec_fn=restore) as run:
        while not any(Path("results/units").glob("data/*.npz")):  # until a worker has done a job
            assert run.poll() is None
            time.sleep(0.05)
        os.killpg(run.pid, signal.SIGINT)
        _, errors = run.communicate(timeout=45)  # a worker that is left would hold the pipe open
    assert run.returncode == 130
    assert b"Traceback" not in errors


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --env Cheeta", "did you mean 'mtil/CheetahRun-v0'"),
        ("run -T 25", "T must be at most 24"),
        ("run -T 0", "T must be an integer >= 1"),
        ("run -N 1000000000", "N must be at most"),
        ("run -M -5", "M must be an integer >= 1"),
        ("run --seeds 0", "seeds must be an integer >= 1"),
        ("run --workers 0", "workers must be an integer >= 1"),
        ("run --episodes 31", "episodes must be at most 30"),
        ("run --updates 0", "updates must be an integer >= 1"),
        ("run --experts nowhere", "mtil experts CheetahRun"),
        ("run --out file/below", "cannot write to the folder"),
        ("experts CheetahRun --out file/below", "cannot write to the folder"),
        ("experts CheetahRun --variants 1.5", "a variant is an integer >= 0"),
        ("experts CheetahRun --variants 9-3", "a range rises"),
        ("experts", "name the id"),
        ("experts --verify --out nowhere", "holds no experts"),
        ("demos CheetahRun --variant -1", "a variant is an integer >= 0"),
        ("demos CheetahRun --variant 40", "mtil experts CheetahRun --variants 40"),
        ("video Pendulum --out a.avi", ".gif, .webp or .mp4"),
        ("video CheetahGoalTeacher", "only trains a teacher"),
        ("video Pendulum --policy file", "not an mtil policy file"),
        ("list Walker", "unknown environment id"),
    ],
)
def test_bad_input_names_its_cause_without_a_traceback(mtil, line, cause, capsys):
    Path("file").touch()
    assert mtil(line) in (1, 2)
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("experts Pendulum", "experts"),
        ("run --trainer imitation", "imitation"),
        ("demos Pendulum --minari a-v0", "minari"),
        ("demos Pendulum --lerobot a", "robots"),
    ],
)
def test_a_missing_extra_gives_one_line_with_the_install_command(mtil, line, extra, monkeypatch, capsys):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert mtil(line) == 1
    [message] = capsys.readouterr().err.splitlines()
    assert f'pip install ".[{extra}]"' in message


def test_list_shows_parameters_and_experts(mtil, capsys):
    assert mtil("list") == 0
    output = " ".join(capsys.readouterr().out.split())
    assert all(env_id in output for env_id in mtil_envs.ENV_IDS)
    assert "bthigh_stiffness nominal 240 variants 230 to 250" in output
    assert "41 experts" in output


def test_demos_writes_what_python_gives(mtil):
    assert mtil("demos CheetahRun --variant 2 -n 30 --seed 4") == 0
    expected = mtil_envs.demonstrations("CheetahRun", 2, 30, seed=4)
    np.testing.assert_equal(vars(mtil_envs.load_demonstrations("CheetahRun-2-n30-seed4.npz")), vars(expected))


def test_demos_counts_in_episodes(mtil):
    assert mtil("demos Pendulum --variant 2 --episodes 3 --demonstrator exact") == 0
    expected = mtil_envs.demonstrations("Pendulum", 2, episodes=3, demonstrator="exact")
    written = mtil_envs.load_demonstrations("Pendulum-2-episodes3-exact-seed0.npz")
    np.testing.assert_equal(vars(written), vars(expected))


@pytest.mark.parametrize(("name", "n"), [("CheetahRun", 1100), ("CheetahRunDiscrete", 50), ("FrozenLake", 300)])
def test_minari_reads_a_data_set_and_its_seeds_replay_it(mtil, name, n, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert mtil(f"demos {name} --variant 2 -n {n} --minari mtil/test-v0") == 0
    assert mtil(f"demos {name} --variant 3 -n 5 --minari mtil/test-v0") == 1  # never overwritten
    dataset = minari.load_dataset("mtil/test-v0")
    env = dataset.recover_environment()
    assert dataset.total_steps == n
    assert env.unwrapped.params == gym.make(f"mtil/{name}-v0", variant=2).unwrapped.params
    for episode, metadata in zip(dataset, dataset.storage.get_episode_metadata(dataset.episode_indices), strict=True):
        replayed = [env.reset(seed=int(metadata["seed"]))[0], *(env.step(action)[0] for action in episode.actions)]
        np.testing.assert_array_equal(replayed, episode.observations)


def test_video_records_an_expert_or_a_saved_policy(mtil, capsys):
    mtil_envs.load_expert("Pendulum", 3).save("policy.npz")
    assert mtil("video Pendulum --variant 3 --steps 10") == 0
    assert mtil("video Pendulum --variant 3 --steps 10 --policy policy.npz --out saved.gif") == 0
    assert Path("saved.gif").read_bytes() == Path("Pendulum-3.gif").read_bytes()
    with Image.open("saved.gif") as video:
        assert (video.n_frames, video.info["duration"]) == (10, 50)
    assert mtil("video CheetahRun --policy policy.npz") == 1
    assert "the policy acts in" in capsys.readouterr().err


def test_the_version_is_the_installed_one(mtil, capsys):
    assert mtil("--version") == 0
    assert capsys.readouterr().out == f"mtil {version('mtil')}, MuJoCo {version('mujoco')}\n"


@pytest.mark.parametrize("name", ["ReacherGoal", "WalkerSensors"])
@pytest.mark.pinned_only
def test_the_commands_take_the_suites_ids(mtil, capsys, name):
    assert mtil(f"list {name}") == mtil(f"demos {name} --variant 300 -n 5") == 0
    assert capsys.readouterr().out.count("\n") < 70
    assert mtil(f"video {name} --variant 300 --steps 2") == 0
    budgets = "--pretrain-updates 5 --updates 5 --episodes 1 --seeds 1 --targets 1 --workers 1"
    assert mtil(f"run --env {name} -T 2 -N 100 -M 10 --method mtbc {budgets}") == 0
    assert np.isfinite(pd.read_csv("results/scores.csv")[["normalized_return", "l2"]]).all(axis=None)


@pytest.mark.parametrize("command", ["", "suite export", *(module.NAME for module in _COMMANDS)])
def test_every_command_prints_its_help(mtil, command, capsys):
    assert mtil(f"{command} --help") == 0
    assert capsys.readouterr().out.startswith(f"usage: mtil {command}")
