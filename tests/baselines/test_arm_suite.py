"""What the arm suite keeps from its sources, what a method is given, and the baselines that read it."""

import hashlib
import zlib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from mtil_baselines import MiniLM, TrainedElsewhere, baseline, evaluate_suite, suite_scores
from mtil_baselines.benchmark.reference import shipped_cells
from mtil_baselines.learners.torch import film
from mtil_baselines.learners.torch.fit import tensor, tensors
from mtil_baselines.methods.catalog import ARM_BASELINES
from mtil_baselines.runner import work
from mtil_baselines.runner.attempts import Attempts
from mtil_baselines.runner.plan import Plan
from mtil_baselines.scoring.planning import suite_request
from mtil_baselines.suites.arm import SUITE
from mtil_baselines.suites.catalog import unexpected_data
from mtil_envs import demonstrations, load_demonstrations, load_expert, load_policy
from mtil_envs.families.so101 import FAMILY
from mtil_envs.policies.image_encoder import ImageEncoder, colour_patches
from mtil_envs.registry import lookup
from mtil_envs.spec.observations import images_of, map_arrays

SHIPPED = [name for name in ARM_BASELINES if name not in ("arm-deaf", "arm-blind")]
told, unsteady = (
    replace(SUITE.task(name), name=f"small-{name}", T=2, N=1, M=M, image_size=16)
    for name, M in (("told", 0), ("unsteady", 1))
)
PART = {"suite": "arm", "seeds": 1, "targets": 2, "episodes": 1, "quiet": True}


def values(variants, *names):
    return {tuple(FAMILY.params(variant)[name] for name in names) for variant in variants}


def test_the_table_never_changes():
    sizes = [("known", 3), ("skills", 10), ("room", 10), ("told", 0), ("unsteady", 10)]
    assert [(task.name, task.M, task.T, task.N) for task in SUITE.tasks] == [(*each, 96, 5) for each in sizes]
    variants = [(task.sources, task.validation_targets, task.targets) for task in SUITE.tasks]
    params = [FAMILY.params(variant) for lists in variants for each in lists for variant in each]
    text = repr([variants, params, list(map(FAMILY.instruction, params))])
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "010beac2a46a55e1"


@pytest.mark.parametrize(
    ("name", "new", "known"),
    [
        ("known", ["skill", "thing"], ["skill"]),
        ("unsteady", ["skill", "thing"], ["skill"]),
        ("told", ["skill", "thing"], ["thing"]),
        ("told", ["wording"], ["skill"]),
        ("room", ["camera_turn"], ["skill", "thing"]),
    ],
)
def test_what_a_task_calls_new_is_in_no_source_and_no_target_of_the_other_split(name, new, known):
    task = SUITE.task(name)
    sources, validation, test = (values(each, *new) for each in (task.sources, task.validation_targets, task.targets))
    assert not sources & validation
    assert not (sources | validation) & test
    assert values(task.targets + task.validation_targets, *known) <= values(task.sources, *known)


def test_no_source_has_a_skill_of_skills():
    task = SUITE.task("skills")
    assert not values(task.sources, "skill") & values(task.targets + task.validation_targets, "skill")


def test_one_pretraining_serves_a_seed():
    request = suite_request(SUITE, SUITE.grids(seeds=2, targets=1), {}, ["arm-finetune"], False, None, None)
    assert len({score.prior.key for score in Plan(request, Attempts()).scores}) == 2


@pytest.mark.parametrize("split", ["validation", "test"])
def test_the_baselines_ship_whole_at_todays_settings_and_on_the_same_data(split):
    assert unexpected_data(SUITE, suite_scores("arm", split)).empty
    for grid in SUITE.grids(split=split):
        assert all(shipped_cells(grid, SUITE.experiment, name, baseline(name)) for name in SHIPPED)


@pytest.mark.slow
@pytest.mark.parametrize("grid", SUITE.grids(["known", "room", "unsteady"], 1, targets=1), ids=lambda grid: grid.name)
def test_a_targets_images_have_the_shipped_checksum(grid):
    [cell] = grid.cells(with_sources=False)
    made_by = lookup(grid.env_id), cell.target, load_expert(grid.env_id, cell.target), grid.demonstrator
    data = work.data_set(*made_by, cell.target_size, cell.seed, 1, grid.unit, grid.view)
    shipped = shipped_cells(grid, SUITE.experiment, "arm-bc", baseline("arm-bc"))[cell]
    assert work.checksum([data], work.checksum([])) == shipped["data_checksum"]


class Listens:
    """Checks what it is given on `told`, and holds still."""

    obs_types = ("pixels",)

    def pretrain(self, sources, seed):
        assert all(len(source) and source.instruction for source in sources)

    def adapt(self, prior, target, seed):
        assert (len(target), target.episode_count, target.episode_seeds) == (0, 0, None)
        assert target.instruction in [FAMILY.instruction(FAMILY.params(variant)) for variant in told.targets[:2]]

        def act(observations):
            images = {"front": (1, 16, 16, 3), "wrist": (1, 16, 16, 3)}
            assert map_arrays(np.shape, observations) == {"agent_pos": (1, 6), "pixels": images}
            return observations["agent_pos"]

        return act


def test_told_has_a_sentence_and_no_episode_and_so_has_its_export(mtil):
    here = evaluate_suite(Listens(), tasks=told, **PART).scores
    assert mtil(f"suite export data --suite arm --tasks {__name__}:told --seeds 1 --targets 2 --workers 1") == 0

    def load(task, seed, target):
        data = load_demonstrations(f"data/{task}/seed-{seed}/target-{target}.npz")
        assert data.instruction == FAMILY.instruction(FAMILY.params(target))
        return Listens().adapt(None, data, seed)

    back = evaluate_suite(TrainedElsewhere("data", load), tasks=told, data="data", **PART).scores
    assert list(back["data_checksum"]) == list(here["data_checksum"])
    assert back["data_checksum"].is_unique


def test_a_target_needs_episodes_where_no_sentence_says_it():
    task = replace(told, env_id="Tabletop", obs_type="state")
    with pytest.raises(ValueError, match="M must be an integer >= 1"):
        evaluate_suite(baseline("bc"), tasks=task, **PART)


@cache
def recorded(variant):
    return demonstrations("SO101", variant, episodes=1, obs_type="pixels")


def words(sentence):
    """Stands in for the text encoder."""
    return np.array([np.random.default_rng(zlib.crc32(word.encode())).normal(size=8) for word in sentence.split()])


def small(name, **settings):
    method = baseline(name)
    if name in ("arm-mtbc", "arm-flow", "arm-blind"):
        inner = replace(method.method, pretrain_updates=3, updates=3)
        return replace(method, method=inner, **({} if name == "arm-blind" else {"pretrain_updates": 3, "side": 16}))
    return replace(method, **{"pretrain_updates": 3, "updates": 3, "side": 16, "text_encoder": words} | settings)


@pytest.mark.parametrize("name", ARM_BASELINES)
@pytest.mark.slow
def test_each_baseline_is_scored_with_and_without_episodes(name):
    result = evaluate_suite(small(name), name="small", tasks=[told, unsteady], **PART | {"targets": 1})
    assert result.scores[["M", "episodes"]].to_numpy().tolist() in ([[0, 1], [1, 1]], [[1, 1], [0, 1]])


def first_action(policy, data):
    policy.start_episodes(1)
    return policy(map_arrays(lambda rows: rows[0], data.observations))


@pytest.mark.slow
def test_the_sentence_alone_tells_whether_to_close_the_jaws_and_the_deaf_control_ignores_it(tmp_path):
    point = recorded(4)
    lift = replace(point, actions=point.actions + np.float32([0, 0, 0, 0, 0, 40]), instruction="lift the cube")
    grips = {}
    for name in ("arm-language", "arm-deaf"):
        method = small(name, pretrain_updates=400, learner=replace(baseline(name).learner, batch_size=16, hidden=32))
        prior = method.read_prior(method.prior_arrays(method.pretrain([lift, point], 0)))
        policies = [method.adapt(prior, data.select(np.arange(0)), 0) for data in (lift, point)]
        grips[name] = [first_action(policy, lift)[-1] for policy in policies]
    assert grips["arm-language"][0] > grips["arm-language"][1] + 15
    assert grips["arm-deaf"][0] == grips["arm-deaf"][1]
    policies[0].save(tmp_path / "policy.npz")
    np.testing.assert_array_equal(
        first_action(load_policy(tmp_path / "policy.npz"), lift), first_action(policies[0], lift)
    )


def test_the_folded_policy_gives_what_the_network_does():
    method, data = small("arm-finetune", backbone=colour_patches, side=96), recorded(2)
    prior = method.pretrain([data], 0)
    rng = np.random.default_rng(0)
    prior = replace(prior, weights=prior.weights | {"gains": rng.normal(size=prior.weights["gains"].shape)})
    images = [rows[:1] for rows in images_of(data.observations).values()]
    features = [
        colour_patches(each) @ layer[:-1] + layer[-1] for each, layer in zip(images, prior.whitenings, strict=True)
    ]
    inputs = prior.scaling.inputs(np.pad(data.observations["agent_pos"][:1, None], [(0, 0), (0, 0), (0, 64)]))
    steps = film.Steps([tensor(each, "cpu") for each in features], tensor(inputs[:, :6], "cpu"), None)
    outputs = film.outputs(tensors(prior.weights, "cpu"), steps, tensor(prior.embeddings, "cpu"))
    policy = method.adapt(prior, data.select(np.arange(0)), 0)
    np.testing.assert_allclose(
        first_action(policy, data), prior.scaling.chunks(inputs, outputs.numpy())[0, 0], atol=0.02
    )


def test_images_are_encoded_only_when_the_policy_plans(monkeypatch):
    method, data = small("arm-bc"), recorded(4)
    policy, calls, encode = method.adapt(None, data, 0), [], ImageEncoder.__call__
    monkeypatch.setattr(ImageEncoder, "__call__", lambda *arguments: calls.append(0) or encode(*arguments))

    def played():
        policy.start_episodes(1)
        return [policy(map_arrays(lambda rows, step=step: rows[step], data.observations)) for step in range(4)]

    sparing = played()
    assert len(calls) == 2
    monkeypatch.setattr(type(policy), "_looks_now", lambda _: True)
    np.testing.assert_array_equal(played(), sparing)


def test_a_task_with_no_instruction_is_named():
    with pytest.raises(ValueError, match="a task has none"):
        small("arm-language").pretrain([replace(recorded(4), instruction=None)], 0)


@pytest.mark.newest_only
@pytest.mark.slow
def test_a_word_has_much_the_same_features_in_another_wording():
    first, second = MiniLM()("put the red cube in the bowl"), MiniLM()("could you lift the cube")
    assert (first.shape, second.shape) == ((7, 384), (5, 384))
    assert (first @ second[-1]).argmax() == 3
    with pytest.raises(FileNotFoundError, match="is no folder"):
        MiniLM("nowhere")
