"""Time the decoding, the encoding, the training and a policy's step, each beside the bare library call. On one core."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from gymnasium import spaces
from scipy.ndimage import gaussian_filter
from threadpoolctl import threadpool_limits

from mtil_baselines import ResNet, train, with_cameras
from mtil_baselines.learners.torch.image_features import USUAL_SIDE, Extractor, small_images
from mtil_baselines.learners.torch.resnet import resnet_features
from mtil_baselines.methods.bc import BCMethod
from mtil_baselines.own_data.layouts.videos import VideoFile
from mtil_envs import Demonstrations
from mtil_envs.data.frames import Clip
from mtil_envs.data.lerobot_export import export

SHAPE, RATE, CAMERAS = (480, 640, 3), 30, ("front", "wrist")
MOST_MILLISECONDS = 25  # of a step, at the 99th percentile


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median, each time with an empty cache."""
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["MTIL_CACHE"] = cache
            start = time.process_time()
            work()
            times.append(time.process_time() - start)
    return float(np.median(times))


def show(title: str, ours: float, bare: float, library: str) -> None:
    print(f"{title}: {1000 * ours:.2f} ms, which is {ours / bare:.2f} times {library}", flush=True)


def record(folder: Path, steps: int) -> Demonstrations:
    """A textured scene that slides as the joints move."""
    texture = gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), (4, 4, 0))
    scene = (128 + 50 * texture / texture.std()).clip(0, 255).astype(np.uint8)
    images = np.stack([np.roll(scene, 3 * step, axis=1) for step in range(steps)])
    joints = np.sin(np.arange(steps + 1)[:, None] / 20 + np.arange(6), dtype=np.float32)
    observations = {"state": joints[:-1], **dict.fromkeys(CAMERAS, images)}
    data = Demonstrations(observations, joints[1:], np.array([steps]), None, None, spaces.Box(-1, 1, (6,)))
    export(data, folder, "slide", RATE)
    return data


def decode(path: Path) -> None:
    with av.open(path) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass


def plain_updates(count: int, method: Any) -> None:
    """The keypoints' network in torch's own layers, on one batch that is ready."""
    layers, hidden, batch = torch.nn, method.learner.hidden, method.learner.batch_size
    widths = [method.directions, method.filters, method.keypoints]
    heads = [layers.Sequential(layers.Linear(*widths[:2]), layers.ReLU(), layers.Linear(*widths[1:])) for _ in CAMERAS]
    body = layers.Sequential(layers.Linear(2 * method.keypoints * len(CAMERAS), hidden), layers.SiLU())
    body.extend(
        [
            *(each for _ in range(2) for each in (layers.Linear(hidden, hidden), layers.SiLU())),
            layers.Linear(hidden, 60),
        ]
    )
    features, places = torch.randn(batch, 12 * 16, method.directions), torch.randn(12 * 16, 2)
    optimizer = torch.optim.AdamW(layers.ModuleList([*heads, body]).parameters())
    for _ in range(count):
        optimizer.zero_grad()
        body(
            torch.cat([(head(features).mT.softmax(-1) @ places).flatten(1) for head in heads], 1)
        ).abs().mean().backward()
        optimizer.step()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150, help="of the recording, and updates (default: 150)")
    parser.add_argument("--repeats", type=int, default=3, help="default: 3")
    arguments = parser.parse_args()
    steps, timed = arguments.steps, partial(seconds, repeats=arguments.repeats)
    threadpool_limits(1)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "robot"
        data = record(folder, steps)
        path = next(folder.glob("videos/*/*/*.mp4"))
        clip = Clip(VideoFile(path, SHAPE), np.arange(steps) / RATE)
        reading = timed(partial(small_images, clip, USUAL_SIDE))
        show(
            "Decoding, scaling and storing a frame",
            reading / steps,
            timed(partial(decode, path)) / steps,
            "PyAV's decoding",
        )

        stages, images = ResNet().load(), clip.read((96, 128))
        encoding = timed(partial(Extractor(stages, USUAL_SIDE, "cpu").features, clip, 1)) - reading
        bare = timed(partial(resnet_features, stages, images, "cpu"))
        show("Moving, encoding and storing a copy of it", encoding / steps, bare / steps, "torch's convolutions")

        os.environ["MTIL_CACHE"] = str(Path(scratch) / "cache")
        policy = train(folder, updates=2, settings={"encoder.copies": 2})
        small = dict.fromkeys(CAMERAS, images) | {"state": data.observations["state"]}
        finals = {name: rows[-1:] for name, rows in small.items()}
        task = replace(data, observations=small, final_observations=finals)
        method = with_cameras(BCMethod(), copies=1)
        times = [time.process_time()]
        for updates in (1, 1, 1 + steps):  # the first fills the cache
            with_cameras(BCMethod(), copies=1, pretrain_updates=updates).encoder_for([task], seed=0)
            times.append(time.process_time())
        training = float(np.diff(times, 2)[-1])
        show(
            "An update of the keypoints",
            training / steps,
            timed(partial(plain_updates, steps, method)) / steps,
            "a plain torch loop",
        )

    step_times = []
    for step in np.arange(2 * steps * arguments.repeats) % steps:
        observation = {f"observation.{name}": rows[step] for name, rows in data.observations.items()}
        start = time.perf_counter()
        policy(observation)
        step_times.append(1000 * (time.perf_counter() - start))
    median, slowest = np.percentile(step_times, [50, 99])
    verdict = "met" if slowest <= MOST_MILLISECONDS else "MISSED"
    print(f"A step with two cameras: {median:.1f} ms, and {slowest:.1f} at the 99th percentile")
    print(f"At most {MOST_MILLISECONDS} ms: {verdict}")
    return int(verdict != "met")


if __name__ == "__main__":
    raise SystemExit(main())
