"""Every baseline's prior and policy turn into plain arrays and back, and act the same afterwards."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

from mtil_baselines import PAPER_LEARNER, baseline, fit
from mtil_baselines.methods.catalog import STATE_BASELINES, make_baseline
from mtil_envs import demonstrations, load_policy


@pytest.mark.newest_only
@pytest.mark.parametrize("env_id", ["Pendulum", "PendulumDiscrete"])
@pytest.mark.parametrize("name", STATE_BASELINES)
@pytest.mark.slow
def test_a_stored_prior_gives_the_same_policy_and_a_stored_policy_the_same_actions(name, env_id, tmp_path):
    *sources, target = (demonstrations(env_id, variant, 40) for variant in range(3))
    method = make_baseline(name, pretrain_updates=3, updates=3, finetune_updates=3)
    prior = method.pretrain(sources, 0)
    np.savez(tmp_path / "prior.npz", allow_pickle=False, **method.prior_arrays(prior))
    with np.load(tmp_path / "prior.npz") as arrays:
        method.adapt(method.read_prior(arrays), target, 0).save(tmp_path / "policy.npz")
    expected = method.adapt(prior, target, 0)(target.observations)
    np.testing.assert_array_equal(load_policy(tmp_path / "policy.npz")(target.observations), expected)


@pytest.mark.newest_only
@pytest.mark.parametrize(
    ("name", "in_prior", "in_policy"),
    [
        ("mtbc-tuned", "", False),
        ("retrieval", "", True),
        ("transformer", "", True),
        ("chunked", ", and 80 recorded steps with their actions", False),
        ("parts-first", ", and 80 recorded steps with their actions", False),
        ("parts-ensemble", ", and 80 recorded steps with their actions", False),
    ],
)
def test_saving_says_which_recordings_a_file_holds(name, in_prior, in_policy, tmp_path, capsys):
    observations = np.random.default_rng(0).normal(size=(80, 3))
    data = {"obs": observations, "acts": np.tanh(observations[:, :2])}
    with warnings.catch_warnings(action="ignore"):  # so few updates learn nothing
        prior = fit([data], make_baseline(name, pretrain_updates=3, updates=3))
        policy = prior.transfer(data)
    capsys.readouterr()
    prior.save(tmp_path / "prior.npz")
    assert f"prior.npz holds 10 recorded observations{in_prior}: sharing it" in capsys.readouterr().err
    policy.save(tmp_path / "policy.npz")
    assert ("policy.npz holds 80 recorded steps" in capsys.readouterr().err) == in_policy


OTHER_VALUES = {"standardize": False, "saturate": False, "head_l2": 0.5, "head_ridge": 5.0, "source_cap": 2}


@pytest.mark.newest_only
@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in STATE_BASELINES if baseline(name).learner != PAPER_LEARNER])
def test_a_setting_of_the_learner_changes_the_policy_or_is_refused(name):
    *sources, target = (demonstrations("Pendulum", variant, 200) for variant in range(5))
    method = make_baseline(name, pretrain_updates=60, updates=60, finetune_updates=3)

    def actions(method):
        return method.adapt(method.pretrain(sources, 0), target, 0)(target.observations)

    usual = None
    for setting, value in OTHER_VALUES.items():
        value = not getattr(method.learner, setting) if isinstance(value, bool) else value
        learner = replace(method.learner, **{setting: value})
        if setting in method.unused_learner_settings:
            with pytest.raises(ValueError, match=f"has no use for learner.{setting}"):
                replace(method, learner=learner)
        else:
            usual = actions(method) if usual is None else usual
            assert (actions(replace(method, learner=learner)) != usual).any(), setting
    assert replace(method, learner=PAPER_LEARNER).learner == PAPER_LEARNER
