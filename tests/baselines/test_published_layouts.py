"""Demonstrations in the layouts that people publish give the steps of a clean .npz, under their own names."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import mtil_envs
from mtil_baselines import fit, load_prior
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.reading import describe, read_tasks
from mtil_envs import load_policy, storage

pytestmark = pytest.mark.usefixtures("mtil")  # for its scratch folder
ENDS = np.arange(1, 13).cumsum()  # twelve episodes, so that demo_10 must follow demo_9
EPISODES = np.split(np.arange(ENDS[-1]), ENDS[:-1])
OBS = np.random.default_rng(0).normal(size=(ENDS[-1], 3)).astype(np.float32)
ACTS = np.tanh(OBS[:, :2] - OBS[:, 2:])
LAST = np.isin(np.arange(ENDS[-1]), ENDS - 1)
FINAL = np.float32([7, 8, 9])
PLACEHOLDER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def read(*sources, task_per=None, **naming):
    return read_tasks(sources, None, Naming.of(cameras=[], **naming), task_per)


def images(steps):
    return np.zeros((steps, 4, 4, 3), np.uint8)


def imitation_npz():
    observations, infos = np.insert(OBS, ENDS, FINAL, axis=0), np.array([{}] * len(ACTS))
    np.savez("task.npz", obs=observations, acts=ACTS, rews=LAST, terminal=ENDS > 0, indices=ENDS[:-1], infos=infos)
    return "task.npz"


def padded(fill=0.0, **more):
    arrays = {"obs": np.full((12, 12, 3), fill), "actions": np.full((12, 12, 2), fill)}
    for index, rows in enumerate(EPISODES):
        arrays["obs"][index, : len(rows)], arrays["actions"][index, : len(rows)] = OBS[rows], ACTS[rows]
    return arrays | more


def padded_with_nan():
    return padded(np.nan)


def padded_with_lengths():
    return padded(5.0, lengths=np.arange(1, 13))


def padded_with_a_mask():
    return padded(5.0, mask=np.tri(12))


def list_of_episodes():
    return [{"obs": {"eef": OBS[rows, :2], "gripper": OBS[rows, 2]}, "action": ACTS[rows]} for rows in EPISODES]


def d4rl():
    with h5py.File("task.hdf5", "w") as file:
        file.update(observations=OBS, actions=ACTS, terminals=LAST & (OBS[:, 0] > 0), timeouts=LAST & (OBS[:, 0] <= 0))
        file["next_observations"] = np.where(LAST[:, None], FINAL, np.roll(OBS, -1, axis=0))
        file["infos/qpos"] = OBS
    return "task.hdf5"


def robomimic():
    with h5py.File("task.hdf5", "w") as file:
        for index, rows in enumerate(EPISODES):
            parts = {"actions": ACTS[rows], "obs/eef": OBS[rows, :2], "obs/gripper": OBS[rows, 2], "states": OBS[rows]}
            file.create_group(f"data/demo_{index}").update(parts | {"obs/wrist_image": images(len(rows))})
    return "task.hdf5"


def maniskill():
    with h5py.File("trajectory.h5", "w") as file:
        for index, rows in enumerate(EPISODES):
            seen, episode = np.vstack([OBS[rows], FINAL]), file.create_group(f"traj_{index}")
            episode.update({"actions": ACTS[rows], "terminated": rows > 0, "env_states/actors/cube": seen})
            observation = episode.create_group("obs", track_order=True)
            observation.update({"tcp/pose": seen[:, :2], "agent/qpos": seen[:, 2:]})
            observation.update({"sensor_data/base/rgb": images(len(seen)), "sensor_param/base/focal": seen})
    return "trajectory.h5"


def act(folder="task"):
    Path(folder).mkdir()
    for index, rows in enumerate(EPISODES):
        with h5py.File(f"{folder}/episode_{index}.hdf5", "w") as file:
            file.update({"action": ACTS[rows], "observations/qpos": OBS[rows, :2], "observations/qvel": OBS[rows, 2:]})
            file["observations/images/top"] = np.zeros((len(rows), 50), np.uint8)  # a JPEG file in each row
    Path(folder, "episode_0_video.mp4").write_bytes(b"\0")
    Path(folder, "._episode_0.hdf5").write_bytes(b"\0")
    return folder


def folder_of_tables(folder="task", name="ep{}.csv"):
    Path(folder).mkdir(exist_ok=True)
    for index, rows in enumerate(EPISODES):
        frame = pd.DataFrame(np.hstack([OBS, ACTS])[rows], columns=["obs_z", "obs_x", "obs_y", "act_b", "act_a"])
        frame.iloc[:, :: -1 if index else 1].to_csv(Path(folder, name.format(index)), index=False)
    return folder


def zarr_folder(zarr_format=2):
    zarr = pytest.importorskip("zarr")
    group = zarr.open_group("pusht/replay.zarr", mode="w", zarr_format=zarr_format)
    arrays = {"state": OBS, "action": ACTS, "img": images(len(OBS)), "keypoint": np.stack([OBS, -OBS], axis=2)}
    for name, array in arrays.items():
        group.create_array(f"data/{name}", data=array, chunks=(10, *array.shape[1:]))
    group.create_array("meta/episode_ends", data=ENDS)
    return "pusht/replay.zarr"


def zarr_3():
    return zarr_folder(zarr_format=3)


def zarr_zipped():
    return shutil.make_archive("replay.zarr", "zip", zarr_folder())


def zarr_in_a_zipped_folder():
    zarr_folder()
    return shutil.make_archive("download", "zip", ".", "pusht")


def zarr_in_a_folder():
    return Path(zarr_folder()).parent


def lerobot(version="v3.0", task_of_episode=(0,) * 12, joints=("pan", "lift", "grip"), folder="robot"):
    pytest.importorskip("pyarrow")
    folder, episode = Path(folder), np.roll(LAST, 1).cumsum() - 1
    (folder / "data/chunk-000").mkdir(parents=True)
    (folder / "meta").mkdir()
    states = OBS[:, [("pan", "lift", "grip").index(joint) for joint in joints]]
    frame = pd.DataFrame({"action": list(ACTS), "observation.state": list(states), "next.done": False})
    frame = frame.assign(episode_index=episode, index=frame.index, task_index=np.array(task_of_episode)[episode])
    texts = ["Pick the cube", "Pick the cube and lift it", "Push the cube"]
    if version == "v3.0":
        pd.DataFrame({"task_index": range(3)}, index=texts).to_parquet(folder / "meta/tasks.parquet")
        for number, rows in frame.groupby(episode // 6):
            rows.to_parquet(folder / f"data/chunk-000/file-{number:03d}.parquet", index=False)
    else:
        lines = [json.dumps({"task_index": index, "task": text}) for index, text in enumerate(texts)]
        (folder / "meta/tasks.jsonl").write_text("\n".join(lines))
        for number, rows in frame.groupby(episode):
            rows.to_parquet(folder / f"data/chunk-000/episode_{number:06d}.parquet", index=False)
    features = {
        "action": {"dtype": "float32", "shape": [2], "names": {"motors": ["pan", "lift"]}},
        "observation.state": {"dtype": "float32", "shape": [3], "names": joints},
        "observation.images.top": {"dtype": "video", "shape": [48, 64, 3], "names": ["height", "width", "channels"]},
    }
    info = {"codebase_version": version, "total_episodes": 12, "splits": {"train": "0:12"}, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder


def lerobot_2():
    return lerobot("v2.1")


def lerobot_without_meta():
    shutil.rmtree(lerobot() / "meta")
    return "robot"


PLAIN, STATE = "obs[0] obs[1] obs[2]", "state[0] state[1] state[2]"
LAYOUTS = {
    imitation_npz: (PLAIN, None),
    padded: (PLAIN, None),
    padded_with_nan: (PLAIN, None),
    padded_with_lengths: (PLAIN, None),
    padded_with_a_mask: (PLAIN, None),
    list_of_episodes: ("eef[0] eef[1] gripper", None),
    d4rl: ("observations[0] observations[1] observations[2]", None),
    robomimic: ("eef[0] eef[1] gripper", "obs/wrist_image"),
    maniskill: ("tcp/pose[0] tcp/pose[1] agent/qpos", "obs/sensor_data/base/rgb"),
    act: ("qpos[0] qpos[1] qvel", "observations/images/top"),
    folder_of_tables: ("obs_z obs_x obs_y", None),
    zarr_folder: (STATE, "img"),
    zarr_3: (STATE, "img"),
    zarr_zipped: (STATE, "img"),
    zarr_in_a_zipped_folder: (STATE, "img"),
    zarr_in_a_folder: (STATE, "img"),
    lerobot: ("pan lift grip", "observation.images.top"),
    lerobot_2: ("pan lift grip", "observation.images.top"),
    lerobot_without_meta: ("observation.state[0] observation.state[1] observation.state[2]", None),
}


@pytest.mark.parametrize("write", LAYOUTS)
def test_a_layout_gives_the_steps_of_a_clean_file(write, capsys):
    [task] = read(write())
    np.testing.assert_array_equal(task.observations, OBS, strict=True)
    np.testing.assert_array_equal(task.actions, ACTS, strict=True)
    assert task.episode_ends.tolist() == ENDS.tolist()
    has_final_observations = write in (imitation_npz, d4rl, maniskill)
    np.testing.assert_array_equal(task.final_observations, [FINAL if has_final_observations else [np.nan] * 3] * 12)
    inputs, camera = LAYOUTS[write]
    assert task.columns.inputs == tuple(inputs.split())
    describe([task])
    assert (f"Cameras are left out: {camera}" in capsys.readouterr().err) == (camera is not None)


@pytest.mark.parametrize("actions", [ACTS[:24].reshape(4, 6, 2), np.arange(24).reshape(4, 6) % 3])
@pytest.mark.parametrize("steps", [6, 7])
def test_arrays_with_an_axis_of_episodes(actions, steps):
    observations = OBS[:28].reshape(4, 7, 3)
    np.savez("task.npz", obs=observations[:, :steps], actions=actions)
    [task] = read("task.npz")
    np.testing.assert_array_equal(task.observations, observations[:, :6].reshape(24, 3))
    np.testing.assert_array_equal(task.actions.ravel(), actions.ravel())
    assert task.episode_ends.tolist() == [6, 12, 18, 24]
    np.testing.assert_array_equal(task.final_observations, observations[:, 6] * (1 if steps == 7 else np.nan))


def test_keys_are_chosen_in_their_order():
    [task] = read(robomimic(), observation_keys=["gripper", "EEF"])
    np.testing.assert_array_equal(task.observations, OBS[:, [2, 0, 1]])
    assert task.columns.input_arrays == ("", "eef", "eef")


def test_a_matrix_is_flattened_and_a_joint_is_picked_if_they_are_named():
    [task] = read(zarr_folder(), observation_keys=["keypoint", "state[2]"])
    np.testing.assert_array_equal(task.observations[:, [0, 1, 6]], np.c_[OBS[:, 0], -OBS[:, 0], OBS[:, 2]])
    [task] = read(lerobot(), observation_keys=["grip", "pan"], action_columns=["lift"])
    np.testing.assert_array_equal(np.c_[task.observations, task.actions], np.c_[OBS[:, [2, 0]], ACTS[:, 1]])
    assert task.columns.inputs + task.columns.outputs == ("grip", "pan", "lift")


def test_a_name_that_no_source_has_is_refused():
    with pytest.raises(ValueError, match=r"no column or array 'arm' for the observation; it has .*eef, gripper"):
        read(robomimic(), observation_keys="arm")
    with pytest.raises(ValueError, match="no column or array 'arm'"):
        read(imitation_npz(), observation_keys="arm")
    with pytest.raises(ValueError, match=r"obs/wrist_image has images of shape \(4, 4, 3\)"):
        read(robomimic(), observation_keys="wrist_image")


def test_robomimics_validation_episodes_are_measured_on_and_never_trained_on(capsys):
    with h5py.File(robomimic(), "a") as file:
        file.update({"mask/train": [b"demo_0"], "mask/valid": [b"demo_10", b"demo_11"], "mask/better": [b"demo_1"]})
    clean = {"obs": OBS[: ENDS[9]], "acts": ACTS[: ENDS[9]], "episode_ends": ENDS[:10]}
    prior = fit(["task.hdf5"], "mtbc-tuned", updates=100)
    policy = prior.transfer("task.hdf5")
    printed = capsys.readouterr().err
    assert printed.count("on the file's 2 validation episodes") == 2
    assert "These masks were not applied: better" in printed
    clean_prior = fit([clean], "mtbc-tuned", updates=100, held_out=0)
    np.testing.assert_equal(prior.network.arrays(), clean_prior.network.arrays())
    np.testing.assert_equal(policy.network.arrays(), clean_prior.transfer(clean).network.arrays())


def test_isaac_labs_last_action_is_an_input_that_is_named_and_can_be_left_out():
    with h5py.File(robomimic(), "a") as file:
        for episode in file["data"].values():
            episode["obs/actions"] = np.vstack([[0, 0], episode["actions"][:-1]])
    with pytest.warns(UserWarning, match=r"the last action is among the inputs, as actions\[0\], actions\[1\]"):
        describe(read("task.hdf5"))
    [task] = read("task.hdf5", observation_keys=["eef", "gripper"])
    describe([task])
    np.testing.assert_array_equal(np.hstack([task.observations, task.actions]), np.hstack([OBS, ACTS]))


def test_no_episode_of_an_hdf5_file_is_dropped_without_a_word():
    with h5py.File(robomimic(), "a") as file:
        file.move("data/demo_11", "kept/last")
        file["data/demo_11"] = h5py.SoftLink("/kept/last")
        file.copy("data/demo_2", "data/DEMO_2")
        file.create_group("data/demo_12").update({"actions": ACTS[:0], "obs/eef": OBS[:0, :2]})
    [task] = read("task.hdf5")
    assert task.episode_lengths.tolist() == [1, 2, 3, *range(3, 13)]
    assert task.notes == ("Left out for having no steps: demo_12",)
    with h5py.File("task.hdf5", "a") as file:
        del file["data/demo_3/actions"]
    with pytest.raises(ValueError, match=r"^task\.hdf5: demo_3: it has no numbers called actions"):
        read("task.hdf5")
    with h5py.File("task.hdf5", "a") as file:
        file["data/demo_13"] = h5py.ExternalLink("other.hdf5", "/")
    with pytest.raises(ValueError, match="its demo_13 is a link"):
        read("task.hdf5")


def test_hdf5_that_lacks_something_says_what():
    with h5py.File("linked.h5", "w") as file:
        file.update(actions=ACTS, observations=h5py.ExternalLink(d4rl(), "observations"))
    with pytest.raises(ValueError, match=r"linked\.h5: its observations is a link"):
        read("linked.h5")
    Path("cut.h5").write_bytes(Path(d4rl()).read_bytes()[:-99])
    with pytest.raises(ValueError, match=r"cut\.h5: .* partly downloaded"):
        read("cut.h5")
    with h5py.File("filtered.h5", "w") as file:
        file["actions"] = ACTS
        stored = file.create_dataset(
            "obs", OBS.shape, "f", chunks=OBS.shape, compression=32001, allow_unknown_filter=True
        )
        stored.id.write_direct_chunk((0, 0), b"packed")
    with pytest.raises(ValueError, match="compressed with HDF5's filter 32001, which h5py lacks"):
        read("filtered.h5")
    with h5py.File(maniskill(), "a") as file:
        for episode in file.values():
            del episode["obs"]
    with pytest.raises(ValueError, match=r"no observations: replay it.* from env_states/actors/cube"):
        read("trajectory.h5")
    np.testing.assert_array_equal(read("trajectory.h5", observation_keys="env_states/actors/cube")[0].observations, OBS)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b"{}", "no layout that is known. mtil reads LeRobot"),
        ("a.hdf5", PLACEHOLDER.encode(), "run git lfs pull"),
        ("a.npy", b"\x93NUMPY", "one array with no name"),
        ("a.xlsx", b"PK", "save the sheet as CSV"),
        ("a.npz", b"PK\3\4", "only partly downloaded"),
    ],
)
def test_a_file_of_another_kind_is_named_as_what_it_is(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=f"^{name}: .*{cause}"):
        read(name)


@pytest.mark.parametrize("write", [imitation_npz, d4rl, robomimic, act, folder_of_tables, zarr_folder, lerobot])
def test_a_task_past_the_limit_is_refused(write, monkeypatch):
    path = write()
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 999)
    with pytest.raises(ValueError, match="it holds more than"):
        read(path)


def test_the_files_of_a_folder_of_episodes_are_one_task():
    def episode_counts(pattern, **options):
        return [task.episode_count for task in read(*sorted(Path().glob(pattern)), **options)]

    for folder in ("task_a", "task_b"):
        folder_of_tables(folder)
        folder_of_tables(folder, "{}.txt")
        for name in ("monday", "tuesday"):
            shutil.copy(f"{folder}/ep3.csv", f"{folder}/{name}.tsv")
    assert episode_counts("task*/*.csv") == episode_counts("task*/*.txt") == episode_counts("task*") == [12, 12]
    assert episode_counts("task_a/*.csv") == [12]
    assert episode_counts("task_a/*.csv", task_per="file") == [1] * 12
    assert episode_counts("task_a/*.tsv") == [1, 1]  # as in `mtil fit reach.csv push.csv`
    with pytest.raises(ValueError, match="may be one task or several: say which with --task-per"):
        episode_counts("task*/*.tsv")
    assert episode_counts("task*/*.tsv", task_per="folder") == [2, 2]
    in_order = ["task_a/monday.tsv", "task_b", "task_a/tuesday.tsv"]
    assert [task.name for task in read(*in_order)] == in_order
    with pytest.raises(ValueError, match=r"For a task in each of its folders, give \./\*"):
        read(".")


def test_a_folder_says_what_it_lacks_and_what_it_passed_over():
    Path(act(), "episode_4.hdf5").unlink()
    [task] = read("task")
    assert task.notes == ("Not read in task: episode_0_video.mp4", "The numbers of the files in task skip 1 episode")
    Path("task/episode_4.hdf5").write_text(PLACEHOLDER)
    with pytest.raises(ValueError, match=r"episode_4\.hdf5: it is a placeholder"):
        read("task")


def test_a_zarr_that_is_partly_fetched_is_not_filled_with_zeros():
    store = Path(zarr_folder())
    shutil.rmtree(store / "data/keypoint")
    (store / "data/img/.zarray").write_text((store / "data/img/.zarray").read_text().replace("blosc", "jpegxl"))
    assert len(read(store)) == 1
    Path("cut.zarr.zip").write_bytes(Path(shutil.make_archive("whole", "zip", store)).read_bytes()[:-99])
    with pytest.raises(ValueError, match="only partly downloaded"):
        read("cut.zarr.zip")
    (store / "data/state/3.0").write_bytes(b"cut")
    with pytest.raises(ValueError, match="data/state is damaged, or only partly downloaded"):
        read(store)
    (store / "data/state/3.0").unlink()
    with pytest.raises(ValueError, match="its state lacks 1 of its 8 chunks"):
        read(store)
    shutil.rmtree(store / "meta")
    with pytest.raises(ValueError, match="it has no meta/episode_ends"):
        read(store)


def test_a_zarr_that_names_pickle_as_its_codec_is_refused():
    metadata = Path(zarr_folder(), "data/state/.zarray")
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"filters": [{"id": "pickle"}]}))
    with pytest.raises(ValueError, match="the codec pickle, which is never run"):
        read("pusht/replay.zarr")


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_each_of_lerobots_tasks_is_a_task_and_a_target_is_one_of_them(version, capsys):
    folder = lerobot(version, task_of_episode=(0, 1, 2) * 4)
    tasks = read(folder)
    assert [task.name for task in tasks] == [
        f"robot: {text}" for text in ("Pick the cube", "Pick the cube and lift it", "Push the cube")
    ]
    np.testing.assert_array_equal(tasks[1].observations, OBS[np.concatenate(EPISODES[1::3])])
    prior = fit([folder], "mtbc-tuned", updates=100, cameras=[])
    for which, index in ((2, 2), ("PUSH", 2), ("pick the cube", 0), ("lift", 1)):
        capsys.readouterr()
        prior.transfer(folder, task=which)
        assert capsys.readouterr().err.startswith(f"{tasks[index].name}: {len(tasks[index].actions)} steps")
    for which in (None, "wipe", 3):
        with pytest.raises(ValueError, match=r"has 3 tasks: pick with --task.* 2 \(Push the cube\)"):
            prior.transfer(folder, task=which)


def test_joints_are_matched_by_their_names():
    first, second = read(lerobot(), lerobot(joints=("grip", "pan", "lift"), folder="other"))
    np.testing.assert_array_equal(second.observations, first.observations)
    info = Path("other/meta/info.json")
    info.write_text(info.read_text().replace("grip", "wrist"))
    with pytest.raises(ValueError, match="the first has wrist where the second has grip"):
        read("robot", "other")


def test_lerobots_splits_keep_episodes_from_training():
    info = lerobot() / "meta/info.json"
    info.write_text(info.read_text().replace('"0:12"', '"0:9", "test": "9:12"'))
    assert read("robot")[0].validation.tolist() == [False] * 9 + [True] * 3


def test_a_lerobot_folder_that_is_partly_fetched_says_so():
    first, second = sorted(lerobot().glob("data/*/*"))
    whole = first.read_bytes()
    first.write_bytes(whole[:-99])
    with pytest.raises(ValueError, match=r"file-000\.parquet: its end is missing"):
        read("robot")
    first.write_text(PLACEHOLDER)
    with pytest.warns(UserWarning, match="its data/ has 6 of the 12 episodes in its meta/"):
        np.testing.assert_array_equal(read("robot")[0].observations, OBS[ENDS[5] :])
    second.unlink()
    with pytest.raises(ValueError, match="holds only placeholders: run git lfs pull"):
        read("robot")
    first.unlink()
    with pytest.raises(ValueError, match="has no Parquet files: download it too"):
        read("robot")


@pytest.mark.parametrize("name", ["Pendulum", "FrozenLake"])
def test_demos_writes_lerobots_layout_and_never_over_a_folder(mtil, name):
    pytest.importorskip("pyarrow")
    assert mtil(f"demos {name} --variant 2 --episodes 3 --lerobot new/robot") == 0
    assert mtil(f"demos {name} --variant 3 --episodes 1 --lerobot new/robot") == 1
    data, [task] = mtil_envs.demonstrations(name, 2, episodes=3), read("new/robot")
    np.testing.assert_equal(
        (task.observations, task.actions, task.episode_ends), (data.observations, data.actions, data.episode_ends)
    )
    episodes = pd.read_parquet("new/robot/meta/episodes/chunk-000/file-000.parquet")
    assert episodes["dataset_to_index"].tolist() == data.episode_ends.tolist()
    assert pd.read_parquet("new/robot/meta/tasks.parquet").index.tolist() == [f"mtil/{name}-v0, variant 2"]
    statistics = json.loads(Path("new/robot/meta/stats.json").read_text())
    assert statistics["action"]["mean"] == pytest.approx([data.actions.mean()], abs=1e-6)


def minari_data_set(observations, actions, observation_space, action_space):
    minari = pytest.importorskip("minari")
    flags = {"rewards": 0.0 * LAST, "terminations": LAST & False, "truncations": np.arange(len(OBS)) == len(OBS) - 1}
    episode = minari.data_collector.EpisodeBuffer(observations=observations, actions=actions, **flags)
    minari.create_dataset_from_buffers(
        "lab/own-v0", [episode], observation_space=observation_space, action_space=action_space
    )
    return "lab/own-v0"


@pytest.mark.filterwarnings("ignore:.* is set to None", "ignore:env_spec is None")
def test_minaris_dictionary_observations(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    seen = np.vstack([OBS, FINAL])
    space = spaces.Dict(achieved=spaces.Box(-9, 9, (2,)), observation=spaces.Box(-9, 9, (1,)))
    name = minari_data_set({"achieved": seen[:, :2], "observation": seen[:, 2:]}, ACTS, space, spaces.Box(-1, 1, (2,)))
    [task] = read(name)
    np.testing.assert_array_equal(np.vstack([task.observations, task.final_observations]), seen)
    assert task.columns.inputs == ("achieved[0]", "achieved[1]", "observation")
    metadata = tmp_path / "minari/lab/own-v0/data/metadata.json"
    metadata.write_text(metadata.read_text().replace('"action_space"', '"other"'))
    with pytest.raises(ValueError, match="lacks observation_space and action_space"):
        read(name)


@pytest.mark.filterwarnings("ignore:.* is set to None", "ignore:env_spec is None")
def test_a_minari_data_set_whose_actions_start_at_1(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    gears = (OBS[:, :2] > 0).sum(axis=1)
    name = minari_data_set(np.r_[OBS, OBS[:1]], gears + 1, spaces.Box(-9, 9, (3,)), spaces.Discrete(3, start=1))
    fit([name], "mtbc-tuned", updates=200).save("prior.npz")
    prior, clean = load_prior("prior.npz"), fit([{"obs": OBS, "acts": gears}], "mtbc-tuned", updates=200)
    np.testing.assert_equal(prior.network.arrays(), clean.network.arrays())
    prior.transfer({"obs": OBS, "acts": gears + 1}).save("policy.npz")
    assert (load_policy("policy.npz")(OBS) == gears + 1).mean() > 0.95
