"""MTBC as a user of imitation and Stable-Baselines3 meets it."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("imitation")
import torch
from imitation.algorithms.bc import BC
from imitation.data.rollout import flatten_trajectories
from imitation.util.logger import HierarchicalLogger
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.policies import ActorCriticPolicy

import mtil_envs
from mtil_baselines import MTBC, to_trajectories


def learner(data, demonstrations, **settings):
    both = {"observation_space": data.observation_space, "action_space": data.action_space}
    return MTBC(**both, demonstrations=demonstrations, rng=np.random.default_rng(0), **settings)


@pytest.mark.parametrize("env_id", ["mtil/Pendulum-v0", "mtil/PendulumDiscrete-v0"])
def test_pretraining_and_transfer_swing_a_new_pendulum_up(env_id, capsys):
    first, second, third, target = (mtil_envs.demonstrations(env_id, variant, 4000) for variant in (3, 7, 20, 28))
    sources = [to_trajectories(first), flatten_trajectories(to_trajectories(second)), third]
    pretrained = learner(first, sources, learning_rate=3e-3)
    assert isinstance(pretrained, BC)
    assert type(pretrained).train is BC.train
    capsys.readouterr()
    pretrained.train(n_epochs=8, progress_bar=False)
    transferred = pretrained.transfer(to_trajectories(target))
    transferred.train(n_batches=800, progress_bar=False)
    assert capsys.readouterr().out == ""

    features = [each.to_policy().network.features(target.observations) for each in (pretrained, transferred)]
    np.testing.assert_array_equal(*features)
    predicted, _ = transferred.policy.predict(target.observations)
    assert np.isclose(predicted, transferred.to_policy()(target.observations), atol=1e-4).mean() > 0.999
    env = Monitor(gym.make(env_id, variant=28))
    env.reset(seed=0)
    assert evaluate_policy(transferred.policy, env, n_eval_episodes=8)[0] > -500  # random earns about -1200


def test_a_list_of_trajectories_is_one_task_and_may_be_smaller_than_a_batch():
    data = mtil_envs.demonstrations("Pendulum", 3, 20)
    single = learner(data, to_trajectories(data) * 2)
    before = single.policy.network()
    single.train(n_batches=3, progress_bar=False)
    assert single.policy.network().head_w.shape == (1, 64, 1)
    assert not np.array_equal(single.policy.network().w1, before.w1)
    with pytest.raises(ValueError, match="1 task"):
        single.transfer([data, data])
    with pytest.raises(ValueError, match="no demonstrations"):
        learner(data, [data, []])


def test_converted_demonstrations_keep_each_step():
    data = mtil_envs.demonstrations("Pendulum", 3, 450)
    trajectories = to_trajectories(data)
    assert [(len(trajectory), trajectory.terminal) for trajectory in trajectories] == [(200, False)] * 2 + [(50, False)]
    transitions = flatten_trajectories(trajectories)
    np.testing.assert_array_equal(transitions.obs, data.observations)
    np.testing.assert_array_equal(transitions.acts, data.actions)
    np.testing.assert_array_equal(transitions.next_obs[[199, 399, 449]], data.final_observations)


@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")  # imitation's own logging
def test_imitations_stock_bc_learns_from_converted_demonstrations():
    torch.manual_seed(0)
    data = mtil_envs.demonstrations("CheetahRun", 3, 1000)
    both = {"observation_space": data.observation_space, "action_space": data.action_space}
    bc = BC(
        **both,
        policy=ActorCriticPolicy(**both, lr_schedule=lambda _: 0.0, net_arch={"pi": [64, 64], "vf": []}),
        demonstrations=to_trajectories(data),
        rng=np.random.default_rng(0),
        batch_size=128,
        device="cpu",
        custom_logger=HierarchicalLogger(Logger(None, []), format_strs=[]),
    )
    bc.train(n_batches=200, progress_bar=False)
    predicted, _ = bc.policy.predict(data.observations, deterministic=True)
    assert np.square(predicted - data.actions).mean() < 0.2 * data.actions.var(axis=0).mean()


def test_demonstrations_with_images_become_trajectories_of_dictionaries():
    data = mtil_envs.load_demonstrations(Path(__file__).parents[1] / "released/format-1/pixel-demonstrations.npz")
    steps = flatten_trajectories(to_trajectories(data))
    for key in ("pixels", "agent_pos"):
        np.testing.assert_array_equal(steps.obs.get(key), data.observations[key])
        np.testing.assert_array_equal(steps.next_obs.get(key)[-1], data.final_observations[key][-1])
