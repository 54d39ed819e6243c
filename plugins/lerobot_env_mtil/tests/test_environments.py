"""The real LeRobot trains on our exports, edits them, and plays our environments. `make test-lerobot` runs these."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from lerobot.datasets.dataset_tools import delete_episodes, split_dataset
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.envs import make_env
from lerobot.utils.feature_utils import build_dataset_frame
from lerobot_env_mtil import MtilEnvConfig

from mtil_baselines import evaluate_suite
from mtil_baselines.cli.main import main as mtil
from mtil_envs import demonstrations, load_expert

VARIANT, EPISODES = 2, 4
SMALL = {
    "act": "--policy.chunk_size=10 --policy.n_action_steps=10 --policy.dim_model=64 --policy.dim_feedforward=64",
    "diffusion": "--policy.down_dims=[32,64] --policy.num_inference_steps=2",
}


@pytest.fixture(scope="module", params=["SO101", "Tabletop"])
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param) / "data"
    assert mtil(f"demos {request.param} --variant {VARIANT} --episodes {EPISODES} --lerobot {folder}".split()) == 0
    return request.param, folder


def opened(folder):
    return LeRobotDataset("mtil/data", folder, video_backend="pyav")


def command(line):
    name, *flags = line.split()
    run = subprocess.run([Path(sys.executable).with_name(name), *flags], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]


@pytest.mark.parametrize("policy", SMALL)
def test_lerobot_trains_on_an_export_and_plays_the_environment(exported, policy, tmp_path):
    name, folder = exported
    command(
        f"lerobot-train --dataset.repo_id=mtil/data --dataset.root={folder} --dataset.video_backend=pyav --steps=2 "
        f"--policy.type={policy} {SMALL[policy]} --policy.pretrained_backbone_weights=null --policy.device=cpu "
        f"--policy.push_to_hub=false --batch_size=2 --num_workers=0 --output_dir={tmp_path / 'train'}"
    )
    command(
        f"lerobot-eval --policy.path={tmp_path / 'train/checkpoints/last/pretrained_model'} --env.type=mtil "
        f"--env.task={name} --env.variant={VARIANT} --eval.n_episodes=2 --eval.batch_size=2 --output_dir={tmp_path}"
    )
    assert json.loads((tmp_path / "eval_info.json").read_text())["overall"]["n_episodes"] == 2


def test_lerobot_splits_an_export_and_deletes_from_it(exported, tmp_path):
    name, folder = exported
    data = demonstrations(name, VARIANT, episodes=EPISODES)
    rest = delete_episodes(opened(folder), [1], tmp_path / "rest", "mtil/rest")
    kept = data.select(np.array([0, 2, 3])).actions
    np.testing.assert_array_equal([step["action"] for step in opened(rest.root)], kept)
    np.testing.assert_allclose(rest.meta.stats["action"]["mean"], kept.mean(axis=0), atol=1e-3)
    parts = split_dataset(opened(folder), {"train": [0, 1, 2], "val": [3]}, tmp_path / "parts")
    assert [len(part) for part in parts.values()] == [data.episode_ends[2], data.episode_lengths[3]]


def test_an_export_has_the_images_the_instruction_and_the_names(exported):
    name, folder = exported
    stored, data = opened(folder), demonstrations(name, VARIANT, episodes=EPISODES, obs_type="pixels")
    names = stored.features["action"]["names"]
    frame = build_dataset_frame(stored.features, dict(zip(names, data.actions[-1], strict=True)), "action")
    last = stored[len(stored) - 1]
    np.testing.assert_array_equal(last["action"], frame["action"])
    assert last["task"] == (data.instruction or f"mtil/{name}-v0, variant {VARIANT}")
    for camera in data.observations["pixels"] if name == "SO101" else ():
        image = 255 * last[f"observation.images.{camera}"].permute(1, 2, 0).numpy()
        assert np.abs(image - data.observations["pixels"][camera][-1]).mean() < 8


def test_the_expert_succeeds_in_lerobots_environment_which_shows_what_ours_does():
    [[theirs]] = (by_task.values() for by_task in make_env(MtilEnvConfig(variant=VARIANT), n_envs=1).values())
    ours, expert = gym.make("mtil/SO101-v0", variant=VARIANT), load_expert("SO101", VARIANT)
    (state, info), (seen, _) = ours.reset(seed=5), theirs.reset(seed=[5])
    assert theirs.call("task_description")[0] == info["instruction"]
    terminated = truncated = False
    while not (terminated or truncated):
        np.testing.assert_allclose(seen["observation.state"][0], state[:6], atol=1e-3)
        seen, *_, their_info = theirs.step(expert(state)[None])
        state, _, terminated, truncated, _ = ours.step(expert(state))
    assert their_info["is_success"][0]
    theirs.close()


def test_discrete_actions_are_refused():
    with pytest.raises(ValueError, match="are discrete"):
        MtilEnvConfig(task="FrozenLake")


def test_the_example_scores_act():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/lerobot_act.py"))
    part = {"tasks": "known", "split": "validation", "seeds": 1, "targets": 1, "episodes": 2}
    scores = evaluate_suite(example["ACT"](updates=2), suite="arm", **part).scores
    assert scores[["method", "normalized_return"]].to_numpy().tolist() == [["ACT", 0]]
