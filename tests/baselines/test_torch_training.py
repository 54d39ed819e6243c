"""What the torch baselines share: Adam's loop, and the device."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mtil_baselines import TUNED_LEARNER, baseline, fit, load_prior
from mtil_baselines.learners.torch.fit import run_adam
from mtil_baselines.methods.baseline import needs_torch
from mtil_baselines.methods.catalog import STATE_BASELINES, make_baseline
from mtil_envs import demonstrations, load_expert
from mtil_envs.data.demos import collect
from mtil_envs.registry import lookup
from mtil_envs.sim.view import View

pytestmark = pytest.mark.newest_only
each_torch_baseline = pytest.mark.parametrize(
    "name", [name for name, method in STATE_BASELINES.items() if needs_torch(method)]
)


@pytest.mark.slow
def test_the_loop_gives_the_bits_of_torchs_optimizer():
    def loss(weights, update):
        """The last weight has a gradient in every other update."""
        return sum((weight - 3).square().sum() for weight in weights[: 2 + update % 2])

    ours, theirs = ([torch.linspace(-1, 1, size) for size in (3, 40, 5)] for _ in range(2))
    run_adam(lambda update: loss(ours, update), ours[1:], 7, TUNED_LEARNER, [(ours[0], 0.5)])

    theirs = [weight.requires_grad_() for weight in theirs]
    groups = [{"params": theirs[:1], "weight_decay": 0}, {"params": theirs[1:], "weight_decay": 0.03}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for update, step_size in enumerate(TUNED_LEARNER.step_sizes(np.arange(7), 7)):
        optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["lr"] = step_size / 2, step_size
        optimizer.zero_grad()
        loss(theirs, update).backward()
        optimizer.step()
    assert torch.equal(torch.cat(ours), torch.cat(theirs))


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta", "", 0])
def test_a_device_that_is_not_there_is_refused_at_once(device):
    with pytest.raises(ValueError, match=f"^device must be .*{device!r}"):
        replace(baseline("anil"), device=device)


class PretendDevice(TorchDispatchMode):
    """Lets torch's "meta" device, which holds no numbers, stand in for a GPU. Whatever is read from it is 1."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor) and each.ndim]
        assert len({each.device for each in tensors}) <= 1, f"{operation} mixes devices"
        if operation is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return 1
        if operation is torch.ops.aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
            return torch.ones(args[0].shape, dtype=args[0].dtype)
        if operation in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default):
            assert tensors[0].is_meta, "a product is computed on the processor"
        return operation(*args, **kwargs)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Pendulum", "PendulumDiscrete"])
@each_torch_baseline
def test_every_tensor_follows_the_device_and_the_prior_comes_back(name, env_id):
    *sources, target = (demonstrations(env_id, variant, 40) for variant in range(3))
    on_the_processor = make_baseline(name, pretrain_updates=1, updates=1)
    with PretendDevice():
        elsewhere = replace(on_the_processor, device="meta")
        prior = elsewhere.pretrain(sources, 0)
        elsewhere.adapt(prior, target, 0)
    assert "device='meta'" in repr(elsewhere)
    assert on_the_processor.prior_arrays(prior)  # a tensor that was left on the device could not be read here


@pytest.mark.slow
def test_every_tensor_of_the_pixel_network_follows_the_device():
    source = collect(lookup("ReacherGoal"), 0, load_expert("ReacherGoal", 0), 10, 0, view=View(8, 8))
    with PretendDevice():
        prior = replace(baseline("pixel-finetune"), pretrain_updates=1, device="meta").pretrain([source] * 2, 0)
    assert (prior.encoder["maps"] == 1).all()


@pytest.mark.slow
def test_a_prior_that_was_fitted_on_another_device_opens_without_it(tmp_path):
    source = demonstrations("Pendulum", 0, 40)
    prior = fit([source], "chunked", updates=1, settings={"updates": 1})
    replace(prior, settings={**prior.settings, "device": "cpu:0"}).save(tmp_path / "prior.npz")
    assert "device" not in load_prior(tmp_path / "prior.npz").settings
