"""`make test-gpu` runs these on a GPU. Elsewhere, they run on the processor, which checks the tests themselves."""

from dataclasses import replace

import numpy as np
import pytest

from mtil_baselines import baseline, evaluate_suite

torch = pytest.importorskip("torch")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PART = {"tasks": "lake", "seeds": 1, "targets": 4, "baselines": [], "quiet": True}
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only, pytest.mark.slow]


class Copies:
    """Its prior is a tensor on the device, which `adapt` changes. It copies the nearest step, as any device would."""

    def __init__(self, device):
        self.device = device

    def pretrain(self, sources, seed):
        return torch.zeros(1, device=self.device)

    def adapt(self, prior, target, seed):
        assert (prior.device.type, prior.add_(1).item()) == (self.device, 1)
        seen, actions = (torch.tensor(each, device=self.device) for each in (target.observations, target.actions))
        return lambda new: actions[(torch.tensor(new, device=self.device)[:, None] - seen).abs().sum(2).argmin(1)]


def scores(method, **more):
    return evaluate_suite(method, **PART | more).scores["normalized_return"].to_numpy()


@pytest.mark.parametrize("workers", [None, 2])
def test_a_labs_prior_stays_on_the_device_and_is_each_targets_own(workers):
    on_the_processor = scores(Copies("cpu"))
    np.testing.assert_array_equal(scores(Copies(DEVICE), workers=workers), on_the_processor)
    torch.zeros(1, device=DEVICE)  # a process that uses a GPU cannot be forked
    np.testing.assert_array_equal(scores(Copies(DEVICE), workers=workers), on_the_processor)
    assert on_the_processor.mean() > 0.3


def test_a_baseline_on_the_device_runs_on_workers_and_agrees_with_the_processor():
    method = replace(baseline("chunked"), pretrain_updates=200, updates=200)
    on_the_device = scores(replace(method, device=DEVICE), workers=2)
    assert on_the_device.mean() == pytest.approx(scores(method).mean(), abs=0.15)
    assert on_the_device.mean() > 0.3
