"""Only demonstrations are learnt from, and a recording is read as it is meant. Whatever is left out is said."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from mtil_baselines import fit
from mtil_baselines.own_data.cleaning.clean import Cleaning, clean
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.reading import describe, read_tasks
from mtil_baselines.own_data.training import as_demonstrations
from mtil_envs import demonstrations

pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]
UNTRAINED = pytest.mark.filterwarnings("ignore:the policy is no better")


def cleaned(*sources, task_per=None, sparse=(), **options):
    return clean(read_tasks(sources, "continuous", Naming.of(sparse=sparse), task_per), Cleaning(**options))


def stretches(task):
    """The first input of each episode that a method is given."""
    data = as_demonstrations(task)
    return [data.observations[rows, 0].tolist() for rows in data.episodes()]


def said(task):
    return "\n".join(task.notes)


def counting(episodes=3, steps=4, **columns):
    """The observation is 10 x the episode + the step."""
    episode, step = np.divmod(np.arange(episodes * steps), steps)
    return pd.DataFrame({"episode": episode, "obs": 10 * episode + step, "action": np.sin(step * 2.0), **columns})


def moving(*parts, episodes=3):
    """A joint that follows its command a step later. Each part is a number of steps, and a speed."""
    commands = np.concatenate([np.full(steps, speed, float) for steps, speed in parts]).cumsum()
    return [{"obs": np.append(0, commands[:-1]), "action": commands}] * episodes


def test_idle_steps_are_cut_and_counted():
    """The range is 100, so the tolerance is 1. The pause lasts until the command moves, and 10 steps of rest stay."""
    data = moving((30, 0), (25, 2), (20, 0), (25, 2), (40, 0))
    [task] = cleaned(data)
    assert task.actions[: task.episode_ends[0], 0].tolist() == [*range(2, 101, 2), *[100] * 10]
    assert "Cut 240 idle steps: 90 at the starts of episodes, 60 in pauses and 90 at the ends" in said(task)
    assert len(stretches(task)) == 3
    assert len(cleaned(data, keep="idle")[0].actions) == 420


def test_noise_and_a_flickering_encoder_are_no_motion():
    rng, data = np.random.default_rng(0), []
    for episode in moving((60, 0), (50, 2)):
        noisy = episode["obs"] + rng.normal(0, 0.4, 110)
        data.append(episode | {"obs": np.c_[noisy, rng.integers(2, size=110), rng.normal(size=110)]})
    [task] = cleaned(data)
    assert (task.actions == 0).sum() <= 3
    assert (task.actions > 0).sum() >= 140


def test_waiting_for_something_that_moves_is_not_idle():
    data = [each | {"obs": np.c_[each["obs"], np.arange(60).clip(max=30)]} for each in moving((30, 0), (30, 2))]
    assert len(cleaned(data)[0].actions) == 180


def test_a_task_whose_point_is_to_hold_still_is_kept():
    rng = np.random.default_rng(0)
    poses = [{"obs": k + rng.normal(0, 0.01, 80), "action": np.full(80, k + 0.5)} for k in range(5)]
    assert len(cleaned(poses)[0].actions) == 400
    # From another start, to stay is what the task asks. From the usual one, it is a take that was given up.
    for start, episodes in ((70.0, 4), (0.0, 3)):
        [task] = cleaned([*moving((50, 2)), {"obs": np.full(80, start), "action": np.full(80, start)}])
        assert task.episode_count == episodes
    assert "among them 1 episode in which nothing moves" in said(task)


@pytest.mark.parametrize(("variant", "steps"), [(30, 4000), (0, 200), (5, 1000), (6, 1000), (10, 4000)])
def test_a_torque_that_comes_to_rest_with_an_input_is_no_position(variant, steps):
    data = demonstrations("Pendulum", variant, steps)
    [task] = cleaned(data)
    assert task.positions.tolist() == [-1]


def test_steps_that_are_no_gradual_motion_are_all_kept():
    rng = np.random.default_rng(0)
    assert len(cleaned({"obs": rng.normal(size=(300, 2)), "action": rng.normal(size=300)})[0].actions) == 300


def test_waiting_with_discrete_actions_is_cut_too():
    keys = np.repeat([0, 1], [30, 40])
    [task] = clean(read_tasks([[{"obs": keys.cumsum() - keys, "action": keys}] * 3], None, Naming()), Cleaning())
    assert task.actions.tolist() == [1] * 120


@pytest.mark.parametrize(
    "columns",
    [
        {"intervention": [1, 1, 0, 1] + [0] * 4 + [0, 1, 1, 0]},
        {"Is Intervention": ["yes", "Yes", "", "y"] + ["no"] * 4 + ["no", "TRUE", "1", "0"]},
        {"policy_acting": [0, 0, 1, 0] + [1] * 4 + [1, 0, 0, 1]},
    ],
)
def test_steps_of_a_policy_are_left_out_and_the_rest_is_not_joined(columns):
    counting(**columns).to_csv("task.csv", index=False)
    [task] = cleaned("task.csv")
    assert stretches(task) == [[0, 1], [3], [21, 22]]
    assert "Left out 7 steps in which a policy acted" in said(task)
    assert len(cleaned("task.csv", keep=["policy"])[0].actions) == 12


def test_a_recording_of_a_policy_alone_is_refused():
    with pytest.raises(ValueError, match=r"has no demonstration, and only 12 steps in which a policy.*--keep policy"):
        cleaned(counting(intervention=False))
    with pytest.raises(ValueError, match="keep takes some of idle, failed, policy; got 'all'"):
        cleaned(counting(), keep="all")


def episodes_in_hdf5(mark):
    with h5py.File("task.h5", "w") as file:
        for k, rows in counting().groupby("episode"):
            group = file.create_group(f"data/demo_{k}")
            group.update(obs=rows["obs"], actions=rows["action"])
            mark(group, k != 1)
    return "task.h5"


def lerobot(frame, version="v2.1", listed=None, texts=("reach",), folder="robot", **info):
    """A file for each episode or, in version 3, one for all. `listed` has the records of meta/."""
    folder = Path(folder)
    (folder / "data/chunk-000").mkdir(parents=True)
    frame = frame.rename(columns={"obs": "observation.state", "episode": "episode_index"})
    lengths = frame.groupby("episode_index").size()
    listed = pd.DataFrame(listed or {"episode_index": lengths.index, "length": lengths})
    if version == "v2.1":
        for number, rows in frame.groupby("episode_index"):
            rows.to_parquet(folder / f"data/chunk-000/episode_{number:06d}.parquet", index=False)
        (folder / "meta").mkdir()
        listed.to_json(folder / "meta/episodes.jsonl", orient="records", lines=True)
    else:
        frame.to_parquet(folder / "data/chunk-000/file-000.parquet", index=False)
        (folder / "meta/episodes/chunk-000").mkdir(parents=True)
        listed = listed.assign(**{"data/chunk_index": 0, "data/file_index": 0})
        listed.to_parquet(folder / "meta/episodes/chunk-000/file-000.parquet", index=False)
    lines = [json.dumps({"task_index": number, "task": text}) for number, text in enumerate(texts, 1)]
    (folder / "meta/tasks.jsonl").write_text("\n".join(lines))
    (folder / "meta/info.json").write_text(
        json.dumps({"codebase_version": version, "total_episodes": len(listed), **info})
    )
    return folder


LAST_STEPS = np.isin(np.arange(12), [3, 11])


@pytest.mark.parametrize(
    "write",
    [
        lambda: counting(success=LAST_STEPS),
        lambda: counting(failed=np.arange(12) == 6),
        lambda: {**counting(), "is_success": [True, False, True]},
        lambda: {
            "obs": counting()["obs"].to_numpy().reshape(3, 4, 1),
            "acts": np.ones((3, 4, 1)),
            "success": [1, 0, 1],
        },
        lambda: episodes_in_hdf5(lambda group, good: group.attrs.update(success=good)),
        lambda: episodes_in_hdf5(lambda group, good: group.update(success=[0, 0, 0, good], fail=[0, 0, 0, not good])),
        lambda: lerobot(counting(**{"next.success": LAST_STEPS})),
        lambda: lerobot(counting(), "v3.0", {"episode_index": [0, 1, 2], "success": [True, False, True]}),
    ],
)
def test_episodes_that_failed_are_left_out(write):
    source = write()
    [task] = cleaned(source)
    assert stretches(task) == [[0, 1, 2, 3], [20, 21, 22, 23]]
    assert "Left out 1 episode marked as failed" in said(task)
    assert cleaned(source, keep="failed")[0].episode_count == 3


def test_a_flag_for_success_that_is_never_set_drops_nothing():
    [task] = cleaned(counting(success=False))
    assert task.episode_count == 3
    assert "taken to be unused" in said(task)


@pytest.mark.parametrize(
    ("name", "clock", "rate"),
    [
        ("timestamp", [0, 0.1, 0.2, 0.5, 0.6, 0.7], 10),
        ("Time (ms)", [0, 20, 40, 80, 100, 120], 50),
        ("t", 1.7e9 + np.array([0, 0.04, 0.08, 9, 9.04, 9.08]), 25),
        ("frame_index", [0, 1, 2, 4, 5, 6], None),
    ],
)
def test_two_rows_are_neighbours_only_if_their_times_say_so(name, clock, rate):
    counting(2, 6, **{name: np.tile(clock, 2)}).to_csv("task.csv", index=False)
    [task] = cleaned("task.csv")
    assert stretches(task) == [[0, 1, 2], [3, 4, 5], [10, 11, 12], [13, 14, 15]]
    assert (task.rate, task.episode_count) == (rate, 2)
    assert "2 gaps in time" in said(task)
    np.testing.assert_array_equal(as_demonstrations(task).final_observations, np.full((4, 1), np.nan))


def test_shuffled_rows_are_put_in_the_order_of_their_times():
    [task] = cleaned(counting(frame_index=np.arange(12) % 4).sample(frac=1, random_state=0))
    assert stretches(task) == stretches(cleaned(counting())[0])


def at(rate, steps, is_position=True):
    """The joint moves by 60 a second."""
    times = np.arange(steps) / rate
    return [{"obs": 60 * times, "action": 60 * times + 6 if is_position else np.cos(times), "time": times}] * 2


@UNTRAINED
def test_positions_are_brought_to_one_rate():
    fast, slow = cleaned(at(30, 91), at(20, 61))
    assert (fast.rate, slow.rate) == (20, 20)
    np.testing.assert_allclose(
        np.c_[fast.observations, fast.actions], np.c_[slow.observations, slow.actions], atol=1e-3
    )
    assert "Brought to a rate of 20 Hz: source 0 from 30 Hz" in said(fast)
    prior = fit([at(30, 91)], "mtbc-tuned", updates=5, actions="continuous")
    with pytest.raises(ValueError, match="has a rate of 20 Hz, and the sources of 30 Hz: pass --rate 30 and run"):
        prior.transfer(at(20, 61))
    assert prior.transfer(at(20, 61), rate=30).rate == 30
    assert prior.transfer(at(29, 91)).rate == 29


def test_other_actions_at_two_rates_are_refused():
    with pytest.raises(ValueError, match="source 0 has a rate of 30 Hz, and 10 Hz is that of source 1"):
        cleaned(at(30, 91, is_position=False), at(10, 31, is_position=False))
    with pytest.raises(ValueError, match=r"episode 2 has a rate of 10 Hz, and .*episode 1 of 30 Hz"):
        cleaned(at(30, 91) + at(10, 31)[:1])
    with pytest.raises(ValueError, match="its episodes have different rates"):
        cleaned(counting(3, 8, time=np.r_[np.arange(16) % 8 / 30, np.arange(8) / 10]))


def test_the_timestamps_come_before_the_rate_that_meta_states():
    [task] = cleaned(lerobot(counting(timestamp=np.arange(12) % 4 / 18), fps=20))
    assert task.rate == 18
    assert "gives 20 Hz and the timestamps 18 Hz" in said(task)
    assert cleaned(lerobot(counting(), fps=20, folder="untimed"))[0].rate == 20


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_meta_says_what_belongs_to_a_data_set(version):
    folder = lerobot(counting(4), version, {"episode_index": [0, 1, 3], "length": [4, 5, 4]})
    (folder / "data/chunk-001").mkdir()
    name = "episode_000000.parquet" if version == "v2.1" else "file-000.parquet"
    pd.DataFrame({"joint": [1]}).to_parquet(folder / "data/chunk-001" / name)
    [task] = cleaned(folder)
    assert [each[0] for each in stretches(task)] == [0, 10, 30]
    assert f"data/chunk-001/{name}" in said(task)
    assert ("episode_000002.parquet" if version == "v2.1" else "1 episode with the episode_index 2") in said(task)
    assert "episode 1 has 4 in place of 5" in said(task)


def test_episodes_that_meta_lists_and_data_lacks_are_named():
    with pytest.warns(UserWarning, match="its data/ has 3 of the 5 episodes in its meta/, and lacks 3, 7"):
        cleaned(lerobot(counting(), listed={"episode_index": [0, 1, 2, 3, 7]}))


def test_two_files_with_one_number_stay_two_episodes():
    file = lerobot(counting()) / "data/chunk-000/episode_000001.parquet"
    pd.read_parquet(file).assign(episode_index=0).to_parquet(file)
    [task] = cleaned("robot")
    assert stretches(task) == stretches(cleaned(counting())[0])
    assert "several episodes have the number 0, and are kept apart" in said(task)
    assert cleaned(counting(step=np.arange(12) % 4).assign(episode=0))[0].episode_count == 3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("meta/info.json", b"version https://git-lfs.github.com/spec/v1\n", "placeholder of Git LFS"),
        ("meta/tasks.jsonl", b'{"task_index": 1}\n{"task_in', "damaged in line 2"),
        ("meta/episodes.jsonl", b"{}", "an episode without an episode_index"),
        ("data/chunk-000/episode_000001.parquet", b"<html>Not found", "no Parquet file, and starts with b'<html>"),
        ("data/chunk-000/episode_000001.parquet", b"", "it is empty"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_its_cause(name, content, cause):
    (lerobot(counting(task_index=1)) / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"^robot/{name}: .*{cause}"):
        cleaned("robot")


def test_lance_is_refused_by_its_name():
    shutil.rmtree(lerobot(counting()) / "data")
    Path("robot/frames.lance").mkdir()
    with pytest.raises(ValueError, match="stored as Lance"):
        cleaned("robot")


@UNTRAINED
@pytest.mark.parametrize(
    ("flags", "episodes"),
    [
        ("--task 2", [1]),
        ("--task 1", [0, 3]),
        ("--task lift", [1, 2]),
        ("--task 2 --task push", [0, 1, 3]),
        ("--task-per folder", [0, 1, 2, 3]),
    ],
)
def test_a_target_is_picked_by_the_folders_own_numbers_or_by_words(mtil, capsys, flags, episodes):
    """Episode k has k + 2 steps, so their sum tells which were taken."""
    frame = counting(4, 5, task_index=np.arange(1, 5).repeat(5)).query("obs % 10 < episode + 2")
    lerobot(frame, texts=["Push it.", "lift the cup", "lift it up", "push it"])
    assert [task.episode_count for task in cleaned("robot")] == [2, 1, 1]
    assert [task.episode_count for task in cleaned("robot", task_per="folder")] == [4]
    assert mtil("fit robot --method mtbc-tuned --updates 5") == 0
    capsys.readouterr()
    assert mtil(f"transfer prior.npz robot {flags}") == 0
    assert f": {sum(episodes) + 2 * len(episodes)} steps in {len(episodes)} episode" in capsys.readouterr().err
    assert mtil("transfer prior.npz robot --task 0") == 1


def test_a_warning_gives_advice_that_can_be_followed(capsys):
    describe(cleaned(moving((25, 2), (25, 3))))
    assert "guided by hand" in capsys.readouterr().err
    actions = np.random.default_rng(0).normal(size=50)
    with pytest.warns(UserWarning, match="still fails: record the robot's state too$"):
        describe(cleaned({"obs": np.roll(actions, 1), "action": actions}))
    with pytest.warns(UserWarning, match="--observation-keys.*so pass that to fit$"):
        describe(cleaned({"obs": np.c_[np.roll(actions, 1), actions**2], "action": actions}), is_target=True)


def test_mobile_alohas_base_is_part_of_the_action():
    with h5py.File("episode_0.hdf5", "w") as file:
        file.update(
            {"action": np.eye(4)[:, :2] / 2, "base_action": np.eye(4)[:, 2:] / 2, "observations/qpos": np.eye(4)}
        )
        file["last_action"] = np.eye(4)
    [task] = cleaned("episode_0.hdf5")
    assert task.columns.outputs == ("action[0]", "action[1]", "base_action[0]", "base_action[1]")
    np.testing.assert_array_equal(task.actions, np.eye(4) / 2)


@pytest.mark.filterwarnings("ignore:Numcodecs codecs are not")
def test_a_zarr_with_lz4_and_chunks_that_were_never_written():
    zarr = pytest.importorskip("zarr")
    group, actions = (
        zarr.open_group("replay.zarr", mode="w"),
        np.r_[np.zeros(20), np.random.default_rng(0).normal(size=10)],
    )
    lz4 = {"name": "numcodecs.lz4", "configuration": {}}
    group.create_array("data/action", data=actions[:, None], chunks=(10, 1), compressors=[lz4])
    group.create_array("data/state", data=np.arange(1.0, 31)[:, None], chunks=(10, 1))
    group.create_array("meta/episode_ends", data=np.array([30]))
    with pytest.raises(ValueError, match=r"its action lacks 2 of its 3 chunks.*--sparse action"):
        cleaned("replay.zarr")
    np.testing.assert_allclose(cleaned("replay.zarr", sparse="action")[0].actions[:, 0], actions, rtol=1e-6)
    shutil.rmtree("replay.zarr/data/state/c/1")
    with pytest.raises(ValueError, match="its state lacks 1 of its 3 chunks"):
        cleaned("replay.zarr", sparse="action")
