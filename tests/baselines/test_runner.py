"""A run loses nothing: whatever befalls it, the next one ends with the scores of a clean one."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import mujoco
import pandas as pd
import pytest

from mtil_baselines.benchmark.scores import TIMES
from mtil_baselines.cli.main import main
from mtil_baselines.runner import backends, identity

CELLS = (
    "run --env Pendulum -T 1 2 -N 400 -M 100 --seeds 2 --targets 3 --episodes 3 --pretrain-updates 999 --updates 999"
)
GRID = f"{CELLS} --method bc mtbc"
SCORES = 18
pytestmark = [pytest.mark.newest_only, pytest.mark.slow]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    assert main([*GRID.split(), "--workers", "1", "--out", str(folder)]) == 0
    return folder


def table(folder="results"):
    """Its rows, without the times, which never repeat."""
    return pd.read_csv(Path(folder, "scores.csv"), dtype=str).drop(columns=TIMES).to_csv(index=False)


def units(kind="*"):
    return {path: path.stat().st_mtime_ns for path in Path("results/units").glob(f"{kind}/[!.]*")}


@contextmanager
def process(line, module="mtil_baselines", **options):
    with subprocess.Popen([sys.executable, "-m", module, *line.split()], start_new_session=True, **options) as running:
        try:
            yield running
        finally:
            with suppress(ProcessLookupError):
                os.killpg(running.pid, signal.SIGKILL)


def wait_until(condition, *processes):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        assert all(each.poll() is None for each in processes)
        time.sleep(0.002)


def test_a_run_that_is_killed_at_several_points_resumes(mtil, clean):
    kept = {}
    for kind, count in (("data", 1), ("encoders", 1), ("scores", 8)):
        with process(f"{GRID} --workers 1") as run:
            wait_until(lambda: len(units(kind)) >= count, run)  # noqa: B023
        assert kept.items() <= units().items()
        kept = units()
    assert len(units("scores")) < SCORES
    assert mtil(f"{GRID} --workers 2") == 0
    assert table() == table(clean)
    assert kept.items() <= units().items()


def test_truncated_units_are_made_again(mtil, clean):
    shutil.copytree(clean, "results")
    Path("results/scores.csv").unlink()
    for path in [*units("data"), *units("encoders"), *units("estimates"), *sorted(units("scores"))[::2]]:
        path.write_bytes(path.read_bytes()[:-20])
    assert mtil(f"{GRID} --workers 1") == 0
    assert table() == table(clean)


def test_a_full_disk_stops_a_run_which_then_resumes(mtil, clean):
    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))  # the data fits, and an encoder does not

    with process(f"{GRID} --workers 1", stderr=subprocess.PIPE, text=True, preexec_fn=small_files_only) as run:
        _, errors = run.communicate(timeout=120)
    assert run.returncode == 1
    assert "mtil: error: cannot write results/units/encoders" in errors
    assert "Traceback" not in errors
    assert units("data")
    assert not list(Path("results").rglob("*.tmp"))
    assert mtil(f"{GRID} --workers 1") == 0
    assert table() == table(clean)


def test_two_commands_share_a_folder(mtil, clean):
    with process(f"{GRID} --workers 1") as first, process(f"{GRID} --workers 1") as second:
        assert (first.wait(120), second.wait(120)) == (0, 0)
    assert table() == table(clean)


def test_a_wider_grid_reuses_what_is_there_and_other_settings_stay_apart(mtil, clean, capsys):
    shutil.copytree(clean, "results")
    before = units()
    assert mtil(f"{GRID} --workers 1 --seeds 3") == 0
    assert before.items() <= units().items()
    assert len(units("scores")) == SCORES * 3 // 2
    assert set(table(clean).splitlines()) < set(table().splitlines())
    wider = Path("results/scores.csv").read_bytes()

    encoders = units("encoders")
    assert mtil(f"{GRID} --workers 1 --updates 5") == 0
    assert units("encoders") == encoders
    assert pd.read_csv("results/scores.csv")["settings"].str.contains("updates=5,").all()
    assert [path.read_bytes() for path in Path("results").glob("scores.*.csv")] == [wider]
    assert mtil("report results") == 0
    assert table("results/report") == table()
    assert "left out mtbc on mtil/Pendulum-v0 (main) with the settings of an earlier run" in capsys.readouterr().out
    assert mtil("report results", clean) == 1
    assert "with other settings than an earlier folder" in capsys.readouterr().err


def test_the_folder_records_settings_and_versions_and_refuses_a_later_format(mtil, clean, capsys):
    [path] = Path(shutil.copytree(clean, "results")).glob("runs/*.json")
    record = json.loads(path.read_bytes())
    assert {"python", "mtil", "mujoco", "numpy"} <= set(record["libraries"])
    assert (record["grids"][0]["episodes"], record["format_version"]) == (3, 3)
    path.write_text(json.dumps(record | {"format_version": 4}))
    assert mtil("report results") == 1
    assert "has format version 4" in capsys.readouterr().err


def test_a_dry_run_counts_what_is_left_and_writes_nothing(mtil, clean, capsys):
    assert mtil(f"{GRID} --dry-run") == 0
    assert not Path("results").exists()
    assert f"mtil/Pendulum-v0 {SCORES} 10 4 {SCORES} " in " ".join(capsys.readouterr().out.split())
    assert mtil(f"{GRID} --dry-run --out", clean) == 0
    assert f"mtil/Pendulum-v0 {SCORES} 0 0 0 0.0" in " ".join(capsys.readouterr().out.split())


FAULTY = """
import os
import numpy as np

class Faulty:
    def pretrain(self, sources, seed):
        if (len(sources), seed) == (2, 0):
            raise KeyError("no luck")
        if (len(sources), seed) == (2, 1):
            os._exit(9)

    def adapt(self, prior, target, seed):
        return lambda observations: np.zeros((len(observations), 1))
"""


def test_failed_units_are_named_and_stop_nothing_else(mtil, capsys):
    Path("faulty.py").write_text(FAULTY)
    assert mtil(f"{CELLS} --workers 1 --method faulty:Faulty bc") == 1
    errors = capsys.readouterr().err
    assert "Pendulum, Faulty, T = 2, N = 400: pretraining, seed 0: KeyError: 'no luck' (in pretrain, line 8)" in errors
    assert "pretraining, seed 1: its process died" in errors
    assert pd.read_csv("results/scores.csv").groupby(["method", "T"]).size().to_dict() == {
        ("Faulty", 1): 6,
        ("bc", 0): 6,
    }


def test_shards_merge_into_the_whole(mtil, clean):
    for shard in range(2):
        assert mtil(f"{GRID} --workers 1 --shard {shard}/2 --out {shard}") == 0
    assert sum(len(list(Path(f"{shard}/units/scores").iterdir())) for shard in range(2)) == SCORES
    assert mtil("report 0") == 0
    assert "Incomplete." in Path("0/report/index.html").read_text("utf-8")
    assert mtil("report 0 1") == 0
    assert table("report") == table(clean)
    assert "Incomplete." not in Path("report/index.html").read_text("utf-8")


@contextmanager
def cluster(workers):
    """The address of a scheduler on this machine, its process, and its workers'."""
    distributed = pytest.importorskip("distributed")
    Path("elsewhere").mkdir()
    here, file = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0", Path("scheduler.json")
    with ExitStack() as stack:
        scheduler = stack.enter_context(process(f"scheduler {here} --port 0 --scheduler-file {file}", "dask"))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
        address = json.loads(file.read_text())["address"]
        started = [
            stack.enter_context(process(f"worker {address} {here} {each}", "dask", cwd="elsewhere")) for each in workers
        ]
        with distributed.Client(address) as client:
            client.wait_for_workers(len(workers), timeout=120)
        yield address, scheduler, started


def test_a_cluster_that_loses_a_worker_gives_the_local_scores(mtil, clean):
    with (
        cluster(["--nthreads 1 --no-nanny"] * 2) as (address, _, workers),
        process(f"{GRID} --scheduler {address}") as run,
    ):
        wait_until(lambda: units("scores"), run)
        workers[0].kill()
        assert len(units("scores")) < SCORES
        assert run.wait(120) == 0
    assert table() == table(clean)
    assert not list(Path("elsewhere").iterdir())


DRAWS = """
import multiprocessing, time
import numpy as np
import settings

class Draws:
    def pretrain(self, sources, seed):
        with multiprocessing.Pool(1) as pool:
            return pool.apply(abs, [settings.GAIN])

    def adapt(self, prior, target, seed):
        time.sleep(0.02)  # another thread would draw meanwhile
        torque = prior * np.random.random()
        return lambda observations: np.full((len(observations), 1), torque)
"""


def test_a_labs_method_scores_the_same_on_a_cluster_and_a_lost_scheduler_is_named(mtil):
    Path("draws.py").write_text(DRAWS)
    Path("settings.py").write_text("GAIN = 2")
    line = f"{CELLS} --method draws:Draws bc"
    with cluster(["--nthreads 2"]) as (address, scheduler, _):
        with process(f"{line} --scheduler {address} --out there") as run:
            assert run.wait(120) == 0
        with process(f"{line} --seeds 99 --scheduler {address}", stderr=subprocess.PIPE, text=True) as run:
            wait_until(lambda: units("scores"), run)
            scheduler.kill()
            _, errors = run.communicate(timeout=120)
    assert run.returncode == 1
    assert "mtil: error: lost the Dask scheduler" in errors
    assert "Traceback" not in errors
    assert mtil(f"{line} --workers 1 --out here") == 0
    assert table("here") == table("there")


@pytest.mark.parametrize("change", ["mujoco", "bc.py", "kernels.py", "cheetah.py"])
def test_a_worker_with_other_code_or_physics_refuses_to_work(change, monkeypatch):
    ours, read = identity.engine_checksum(), Path.read_text
    monkeypatch.setattr(Path, "read_text", lambda path, *more: read(path, *more) + "#" * (path.name == change))
    monkeypatch.setattr(mujoco, "__version__", mujoco.__version__ + "1" * (change == "mujoco"))
    monkeypatch.setattr(backends, "engine_checksum", identity.engine_checksum.__wrapped__)
    with pytest.raises(RuntimeError, match="another version of mtil or MuJoCo"):
        backends._on_the_same_code(ours, print)


def test_an_unreachable_scheduler_is_named(mtil):
    pytest.importorskip("distributed")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with process(f"{GRID} --scheduler {address}", stderr=subprocess.PIPE, text=True) as run:
            _, errors = run.communicate(timeout=60)
    assert run.returncode == 1
    assert f"cannot reach a Dask scheduler at {address}" in errors
    assert "Traceback" not in errors
