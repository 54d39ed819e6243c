"""From named columns to a policy, with any method, and what `fit`, `transfer` and `compare` say about it."""

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtil_baselines import baseline, compare, fit, load_prior
from mtil_baselines.methods.catalog import STATE_BASELINES
from mtil_baselines.own_data import comparison
from mtil_baselines.own_data.settings import settings_of
from mtil_envs import load_policy

pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]
UNTRAINED = pytest.mark.filterwarnings("ignore:the policy is no better")
RELEASED = Path(__file__).parents[1] / "released"


def driving(gain=1.0, episodes=10, steps=20, seed=0):
    """Throttle follows the gap alone, and steering the angle alone."""
    gap, angle = np.random.default_rng(seed).uniform(-1, 1, (2, episodes * steps))
    columns = {"obs_gap": gap, "obs_angle": angle, "action_throttle": gain * gap, "action_steer": -gain * angle}
    return pd.DataFrame({"episode": np.arange(episodes).repeat(steps), **columns})


def test_names_go_from_the_file_to_the_stored_policy_in_their_order(mtil, capsys):
    driving().assign(action_logp=0.0, reward=1.0).to_csv("source.csv", index=False)
    driving(seed=1).iloc[:, ::-1].rename(columns=str.upper).to_csv("target.csv", index=False)
    assert mtil("fit source.csv --updates 300") == 0
    assert capsys.readouterr().err.splitlines()[:4] == [
        "source.csv: 200 steps in 10 episodes",
        "Observation: obs_gap, obs_angle",
        "Action (continuous): action_throttle, action_steer",
        "Left out: action_logp, reward",
    ]
    assert mtil("transfer prior.npz target.csv") == 0
    policy = load_policy("policy.npz")
    assert (policy.inputs, policy.outputs) == (("obs_gap", "obs_angle"), ("action_throttle", "action_steer"))
    with np.load("policy.npz") as stored:
        assert stored["outputs"].tolist() == ["action_throttle", "action_steer"]
    assert policy([0.5, 0.25]) == pytest.approx([0.5, -0.25], abs=0.05)


def test_a_policy_takes_a_dictionary_of_numbers_or_of_arrays():
    rows = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    data = {"obs": {"arm": {"qpos": rows[:, :2]}, "grip": rows[:, 2]}, "action": rows[:, :2]}
    policy = fit([data], "mtbc-tuned", updates=100).transfer(data)
    assert policy.inputs == ("arm/qpos[0]", "arm/qpos[1]", "grip")
    for index in (0, slice(0, 1), slice(0, 2), slice(None)):
        some = rows[index]
        nested = {"camera": np.zeros((4, 4, 3)), "Grip": some[..., 2], "arm": {"qpos": some[..., :2]}}
        np.testing.assert_array_equal(policy(nested), policy(some), strict=True)
    np.testing.assert_array_equal(policy(dict(zip(policy.inputs, rows.T, strict=True))), policy(rows))
    with pytest.raises(ValueError, match=r"has no 'arm/qpos\[0\]' or 'arm/qpos'; it has grip"):
        policy({"grip": 0})
    with pytest.raises(ValueError, match=r"expected 2 number\(s\) for 'arm/qpos'"):
        policy({"grip": 0, "arm/qpos": [1, 2, 3]})
    with pytest.raises(ValueError, match="batches of different sizes"):
        policy({"grip": rows[:3, 2], "arm/qpos": rows[:4, :2]})
    with pytest.raises(ValueError, match="inputs have no names"):
        load_policy(RELEASED / "format-1" / "policy.npz")({"grip": 0})


@pytest.mark.parametrize("noise", [(0, 1e-17), (1, 3e-8)])
def test_a_column_of_rounding_noise_is_not_scaled_up(noise):
    data = driving().assign(obs_tilt=np.random.default_rng(1).normal(*noise, 200))
    policy = fit([data], "mtbc-tuned", updates=300).transfer(data)
    assert np.abs(policy.network.w1).max() < 100
    assert policy([0.5, 0.25, noise[0] + 1e-6]) == pytest.approx([0.5, -0.25], abs=0.05)


@UNTRAINED
@pytest.mark.slow
@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("name", STATE_BASELINES)
def test_every_baseline_is_fitted_to_one_task_saved_and_loaded(name, discrete):
    data = driving(episodes=3)
    if discrete:
        data = data.drop(columns="action_steer").assign(action_throttle=(data["obs_gap"] > 0) * 2 - 1)
    budgets = {setting: 5 for setting in settings_of(baseline(name)) if setting.endswith("updates")}
    prior = fit([data], name, settings=budgets, actions="discrete" if discrete else None)
    prior.save("prior.npz")
    policy = prior.transfer(data)
    load_prior("prior.npz").transfer(data).save("policy.npz")
    stored = load_policy("policy.npz")
    assert (stored.inputs, stored.outputs) == (("obs_gap", "obs_angle"), prior.outputs)
    for step in data[:10].to_dict("records"):
        action = stored(step)
        assert action in prior.action_space
        np.testing.assert_array_equal(action, policy([step["obs_gap"], step["obs_angle"]]))


def test_settings_reach_the_method_and_are_stored_with_the_prior(mtil, capsys):
    driving().to_csv("task.csv")
    assert mtil("fit task.csv --method MTBC-shrunk-tuned --updates 200 --set learner.hidden=7 --set pull=1e-3") == 0
    prior = load_prior("prior.npz")
    assert (prior.network.w1.shape, prior.settings["pull"]) == ((2, 7), 1e-3)
    method = baseline("mtbc-shrunk-tuned")
    method = replace(method, pretrain_updates=200, pull=1e-3, learner=replace(method.learner, hidden=7))
    fit(["task.csv"], method).save("object.npz")
    np.testing.assert_equal(dict(np.load("object.npz")), dict(np.load("prior.npz")))
    for flags, cause in (
        ("--set hidden=7", "it has learner.standardize"),
        ("--set pretrain_updates=many", "like 5000"),
    ):
        assert mtil(f"fit task.csv --method mtbc-tuned {flags}") == 1
        assert cause in capsys.readouterr().err


LAB = """
import numpy as np
from mtil_envs import Network, Policy

class Linear:
    def pretrain(self, sources, seed):
        return np.linalg.lstsq(sources[0].observations, sources[0].actions)[0]

    def adapt(self, prior, target, seed):
        prior += 1  # in place, which no later call may see
        return lambda observations: observations @ (prior - 1)

class Stored(Linear):
    def adapt(self, prior, target, seed):
        eye, zeros = np.eye(2, dtype="f"), np.zeros(2, "f")
        return Policy(Network(eye / 100, zeros, eye, zeros, 100 * prior[None], zeros[None]), target.action_space)

    def prior_arrays(self, prior):
        return {"method": prior}

    def read_prior(self, arrays):
        return arrays["method"]
"""


@pytest.mark.filterwarnings("default:Linear lacks")
def test_a_labs_own_method_in_python_and_in_the_commands(mtil, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("fit_lab.py").write_text(LAB)
    driving().to_csv("task.csv")
    prior = fit(["task.csv"], "fit_lab:Linear")
    policy = prior.transfer("task.csv")
    assert policy({"obs_angle": 0.25, "obs_gap": 0.5}) == pytest.approx([0.5, -0.25], abs=1e-5)
    with pytest.raises(ValueError, match="needs the methods prior_arrays and read_prior"):
        prior.save("prior.npz")
    with pytest.raises(ValueError, match="code of its own, which a file never holds"):
        policy.save("policy.npz")
    capsys.readouterr()
    assert mtil("fit task.csv --method fit_lab:Linear") == 0
    assert re.search("nothing is saved.*Held-out error", capsys.readouterr().err, re.DOTALL)
    assert mtil("fit task.csv --method fit_lab:Stored") == 0
    assert mtil("transfer prior.npz task.csv") == 1
    assert "of your own method Stored: name it with --method" in capsys.readouterr().err
    assert mtil("transfer prior.npz task.csv --method fit_lab:Stored") == 0
    assert load_policy("policy.npz")([0.5, 0.25]) == pytest.approx([0.5, -0.25], abs=1e-3)
    del sys.modules["fit_lab"]


SHOWN = []


@dataclass
class Spy:
    """Keeps what it is shown, and always takes the action `guess`."""

    guess: float = 0.0

    def pretrain(self, sources, seed):
        SHOWN.append(("pretrain", sources))

    def adapt(self, prior, target, seed):
        SHOWN.append(("adapt", [target]))
        return lambda observations: np.full((len(observations), 1), self.guess)


@pytest.fixture
def shown():
    SHOWN.clear()
    return SHOWN


def counting(episodes, steps=4, first=0):
    """Each observation is its episode and its step, and the actions are 0, 0, 2, 2 in turn."""
    episode, step = np.divmod(np.arange(episodes * steps), steps)
    return {"obs": np.c_[first + episode, step], "acts": step // 2 % 2 * 2.0, "episode": episode}


def episodes_in(data):
    return sorted({int(episode) for task in data for episode in task.observations[:, 0]})


@UNTRAINED
def test_no_final_observation_is_made_up(shown):
    data = counting(2)
    fit([data], Spy(), actions="continuous")
    [source] = shown[0][1]
    assert (source.episode_ends.tolist(), source.final_observations.tolist()) == ([3, 6], [[0, 3], [1, 3]])
    shown.clear()
    fit([data | {"next_obs": data["obs"] + [0, 1]}], Spy(), actions="continuous")
    [source] = shown[0][1]
    assert (source.episode_ends.tolist(), source.final_observations.tolist()) == ([4, 8], [[0, 4], [1, 4]])


@UNTRAINED
def test_the_error_is_on_episodes_that_neither_pretraining_nor_adaptation_saw(shown, capsys):
    data = counting(10)
    data["next_obs"] = data["obs"]
    prior = fit([data], Spy(guess=2.0), actions="continuous")
    prior.transfer(data)
    rest = [0, 1, 2, 3, 4, 6, 7, 8, 9]
    assert [episodes_in(data) for _, data in shown] == [rest, rest, rest, list(range(10))]
    # The deviation is 1. The guess is off by 2 in half of the steps. The last action is off by 1, 0, 2 and 0.
    line = "on 1 of 10 episodes: 2, against 1 for the mean action and 1.25 for repeating the last action"
    assert capsys.readouterr().err.count(line) == 2
    fit([data], Spy(), actions="continuous", held_out=0).transfer(data)
    printed = capsys.readouterr().err
    assert printed.count("Training error") == 2
    assert "Held-out error" not in printed


@UNTRAINED
@pytest.mark.parametrize("discrete", [False, True])
def test_an_input_that_is_the_last_action_is_named(discrete):
    data = driving().drop(columns="action_steer")
    if discrete:
        data["action_throttle"] = np.digitize(data["obs_gap"], [-0.3, 0.3])
    last = data.groupby("episode")["action_throttle"].shift(fill_value=0)
    with pytest.warns(UserWarning, match="the last action is among the inputs, as obs_command. "):
        fit([data.assign(obs_command=(last == 1) if discrete else 30 * last + 5)], "mtbc-tuned", updates=100)


def test_a_prior_of_version_1_reads_a_target_in_the_order_that_it_was_trained_on():
    """That release sorted the columns, so its network has the angle first, and gives steering first."""
    driving(seed=1).to_csv("target.csv")
    for name in ("prior-from-csv.npz", "prior-from-arrays.npz"):
        load_prior(RELEASED / "format-1" / name).save("again.npz")
        for path in (RELEASED / "format-1" / name, "again.npz"):
            policy = load_prior(path).transfer("target.csv")
            assert (policy.inputs, policy.outputs) == (("obs_angle", "obs_gap"), ("action_steer", "action_throttle"))
            assert policy([0.25, 0.5]) == pytest.approx([-0.25, 0.5], abs=0.05)


def test_the_files_of_version_2_open_with_their_names():
    prior = load_prior(RELEASED / "format-2" / "prior.npz")
    for policy in (load_policy(RELEASED / "format-2" / "policy.npz"), prior.transfer(driving(seed=1).iloc[:, ::-1])):
        assert policy.outputs == ("action_throttle", "action_steer")
        assert policy({"obs_angle": 0.25, "obs_gap": 0.5}) == pytest.approx([0.5, -0.25], abs=0.05)


def test_compare_holds_out_each_task_and_measures_on_episodes_that_no_method_saw(shown):
    tasks = [counting(6, first=first) for first in (0, 10)] + [counting(1, first=20)]
    errors = compare(tasks, {"low": Spy(), "middle": Spy(1.0)}, episodes=[1, 5, 6], actions="continuous")
    calls = [(call, episodes_in(data)) for call, data in shown]
    assert [each for call, each in calls if call == "pretrain"][::2] == [[*range(10, 16), 20], [*range(6), 20]]
    assert [(len(each), each[0] // 10) for call, each in calls if call == "adapt"][::2] == [
        (1, 0),
        (5, 0),
        (1, 1),
        (5, 1),
    ]
    by_method = errors.groupby("method")["error"].unique().map(list).to_dict()
    assert by_method == {"low": [2], "middle": [1], "mean action": [1], "last action": [1.25]}
    assert set(errors["median_error"][errors["method"] == "last action"]) == {0.5}  # of 1, 0, 4 and 0


def waves(gain):
    rng = np.random.default_rng(0)
    return [{"obs": each, "acts": np.sin(gain * each[:, :1])} for each in rng.normal(size=(4, 30, 3))]


@pytest.fixture
def pretrainings(monkeypatch):
    """The class of each method that `compare` pretrains."""
    calls, pretrain = [], comparison.pretrain

    def counted(method, *arguments):
        calls.append(type(method).__name__)
        return pretrain(method, *arguments)

    monkeypatch.setattr(comparison, "pretrain", counted)
    return calls


@pytest.mark.slow
@pytest.mark.newest_only
def test_compare_pretrains_once_for_baselines_that_differ_in_their_adaptation(pretrainings):
    methods = {name: replace(baseline(name), updates=3) for name in ("chunked", "lora", "data-retrieval")}
    setting = {"episodes": [1, 2], "targets": 1, "updates": 3}
    together = compare([waves(1), waves(2)], methods, **setting)
    assert pretrainings == ["Chunked"]
    alone = compare([waves(1), waves(2)], {"lora": methods["lora"]}, **setting)
    assert together.query("method == 'lora'")["error"].tolist() == alone.query("method == 'lora'")["error"].tolist()


def test_compare_reuses_a_baselines_errors_for_the_same_data_and_settings_alone(pretrainings, tmp_path):
    setting = {"methods": ["mtbc-tuned", Spy()], "episodes": [1], "targets": 1, "updates": 20, "folder": tmp_path}
    first = compare([waves(1), waves(2)], **setting)
    pd.testing.assert_frame_equal(compare([waves(1), waves(2)], **setting), first)
    assert pretrainings == ["MTBCMethod", "Spy", "Spy"]
    for change in ({"seed": 1}, {"updates": 21}, {"episodes": [1, 2]}):
        compare([waves(1), waves(2)], **setting | change)
    compare([waves(1), waves(3)], **setting)
    compare([waves(3), waves(2)], **setting)
    assert pretrainings.count("MTBCMethod") == 6


@pytest.mark.slow
@pytest.mark.newest_only
def test_compare_gives_the_same_errors_on_workers():
    setting = {"methods": ["bc-tuned", "mtbc-tuned", Spy()], "episodes": [1], "updates": 20}
    here, there = (compare([waves(1), waves(2)], **setting, workers=workers) for workers in (None, 1))
    pd.testing.assert_frame_equal(here, there)


def test_compare_on_one_task_pretrains_on_the_few_episodes_alone(shown):
    errors = compare([counting(6)], [Spy()], episodes=[2], actions="continuous")
    [pretrained_on, adapted_to] = [episodes_in(data) for _, data in shown]
    assert len(pretrained_on) == 2
    assert pretrained_on == adapted_to
    assert not errors["pretrained"].any()
    with pytest.raises(ValueError, match="none is left to measure on"):
        compare([counting(1)], actions="continuous")


@pytest.mark.parametrize(
    ("gains", "verdict"), [((1, 1), "pretraining beats bc-tuned on 2 of 2"), ((1, -1), "does not help")]
)
@pytest.mark.slow
def test_compare_says_whether_pretraining_helps(mtil, capsys, gains, verdict):
    for index, gain in enumerate(gains):
        driving(gain, episodes=20, steps=6, seed=index).to_csv(f"{index}.csv")
    assert mtil("compare 0.csv 1.csv --method bc-tuned pooled-tuned --episodes 1 --updates 300 --workers 1") == 0
    printed = capsys.readouterr().out
    assert [line.split()[0] for line in printed.splitlines()[1:6]] == [
        "episodes",
        "bc-tuned",
        "pooled-tuned",
        "mean",
        "last",
    ]
    assert verdict in printed


@pytest.mark.slow
def test_the_manual_takes_a_lerobot_folder_to_a_control_loop(mtil):
    """Its loop needs the commands' files, so it is marked `py`, which the test of the other examples passes over."""
    pytest.importorskip("pyarrow")
    page = (Path(__file__).parents[2] / "docs" / "own_data.md").read_text("utf-8")
    commands, loop = re.search(r"```sh\n(.*?)```.*?```py\n(.*?)```", page, re.DOTALL).groups()
    for line in commands.splitlines():
        assert mtil(line.removeprefix("mtil ")) == 0
    names = {}
    exec(loop, names)
    assert names["state"][0] > 0.95  # the cosine of the angle: it stands upright
