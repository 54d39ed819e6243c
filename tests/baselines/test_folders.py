"""Folders of results, merged as labs merge them: a name never stands for two things, and a gap is never ranked."""

import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import mtil_envs
from mtil_baselines import SuiteTask, evaluate, evaluate_suite
from mtil_baselines.benchmark.scores import read_scores
from mtil_baselines.report.comparison import Comparison
from mtil_baselines.runner import store
from mtil_baselines.runner.folders import read_folders

pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]
TASK = SuiteTask("swing", "Pendulum", T=1, N=50, M=10)
SMALL = {"T": 1, "N": 50, "M": 10, "seeds": 1, "targets": 2, "episodes": 1, "baselines": []}


class Mine:
    def __init__(self, torque=0.0):
        self.torque = torque

    def pretrain(self, sources, seed):
        return float(Path("torque").read_text()) if Path("torque").exists() else self.torque

    def adapt(self, prior, target, seed):
        return lambda observations: np.full((len(observations), 1), prior)


def score(method, folder, **more):
    return evaluate_suite(method, **{"tasks": TASK, "seeds": 1, "targets": 2, "folder": folder} | more)


def merged(*folders):
    [scores] = read_folders(list(map(Path, folders))).tables.values()
    return scores.groupby("method")["return"].apply(list).to_dict()


@pytest.mark.parametrize("differs_by", ["an argument", "a file that it reads"])
@pytest.mark.slow
def test_two_labs_methods_of_one_name_stay_apart(differs_by):
    ours = score(Mine(), "ours").scores["return"].tolist()
    if differs_by != "an argument":
        Path("torque").write_text("1.5")
    theirs = score(Mine(1.5) if differs_by == "an argument" else Mine(), "theirs").scores["return"].tolist()
    assert ours != theirs
    assert merged("ours", "theirs") == {"Mine": ours, "Mine (theirs)": theirs}


def test_a_copy_of_a_folder_and_an_empty_shard_add_no_method():
    ours = score(Mine(), "ours").scores["return"].tolist()
    shutil.copytree("ours", "copy")
    shutil.copytree("ours/runs", "empty/runs")
    assert merged("empty", "ours", "copy") == {"Mine": ours}
    results = read_folders([Path("ours"), Path("empty")])
    assert (results.own, results.missing) == (["Mine"], {})


@pytest.mark.usefixtures("forget_own_families")
@pytest.mark.parametrize("differs_by", ["code", "a file that it reads"])
@pytest.mark.slow
def test_own_tasks_that_share_a_name_but_not_their_data_are_refused(differs_by):
    for folder, gravity in (("ours", 10), ("theirs", 5)):
        Path("gravity").write_text(str(gravity))

        def make(mass, fixed=gravity if differs_by == "code" else None):
            return gym.make("Pendulum-v1", g=mass * (fixed or int(Path("gravity").read_text()))).unwrapped

        env_id = mtil_envs.register_family("Own", make, {"mass": (1, 2)}, horizon=9, expert=lambda o, mass: -o[2:])
        score(Mine(), folder, name=folder, tasks=SuiteTask("swing", env_id, 1, 9, 9))
    with pytest.raises(ValueError, match=r"theirs has theirs on swing \(suite-2\) with other (settings|data) than"):
        merged("ours", "theirs")


class Fails(Mine):
    """It is the best where it does not fail."""

    def adapt(self, prior, target, seed):
        if seed:
            raise KeyError(seed)
        return mtil_envs.load_expert("Pendulum", 30)


@pytest.mark.parametrize("on_the_suite", [True, False])
@pytest.mark.slow
def test_a_method_that_failed_somewhere_is_not_ranked(on_the_suite):
    methods = {"fails": Fails(), "works": Mine()}
    call = (
        partial(score, methods, "kept")
        if on_the_suite
        else partial(evaluate, methods, "Pendulum", folder="kept", **SMALL)
    )
    with pytest.raises(RuntimeError, match="4 jobs failed"):
        call(seeds=3)
    results = read_folders([Path("kept")])
    comparison = Comparison.of(results, *results.tables)
    for table in (*comparison.tables(wide=True), *comparison.tables(wide=False)):
        assert table.cells["method"].tolist() == ["works"]
    assert "lacks 4 of its 6 scores" in comparison.plain()
    assert len(merged("kept")["fails"]) == 2


@pytest.mark.slow
def test_the_suites_table_holds_every_method_of_the_folder_and_names_its_suite():
    score(Mine(), "kept", name="first")
    score(Mine(1), "kept", name="second")
    scores = pd.read_csv("kept/scores-suite.csv")
    assert scores[["suite", "method"]].value_counts().to_dict() == {(2, "first"): 2, (2, "second"): 2}


SPREADSHEETS = {
    "semicolons and decimal commas": lambda table: table.to_csv(index=False, sep=";", decimal=","),
    "a hint and tabs": lambda table: "sep=\t\n" + table.to_csv(index=False, sep="\t"),
    "a title and empty rows": lambda table: "Our scores,,\n,,\n" + table.to_csv(index=False) + ",,,\n\n",
    "capitals and quotes": lambda table: table.rename(columns=str.upper).to_csv(index=False, quoting=1),
    "a byte order mark": lambda table: "\ufeff" + table.to_csv(index=False, lineterminator="\r\n"),
}


def test_a_table_that_a_spreadsheet_saved_again_gives_the_same_scores_or_names_the_cause():
    score(Mine(), "sent", name="Müller")
    expected, path = merged("sent"), Path("sent/scores-suite.csv")
    table = pd.read_csv(path)
    shutil.rmtree("sent/units")
    for saved in SPREADSHEETS.values():
        path.write_bytes(saved(table).encode())
        assert merged("sent") == {"Müller": pytest.approx(expected["Müller"], rel=1e-12)}
    for content, cause in (
        (table.to_csv().encode("cp1252"), "in UTF-8"),
        (table.drop(columns="seed").to_csv(index=False).encode(), "no column seed"),
        (table.assign(**{"return": "#NUM!"}).to_csv(index=False).encode(), "#NUM!"),
        (b"", "no column"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"scores-suite\.csv is no table.*{cause}"):
            read_scores(path)


@pytest.mark.parametrize(("library", "version"), [("mujoco", "4.3.0"), ("dm-control", "1.0.99")])
@pytest.mark.slow
def test_unchecked_physics_is_named_and_shipped_scores_keep_their_versions(library, version, monkeypatch):
    libraries = store.library_versions() | {library: version, "mtil": "9.9"}
    monkeypatch.setattr(store, "library_versions", lambda: libraries)
    result = evaluate(Mine(), "Pendulum", seeds=1, targets=1, baselines=["bc", "bc-tuned"])
    assert f"Scored on {library} {version}" in repr(result)
    assert set(result.scores["versions"]) == {f"mtil 9.9, MuJoCo {libraries['mujoco']}"}
    assert result.baselines["versions"].tolist() == ["mtil 0.1.0, MuJoCo 4.2.0", "mtil 0.2.0, MuJoCo 4.2.0"]
    released = Path(__file__).parents[1] / "released" / "format-1" / "export"
    discrete = type("Left", (Mine,), {"adapt": lambda *_: lambda observations: np.zeros(len(observations), int)})
    given = score(discrete(), None, tasks=SuiteTask("tiny", "FrozenLake", 1, 50, 10), targets=1, data=released)
    assert f"Scored on {library} {version}" in given.notes[0]


@pytest.mark.slow
def test_a_report_keeps_nothing_of_the_one_before_it_and_all_of_the_users():
    evaluate({"a": Mine(), "b": Mine(1)}, "Pendulum", **SMALL).report("report")
    Path("report/tables/mine.tex").write_text("kept")
    score(Mine(), None).report("report")
    score(Mine(), None).report("fresh")
    left, fresh = ({path.relative_to(folder) for path in Path(folder).rglob("*.*")} for folder in ("report", "fresh"))
    assert left == fresh | {Path("tables/mine.tex")}


@pytest.mark.slow
def test_a_log_file_gets_no_carriage_returns(capsys):
    score(Mine(), None).report("report")
    assert "\r" not in capsys.readouterr().err
