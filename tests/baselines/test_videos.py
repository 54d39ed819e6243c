"""Each layout's cameras give the image of each step, and a broken video is named and left out."""

import io
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from mtil_baselines.learners import disk_cache
from mtil_baselines.own_data.cleaning.clean import Cleaning, clean
from mtil_baselines.own_data.layouts.videos import VideoFile, as_image
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.reading import read_tasks
from mtil_envs.policies.image_encoder import resized

av, pa, pq, zarr = map(pytest.importorskip, ("av", "pyarrow", "pyarrow.parquet", "zarr"))
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]

RATE, LENGTH, COUNT, SHAPE = 10, 24, 4, (64, 96, 3)
EPISODES = np.arange(COUNT * LENGTH).reshape(COUNT, LENGTH)
STATES = np.float32([np.linspace(0, 1, LENGTH)[step % LENGTH] + [0, step / 99] for step in range(EPISODES.size)])
ACTIONS = STATES + np.float32(0.1)
CAMERA = "observation.images.front"


def image_of(row):
    """An orange bar whose column tells the step, and a blue one whose column tells the episode."""
    image = np.full(SHAPE, 60, np.uint8)
    image[:32, 4 * (row % LENGTH) :][:, :4] = 250, 140, 20
    image[32:, 16 * (row // LENGTH) :][:, :16] = 20, 40, 250
    return image


IMAGES = np.stack([image_of(row) for row in range(EPISODES.size)])


def rows_shown(images):
    steps = images[:, 8:24, :, 0].reshape(len(images), 16, -1, 4).mean(axis=(1, 3)).argmax(axis=1)
    return steps + LENGTH * images[:, 40:56, :, 2].reshape(len(images), 16, -1, 16).mean(axis=(1, 3)).argmax(axis=1)


def encoded(image, kind):
    Image.fromarray(image).save(buffer := io.BytesIO(), kind, quality=95)
    return buffer.getvalue()


def write_video(path, images, codec="libx264"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, RATE, {"crf": "20", "g": "7"})  # with frames that are out of order
        stream.height, stream.width = images.shape[1:3]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def write_lerobot(version, camera, files):
    """`files` has the rows of each Parquet file, and `camera` may add to a file's columns."""
    for path, rows in files.items():
        columns = {"observation.state": [*STATES[rows]], "action": [*ACTIONS[rows]], "episode_index": rows // LENGTH}
        columns["timestamp"] = np.float32(rows % LENGTH / RATE)
        if camera == "image":
            columns[CAMERA] = [{"bytes": encoded(image, "png"), "path": None} for image in IMAGES[rows]]
        Path("robot", path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), Path("robot", path), row_group_size=20)
    Path("robot/meta").mkdir()
    features = {CAMERA: {"dtype": camera, "shape": SHAPE}}
    Path("robot/meta/info.json").write_text(
        json.dumps({"codebase_version": version, "fps": RATE, "features": features})
    )
    return "robot"


def video_of(episode):
    return Path(f"robot/videos/chunk-000/{CAMERA}/episode_{episode:06d}.mp4")


def lerobot_2(rows=EPISODES):
    for episode in range(COUNT):
        write_video(video_of(episode), IMAGES[EPISODES[episode]])
    return write_lerobot(
        "v2.1", "video", {f"data/chunk-000/episode_{k:06d}.parquet": each for k, each in enumerate(rows)}
    )


def lerobot_3():
    """Its episodes lie in two videos, in another order than in its table."""
    write_lerobot("v3.0", "video", {"data/chunk-000/file-000.parquet": EPISODES.ravel()})
    for number, episodes in enumerate([[2, 0], [1, 3]]):
        write_video(f"robot/videos/{CAMERA}/chunk-000/file-00{number}.mp4", IMAGES[EPISODES[episodes].ravel()])
    places = {"chunk_index": [0] * 4, "file_index": [0, 1, 0, 1], "from_timestamp": [2.4, 0, 0, 2.4]}
    episodes = {"episode_index": range(4), "data/chunk_index": [0] * 4, "data/file_index": [0] * 4}
    Path("robot/meta/episodes/chunk-000").mkdir(parents=True)
    table = pa.table(episodes | {f"videos/{CAMERA}/{name}": values for name, values in places.items()})
    pq.write_table(table, "robot/meta/episodes/chunk-000/file-000.parquet")
    return "robot"


def lerobot_with_images():
    files = {f"data/chunk-000/file-00{k}.parquet": rows for k, rows in enumerate(EPISODES.reshape(2, -1))}
    return write_lerobot("v3.0", "image", files)


def our_export_in_av1():
    from mtil_envs import Demonstrations
    from mtil_envs.data.lerobot_export import export

    data = Demonstrations({"state": STATES, "front": IMAGES}, ACTIONS, EPISODES[:, -1] + 1, None, None, None)
    export(data, Path("robot"), "a task", RATE)
    return "robot"


def act(stored=lambda images: images, **more):
    Path("act").mkdir()
    for episode, rows in enumerate(EPISODES):
        with h5py.File(f"act/episode_{episode}.hdf5", "w") as file:
            file.update({"observations/qpos": STATES[rows], "action": ACTIONS[rows], **more})
            file["observations/images/front"] = stored(IMAGES[rows])
    return "act"


def act_with_jpeg():
    """As ACT's recorder writes it: OpenCV takes the first colour for blue, and the files are padded to one length."""

    def stored(images):
        return [np.frombuffer(encoded(image[..., ::-1], "jpeg").ljust(4000, b"\0"), np.uint8) for image in images]

    return act(stored, compress_len=np.zeros((1, LENGTH)))


def robomimic(as_jpeg=False):
    with h5py.File("task.hdf5", "w") as file:
        for episode, rows in enumerate(EPISODES):
            group = file.create_group(f"data/demo_{episode}")
            group.update({"obs/joints": STATES[rows], "actions": ACTIONS[rows]})
            if not as_jpeg:
                group["obs/front"] = IMAGES[rows]
                continue
            files = group.create_dataset("obs/front", (LENGTH,), h5py.vlen_dtype(np.uint8))
            for step, image in enumerate(IMAGES[rows]):
                files[step] = np.frombuffer(encoded(image, "jpeg"), np.uint8)
    return "task.hdf5"


def robomimic_with_jpeg():
    return robomimic(as_jpeg=True)


def zarr_with_fractions():
    store = zarr.open_group("task.zarr", mode="w")
    store["data/state"], store["data/action"], store["meta/episode_ends"] = STATES, ACTIONS, EPISODES[:, -1] + 1
    store["data/front"] = np.float32(IMAGES)
    return "task.zarr"


def arrays_with_the_colours_first():
    images = np.float32(IMAGES).transpose(0, 3, 1, 2) / 255
    return {"obs": STATES, "acts": ACTIONS, "episode_ends": EPISODES[:, -1] + 1, "front": images}


def arrays_with_an_axis_of_episodes():
    return {"obs": STATES[EPISODES], "acts": ACTIONS[EPISODES], "front": IMAGES[EPISODES]}


BY_DEFAULT = [lerobot_2, lerobot_3, lerobot_with_images, our_export_in_av1, act, act_with_jpeg]
ON_REQUEST = [robomimic, robomimic_with_jpeg, zarr_with_fractions, arrays_with_the_colours_first]
ON_REQUEST += [arrays_with_an_axis_of_episodes]


def read(source, cameras=None, rate=None):
    [task] = clean(read_tasks([source], None, Naming.of(cameras=cameras)), Cleaning(["idle"], rate))
    return task


@pytest.mark.parametrize("write", BY_DEFAULT + ON_REQUEST)
def test_each_step_has_its_own_image_in_the_right_colours(write):
    source = write()
    assert bool(read(source).cameras) == (write in BY_DEFAULT)
    assert not read(source, "None").cameras
    [frames] = read(source, ["Front"]).cameras.values()
    images = np.asarray(frames)
    np.testing.assert_array_equal(rows_shown(images), EPISODES.ravel())
    assert np.abs(images - IMAGES.astype(int)).mean() < 4
    np.testing.assert_array_equal(rows_shown(np.asarray(frames[np.array([70, 3, 3, 41])])), [70, 3, 3, 41])


def test_frames_are_matched_by_time_where_rows_are_missing_and_at_another_rate():
    rows = [np.delete(each, [0, 1, 9]) for each in EPISODES]
    task = read(lerobot_2(rows))
    np.testing.assert_array_equal(rows_shown(np.asarray(task.cameras[CAMERA])), np.concatenate(rows))
    slower = read("robot", rate=5)
    np.testing.assert_array_equal(STATES[rows_shown(np.asarray(slower.cameras[CAMERA]))], slower.observations)


@pytest.mark.parametrize("clock", [0.9, 1.08])
def test_a_video_with_a_frame_for_each_row_is_matched_in_order_if_the_clock_drifts(clock):
    for file in Path(lerobot_2()).glob("data/*/*.parquet"):
        columns = pq.read_table(file).to_pydict()
        pq.write_table(pa.table(columns | {"timestamp": clock * np.array(columns["timestamp"])}), file)
    np.testing.assert_array_equal(rows_shown(np.asarray(read("robot").cameras[CAMERA])), EPISODES.ravel())


def test_a_video_is_scaled_exactly_as_the_policy_scales_its_images():
    write_video("one.mp4", IMAGES[:5])
    video, times = VideoFile(Path("one.mp4"), SHAPE), np.arange(5) / RATE
    for small, large in zip(video.read(times, (16, 24)), video.read(times, SHAPE[:2]), strict=True):
        np.testing.assert_array_equal(small, resized(large, (16, 24)))


FAULTS = {
    "is missing": Path.unlink,
    "is a placeholder": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "is cut off or damaged": lambda path: path.write_bytes(path.read_bytes()[:1000]),
    "is cut off: it ends before 1.50 s": lambda path: write_video(path, IMAGES[:15]),
    "is black": lambda path: write_video(path, IMAGES[:LENGTH] // 40),
    "is frozen": lambda path: write_video(path, IMAGES[np.arange(LENGTH).clip(max=8)]),
    "has frames of 48 x 64": lambda path: write_video(path, np.ascontiguousarray(IMAGES[:LENGTH, :, :48])),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_video_is_named_and_its_episode_left_out_until_that_is_most(fault):
    lerobot_2()
    FAULTS[fault](video_of(1))
    task = read("robot")
    np.testing.assert_array_equal(task.observations, STATES[EPISODES[[0, 2, 3]].ravel()])
    assert f"Left out 1 of 4 episodes for their videos:\n  {video_of(1)} {fault}" in "\n".join(task.notes)
    for episode in (0, 3):
        FAULTS[fault](video_of(episode))
    with pytest.raises(ValueError, match=rf"3 of 4 episodes lack a whole video: .*{fault}.*--cameras none"):
        read("robot")


def test_a_still_video_of_a_still_robot_is_not_frozen():
    steps = np.arange(LENGTH).clip(max=8)
    states, images = STATES[EPISODES[:, steps]], IMAGES[EPISODES[:, steps]]
    assert read({"obs": states, "acts": states + 0.1, "front": images}, "all").episode_count == COUNT


def test_bad_choices_of_cameras_are_refused():
    with pytest.raises(ValueError, match=f"no camera 'wrist'; its cameras are: {CAMERA}"):
        read(lerobot_2(), ["wrist"])
    blind = {"obs": STATES, "acts": ACTIONS}
    with pytest.raises(ValueError, match=r"have other cameras.*--cameras"):
        read_tasks(["robot", blind], None, Naming())
    with pytest.raises(ValueError, match="has no camera with colour images"):
        read(blind, "all")
    with pytest.raises(ValueError, match="has 95 images, and it has 96 observations"):
        read(blind | {"front": IMAGES[1:]}, "all")
    with pytest.raises(ValueError, match="has images from -1 to 1"):
        as_image(np.linspace(-1, 1, 48).reshape(4, 4, 3))


def test_meta_cannot_name_a_video_outside_its_folder():
    info = Path(lerobot_2(), "meta/info.json")
    info.write_text(json.dumps(json.loads(info.read_text()) | {"video_path": "../{episode_index}.mp4"}))
    with pytest.raises(ValueError, match="outside its folder"):
        read("robot")


def test_the_cache_finds_a_video_by_its_content(monkeypatch):
    lerobot_2()
    read("robot")
    Path("robot").rename("moved")
    with monkeypatch.context() as patch:
        patch.setattr(VideoFile, "read", None)
        assert read("moved").episode_count == COUNT
    Path("moved").rename("robot")
    FAULTS["is black"](video_of(2))
    assert read("robot").episode_count == COUNT - 1


def test_the_cache_keeps_to_its_limit_drops_the_least_used_and_leaves_other_files(monkeypatch):
    monkeypatch.setenv("MTIL_CACHE", "cache")
    monkeypatch.setenv("MTIL_CACHE_GB", "0.001")
    Path("cache").mkdir()
    Path("cache/mine.npz").write_bytes(bytes(2_000_000))
    computed = []

    def get(key):
        return disk_cache.cached(key, lambda: computed.append(key) or {"a": np.full(100_000, key, np.uint8)})["a"][0]

    for key in range(1, 30):
        assert (get(0), get(key)) == (0, key)
    assert computed == list(range(30))
    files = set(Path("cache").iterdir()) - {Path("cache/mine.npz")}
    assert 800_000 < sum(file.stat().st_size for file in files) <= 1_000_000
    assert Path("cache/mine.npz").exists()
    for file in files:
        file.write_bytes(file.read_bytes()[:500])
    assert get(29) == 29
