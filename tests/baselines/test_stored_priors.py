"""Every baseline's prior and policy turn into plain arrays and back, and act the same afterwards."""

import numpy as np
import pytest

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
