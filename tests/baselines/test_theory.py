"""The diversity estimates and the bounds, on cases worked out on paper."""

import itertools
import math

import numpy as np
import pytest

import mtil_envs
from mtil_baselines import PAPER_LEARNER, MTBCMethod
from mtil_baselines.learners import diversity
from mtil_baselines.learners.heads import mean_loss
from mtil_baselines.learners.scaling import fold_normalizer
from mtil_baselines.paper import bounds
from mtil_baselines.paper.estimates import estimates
from mtil_baselines.paper.lake_gap import exact_kl_and_gap
from mtil_envs.families.lake_physics import RIGHT, STAY
from mtil_envs.policies.network import Network
from mtil_envs.registry import lookup
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.sim.rollout import play

pytestmark = pytest.mark.pinned_only


def test_the_losses():
    logits = np.log([[0.5, 0.5], [0.75, 0.25]]) + 7
    assert mean_loss(logits, np.array([0, 1])) == pytest.approx(1.5 * math.log(2))
    assert mean_loss(np.array([[1.0, 2.0]]), np.array([[0.0, 5.0]])) == 5


def test_bhattacharyya_is_a_distance_per_sample_to_the_softmax():
    ours, expert = np.log([[0.9, 0.1], [0.3, 0.7]]), np.log([[0.1, 0.9], [0.3, 0.7]])
    assert diversity.mean_bhattacharyya(ours, expert) == pytest.approx(-math.log(0.6) / 2)
    assert diversity.bhattacharyya([1, 3], [8, 4]) == 0.5


def test_approx_kl_is_asymmetric():
    # Task a always takes action 0. Task b takes it half of the time. Each head has its own task's best fit, nearly.
    actions = {"a": np.array([0, 0]), "b": np.array([0, 1])}
    heads = {"a": np.log([[0.8, 0.2]] * 2), "b": np.log([[0.5, 0.5]] * 2)}

    def estimate(source, target):
        own, other = (mean_loss(heads[source], actions[task]) for task in (source, target))
        return diversity.approx_kl([own], [other])

    assert estimate("a", "b") == pytest.approx(math.log(0.8) / math.log(0.4))
    assert estimate("b", "a") == pytest.approx(1)
    assert diversity.approx_kl([1, 2, 6], [12, 6, 9]) == 0.5


def test_l2_data_performance_and_the_representation_norm():
    assert diversity.l2([[3, 4], [9, 12]], [0, 0]) == 2
    assert diversity.data_performance([0.1, 0.3], 0.5) == pytest.approx(1.5)
    assert diversity.data_performance([0.1, 0.6], 0.5) == pytest.approx(-1.5)
    assert diversity.l2_representation_norm([np.array([[3.0]]), np.ones(1)], [np.zeros((1, 1)), np.array([5.0])]) == 0.2
    assert math.isnan(diversity.l2([[1, 2], [3, 4]], [1, 2]))


def test_a_folded_normaliser_changes_no_output():
    weights, bias = fold_normalizer(np.array([[2.0], [3.0]]), np.ones(1), np.array([1, 4]), np.array([2, 0.5]))
    assert np.array([5, 5]) @ weights + bias == [2 * 2 + 3 * 2 + 1]


def test_the_stored_estimates_are_equation_6_and_the_others_in_plain_loops():
    definition, variants = lookup("PendulumDiscrete"), [3, 7, 30]
    experts = {v: mtil_envs.load_expert(definition.id, v) for v in variants}
    data = [mtil_envs.demonstrations(definition.id, v, n) for v, n in zip(variants, (40, 40, 10), strict=True)]
    network = MTBCMethod(50).pretrain(data[:2], 0)

    def softmax(logits):
        return np.exp(logits) / np.exp(logits).sum()

    def totals(task, head):
        kl = distance = 0
        for observation, action in zip(data[task].observations, data[task].actions, strict=True):
            ours, theirs = (
                softmax(network.outputs(observation, head)),
                softmax(experts[variants[task]].raw_outputs(observation)),
            )
            kl, distance = kl - math.log(ours[action]), distance - math.log(np.sqrt(ours * theirs).sum())
        return np.array([kl, distance])

    [row] = estimates(PAPER_LEARNER, {}, definition, experts, variants, 0, (network.arrays(), None), *data).values()
    ratios = 10 * (totals(0, 0) + totals(1, 1)) / (40 * 2 * np.minimum(totals(2, 0), totals(2, 1)))
    assert [row["approx_kl"], row["bhattacharyya"]] == pytest.approx(ratios, rel=1e-4)
    torques = np.array([definition.family.params(v)["max_torque"] for v in variants])
    rewards = np.array([task.rewards.mean() for task in data])
    for name, gaps in (("l2", abs(torques[2] - torques[:2])), ("data_perf", rewards[2] - rewards[:2])):
        assert row[name] == pytest.approx(gaps.sum() / (2 * gaps.min()))


def test_the_bounds_have_the_papers_constants():
    constants = bounds.Constants(feature_norm=2, head_norm=3, actions=4)
    delta, largest = 2 / math.e**2, math.log(4) + 12  # log(2 / delta) is 2
    representation = 8 * math.sqrt(2) * 3 * 0.5 + 2 * largest / 10
    assert bounds.theorem_2(constants, 0.5, n=25, t=4, delta=delta) == pytest.approx(representation)
    assert bounds.theorem_4(0.02, gamma=0.9) == pytest.approx(40)


def test_the_rademacher_bound_on_paper_and_against_sign_flips():
    w1, b1 = np.array([[3.0, 1.0]]), np.array([4.0, 0.0])
    w2, b2 = np.array([[0.1, -0.2], [0.0, 0.3]]), np.array([0.5, -0.5])
    network = Network(w1, b1, w2, b2, np.array([[[1.0], [2.0]], [[0.0], [1.0]]]), np.array([[2.0], [0.0]]))
    observations = np.array([[1.0], [-1.0], [3.0], [-1.0]])
    bound = bounds.rademacher_bound(network, observations)
    assert bound == pytest.approx((0.6 * 5 * 2 + 1) / 2)
    assert bounds.constants_of(network) == bounds.Constants(math.sqrt(3), 3, 1)
    # Each feature's negative is in the class, so the complexity is at least this.
    signs = np.array(list(itertools.product((-1, 1), repeat=4)))
    assert np.abs(signs @ network.features(observations) / 4).mean(axis=0).sum() < bound


def test_the_exact_kl_and_gap_beside_the_goal():
    # The expert steps right onto the goal and stays. The learner hesitates half of the time, so earns 1 / (2 - gamma).
    params = {"start": 0, "goal": 1, "p_intended": 1.0, "p_clockwise": 0.0}
    actions = np.full(64, STAY)
    actions[0] = RIGHT
    logits = np.where(np.arange(5) == STAY, 0.0, -np.inf) * np.ones((64, 1))
    logits[0, RIGHT] = 0
    kl, gap = exact_kl_and_gap(params, actions, logits, gamma=0.5)
    assert (kl, gap) == pytest.approx((0.5 * math.log(2), 2 - 2 / 1.5))


def test_the_exact_gap_is_what_the_simulator_gives():
    definition, expert = lookup("FrozenLake"), mtil_envs.load_expert("FrozenLake", 30)
    params = definition.family.params(30)
    cells = np.hstack([np.eye(64), np.full((64, 1), params["goal"] / 64)])
    _, gap = exact_kl_and_gap(params, expert(cells), np.eye(5)[[STAY] * 64] * 100, gamma=0.95)  # staying earns nothing
    simulated = sum(
        0.95**t * step[2] for t, step in enumerate(play(EnvBatch(definition, [30] * 500), expert, range(500)))
    )
    assert gap == pytest.approx(simulated.mean(), abs=4 * simulated.std() / math.sqrt(500) + 1e-3)


def test_ridge_fit_on_paper():
    # With no features, a step is predicted by the mean of the other four, over 1.001.
    actions = np.array([[0.0], [0], [0], [0], [4]])
    assert diversity.ridge_fit(np.zeros((5, 1)), actions) == pytest.approx(-(16 + 4 / 1.001**2) / 5)
    one_hot = -(4 * (0.25**2 + 0.25**2) + 2) / 5
    assert diversity.ridge_fit(np.zeros((5, 1)), np.array([0, 0, 0, 0, 1])) == pytest.approx(one_hot, abs=1e-3)


def test_ridge_fit_sees_a_representation_that_only_needs_a_new_head():
    features, others = np.random.default_rng(0).normal(size=(2, 200, 3))
    assert diversity.ridge_fit(features, -features) == pytest.approx(0, abs=1e-4)
    assert diversity.ridge_fit(others, -features) == pytest.approx(-1, abs=0.15)


def test_state_overlap_on_paper_is_asymmetric():
    wide, narrow = np.array([[0.0], [4], [8], [12]]), np.array([[0.0], [4]])
    assert diversity.state_overlap(wide, narrow) == 0
    assert diversity.state_overlap(narrow, wide) == pytest.approx(-3 / np.sqrt(20))
