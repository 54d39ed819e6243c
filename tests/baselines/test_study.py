import numpy as np
import pandas as pd
import pytest

import mtil_envs
from mtil_baselines.report.statistics import mean_with_interval, summarize
from mtil_baselines.study import units
from mtil_baselines.study.protocol import PRESETS, plan_grid, source_order


def test_the_standard_grid_is_the_protocols():
    grid = plan_grid("WalkerWalk", PRESETS["standard"])
    assert grid.source_counts == (1, 2, 4, 8, 16)
    assert grid.sizes == (
        *((n, 2000) for n in (2000, 4000, 8000)),
        *((16000, m) for m in (200, 2000, 2500, 3000, 4000)),
    )
    assert (grid.seeds, grid.targets) == (tuple(range(5)), tuple(range(30, 40)))


def test_a_seed_orders_all_the_sources():
    assert sorted(source_order(0)) == sorted(source_order(1)) == list(range(24))
    assert (source_order(0)[:4], source_order(1)[:4]) == ([18, 11, 19, 13], [12, 15, 13, 18])


class Spy:
    """Notes what it is shown, spoils it, and acts as the target's expert."""

    def __init__(self):
        self.seen = []

    def pretrain(self, sources, seed):
        for data in sources:
            self.seen.append((len(data), data.rewards, data.episode_seeds, bool(data.observations.any())))
            data.observations[:] = 0

    def adapt(self, prior, target, seed):
        self.pretrain([target], seed)
        return mtil_envs.load_expert("Pendulum", 30)


def test_a_method_sees_fresh_data_without_rewards_and_the_expert_scores_one():
    spy = Spy()
    unit = units.Pretraining("mtil/Pendulum-v0", "spy", spy, source_count=2, source_size=300, seed=0, experts=None)
    first, second = (units.score(unit, units.pretrain(unit), 30, 50, episodes=10) for _ in range(2))
    assert spy.seen == [(size, None, None, True) for size in (300, 300, 50)] * 2
    assert first == second
    assert first["normalized_return"] == pytest.approx(1, abs=1e-3)


def test_the_interval_does_not_treat_a_seeds_targets_as_independent():
    # Two seeds that disagree: a quarter of the resamples hold either one alone, however many targets there are.
    assert mean_with_interval(np.repeat([[0.0], [1.0]], 50, axis=1)) == (0.5, 0.0, 1.0)
    assert mean_with_interval(np.repeat([[0.0, 1.0]], 50, axis=0)) == (0.5, 0.0, 1.0)


def test_a_target_that_is_too_weak_to_score_is_left_out():
    scores = pd.DataFrame({"target": [30, 31, 32], "return": [2, 4, 90], "normalized_return": [0.2, 0.4, np.nan]})
    [row] = summarize(scores.assign(method="bc", T=0, N=0, M=5, seed=0)).to_dict("records")
    assert (row["return"], row["normalized_return"]) == pytest.approx((3, 0.3))
