"""Demonstrations as people publish them give the prior that a clean .npz gives."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from mtil_baselines import fit, load_prior
from mtil_baselines.own_data.sources import read_steps
from mtil_envs import load_policy, storage

pytestmark = pytest.mark.usefixtures("mtil")
ENDS = np.arange(1, 13).cumsum()  # twelve episodes, so that demo_10 must follow demo_9
OBS = np.random.default_rng(0).normal(size=(ENDS[-1], 3)).astype(np.float32)
ACTS = np.tanh(OBS[:, :2] - OBS[:, 2:])
LAST = np.isin(np.arange(ENDS[-1]), ENDS - 1)


def imitation_npz():
    observations, infos = np.insert(OBS, ENDS, 9, axis=0), np.array([{}] * len(ACTS))
    np.savez("task.npz", obs=observations, acts=ACTS, rews=LAST, terminal=ENDS > 0, indices=ENDS[:-1], infos=infos)
    return "task.npz"


def d4rl():
    with h5py.File("task.hdf5", "w") as file:
        file.update(observations=OBS, actions=ACTS, terminals=LAST & (OBS[:, 0] > 0), timeouts=LAST & (OBS[:, 0] <= 0))
        file["infos/qpos"] = OBS
    return "task.hdf5"


def robomimic():
    with h5py.File("task.hdf5", "w") as file:
        for index, rows in enumerate(np.split(np.arange(len(OBS)), ENDS[:-1])):
            parts = {"actions": ACTS[rows], "obs/eef": OBS[rows, :2], "obs/gripper": OBS[rows, 2]}
            file.create_group(f"data/demo_{index}").update(parts | {"obs/image": np.zeros((len(rows), 4, 4, 3))})
        file["mask/train"] = [b"demo_0"]
    return "task.hdf5"


def table():
    columns = {"time": np.arange(len(OBS)), "episode": np.roll(LAST, 1).cumsum(), "action_1": ACTS[:, 1]}
    columns |= {f"obs_{name}": OBS[:, index] for index, name in ((2, 10), (0, 1), (1, 2))}
    return pd.DataFrame(columns | {"action_0": ACTS[:, 0], "done": LAST}).astype({"action_0": float, "action_1": float})


def csv():
    table().to_csv("task.csv")
    return "task.csv"


def spreadsheet():
    text = table().rename(columns=lambda name: f" {name.title()}").to_csv(sep=";", index=False, lineterminator="\r\n")
    Path("TASK.CSV").write_bytes((text + ";;;;;;;\r\n\r\n").encode("utf-8-sig"))
    return "TASK.CSV"


@pytest.mark.parametrize("write", [imitation_npz, d4rl, robomimic, csv, spreadsheet])
def test_a_layout_gives_the_prior_of_a_clean_file(write):
    np.savez("clean.npz", obs=OBS, acts=ACTS, episode_ends=ENDS)
    found, clean = (fit([path], updates=50) for path in (write(), "clean.npz"))
    np.testing.assert_equal(found.network.arrays(), clean.network.arrays())
    assert read_steps(write(), "").episode_ends.tolist() == ENDS.tolist()


def test_keys_are_chosen_in_their_order():
    prior = fit([robomimic()], observation_keys=["gripper", "EEF"], updates=50)
    np.testing.assert_array_equal(prior.source_states, OBS[::8, [2, 0, 1]])


def test_a_target_is_read_by_the_columns_of_the_sources(mtil):
    named = pd.DataFrame({"angle": OBS[:, 0], "speed": OBS[:, 1], "gear": (OBS[:, 0] > 0) * 1, "reward": 0.5})
    named.to_csv("source.csv", index=False)
    named.iloc[:, ::-1].to_csv("target.csv", index=False)
    assert mtil("fit source.csv --observation-keys speed angle --action-columns gear --updates 100") == 0
    taken = load_prior("prior.npz").transfer("target.csv")(OBS[:, [1, 0]])
    assert (taken == named["gear"]).mean() > 0.95


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "x,action\n1,2\n", "--observation-keys, or observation_keys= in Python, from x"),
        ("a.csv", "obs,torque\n1,2\n", "--action-columns"),
        ("a.csv", "obs;action\n1;2\n1,5;2\n", "row 3 has '1,5' for obs"),
        ("a.csv", "obs,action\n1,\n", "row 2 has '' for action"),
        ("a.csv", "obs,OBS,action\n1,2,3\n", "more than one column 'obs'"),
        ("a.csv", "obs,action\n", "it is empty"),
        ("a.csv", "", "no table"),
        ("a.json", "{}", "HDF5 as D4RL or robomimic write it"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(name, text, cause):
    Path(name).write_text(text)
    with pytest.raises(ValueError, match=f"^{name}: .*{cause}"):
        fit([name])


def test_hdf5_that_is_strange_linked_cut_or_too_large_is_named(monkeypatch):
    with pytest.raises(ValueError, match="no observation key 'arm'; it has eef, gripper, image"):
        fit([robomimic()], observation_keys="arm")
    with pytest.raises(ValueError, match=r"obs/image has shape \(1, 4, 4, 3\)"):
        fit([robomimic()], observation_keys=["image"])
    with h5py.File("linked.h5", "w") as file:
        file["observations"] = h5py.ExternalLink(d4rl(), "observations")
    with pytest.raises(ValueError, match=r"linked\.h5: it has nothing\. mtil reads"):
        fit(["linked.h5"])
    Path("cut.h5").write_bytes(Path(d4rl()).read_bytes()[:-99])
    with pytest.raises(ValueError, match=r"cut\.h5: it is damaged"):
        fit(["cut.h5"])
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 99)
    for write in (d4rl, robomimic, csv):
        with pytest.raises(ValueError, match="it holds more than"):
            fit([write()])


@pytest.mark.filterwarnings("ignore:.* is set to None", "ignore:env_spec is None")
def test_a_minari_data_set_whose_actions_start_at_1(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    gears = (OBS[:, :2] > 0).sum(axis=1)
    flags = {"rewards": 0.0 * LAST, "terminations": LAST & False, "truncations": np.arange(len(OBS)) == len(OBS) - 1}
    episode = minari.data_collector.EpisodeBuffer(observations=np.r_[OBS, OBS[:1]], actions=gears + 1, **flags)
    both = {"observation_space": spaces.Box(-9, 9, (3,)), "action_space": spaces.Discrete(3, start=1)}
    minari.create_dataset_from_buffers("lab/gears-v0", [episode], **both)

    fit(["lab/gears-v0"], updates=200).save("prior.npz")
    prior, clean = load_prior("prior.npz"), fit([{"obs": OBS, "acts": gears}], updates=200)
    np.testing.assert_equal(prior.network.arrays(), clean.network.arrays())
    prior.transfer({"obs": OBS, "acts": gears + 1}).save("policy.npz")
    assert (load_policy("policy.npz")(OBS) == gears + 1).mean() > 0.95
