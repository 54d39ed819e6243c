import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import mtil_envs
from mtil_baselines.expert_training.ppo import Round, Tanh
from mtil_baselines.expert_training.reverse_kl import reverse_kl_objective
from mtil_baselines.expert_training.vec_env import TrainingEnv
from mtil_envs.registry import lookup
from mtil_envs.spec.recipe import Recipe

TINY = Recipe(steps=512, checks=1, envs=4, rollout_steps=64, minibatch=64, epochs=2)


def test_the_reverse_kl_objective_has_the_value_worked_out_on_paper():
    new, old = torch.tensor([[[0.5, 0.5], [0.9, 0.1]], [[0.25, 0.75], [0.9, 0.1]]]).log()
    objective = reverse_kl_objective(new, old, torch.tensor([0, 1]), torch.tensor([3.0, -1.0]), beta=2.0)
    # First state: ratio 2, and KL = (ln 2 + ln 2/3) / 2 = 0.1438. The forward KL would be 0.1308.
    # Second state: ratio 1, and KL = 0.
    assert objective.item() == pytest.approx((2 * 3 - 2 * math.log(4 / 3) / 2 - 1) / 2)


def test_a_larger_beta_keeps_the_policy_nearer_the_old_one():
    def change(beta):
        training = Round(lookup("PendulumDiscrete"), None, replace(TINY, beta=beta, steps=256, epochs=20), seed=0)
        [(_, checkpoint)] = training.run()
        logits = checkpoint.policy.network.outputs(np.random.default_rng(0).normal(size=(99, 3)))
        return logits.std(axis=1).mean()  # it starts out uniform

    assert change(50.0) < change(0.01) / 5


def test_our_tanh_has_torchs_values_and_gradients():
    x = torch.linspace(-4, 4, 50, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(Tanh()(x), torch.tanh(x))
    assert torch.autograd.gradcheck(Tanh(), x)


@pytest.mark.parametrize("name", ["Pendulum", "PendulumDiscrete"])
def test_a_checkpoint_acts_on_raw_observations_as_stable_baselines_does_on_normalised_ones(name):
    first = Round(lookup(name), None, TINY, seed=0)
    [(_, checkpoint)] = first.run()
    observations = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32) * np.float32([1, 1, 30])
    for training in (first, Round(lookup(name), 3, TINY, seed=1, start=checkpoint)):
        expected, _ = training.model.predict(training.env.normalize_obs(observations), deterministic=True)
        np.testing.assert_allclose(checkpoint.policy(observations), expected, atol=1e-6)


def test_the_end_of_a_training_episode_is_a_time_limit_with_its_last_observation():
    env = TrainingEnv(lookup("Pendulum"), None, replace(TINY, envs=1, episode_steps=3), seed=0)
    plain = mtil_envs.make_vec("Pendulum", 1)
    env.reset()
    plain.reset(seed=env._episode_seeds)
    for step in (1, 2, 3):
        observations, _, dones, [info] = env.step(np.ones((1, 1)))
        [expected] = plain.step(np.ones((1, 1)))[0]
        assert dones.tolist() == [step == 3]
    assert info["TimeLimit.truncated"]
    np.testing.assert_array_equal(info["terminal_observation"], expected)
    np.testing.assert_array_equal(observations, plain.reset()[0])


@pytest.mark.parametrize("env_id", mtil_envs.ENV_IDS)
def test_every_recipe_of_every_id_trains(env_id):
    definition = lookup(env_id)
    for recipe in (definition.training.nominal, definition.training.variant, definition.training.paper):
        training = Round(definition, 0, replace(recipe, steps=32, checks=1, envs=4, rollout_steps=8, minibatch=32), 0)
        before = training.checkpoint().policy.network.w1
        [(steps, after)] = training.run()
        assert steps == 32
        assert 0 < np.abs(after.policy.network.w1 - before).max() < 1
