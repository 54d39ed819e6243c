"""The suite as a lab uses it: one call, one command, an export, and two labs' results side by side."""

import inspect
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtil_baselines import SuiteTask, TrainedElsewhere, evaluate, evaluate_suite, suite_scores
from mtil_baselines.benchmark.protocol import source_order
from mtil_baselines.cli.main import main
from mtil_baselines.runner import work
from mtil_baselines.suites import suite_1
from mtil_baselines.suites.suite import CEILING_SIZES
from mtil_envs import load_demonstrations, load_expert, register_rewired

pytestmark = pytest.mark.pinned_only

PART = {"suite": 1, "tasks": "lake", "seeds": 2, "targets": 2}
FLAGS = "--suite 1 --tasks lake --seeds 2 --targets 2 --workers 1"
SMALL = SuiteTask("small", "ReacherGoal", T=2, N=100, M=10)
PAIR = ["task", "seed", "target"]


class Holds:
    """Always takes the action of one of the target's steps."""

    def __init__(self, step=-1):
        self.step = step

    def pretrain(self, sources, seed):
        return None

    def adapt(self, prior, target, seed):
        return lambda observations: target.actions[np.full(len(observations), self.step)]


def write_method():
    Path("lab.py").write_text("import numpy as np\n\n\n" + inspect.getsource(Holds))


@pytest.fixture(scope="module")
def result():
    return evaluate_suite({"first": Holds(0), "last": Holds(-1)}, **PART)


def test_methods_are_paired_with_each_other_and_with_the_shipped_scores(result):
    shipped = suite_scores(1).query("task == 'lake' and seed < 2 and target < 32")
    pd.testing.assert_frame_equal(
        *(each.set_index(["method", *PAIR]).sort_index()[["normalized_return"]] for each in (result.baselines, shipped))
    )
    both = result.scores.merge(shipped.query("method == 'mtbc'"), on=PAIR)
    assert len(both) == 8
    assert both["data_checksum_x"].equals(both["data_checksum_y"])
    means = pd.concat([result.scores, shipped]).groupby("method")["normalized_return"].mean()
    assert result.table["lake"].to_dict() == pytest.approx(means.to_dict())
    leads, clipped = result.leads.set_index(result.leads.columns[0]), means.clip(0, 1)
    assert leads.loc["mtbc", "lead of last"] == pytest.approx(clipped["last"] - clipped["mtbc"])
    assert leads.loc["first", "lead of last"] == pytest.approx(-leads.loc["last", "lead of first"])


def test_a_part_is_labelled_wherever_its_number_appears(result, tmp_path):
    assert result.notes == ["Partial: 1 of 8 tasks, 2 of 5 seeds, 2 of 10 targets."]
    page = result.report(tmp_path).read_text("utf-8")
    for text in (repr(result), result.to_latex(), page, (tmp_path / "tables/suite.csv").read_text()):
        assert "headline (partial)" in text
        assert result.versions in text
    assert "headline" in result.table
    assert result.table.columns.name == "partial"
    result.save_figure(tmp_path / "figure.SVG")
    assert "headline (partial)" in (tmp_path / "figure.SVG").read_text()


def test_the_command_gives_the_same_scores_in_shards(result, mtil, capsys):
    write_method()
    for shard in range(2):
        assert mtil(f"suite --method lab:Holds {FLAGS} --shard {shard}/2 --out part{shard}") == 0
    assert "Not ranked: Holds on lake lacks 2 of its 4 scores" in capsys.readouterr().out
    assert mtil("report part0 part1") == 0
    merged = pd.read_csv("report/scores-suite.csv").query("method == 'Holds'")
    np.testing.assert_allclose(merged["return"], result.scores.query("method == 'last'")["return"])


def test_a_second_method_makes_no_data_again(tmp_path, monkeypatch):
    evaluate_suite(Holds(), tasks=SMALL, seeds=1, targets=1, folder=tmp_path)
    monkeypatch.setattr(work, "collect", None)
    assert len(evaluate_suite(Holds(0), name="other", tasks=SMALL, seeds=1, targets=1, folder=tmp_path).scores) == 1


@pytest.mark.usefixtures("forget_own_families")
def test_a_task_of_ones_own_takes_its_sources_from_another_id():
    class Knows:
        def pretrain(self, sources, seed):
            assert [len(source) for source in sources] == [50] * 3
            for source, variant in zip(sources, source_order(seed), strict=False):
                np.testing.assert_allclose(
                    source.actions, load_expert("Pendulum", variant)(source.observations), atol=2e-4
                )

        def adapt(self, prior, target, seed):
            return load_expert("Wired", 30)

    task = SuiteTask("mine", register_rewired("Wired", "Pendulum"), 3, 50, 20, source_env_id="Pendulum")
    result = evaluate_suite(Knows(), tasks=task, seeds=1, targets=1)
    assert result.scores["normalized_return"].tolist() == [pytest.approx(1, abs=1e-3)]
    assert result.baselines.empty
    assert "1 of your own" in result.notes[0]


def test_the_ceiling_has_plenty_of_clean_data(monkeypatch):
    monkeypatch.setitem(CEILING_SIZES, "steps", 200)
    tasks = [SMALL, replace(SMALL, name="blurred", noise=1)]
    result = evaluate_suite(Holds(), tasks=tasks, seeds=1, targets=1, baselines=["ceiling"])
    assert (result.scores["data_checksum"].nunique(), result.baselines["data_checksum"].nunique()) == (2, 1)
    assert result.baselines["M"].tolist() == [200, 200]
    assert "textbf" not in result.to_latex()  # it is no rival


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tasks": "gaols"}, "unknown task 'gaols': did you mean 'goals'"),
        ({"tasks": []}, "at least one task"),
        ({"tasks": replace(SMALL, name="Lake")}, "a task of the suite"),
        ({"tasks": suite_1.TASKS[0]}, "name that suite"),
        ({"tasks": [SMALL, replace(SMALL, M=5)]}, "same name"),
        ({"tasks": replace(SMALL, T=257)}, "T must be at most 256"),
        ({"tasks": replace(SMALL, source_env_id="Pendulum")}, "different spaces"),
        ({"suite": 7}, "unknown suite 7"),
        ({"seeds": 0}, "seeds must be an integer >= 1"),
        ({"split": "train"}, "split must be one of"),
    ],
)
def test_a_bad_part_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate_suite(Holds(), **arguments)


@pytest.mark.parametrize("change", [{"name": "../up"}, {"name": "a" * 31}, {"M": -1}, {"noise": -1}, {"noise": "x"}])
def test_a_bad_task_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        replace(SMALL, **change)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    assert main(["suite", "--seeds", "2", "export", str(folder), *FLAGS.replace("--seeds 2", "").split()]) == 0
    return folder


def test_policies_that_were_trained_on_an_export_score_as_if_trained_here(exported, result, monkeypatch):
    def load(task, seed, target):
        data = load_demonstrations(exported / task / f"seed-{seed}" / f"target-{target}.npz")
        assert (len(data), data.rewards, data.episode_seeds) == (50, None, None)
        return Holds().adapt(None, data, seed)

    assert len(list(exported.glob("lake/seed-*/source-*.npz"))) == 2 * 16
    monkeypatch.setattr(work, "collect", None)
    back = evaluate_suite(TrainedElsewhere(exported, load), data=exported, **PART)
    np.testing.assert_array_equal(back.scores["return"], result.scores.query("method == 'last'")["return"])
    assert back.notes == result.notes


def test_an_export_that_was_changed_or_lacks_something_is_refused(exported, tmp_path):
    for arguments, cause in (({"seeds": 3}, "no data for task lake, seed 2"), ({"tasks": "goals"}, "task goals")):
        with pytest.raises(ValueError, match=cause):
            evaluate_suite(Holds(), data=exported, **PART | arguments)
    with pytest.raises(ValueError, match="It is an export of suite 1"):
        evaluate_suite(Holds(), data=exported, **PART | {"suite": 2})
    shutil.copytree(exported, copy := tmp_path / "copy")
    data = load_demonstrations(path := copy / "lake/seed-1/target-31.npz")
    replace(data, actions=(data.actions + 1) % 5).save(path)
    with pytest.raises(ValueError, match=r"target-31\.npz was changed"):
        evaluate_suite(Holds(), data=copy, **PART)
    (copy / "manifest.json").write_text("[]")
    with pytest.raises(ValueError, match=r"manifest\.json is damaged"):
        evaluate_suite(Holds(), data=copy, **PART)


def test_an_export_is_never_mixed_with_an_earlier_one(exported, mtil, capsys):
    assert mtil("suite export", exported, *FLAGS.replace("--targets 2", "--targets 1").split()) == 1
    assert "target-31.npz is of another export" in capsys.readouterr().err


def test_other_data_is_scored_and_said_to_be_other(monkeypatch):
    collect = work.collect
    monkeypatch.setattr(work, "collect", lambda *given: collect(*given[:4], given[4] + 1, *given[5:]))
    result = evaluate_suite(Holds(), suite=1, tasks="lake", seeds=1, targets=1)
    assert "Other data than the suite's: Holds on lake" in repr(result)


def test_two_labs_compare_their_scores_and_records_alone(mtil):
    write_method()
    assert mtil(f"suite --method lab:Holds {FLAGS} --out ours") == 0
    shutil.copytree("ours", "theirs", ignore=shutil.ignore_patterns("units"))
    [path] = Path("theirs/runs").iterdir()
    record = json.loads(path.read_bytes())
    record["libraries"]["mtil"], record["grids"][0]["environment"] = "9.9", "of other code"
    path.write_text(json.dumps(record))
    scores = pd.read_csv("theirs/scores-suite.csv")
    scores.loc[scores["method"] == "Holds", ["normalized_return", "versions"]] = 0.75, "mtil 9.9, MuJoCo 4.2.0"
    scores.to_csv("theirs/scores-suite.csv", index=False, encoding="utf-8-sig", lineterminator="\r\n")

    assert mtil("report ours theirs") == 0
    table = pd.read_csv("report/tables/suite.csv", index_col="method")
    assert table["lake"]["Holds (theirs)"] == 0.75 != table["lake"]["Holds"]
    assert "mtil 9.9" in table["versions"]["Holds"]


def test_evaluate_compares_several_methods():
    result = evaluate({"first": Holds(0), "last": Holds(-1)}, ["Pendulum", "FrozenLake"], T=1, targets=2)
    board = result.leaderboard.query("id == 'Pendulum'").set_index("method")
    assert board["lead of last"]["first"] == pytest.approx(board["mean"]["last"] - board["mean"]["first"])
    assert r"method & mean over ids & FrozenLake & Pendulum \\" in result.to_latex(wide=True)
    for methods, name in (({}, None), ({"a": Holds()}, "b"), ({"方法": Holds()}, None), ({3: Holds()}, None)):
        with pytest.raises(ValueError, match="name"):
            evaluate(methods, name=name)


@pytest.mark.parametrize("name", ["nearest-tuned", pytest.param("parts-first", marks=pytest.mark.slow)])
def test_a_dry_run_counts_each_task_and_writes_nothing(mtil, capsys, name):
    assert mtil(f"suite --method {name} --tasks lake --seeds 1 --dry-run") == 0
    assert capsys.readouterr().out.splitlines()[1].split()[:5] == ["lake", "16", "32", "1", "16"]
    assert not Path("results").exists()
