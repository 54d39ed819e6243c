"""What a method is given in the pixel suite, and what it is not."""

import hashlib
from dataclasses import astuple, replace

import gymnasium as gym
import numpy as np
import pytest

from mtil_baselines import TrainedElsewhere, baseline, evaluate_suite, suite_scores
from mtil_baselines.benchmark.reference import shipped_cells
from mtil_baselines.methods.catalog import PIXEL_BASELINES
from mtil_baselines.runner import work
from mtil_baselines.suites.catalog import unexpected_data
from mtil_baselines.suites.pixels import SUITE
from mtil_envs import load_demonstrations, load_expert
from mtil_envs.data.demonstrator import Demonstrator
from mtil_envs.data.demos import collect
from mtil_envs.registry import lookup
from mtil_envs.sim.view import View

SMALL = replace(SUITE.task("looks"), name="small", T=2, N=2, M=1, image_size=16)
PART = {"suite": "pixels", "tasks": SMALL, "seeds": 1, "targets": 2, "episodes": 2, "quiet": True}
small = SMALL


class Replays:
    """Checks what it is given, and plays the target's first episode blind."""

    obs_types = ("pixels",)

    def pretrain(self, sources, seed):
        assert [len(source.episode_ends) for source in sources] == [2, 2]

    def adapt(self, prior, target, seed):
        assert type(target.observations) is dict
        assert (target.rewards, target.episode_seeds) == (None, None)
        assert {key: array[0] for key, array in target.observations.items()} in target.observation_space
        steps = iter(target.actions)

        def act(observations):
            assert {key: (array.shape, array.dtype) for key, array in observations.items()} == {
                "agent_pos": ((2, 5), np.float32),
                "pixels": ((2, 16, 16, 3), np.uint8),
            }
            return np.tile(next(steps, target.actions[-1]), (2, 1))

        return act


def test_the_table_never_changes():
    assert [(*astuple(task)[:6], task.image_size, task.camera_name) for task in SUITE.tasks] == [
        ("place", "Tabletop", 16, 50, 5, "Tabletop", 48, "front"),
        ("looks", "TabletopLooks", 16, 50, 10, "Tabletop", 48, "front"),
        ("mixed", "Tabletop", 16, 50, 5, "Tabletop", 48, "front"),
    ]
    variants = repr([(task.sources, task.validation_targets, task.targets) for task in SUITE.tasks])
    assert hashlib.sha256(variants.encode()).hexdigest()[:16] == "466f251b71065955"


@pytest.mark.parametrize("split", ["validation", "test"])
def test_every_baseline_ships_whole_at_todays_settings_and_on_the_same_data(split):
    assert unexpected_data(SUITE, suite_scores("pixels", split)).empty
    for grid in SUITE.grids(split=split):
        assert all(shipped_cells(grid, SUITE.experiment, name, method) for name, method in PIXEL_BASELINES.items())


@pytest.mark.slow
@pytest.mark.parametrize("grid", SUITE.grids(seeds=1, targets=1), ids=lambda grid: grid.name)
def test_a_targets_images_have_the_shipped_checksum(grid):
    [cell] = grid.cells(with_sources=False)
    made_by = lookup(grid.env_id), cell.target, load_expert(grid.env_id, cell.target), grid.demonstrator
    data = work.data_set(*made_by, cell.target_size, cell.seed, 1, grid.unit, grid.view)
    shipped = shipped_cells(grid, SUITE.experiment, "pixel-bc", baseline("pixel-bc"))[cell]
    assert work.checksum([data], work.checksum([])) == shipped["data_checksum"]


def test_demonstrations_hold_the_frames_that_the_environment_gives(tmp_path):
    view, expert = View(20, 20, "front"), load_expert("TabletopLooks", 3)
    collect(lookup("TabletopLooks"), 3, expert, 3, 0, Demonstrator(), "episodes", view).save(tmp_path / "demos.npz")
    data = load_demonstrations(tmp_path / "demos.npz")
    env = gym.make("mtil/TabletopLooks-v0", variant=3, obs_type="pixels", width=20, height=20, camera_name="front")
    assert data.observation_space == env.observation_space
    for number, rows in enumerate(data.episodes()):
        seen = [env.reset(seed=int(data.episode_seeds[number]))[0], *(env.step(each)[0] for each in data.actions[rows])]
        for key, array in data.observations.items():
            np.testing.assert_array_equal([each[key] for each in seen[:-1]], array[rows])
            np.testing.assert_array_equal(seen[-1][key], data.final_observations[key][number])
    cut = data.first(5)
    assert len(cut) == 5
    np.testing.assert_array_equal(cut.final_observations["pixels"], data.observations["pixels"][5:6])


def test_a_look_changes_the_image_and_nothing_else():
    def first_steps(env_id, **settings):
        env = gym.make(f"mtil/{env_id}-v0", variant=3, **settings)
        return env.reset(seed=0)[0], env.step(np.ones(4, np.float32))[0]

    np.testing.assert_array_equal(first_steps("TabletopLooks"), first_steps("Tabletop"))
    plain = first_steps("Tabletop", obs_type="pixels")[1]["pixels"]
    looks = {each.name: each for each in lookup("TabletopLooks").family.parameters[7:]}
    nominal = {name: each.nominal for name, each in looks.items()}
    np.testing.assert_array_equal(first_steps("TabletopLooks", obs_type="pixels", params=nominal)[1]["pixels"], plain)
    for name, each in looks.items():
        params = nominal | {name: each.sampled[0]}
        assert (first_steps("TabletopLooks", obs_type="pixels", params=params)[1]["pixels"] != plain).any(), name


def test_a_method_gets_dictionaries_and_the_export_has_the_same_data(mtil):
    here = evaluate_suite(Replays(), **PART).scores
    flags = f"--suite pixels --tasks {__name__}:small --seeds 1 --targets 2 --workers 1"
    assert mtil(f"suite export data {flags}") == 0

    def load(task, seed, target):
        return Replays().adapt(None, load_demonstrations(f"data/{task}/seed-{seed}/target-{target}.npz"), seed)

    back = evaluate_suite(TrainedElsewhere("data", load), data="data", **PART).scores
    assert list(back["data_checksum"]) == list(here["data_checksum"])


def test_a_method_that_does_not_take_the_observations_is_told_before_any_data_is_made(monkeypatch):
    class OnStates(Replays):
        obs_types = ("state",)

    monkeypatch.setattr("mtil_baselines.runner.work.collect", None)
    with pytest.raises(ValueError, match=r"OnStates takes only states, and place has .* `obs_types = "):
        evaluate_suite(OnStates(), suite="pixels")
    with pytest.raises(ValueError, match=r"takes only states.*`agent_pos`\.$"):
        evaluate_suite(baseline("mtbc"), suite="pixels")
    with pytest.raises(ValueError, match="Replays takes only pixels, and lake has states"):
        evaluate_suite(Replays(), tasks="lake")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_size": 10**6}, "at most 1024"),
        ({"image_size": 1024, "T": 16, "N": 50}, "could take 234.7 GiB, and the limit is 4"),
        ({"camera_name": "wrist"}, "camera_name must be one of"),
        ({"obs_type": "rgb"}, "obs_type must be"),
        ({"env_id": "Pendulum", "source_env_id": None}, "has no camera"),
    ],
)
def test_a_bad_camera_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate_suite(Replays(), **PART | {"tasks": replace(SMALL, **change)})
