"""From a result to the episodes, the data, the policy and the video behind any of its scores."""

import inspect
import json
import os
import pickle
import sys
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mtil_envs
from mtil_baselines import SuiteTask, evaluate, evaluate_suite, suite_scores
from mtil_baselines.benchmark.protocol import source_order
from mtil_baselines.scoring.planning import SuitePart
from mtil_baselines.suites.catalog import find_suite
from mtil_envs.data import video

SWING = SuiteTask("swing", "Pendulum", T=2, N=50, M=10)
SMALL = {"suite": 1, "tasks": SWING, "seeds": 1, "targets": 2, "episodes": 3, "quiet": True}
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]


class Random:
    """Its policy depends on the data, and on the global generator in both of its calls."""

    def __init__(self, gain=1.0):
        self.gain = gain

    def pretrain(self, sources, seed):
        return np.random.normal(size=(sources[0].observations.shape[1], 1)) * sources[-1].actions.std()  # noqa: NPY002

    def adapt(self, prior, target, seed):
        weights = self.gain * prior + np.random.normal() * target.actions.mean()  # noqa: NPY002
        return lambda observations: observations @ weights


class Shared(Random):
    adapt_settings = ("gain",)


class Jitters(Random):
    """It draws as it acts, so an episode depends on how many are played beside it."""

    def adapt(self, prior, target, seed):
        return lambda observations: np.random.normal(size=(len(observations), 1))  # noqa: NPY002


def play(env_id, variant, policy, seed):
    """The return, the length and the success of an episode, on Gymnasium's plain loop."""
    with closing(gym.make(env_id, variant=variant)) as env:
        (observation, info), rewards, ended = env.reset(seed=seed), [], False
        while not ended:
            observation, reward, terminated, truncated, info = env.step(policy(observation[None])[0])
            rewards.append(reward)
            ended = terminated or truncated
    return sum(rewards), len(rewards), info.get("is_success")


@pytest.mark.parametrize("kind", [Random, Shared])
def test_the_rebuilt_policy_earns_each_scored_return_even_after_the_method_was_changed(kind):
    method = kind()
    result = evaluate_suite(method, **SMALL)
    method.gain = -1.0
    episodes = result.episodes
    assert episodes[["target", "episode"]].values.tolist() == [[k, i] for k in (30, 31) for i in range(3)]
    assert episodes.groupby("target")["return"].mean().tolist() == pytest.approx(result.scores["return"].tolist())
    assert episodes["success"].isna().all()
    for _, row in episodes.iterrows():
        earned, length, _ = play(row["env"], row["target"], result.policy(row), row["start_seed"])
        assert (earned, length) == (pytest.approx(row["return"], rel=1e-4), row["length"])


@pytest.mark.slow
def test_an_episode_that_ends_early_has_its_length_and_its_success():
    class OneSkill(Random):
        def adapt(self, prior, target, seed):
            return mtil_envs.load_expert("Tabletop", 30)

    task = SuiteTask("table", "Tabletop", T=1, N=1, M=1, unit="episodes")
    episodes = evaluate_suite(OneSkill(), **SMALL | {"tasks": task, "episodes": 1}).episodes
    expert = mtil_envs.load_expert("Tabletop", 30)
    expected = [play("mtil/Tabletop-v0", row.target, expert, row.start_seed) for row in episodes.itertuples()]
    assert list(episodes[["return", "length", "success"]].itertuples(index=False, name=None)) == expected
    assert episodes["success"].tolist() == [True, False]


def test_the_data_of_a_score_is_what_its_method_was_given():
    result = evaluate(Random(), "Pendulum", T=[1, 2], N=50, M=10, seeds=2, targets=1, episodes=1, baselines=[])
    sources, target = result.data({"T": 2, "seed": 1})
    expected = [mtil_envs.demonstrations("Pendulum", k, 50, seed=1) for k in source_order(1)[:2]]
    np.testing.assert_array_equal([each.actions for each in sources], [each.actions for each in expected])
    np.testing.assert_array_equal(target.actions, mtil_envs.demonstrations("Pendulum", 30, 10, seed=1).actions)
    assert target.rewards is None
    assert result.headline == result.table["mean over ids"]["Random"]
    for row, cause in (({"seed": 1}, "has 2 scores with"), ({"seed": 2}, "has 0 scores"), (result.scores, "one row")):
        with pytest.raises(ValueError, match=cause):
            result.data(row)


@pytest.mark.slow
def test_a_shipped_score_has_its_data_and_its_policy_too():
    class Left:
        needs_sources = False

        def pretrain(self, sources, seed): ...

        def adapt(self, prior, target, seed):
            return lambda observations: np.zeros(len(observations), int)

    result = evaluate_suite(Left(), suite=1, tasks="lake", seeds=1, targets=1, baselines=["bc-tuned"], quiet=True)
    [row] = result.baselines.to_dict("records")
    sources, target = result.data(row)  # it would warn of another checksum
    assert (sources, len(target)) == ([], row["M"])
    returns = [play(row["env"], 30, result.policy(row), seed)[0] for seed in result.episodes["start_seed"][:2]]
    assert np.isfinite(returns).all()
    result.video(row, "bc.gif", steps=2)  # it would warn of another return


def test_the_headline_is_a_number_on_a_part_of_a_suite_and_nothing_is_printed(capsys):
    result = evaluate_suite(Random(), **SMALL)
    assert capsys.readouterr() == ("", "")
    mean = result.scores["normalized_return"].mean()
    assert result.headline == result.table["headline"]["Random"] == pytest.approx(np.clip(mean, 0, 1))
    assert result.worst["normalized_return"] == result.scores["normalized_return"].min()
    sent = pickle.loads(pickle.dumps(result))
    assert (sent.headline, len(sent.episodes)) == (result.headline, 6)
    with pytest.raises(ValueError, match="pickled"):
        sent.policy(sent.worst)
    with pytest.raises(ValueError, match=r"'a', 'b': take result\.table"):
        evaluate_suite({"a": Random(), "b": Random(2)}, **SMALL).headline  # noqa: B018


def test_the_quick_setting_is_a_part_of_the_validation_cells_with_their_episodes():
    suite, whole = find_suite(2), SuitePart(None, None, "test", None, None)
    quick, validation = (
        {(grid.name, grid.episodes, cell) for grid in grids for cell in grid.cells(with_sources=True)}
        for grids in (suite.grids(*whole.quick(suite)), suite.grids(split="validation"))
    )
    assert quick < validation
    assert len(quick) == 13 * 4
    assert whole._replace(tasks=["rewired"], seeds=2, targets=6).quick(suite) == (
        ["rewired"],
        2,
        "validation",
        6,
        None,
        None,
    )


def spy_on_drawing(monkeypatch):
    """The returns of both sides of each video, over the whole episode. Only a few frames are drawn."""
    drawn, draw = [], video.draw_beside_expert
    monkeypatch.setattr(video, "_MAX_FPS", 0.2)
    monkeypatch.setattr(video, "draw_beside_expert", lambda *given: drawn.append(draw(*given)) or drawn[-1])
    return drawn


def test_a_video_is_of_the_very_episode_that_was_scored_and_by_default_of_the_worst(monkeypatch):
    drawn, result = spy_on_drawing(monkeypatch), evaluate_suite(Jitters(), **SMALL)
    episodes = result.episodes.query("target == 31").reset_index(drop=True)
    result.video(result.scores.iloc[1], "worst.gif")
    result.video(episodes.loc[episodes["return"].idxmax()], "best.gif")
    experts = mtil_envs.load_expert("Pendulum", 31).expert_returns
    chosen = episodes["return"].idxmin(), episodes["return"].idxmax()
    np.testing.assert_allclose(drawn, [(episodes["return"][i], experts[i]) for i in chosen], rtol=1e-4)
    with pytest.raises(ValueError, match="episode must be below 3"):
        result.video(result.worst, "none.gif", episode=3)


def test_a_policy_that_does_not_repeat_gets_a_warning():
    class Unseeded(Random):
        def adapt(self, prior, target, seed):
            torque = float(os.environ.setdefault("TORQUE_OF_A_TEST", "1"))
            return lambda observations: np.full((len(observations), 1), torque)

    result = evaluate_suite(Unseeded(), **SMALL)
    os.environ["TORQUE_OF_A_TEST"] = "-0.3"
    with pytest.warns(UserWarning, match="Unseeded does not repeat here"):
        result.video(result.worst, "other.gif", steps=1)
    del os.environ["TORQUE_OF_A_TEST"]


def test_any_policy_is_drawn_beside_the_expert():
    expert = mtil_envs.load_expert("Pendulum", 3)
    same = mtil_envs.record_video(expert, "Pendulum", 3, "same.webp", episode=2, steps=8)
    other = mtil_envs.record_video(lambda each: -expert(each), "Pendulum", 3, "other.gif", episode=2, steps=8)
    assert same[0] == same[1] == other[1] != other[0]
    with Image.open("other.gif") as gif:
        assert gif.n_frames == 8
        halves = []
        for frame in (0, 7):
            gif.seek(frame)
            pixels = np.asarray(gif.convert("L"), int)[24:]
            halves.append(np.abs(pixels[:, : len(pixels)] - pixels[:, -len(pixels) :]).sum())
    assert halves[0] == 0 < halves[1]  # they start alike


@pytest.mark.slow
def test_an_mp4_opens_and_needs_its_extra(monkeypatch):
    pytest.importorskip("imageio_ffmpeg")
    expert = mtil_envs.load_expert("Pendulum", 3)
    mtil_envs.record_video(expert, "Pendulum", 3, "a.mp4", steps=6)
    assert Path("a.mp4").read_bytes()[4:8] == b"ftyp"
    assert iio.immeta("a.mp4", plugin="FFMPEG")["duration"] == pytest.approx(6 * 0.05)
    monkeypatch.setattr(video, "find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r'pip install "\.\[video\]"'):
        mtil_envs.record_video(expert, "Pendulum", 3, "b.mp4")


@pytest.fixture
def lab(mtil):
    source = "import numpy as np\nfrom mtil_baselines import SuiteTask\n\n" + inspect.getsource(Random)
    Path("drawn_lab.py").write_text(f"{source}\nswing = {SWING!r}")
    yield
    sys.modules.pop("drawn_lab", None)


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize(("split", "target"), [("test", 31), ("validation", 25)])
def test_the_command_draws_a_score_of_either_split(mtil, split, target, capsys, monkeypatch):
    spy_on_drawing(monkeypatch)
    episodes = evaluate_suite(Random(), **SMALL | {"seeds": 2, "split": split, "episodes": None}).episodes
    returns = episodes.query("seed == 1 and target == @target")["return"].to_numpy()
    line = "video --suite 1 --task drawn_lab:swing --method drawn_lab:Random --seed 1 --target"
    assert mtil(line, target) == 0
    output = capsys.readouterr().out
    assert (
        f"swing-seed1-target{target}.gif, of episode {returns.argmin()}; the return was {returns.min():.1f}" in output
    )
    assert f"mean return of {returns.mean():.5g}" in output
    assert mtil(line, 3) == mtil(line, target, "Pendulum") == mtil("video") == 1
    assert "3 is no target of the task" in capsys.readouterr().err


@pytest.mark.usefixtures("lab")
@pytest.mark.slow
def test_the_command_takes_the_options_of_a_sweep(mtil, capsys):
    line = "suite --suite 1 --tasks drawn_lab:swing --method drawn_lab:Random --quick --episodes 1 --workers 1"
    assert mtil(f"{line} --quiet") == 0
    assert capsys.readouterr() == ("", "")
    scores = pd.read_csv("results/scores-suite.csv")
    assert scores[["seed", "target", "episodes"]].values.tolist() == [[0, k, 1] for k in range(24, 28)]
    assert mtil(f"{line} --device cpu") == 1
    assert "--device is for the baselines in torch" in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_records_its_device_and_refuses_one_that_is_absent(mtil, capsys):
    pytest.importorskip("torch")
    line = "run --env Pendulum --method anil -T 1 -N 50 -M 9 --seeds 1 --targets 1 --episodes 1 --pretrain-updates 2"
    assert mtil(f"{line} --device cuda:99") == 1
    assert "cuda:99" in capsys.readouterr().err
    assert mtil(f"{line} --device cpu:0 --workers 1") == 0
    [record] = Path("results/runs").iterdir()
    assert json.loads(record.read_bytes())["methods"]["anil"]["device"] == "cpu:0"


@pytest.mark.slow
def test_the_command_shows_the_shipped_validation_scores(mtil, capsys):
    shipped = suite_scores(2, "validation").query(
        "task == 'lake' and method == 'bc-tuned' and seed == 0 and target < 28"
    )
    assert mtil("suite --suite 2 --quick --tasks lake") == 0
    output = capsys.readouterr().out
    assert "validation" in output
    [line] = [line for line in output.splitlines() if line.split()[:1] == ["bc-tuned"]][-1:]
    assert f"{shipped['normalized_return'].mean():.2f}" in line
