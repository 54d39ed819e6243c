"""Each few-shot method learns a toy family that its idea suits, and fails it without that idea."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from mtil_baselines import baseline
from mtil_baselines.learners.episodes import Episodes
from mtil_baselines.learners.torch.batch import standard_steps
from mtil_baselines.learners.torch.fit import tensor
from mtil_baselines.learners.torch.task_distribution import TaskDistribution
from mtil_baselines.learners.torch.task_network import dynamics_nll, outputs, train_task_network
from mtil_envs import Demonstrations

pytestmark = pytest.mark.newest_only

NAMES = "retrieval", "anil", "adapters", "in-context", "hierarchical"
INPUTS, BOX = spaces.Box(-9, 9, (6,)), spaces.Box(-9, 9, (2,))


def task(act, steps=300, space=BOX):
    observations = np.random.default_rng(steps).uniform(-1, 1, (steps, 6)).astype(np.float32)
    return Demonstrations(observations, act(observations), np.array([steps]), observations[-1:], INPUTS, space)


def small(name, pretrain_updates=250, **changes):
    method = baseline(name)
    learner = replace(method.learner, hidden=24, batch_size=128, learning_rate=0.03 if name != "in-context" else 0.01)
    budget = {"updates": 60} if hasattr(method, "updates") else {}
    return replace(method, pretrain_updates=pretrain_updates, learner=learner, **budget | changes)


def unexplained(method, prior, act, steps):
    """The share of the actions' variance, at other states than those shown."""
    fresh = task(act, 500)
    errors = method.adapt(prior, task(act, steps), 0)(fresh.observations) - fresh.actions
    return np.square(errors).mean() / fresh.actions.var(axis=0).mean()


def transferred(method, family, sources, target, steps):
    return unexplained(method, method.pretrain([task(family(each)) for each in sources], 0), family(target), steps)


def turn(angle):
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], np.float32)


@pytest.mark.slow
def test_retrieval_finds_neighbours_in_the_one_input_that_matters():
    def family(waves):
        return lambda x: np.sin(waves * x[:, [0, 0]])

    assert transferred(small("retrieval"), family, (0.5, 1), 6, 60) < 0.15
    assert transferred(small("retrieval", 1, focus=0), family, (0.5, 1), 6, 60) > 0.5


@pytest.mark.slow
def test_anil_learns_the_features_that_cancel_in_the_pooled_sources():
    def family(angle):
        return lambda x: np.abs(x[:, :2]) @ turn(angle)

    angles = np.arange(4) * np.pi / 2
    assert transferred(small("anil", pull=0.1), family, angles, 0.8, 12) < 0.15
    assert transferred(small("anil", pull=0.1, inner_pull=1e9), family, angles, 0.8, 12) > 0.5


def test_adapters_learn_what_the_inputs_mean():
    def family(angle):
        return lambda x: np.abs(x[:, :2] @ turn(angle))

    angles = -0.5, -0.2, 0.2, 0.5
    assert transferred(small("adapters"), family, angles, 0.7, 40) < 0.2
    assert transferred(small("adapters", parts="output_map"), family, angles, 0.7, 40) > 0.5


def test_in_context_reads_a_goal_from_the_demonstrations():
    def family(goal):
        return lambda x: x[:, :2] + goal

    method = small("in-context")
    prior = method.pretrain([task(family(goal)) for goal in np.linspace(-2, 2, 9)], 0)
    unread = replace(prior, weights=prior.weights | {"reader0": 0 * prior.weights["reader0"]})
    assert unexplained(method, prior, family(1.2), 20) < 0.15
    assert unexplained(method, unread, family(1.2), 20) > 1


def test_hierarchical_moves_as_the_sources_differ():
    def family(angle):
        return lambda x: x[:, :2] @ turn(angle)

    method = small("hierarchical")
    prior = method.pretrain([task(family(angle)) for angle in np.linspace(-1.5, 1.5, 6)], 0)
    alike = replace(prior, parts={name: part.mean(0, keepdims=True) for name, part in prior.parts.items()})
    assert unexplained(method, prior, family(1.1), 3) < 0.1
    assert unexplained(method, alike, family(1.1), 3) > 0.3


@pytest.mark.parametrize("name", NAMES)
def test_each_learns_discrete_actions_that_start_anywhere(name):
    def side(sign, steps):
        return task(lambda x: 5 + (sign * x[:, 0] > 0), steps, spaces.Discrete(2, start=5))

    method, fresh = small(name, 250 if name == "in-context" else 80), side(-1, 500)
    policy = method.adapt(method.pretrain([side(1, 300), side(-1, 300)], 0), side(-1, 40), 0)
    assert (policy(fresh.observations) == fresh.actions).mean() > 0.85


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_repeats_and_one_step_or_one_source_is_enough(name):
    method, source = (
        small(name, 3, **({"updates": 2} if name in ("adapters", "hierarchical") else {})),
        task(lambda x: x[:, :2]),
    )
    first, second = (method.adapt(method.pretrain([source], 4), source.first(1), 4)(source.observations) for _ in "ab")
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("hierarchical", {"parts": "embedding hed"}, "parts .* 'embedding hed'"),
        ("adapters", {"parts": ""}, "parts"),
        ("retrieval", {"neighbours": 0}, "neighbours"),
        ("anil", {"pull": -1.0}, "pull"),
        ("in-context", {"earliness": float("nan")}, "earliness"),
    ],
)
def test_a_bad_setting_is_named(name, change, cause):
    with pytest.raises(ValueError, match=cause):
        replace(baseline(name), **change)


@pytest.fixture(scope="module")
def trained():
    """With every part far from zero, and in other units than the standard ones."""
    source = task(lambda x: 3 * x[:, :2] + 1)
    names, learner = ("embedding", "input_map", "output_map", "head"), small("hierarchical").learner
    network = train_task_network([source], 0, dict.fromkeys(names, 0.0), 1.0, 1, 2, learner, "cpu").to("cpu")
    rng = np.random.default_rng(0)
    parts = {name: tensor(rng.normal(0, 0.2, part.shape), "cpu") for name, part in network.parts.items()}
    return source, network, parts, standard_steps([source], learner, "cpu")[0][np.arange(300)[None]]


def test_the_folded_network_is_the_one_that_was_trained(trained):
    source, network, parts, steps = trained
    expected = outputs(network.shared, parts, steps.inputs)[0].cpu().numpy() * source.actions.std(
        0
    ) + source.actions.mean(0)
    np.testing.assert_allclose(network.network(parts).outputs(source.observations), expected, atol=1e-4)


def test_dynamics_nll_is_the_density_of_students_t_after_a_change_of_variables(trained):
    _, network, parts, steps = trained
    standard = network.shared | {"dynamics_out": 0 * network.shared["dynamics_out"]}
    matrix = np.eye(6) + parts["input_map"][0, :-1].cpu().numpy()
    logs = stats.t(4).logpdf(steps.input_changes[0].cpu().numpy() @ matrix) - stats.t(4).logpdf(0)
    expected = -logs.sum(axis=1).mean() - np.log(abs(np.linalg.det(matrix)))
    assert float(dynamics_nll(standard, parts, steps)) == pytest.approx(expected, rel=1e-4)


def test_a_task_distribution_holds_its_sources_and_ends_at_its_largest_distance():
    distribution = TaskDistribution({"head": tensor([[[0, 5]], [[2, 5]]], "cpu")}, variance_floor=0, max_distance=3)
    residuals = tensor(np.zeros((2, 2)), "cpu")
    sources = distribution.parts(distribution.source_coefficients, residuals)["head"].cpu()
    np.testing.assert_allclose(sources[:, 0], [[0, 5], [2, 5]], atol=1e-5)
    far = distribution.parts(tensor([[99, 0]], "cpu"), residuals[:1])["head"].cpu()
    assert abs(float(far[0, 0, 0]) - 1) == pytest.approx(3 * 2**0.5)  # two directions share the distance


def test_samples_stay_in_their_task_and_episode_and_can_come_early():
    data = [
        replace(
            task(np.sin, steps, INPUTS), episode_ends=np.array([100, steps]), final_observations=np.zeros((2, 6), "f")
        )
        for steps in (200, 400)
    ]
    table, rng = Episodes.of(data), np.random.default_rng(0)
    first, second = table.draw(rng, np.arange(2), 4000, earliness=3)
    assert first.max() < 200 <= second.min()
    assert np.median(first % 100) == pytest.approx(100 / 8, abs=2)
    episodes = np.searchsorted([100, 200, 300], table.draw_segments(rng, np.arange(400) % 2, 16), side="right")
    assert (episodes == episodes[:, :1]).all()
    assert (episodes[:, 0] // 2 == np.arange(400) % 2).all()


@pytest.mark.slow
def test_without_torch_the_scores_show_and_a_run_names_the_extra(tmp_path):
    code = """
import sys
sys.modules["torch"] = None
from mtil_baselines.cli.main import main
assert main(["suite", "--tasks", "lake"]) == 0
sys.exit(main(["suite", "--tasks", "lake", "--method", "anil"]))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "hierarchical" in done.stdout
    assert "anil needs the torch extra" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("actions", "rows"), [(5, 6), (24, 25), (240, 25), (2400, 25)])
def test_an_output_map_does_not_grow_with_the_square_of_the_discrete_actions(actions, rows):
    source = task(lambda x: (x[:, 0] > 0).astype(int), space=spaces.Discrete(actions))
    method = small("adapters", 1)
    prior = method.pretrain([source], 0).to("cpu")
    assert prior.parts["output_map"].shape == (1, rows, actions)

    parts = {"output_map": tensor(np.random.default_rng(0).normal(0, 0.2, (1, rows, actions)), "cpu")}
    inputs = standard_steps([source], method.learner, "cpu")[0].inputs[None]
    expected = outputs(prior.shared, parts, inputs)[0]
    np.testing.assert_allclose(prior.network(parts).outputs(source.observations), expected, atol=1e-4)


def test_adapters_learn_what_many_discrete_actions_mean():
    def side(action, steps):
        return task(lambda x: action + (x[:, 0] > 0), steps, spaces.Discrete(100))

    method, fresh = small("adapters", 80, step_size=0.1), side(70, 500)
    policy = method.adapt(method.pretrain([side(0, 300), side(20, 300)], 0), side(70, 40), 0)
    assert (policy(fresh.observations) == fresh.actions).mean() > 0.85
