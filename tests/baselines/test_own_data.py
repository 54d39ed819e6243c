"""A user's own demonstrations: however they were saved, they give the same steps or a clear refusal."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mtil_baselines
import mtil_envs
from mtil_baselines.learners import diversity, heads
from mtil_baselines.methods.catalog import PAPER_BASELINES
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.sources import read_source
from mtil_envs import storage
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import episode_returns, start_seeds

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
pytestmark = pytest.mark.usefixtures("mtil")  # for its scratch folder
UNTRAINED = pytest.mark.filterwarnings("ignore:the policy is no better")


METHODS = [name for name in PAPER_BASELINES if not name.startswith("bc")]


def read_steps(source):
    return read_source(source, "", Naming())


def task(gain, steps=300, discrete=False):
    observations = np.random.default_rng(steps).uniform(-1, 1, (steps, 2)).astype(np.float32)
    actions = (observations[:, 0] * gain > 0).astype(int) if discrete else observations[:, :1] * gain
    return {"observations": observations, "actions": actions}


@seeded
@given(data=st.data(), lengths=st.lists(st.integers(1, 4), min_size=1, max_size=4), discrete=st.booleans())
def test_every_way_of_saving_gives_the_same_steps(data, lengths, discrete):
    def one_of(*options):
        return data.draw(st.sampled_from(options))

    clean, ends = task(0.5, sum(lengths), discrete), np.cumsum(lengths)
    observations, actions = clean.values()
    if one_of(False, True):
        observations = np.insert(observations, ends, 99, axis=0)
    last = np.isin(np.arange(ends[-1]), ends - 1)
    arrays = dict(
        [
            (one_of("observations", "obs"), np.asarray(observations, one_of("<f4", "<f8", ">f8"), one_of("C", "F"))),
            (one_of("actions", "acts"), actions.reshape(one_of(-1, (-1, 1)))),
            one_of(
                ("episode_ends", ends),
                ("episode_lengths", np.array(lengths, float)),
                ("episode_starts", np.roll(last, 1)),
                ("episode_starts", ends - lengths),
                ("traj_lens", lengths),
                ("episode_id", np.repeat(np.arange(len(ends)), lengths)),
                ("dones", last),
                ("timeouts", last[:, None].astype(np.float32)),
            ),
            ("infos", np.array([{}])),  # pickled, and never read
        ]
    )
    one_of(np.savez, np.savez_compressed)(
        "task.npz", **{one_of(str.lower, str.upper, str.title)(name): array for name, array in arrays.items()}
    )
    steps = read_steps("task.npz")
    np.testing.assert_array_equal(steps.observations, clean["observations"], strict=True)
    np.testing.assert_array_equal(steps.actions.ravel(), actions.ravel())
    assert steps.episode_ends.tolist() == ends.tolist()


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Each format's reader, and a whole file of it."""
    folder, data = tmp_path_factory.mktemp("formats"), mtil_envs.demonstrations("Pendulum", 0, 5)
    prior = mtil_baselines.fit([data], "mtbc-tuned", updates=50)
    data.save(folder / "demonstrations")
    prior.save(folder / "prior")
    prior.transfer(data, updates=1).save(folder / "policy")
    np.savez_compressed(folder / "own", **task(1, 5))
    return {
        "demonstrations": (lambda path: mtil_envs.load_demonstrations(path).actions, folder / "demonstrations"),
        "prior": (lambda path: mtil_baselines.load_prior(path).network.arrays(), folder / "prior"),
        "policy": (lambda path: mtil_envs.load_policy(path).network.arrays(), folder / "policy"),
        "own": (lambda path: read_steps(path).actions, folder / "own.npz"),
    }


@UNTRAINED
@pytest.mark.parametrize("kind", ["demonstrations", "prior", "policy", "own"])
@seeded
@given(data=st.data())
def test_a_damaged_file_is_refused_by_name_or_reads_the_same(stored, kind, data):
    read, whole = stored[kind]
    content = bytearray(whole.read_bytes())
    position = data.draw(st.integers(-min(len(content), 1500), min(len(content), 1500) - 1))
    if data.draw(st.booleans()):
        del content[position:]
    else:
        content[position] ^= data.draw(st.integers(1, 255))
    Path("broken.npz").write_bytes(content)
    try:
        found = read("broken.npz")
    except ValueError as error:
        found = str(error)
    if isinstance(found, str):
        assert "broken.npz" in found
    else:
        np.testing.assert_equal(found, read(whole))


OBS, ACTS = task(1, 6).values()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"obs": OBS, "acts": ACTS[:4]}, "6 observations and 4 actions"),
        ({"obs": OBS, "acts": ACTS[:5]}, "add episode_ends"),
        ({"obs": OBS * [1, np.nan], "acts": ACTS}, "obs holds NaN"),
        ({"obs": OBS, "acts": ACTS.astype(float) * 1e300}, "too large for float32"),
        ({"obs": OBS[:, :1], "acts": ACTS}, "observations of 1 numbers"),
        ({"obs": OBS, "acts": OBS}, "actions of 2 numbers"),
        ({"obs": OBS[:0], "acts": ACTS[:0]}, "it is empty"),
        ({"obs": OBS.reshape(6, 2, 1), "acts": ACTS}, "must be flat"),
        ({"obs": OBS.astype(str), "acts": ACTS}, "no numbers"),
        ({"obs": OBS.astype(object), "acts": ACTS}, "pickle"),
        ({"x": OBS, "acts": ACTS}, "--observation-keys, or observation_keys= in Python, from x"),
        ({"obs": OBS, "observations": -OBS, "acts": ACTS}, "has obs, observations: choose one"),
        ({"obs": OBS, "OBS": -OBS, "acts": ACTS}, "has obs, OBS: choose one"),
        ({"obs": OBS, "acts": ACTS, "episode_ends": [2, 9]}, "do not divide"),
        ({"obs": OBS, "acts": ACTS, "episode_ends": [2, 6], "episode_lengths": [3, 3]}, "disagree"),
    ],
)
def test_a_wrong_task_is_refused_by_name(mtil, arrays, cause, capsys):
    np.savez("good.npz", obs=OBS, acts=ACTS)
    np.savez("bad.npz", **arrays)
    assert mtil("fit good.npz bad.npz") == 1
    [message] = capsys.readouterr().err.splitlines()
    assert "bad.npz" in message
    assert cause in message
    assert "damaged" not in message
    assert not Path("prior.npz").exists()


class Trap:
    def __reduce__(self):
        return Path("ran").touch, ()


def test_a_pickle_is_never_run(mtil, capsys):
    Path("task.pkl").write_bytes(pickle.dumps(Trap()))
    np.savez("task.npz", obs=np.array([Trap()]), acts=[0])
    for name in ("task.pkl", "task.npz"):
        assert mtil(f"fit {name}") == 1
        assert "pickle" in capsys.readouterr().err
    assert not Path("ran").exists()


def test_a_file_past_the_limit_is_refused_before_it_is_unpacked(monkeypatch):
    np.savez_compressed("large.npz", obs=np.zeros((2**18, 1)), acts=np.zeros(2**18))
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 2**20)
    monkeypatch.setattr(np.lib.format, "read_array", lambda *_, **__: pytest.fail("it was unpacked"))
    with pytest.raises(ValueError, match="holds more than 1 MiB"):
        mtil_baselines.fit(["large.npz"])
    with pytest.raises(ValueError, match=r"^large\.npz unpacks to more than 1 MiB"):
        mtil_baselines.load_prior("large.npz")


def test_a_camera_does_not_count_towards_the_limit(monkeypatch):
    np.savez_compressed("filmed.npz", obs=OBS, observations=OBS, acts=ACTS, frame=np.zeros((6, 256, 256, 3)))
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 2**20)
    assert read_steps("filmed.npz").left_out == {"frame": "cameras"}


@UNTRAINED
def test_whole_numbers_stored_as_floats_need_a_word_from_the_user():
    data = {"obs": OBS, "acts": np.arange(6.0) % 3}
    with pytest.raises(ValueError, match="may be continuous or discrete"):
        mtil_baselines.fit([data])
    spaces = [
        mtil_baselines.fit([data], actions=kind, updates=1).action_space for kind in ("discrete", 5, "continuous")
    ]
    assert spaces == [gym.spaces.Discrete(3), gym.spaces.Discrete(5), gym.spaces.Box(-np.inf, np.inf, (1,))]


@UNTRAINED
@pytest.mark.parametrize("values", [(1000, 1500, 2000), (0, 5, 10), (-1, 0, 1)])
def test_integers_that_may_not_be_categories_need_one_too(values):
    data = {"obs": OBS, "acts": np.tile(values, 2)}
    with pytest.raises(ValueError, match=f"from {values[0]} to {values[-1]}, which may be continuous or discrete"):
        mtil_baselines.fit([data])
    space = mtil_baselines.fit([data], actions="discrete", updates=1).action_space
    assert all(value in space for value in values)
    ticks = mtil_baselines.fit([data | {"acts": np.c_[data["acts"], data["acts"]]}], updates=1)
    assert ticks.action_space.shape == (2,)


def test_one_hot_actions_are_choices_if_the_user_says_so():
    observations, choices = task(1, discrete=True).values()
    data = {"obs": observations, "acts": np.eye(2)[choices]}
    scores = mtil_baselines.fit([data], "mtbc-tuned", updates=200).transfer(data)(observations)
    chosen = mtil_baselines.fit([data], "mtbc-tuned", actions="discrete", updates=200).transfer(data)(observations)
    assert (scores.argmax(axis=1) == choices).mean() > 0.95
    assert (chosen == choices).mean() > 0.95


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.pinned_only
def test_each_method_learns_through_the_commands_what_it_does_in_python(mtil, method, discrete):
    for name, gain in (("a", 0.4), ("b", 0.6), ("target", 0.55)):
        np.savez(name, **task(gain, discrete=discrete))
    assert mtil(f"fit a.npz b.npz --method {method} --updates 500") == 0
    assert mtil("transfer prior.npz target.npz --updates 2000") == 0
    assert mtil("diversity prior.npz target.npz") == 0
    observations, actions = task(0.55, 200, discrete).values()
    taken = mtil_envs.load_policy("policy.npz")(observations)
    assert np.abs(taken - actions).mean() < 0.04
    in_python = mtil_baselines.fit(["a.npz", "b.npz"], method, updates=500).transfer("target.npz", updates=2000)
    np.testing.assert_array_equal(in_python(observations), taken)


def test_diversity_puts_the_nearest_source_first_and_no_input_is_overwritten(mtil, capsys):
    for name, gain in (("far", -1), ("near", 0.5), ("target", 0.6)):
        np.savez(name, **task(gain))
    assert mtil("fit far.npz near.npz --method mtbc-tuned --updates 300") == 0
    assert mtil("diversity prior.npz target.npz") == 0
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()[-2:]] == ["near.npz", "far.npz"]
    assert mtil("transfer prior.npz target.npz --out target.npz") == 1
    assert "would overwrite the input" in capsys.readouterr().err


NUMPY_ALONE = """
import numpy as np
p, x = np.load("policy.npz"), np.load("x.npy")
np.save("y.npy", np.tanh(np.tanh(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"]) @ p["head_w"][0] + p["head_b"][0])
"""


def test_a_policy_runs_with_numpy_alone():
    policy = mtil_baselines.fit([task(1), task(2)], "embedding", updates=50).transfer(task(3))
    policy.save("policy.npz")
    np.save("x.npy", OBS)
    subprocess.run([sys.executable, "-I", "-c", NUMPY_ALONE], check=True)
    np.testing.assert_allclose(np.load("y.npy"), policy(OBS), atol=1e-5)


def assert_same_steps(source, data):
    steps = read_steps(source)
    np.testing.assert_array_equal(steps.observations, data.observations)
    np.testing.assert_array_equal(steps.actions.ravel(), data.actions.ravel())
    np.testing.assert_array_equal(steps.episode_ends, data.episode_ends)


@pytest.mark.parametrize("name", ["Pendulum", "FrozenLake"])
def test_a_minari_data_set_by_name_folder_or_object(mtil, name, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    assert mtil(f"demos {name} --variant 2 -n 300 --minari lab/own-v0") == 0
    for source in ("lab/own-v0", tmp_path / "minari/lab/own-v0", minari.load_dataset("lab/own-v0")):
        assert_same_steps(source, mtil_envs.demonstrations(name, 2, 300))


@pytest.mark.filterwarnings("ignore:keys will default to True:DeprecationWarning")  # imitation's use of jsonpickle
@pytest.mark.parametrize("name", ["Pendulum", "FrozenLake"])
def test_imitations_trajectories_in_memory_or_as_it_saves_them(name):
    serialize = pytest.importorskip("imitation.data.serialize")
    data = mtil_envs.demonstrations(name, 2, 300)
    trajectories = mtil_baselines.to_trajectories(data)
    serialize.save("saved", trajectories)
    for source in (trajectories, "saved", serialize.load("saved")):
        assert_same_steps(source, data)


def in_other_units(data, observation=(256, 32), action=(1500, 250)):
    return {"obs": observation[0] + observation[1] * data.observations, "acts": action[0] + action[1] * data.actions}


def test_a_pendulum_is_cloned_in_an_encoders_and_a_servos_units(capsys):
    *sources, target = (in_other_units(mtil_envs.demonstrations("Pendulum", k, 2000)) for k in (3, 7, 20, 28))
    policy = mtil_baselines.fit(sources, "mtbc-tuned", updates=1500).transfer(target)
    definition, expert = lookup("Pendulum"), mtil_envs.load_expert("Pendulum", 28)
    returns = episode_returns(
        definition, 28, lambda x: (policy(256 + 32 * x) - 1500) / 250, start_seeds(definition, 28)
    )
    assert expert.normalize(returns) > 0.9
    ours, mean = map(
        float, re.search(r"Held-out error of the target.*: (.*), against (\S*) for", capsys.readouterr().err).groups()
    )
    assert ours < 0.1 * mean


@pytest.mark.parametrize("method", [name for name in METHODS if name.endswith("-tuned")])
def test_a_tuned_result_depends_on_no_columns_unit_or_offset(method):
    def observed(steps, constant):
        return np.c_[task(1, steps)["observations"], np.full(steps, constant)]

    def actions_after_fitting(offset, scale):
        """The third input and the third action are constant in training."""
        *sources, target = (
            {
                "obs": offset + scale * observed(99, 1),
                "acts": offset[::-1] + scale[::-1] * np.sin(observed(99, 1) * [k, 2, 1]),
            }
            for k in (1, 2, 1.5)
        )
        policy = mtil_baselines.fit(sources, method, updates=100).transfer(target).with_limits(slack=np.inf)
        return (policy(offset + scale * observed(50, 3)) - offset[::-1]) / scale[::-1]

    plain = actions_after_fitting(np.zeros(3), np.ones(3))
    np.testing.assert_allclose(
        actions_after_fitting(np.array([1e-3, 256, -9e4]), np.array([1e-4, 32, 1e4])), plain, atol=0.01
    )


@pytest.mark.filterwarnings("default:the policy is no better")
def test_a_policy_that_learnt_nothing_says_so(mtil, capsys):
    np.savez("servo", **in_other_units(mtil_envs.demonstrations("Pendulum", 3, 400)))
    for line in ("fit servo.npz --method mtbc --updates 50", "transfer prior.npz servo.npz --updates 50"):
        assert mtil(line) == 0
        assert "mtil: warning: the policy is no better than the mean action" in capsys.readouterr().err


def test_actions_that_are_noise_are_told_by_the_held_out_steps():
    prior = mtil_baselines.fit([task(1), task(2)], "mtbc-tuned", updates=100)
    with pytest.warns(UserWarning, match="Held-out error"):
        prior.transfer(task(1, 50) | {"actions": np.random.default_rng(1).normal(size=50)})


def test_a_loss_that_becomes_nan_is_an_error(mtil, capsys):
    np.savez("huge", obs=OBS, acts=ACTS * 3e38)
    assert mtil("fit huge.npz --method mtbc --actions continuous --updates 50") == 1
    assert "the loss became NaN" in capsys.readouterr().err
    assert not Path("prior.npz").exists()


@pytest.mark.parametrize("method", ["mtbc-tuned", "embedding", "nearest"])
@pytest.mark.slow
def test_many_actions_are_taken_in_stretches_of_rows_with_the_same_result(method, monkeypatch):
    observations = task(1, 200)["observations"]
    data = {"obs": observations, "acts": 70 * (observations > 0).sum(axis=1)}

    def results():
        prior = mtil_baselines.fit([data, data], method, actions="discrete", updates=300)
        estimates = prior.diversity(data)
        return [*prior.source_losses, estimates["ridge_fit"]], prior.transfer(data)(observations)

    figures, actions = results()
    monkeypatch.setattr(heads, "_OUTPUTS_AT_ONCE", 141 * 30)
    monkeypatch.setattr(diversity, "_CLASSES_AT_ONCE", 141)
    outputs = mtil_envs.Network.outputs
    monkeypatch.setattr(mtil_envs.Network, "outputs", lambda self, x: sizes.append(len(x)) or outputs(self, x))
    sizes = []
    again = results()
    assert again[0] == pytest.approx(figures)
    np.testing.assert_array_equal(again[1], actions)
    assert max(sizes[:-1]) == 30
