"""The tabletop's skills and experts, and the tricks that must not pass for success."""

import os
import subprocess
import sys

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__
from PIL import Image

from mtil_envs import demonstrations, load_expert
from mtil_envs.families.tabletop import TabletopScript, moves
from mtil_envs.families.tabletop.scene import Scene, load_model
from mtil_envs.families.tabletop.skills import SKILLS
from mtil_envs.families.tabletop.variants import skills_of
from mtil_envs.registry import lookup
from mtil_envs.sim.batch import EnvBatch
from mtil_envs.sim.rollout import episode_returns, play, play_episodes

SINGLE, PAIRS = lookup("Tabletop"), lookup("TabletopPairs")
NUMBER = {skill.name: number for number, skill in enumerate(SKILLS)}
SEEDS = range(4)


def script(definition, **params):
    return TabletopScript(definition.family.params(None, params))


def outcome(definition, params, policy, steps=70):
    """How many episodes succeeded, and in how many each skill looks done at the end."""
    batch = EnvBatch(definition, [None] * len(SEEDS), params, horizon=steps)
    played = list(play(batch, policy, SEEDS))
    scene = Scene(played[-1].next_observations.astype(float))
    looks_done = [skill.looks_done(scene).sum() for skill in skills_of(batch.params[0])]
    return sum(step.rewards.sum() for step in played), *looks_done


def test_a_step_is_five_of_mujocos_own_towards_the_servos_goals():
    env, expert = gym.make(SINGLE.id, variant=4), load_expert(SINGLE.id, 4)
    observation, _ = env.reset(seed=0)
    model, terminated = load_model(visual=True), False
    data = mujoco.MjData(model)
    mujoco.mj_setState(model, data, env.unwrapped._simulator.batch.state[0], mujoco.mjtState.mjSTATE_INTEGRATION)
    while not terminated:
        action = expert(observation)
        data.ctrl[:3] = data.qpos[:3] + 0.04 * action[:3].astype(float)
        data.ctrl[2], data.ctrl[3:] = max(data.ctrl[2], 0.02), 0.0225 * (1 - float(action[3]))
        mujoco.mj_step(model, data, 5)
        mujoco.mj_kinematics(model, data)
        observation, _, terminated, truncated, _ = env.step(action)
        assert not truncated
        blocks = [data.body(name).xpos for name in ("red", "green", "blue")]
        fixtures = [data.body(name).xpos[0] for name in ("button", "drawer", "lever", "post")]
        np.testing.assert_allclose(observation[:3], data.body("hand").xpos, atol=1e-4)
        np.testing.assert_allclose(observation[4:17], np.r_[*blocks, fixtures], atol=1e-4)
    params = env.unwrapped.params
    np.testing.assert_allclose(blocks[params["block"]] - blocks[params["other"]], [0, 0, 0.05], atol=0.015)


@pytest.mark.parametrize("variant", range(len(SKILLS)), ids=list(NUMBER))
def test_the_expert_succeeds_and_no_episode_starts_done(variant):
    for definition in (SINGLE, PAIRS):
        assert episode_returns(definition, variant, load_expert(definition.id, variant), range(2)).all()
        batch = EnvBatch(definition, [variant] * 20)
        scene = Scene(batch.reset(range(20)))
        skills = skills_of(batch.params[0])
        assert isinstance(skills[-1], SKILLS[variant])
        assert not any(skill.looks_done(scene).any() for skill in skills)


def test_each_of_many_pairs_has_a_start_state():
    starts = Scene(EnvBatch(PAIRS, range(400)).reset(range(400)))
    assert (np.linalg.norm(starts.blocks - np.roll(starts.blocks, 1, axis=1), axis=2) > 0.139).all()


@pytest.mark.parametrize(
    ("skill", "changed"),
    [
        ("reach", {"z": 0.27}),
        ("lift", {"block": 2}),
        ("hold", {"y": -0.2}),
        ("place", {"x": 0.1}),
        ("stack", {"other": 2}),
        ("beside", {"side": -1}),
        ("carry", {"side": -1}),
        ("flip", {"side": -1}),
        ("open", {"skill": NUMBER["close"]}),
    ],
)
def test_the_expert_of_another_argument_fails(skill, changed):
    params = {"skill": NUMBER[skill]}
    assert outcome(SINGLE, params | changed, script(SINGLE, **params), steps=40)[0] == 0


def test_a_block_that_is_dropped_on_its_goal_is_no_success():
    def drop(observations):
        scene, above = Scene(observations.astype(float)), np.array([0, -0.13, 0.1])
        miss = np.linalg.norm(scene.blocks[:, 0] - above, axis=1)
        there = np.where(scene.holds(0), miss < 0.005, miss < 0.085)
        return moves.choose(there, np.array([0, 0, 0, -1]), moves.carry(scene, 0, above))

    assert outcome(SINGLE, {}, drop) == (0, len(SEEDS))


def test_a_block_that_is_still_held_at_its_goal_is_no_success():
    def keep_hold(observations):
        return moves.carry(Scene(observations.astype(float)), 0, np.array([0, -0.13, 0.025]))

    steps = list(play(EnvBatch(SINGLE, [None] * len(SEEDS)), keep_hold, SEEDS))
    np.testing.assert_allclose(Scene(steps[-1].observations).blocks[:, 0], [[0, -0.13, 0.025]] * 4, atol=0.005)
    assert not any(step.rewards.any() for step in steps)


def test_a_carried_block_was_not_pushed():
    assert outcome(SINGLE, {"skill": NUMBER["push"]}, script(SINGLE, skill=NUMBER["carry"])) == (0, len(SEEDS))


def test_a_pushed_block_was_not_carried():
    successes, on_strip = outcome(SINGLE, {"skill": NUMBER["carry"]}, script(SINGLE, skill=NUMBER["push"]))
    assert (successes, on_strip > 0) == (0, True)


@pytest.mark.parametrize("first", ["carry", "topple"])
def test_moving_something_else_as_well_is_no_success(first):
    both = script(PAIRS, first_skill=NUMBER[first], second_skill=NUMBER["press"])
    assert outcome(SINGLE, {"skill": NUMBER["press"]}, both) == (0, len(SEEDS))


def test_a_pair_must_be_done_in_its_order():
    params = {"first_skill": NUMBER["press"], "second_skill": NUMBER["open"]}
    reversed_order = script(PAIRS, first_skill=NUMBER["open"], second_skill=NUMBER["press"])
    assert outcome(PAIRS, params, script(PAIRS, **params)) == (len(SEEDS),) * 3
    assert outcome(PAIRS, params, reversed_order) == (0, len(SEEDS), len(SEEDS))


def test_the_unsteady_demonstrator_is_slower_rests_and_records_what_it_did():
    steady = demonstrations(SINGLE.id, 3, episodes=6, demonstrator="exact")
    unsteady = demonstrations(SINGLE.id, 3, episodes=6, demonstrator="unsteady")
    assert len(unsteady) > 1.3 * len(steady)
    still = (np.abs(unsteady.actions[:, :3]) < 0.2).all(axis=1)
    assert np.convolve(still, np.ones(4)).max() == 4
    env, rows = gym.make(SINGLE.id, variant=3), unsteady.episodes()[5]
    env.reset(seed=int(unsteady.episode_seeds[5]))
    *_, (observation, reward, *_) = (env.step(action) for action in unsteady.actions[rows])
    np.testing.assert_equal((observation, reward), (unsteady.final_observations[5], 1))


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [
        ("Tabletop", {"skill": 99}, "'skill' must lie in"),
        ("Tabletop", {"side": 0}, "side must be -1"),
        ("Tabletop", {"skill": NUMBER["stack"], "block": 1}, "stack needs two blocks"),
        ("TabletopPairs", {"first_skill": NUMBER["lift"]}, "lift .* cannot come first"),
        ("TabletopPairs", {"second_skill": NUMBER["place"], "second_block": 1}, "must differ"),
        ("TabletopPairs", {"second_skill": NUMBER["lift"]}, "same block or fixture: red"),
    ],
)
def test_arguments_that_do_not_fit_are_named(name, params, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make(f"mtil/{name}-v0", params=params)


DATA = """
import hashlib, mtil_envs
from mtil_envs.registry import lookup
digest = hashlib.sha256()
for name in ("Tabletop", "TabletopPairs"):
    digest.update(repr([lookup(name).family.params(variant) for variant in range(300)]).encode())
    for variant in range(14):
        data = mtil_envs.demonstrations(name, variant, episodes=1, demonstrator=[None, "unsteady"][variant % 3 == 0])
        digest.update(data.observations.tobytes() + data.actions.tobytes())
print(digest.hexdigest()[:16])
"""


@pytest.mark.slow
@pytest.mark.newest_only
@pytest.mark.parametrize(
    ("core", "features"),
    [("", ()), ("Haswell", ("X86_V4", "AVX512")), ("Nehalem", ("X86_V3", "X86_V4", "AVX", "FMA", "F16C"))],
)
def test_the_variants_and_the_data_never_change_under_any_kernels(core, features):
    if core and not __cpu_features__["AVX2"]:
        pytest.skip("these kernels are for x86 with AVX2")
    disabled = " ".join(name for name in __cpu_dispatch__ if name.startswith(features) and __cpu_features__[name])
    variables = {"OPENBLAS_CORETYPE": core, "NPY_DISABLE_CPU_FEATURES": disabled} if core else {}
    output = subprocess.check_output([sys.executable, "-c", DATA], env=os.environ | variables, text=True)
    assert output.strip() == "5da84eb7bd15db3a"


@pytest.mark.slow
@pytest.mark.newest_only
def test_a_video_ends_with_the_success(mtil, capsys):
    assert mtil("video Tabletop --variant 0 --out reach.gif") == 0
    assert "the return was 1.0" in capsys.readouterr().out
    with Image.open("reach.gif") as video:
        assert 3 < video.n_frames < 20


@pytest.mark.parametrize("name", ["Tabletop", "TabletopPairs"])
def test_minari_has_the_successes_as_terminations(mtil, name, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    steps = demonstrations(name, 9, episodes=2).episode_ends[-1] + 1
    assert mtil(f"demos {name} --variant 9 -n {steps} --minari mtil/test-v0") == 0
    endings = [(each.terminations[-1], each.truncations[-1]) for each in minari.load_dataset("mtil/test-v0")]
    assert endings == [(True, False), (True, False), (False, True)]


@pytest.mark.parametrize("definition", [SINGLE, PAIRS])
def test_a_policy_cannot_see_that_an_episode_has_succeeded_and_earns_the_same(definition):
    def played(hide_successes):
        expert, seen = load_expert(definition.id, 0), []

        def act(observations):
            seen.append(observations.copy())
            actions = expert(observations)
            actions[ended] = [(-1) ** len(seen), 0, 1, -1]
            return actions

        ended, returns, lengths = np.zeros(len(SEEDS), bool), 0, 0
        for _, step in play_episodes(definition, 0, act, SEEDS, hide_successes=hide_successes):
            returns, lengths = returns + step.rewards, lengths + step.running
            ended |= step.rewards > 0
        return returns.tolist(), lengths.tolist(), (np.diff(seen, axis=0) == 0).all(axis=2).any()

    *scores, has_frozen = played(hide_successes=False)
    assert has_frozen
    assert played(hide_successes=True) == (*scores, False)
