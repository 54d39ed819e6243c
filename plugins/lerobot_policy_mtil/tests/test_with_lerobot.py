"""The real LeRobot records a simulated robot, and then runs our policy on it. `make test-lerobot` runs these."""

import sys
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
import pytest
import timm
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.envs.configs import EnvConfig
from lerobot.robots import Robot, RobotConfig
from lerobot.scripts import lerobot_eval, lerobot_rollout
from lerobot_policy_mtil.checkpoint import main as to_lerobot
from scipy.ndimage import convolve1d

from mtil_baselines import ResNet, train
from mtil_envs import load_policy

JOINTS, SHAPE, RATE, STEPS = ["pan.pos", "lift.pos"], (48, 64, 3), 20, 24
LOG = []  # of each step that LeRobot drives: the observation, and then the action


class Scene:
    """Two lagging joints, and a camera that shows them and their goal."""

    def start(self, seed):
        self.joints, self.goal = np.float32([5, 5]), np.random.default_rng(seed).uniform(15, 40, 2)

    def image(self):
        image = np.full(SHAPE, 90, np.uint8)
        for (row, column), colour in ((self.goal.astype(int), (220, 30, 30)), (self.joints.astype(int), (30, 30, 220))):
            image[row : row + 6, column : column + 6] = colour
        return image

    def drive(self, command):
        self.joints = self.joints + np.float32(0.5) * (command - self.joints)


@RobotConfig.register_subclass("toy")
@dataclass
class ToyRobotConfig(RobotConfig):
    pass


class ToyRobot(Robot, Scene):
    """It lists its joints in another order than the recordings do."""

    config_class, name = ToyRobotConfig, "toy"
    action_features = dict.fromkeys(reversed(JOINTS), float)
    observation_features = action_features | {"front": SHAPE}
    is_connected, is_calibrated, cameras = False, True, ()

    def connect(self, calibrate=True):
        self.start(100)
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def calibrate(self): ...

    def configure(self): ...

    def get_observation(self):
        self.seen = dict(zip(JOINTS, self.joints.tolist(), strict=True)) | {"front": self.image()}
        return dict(self.seen)

    def send_action(self, action):
        LOG.append((self.seen, np.float32([action[name] for name in JOINTS])))
        self.drive(LOG[-1][1])
        return action


class ToyEnv(gym.Env, Scene):
    metadata = {"render_modes": ["rgb_array"], "render_fps": RATE}  # noqa: RUF012
    action_space = gym.spaces.Box(0, 48, (2,))
    observation_space = gym.spaces.Dict(
        agent_pos=action_space, pixels=gym.spaces.Dict(front=gym.spaces.Box(0, 255, SHAPE, np.uint8))
    )
    render_mode, render = "rgb_array", Scene.image

    def observe(self):
        return {"agent_pos": self.joints, "pixels": {"front": self.image()}}

    def reset(self, *, seed=None, options=None):
        self.start(seed)
        return self.observe(), {"is_success": False}

    def step(self, action):
        LOG.append(({"observation.state": self.joints, "front": self.image()}, action.copy()))
        self.drive(action)
        return self.observe(), 0.0, False, False, {"is_success": False}


@EnvConfig.register_subclass("toy")
@dataclass
class ToyEnvConfig(EnvConfig):
    task: str = "Toy-v0"
    fps: int = RATE
    features: dict[str, PolicyFeature] = field(
        default_factory=lambda: {
            "action": PolicyFeature(FeatureType.ACTION, (2,)),
            "agent_pos": PolicyFeature(FeatureType.STATE, (2,)),
            "pixels/front": PolicyFeature(FeatureType.VISUAL, SHAPE),
        }
    )
    features_map: dict[str, str] = field(
        default_factory=lambda: {
            "action": "action",
            "agent_pos": "observation.state",
            "pixels/front": "observation.images.front",
        }
    )


gym.register("gym_toy/Toy-v0", ToyEnv, max_episode_steps=STEPS)


@pytest.fixture(scope="module", params=["video", "image"])
def trained(request, tmp_path_factory):
    """A folder with what LeRobot recorded, in videos or in its tables, our policy, and its checkpoint."""
    folder, scene = tmp_path_factory.mktemp(request.param), Scene()
    joints = {"dtype": "float32", "shape": (2,), "names": JOINTS}
    camera = {"dtype": request.param, "shape": SHAPE, "names": ["height", "width", "channels"]}
    features = {"observation.state": joints, "action": joints, "observation.images.front": camera}
    data = LeRobotDataset.create("toy/toy", RATE, features, folder / "data", use_videos=request.param == "video")
    for episode in range(12):
        scene.start(episode)
        for _ in range(STEPS):
            command = np.float32(scene.joints + (scene.goal - scene.joints).clip(-4, 4))
            frame = {"observation.state": scene.joints, "action": command, "observation.images.front": scene.image()}
            data.add_frame(frame | {"task": "go to the red square"})
            scene.drive(command)
        data.save_episode()
    data.finalize()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MTIL_CACHE", str(folder / "cache"))
        train(folder / "data", updates=300, settings={"encoder.copies": 2}).save(folder / "policy.npz")
    assert to_lerobot([str(folder / "policy.npz"), str(folder / "checkpoint")]) == 0
    return folder


def run(command, flags, folder, monkeypatch):
    LOG.clear()
    monkeypatch.setattr(sys, "argv", ["lerobot", f"--policy.path={folder / 'checkpoint'}", *flags.split()])
    command.main()


def assert_the_actions_are_ours(steps, folder):
    policy = load_policy(folder / "policy.npz")
    policy.start_episodes(1)
    np.testing.assert_array_equal([action for _, action in steps], [policy(observation) for observation, _ in steps])
    assert np.abs(steps[-1][1] - steps[0][1]).max() > 5


def test_lerobot_rollout_drives_a_robot_with_our_actions(trained, monkeypatch):
    flags = f"--robot.type=toy --robot.calibration_dir={trained} --fps={RATE} --duration=2 --play_sounds=false"
    run(lerobot_rollout, f"{flags} --return_to_initial_position=false", trained, monkeypatch)
    assert len(LOG) >= 10
    assert_the_actions_are_ours(LOG, trained)


def test_lerobot_eval_plays_each_episode_with_our_actions(trained, monkeypatch):
    flags = f"--env.type=toy --eval.n_episodes=2 --eval.batch_size=1 --output_dir={trained / 'eval'}"
    run(lerobot_eval, f"{flags} --eval.use_async_envs=false", trained, monkeypatch)
    assert len(LOG) == 2 * STEPS
    for episode in (LOG[:STEPS], LOG[STEPS:]):
        assert_the_actions_are_ours(episode, trained)


def test_a_checkpoint_is_never_overwritten(trained, capsys):
    assert to_lerobot([str(trained / "policy.npz"), str(trained / "checkpoint")]) == 1
    assert "never overwritten" in capsys.readouterr().err


def test_the_backbone_gives_timms_features_of_the_blurred_images():
    images = np.random.default_rng(0).integers(256, size=(2, 96, 128, 3), dtype=np.uint8)
    model = timm.create_model("resnet18.tv_in1k", pretrained=True, features_only=True, out_indices=[2]).eval()
    mean, scale = (torch.tensor(model.pretrained_cfg[name]) for name in ("mean", "std"))
    standard = ((torch.tensor(images) / 255 - mean) / scale).numpy()
    for axis in (1, 2):
        standard = convolve1d(standard, np.array([1, 4, 6, 4, 1]) / 16, axis, mode="constant")
    with torch.no_grad():
        [features] = model(torch.tensor(standard).permute(0, 3, 1, 2))
    np.testing.assert_allclose(ResNet().load()(images), features.permute(0, 2, 3, 1), atol=1e-3)
