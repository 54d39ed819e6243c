"""Meta-World as a suite: its protocol, its data against Meta-World itself, and a slice of its shipped scores."""

import ast
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mtil_baselines
import mtil_envs
from mtil_baselines import baseline, evaluate_suite, suite_scores
from mtil_baselines.suites import metaworld
from mtil_baselines.suites.catalog import shortfall, unexpected_data

pytestmark = pytest.mark.usefixtures("forget_own_families")
needs_metaworld = pytest.mark.skipif(not find_spec("metaworld"), reason="needs Meta-World")


class Still:
    def pretrain(self, sources, seed):
        return None

    def adapt(self, prior, target, seed):
        return lambda observations: np.zeros((len(observations), 4))


def test_without_the_package_the_error_gives_the_command_and_the_shipped_scores_show(mtil, monkeypatch, capsys):
    monkeypatch.setattr(metaworld.metadata, "distributions", lambda name: [])
    with pytest.raises(ImportError, match=r"pip install --no-deps metaworld==3\.1\.2"):
        evaluate_suite(Still(), suite="metaworld")
    assert mtil("suite --suite MetaWorld") == 0
    assert capsys.readouterr().out.split()[:5] == ["method", "headline", "harm", "core-minutes", "one-demo"]


def test_its_file_takes_from_mtil_only_what_a_lab_has():
    tree = ast.parse(Path(metaworld.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module.startswith("mtil")]
    assert {name.name for node in imports for name in node.names} <= {*mtil_envs.__all__, *mtil_baselines.__all__}


def test_the_baselines_ship_whole_on_the_same_data_with_the_constants_of_our_own_suites():
    scores, ours = suite_scores("metaworld"), pd.concat([suite_scores(1), suite_scores(2)])
    names = [*suite_scores(1)["method"], "parts-ensemble", "parts-first", "flow", "chunked"]
    names += ["lora", "data-retrieval", "transformer"]
    shortfalls = {name: shortfall(metaworld.SUITE, rows) for name, rows in scores.groupby("method")}
    assert shortfalls == dict.fromkeys(names, "")
    assert set(map(tuple, scores[["method", "settings"]].values)) <= set(
        map(tuple, ours[["method", "settings"]].values)
    )
    assert unexpected_data(metaworld.SUITE, scores).empty
    assert scores["normalized_return"].equals(scores["return"])
    assert set(scores["suite"]) == {"metaworld"}


@needs_metaworld
def test_each_test_task_is_a_target_once_and_never_a_source_of_that_seed():
    [grid, _], [validation, _] = metaworld.SUITE.grids(), metaworld.SUITE.grids(split="validation")
    cells = list(grid.cells(with_sources=True))
    assert sorted([cell.target for cell in cells] + list(validation.target_pool)) == list(range(50))
    for cell in cells:
        targets = [other.target for other in cells if other.seed == cell.seed]
        assert sorted([*grid.sources(cell), *targets]) == list(range(50))
    [part, _] = metaworld.SUITE.grids(targets=1)
    assert [part.sources(cell) for cell in part.cells(True)] == [grid.sources(cell) for cell in cells[::8]]


@needs_metaworld
@pytest.mark.filterwarnings("ignore:.*Box")
def test_an_episode_is_meta_worlds_own_with_the_goal_in_sight():
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE

    variant = metaworld.task_names().index("pick-place-v3")
    data = mtil_envs.demonstrations(metaworld.register(), variant, episodes=2, demonstrator="exact")
    ours = metaworld.MetaWorld(variant)
    ours.reset(seed=int(data.episode_seeds[1]))
    stock = ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE["pick-place-v3-goal-observable"]()
    stock._last_rand_vec = ours.unwrapped._last_rand_vec
    observation, successes = stock.reset()[0], []
    for seen, action in zip(data.observations[data.episodes()[1]], data.actions[data.episodes()[1]], strict=True):
        np.testing.assert_allclose(seen, observation, atol=1e-6)
        observation, *_, info = stock.step(action)
        successes.append(info["success"])
    assert (sum(successes), successes[-1]) == (1, 1)
    goals = data.observations[:, -3:]
    assert goals.all()
    assert len(np.unique(goals, axis=0)) == 2


@needs_metaworld
@pytest.mark.slow
def test_a_slice_of_the_shipped_scores_is_computed_again():
    result = evaluate_suite({"again": baseline("bc-tuned")}, suite="metaworld", tasks="five-demos", seeds=1, targets=3)
    both = result.scores.merge(result.baselines.query("method == 'bc-tuned'"), on=["target", "data_checksum"])
    assert len(both) == 3
    # Another processor rounds the training differently.
    assert (both["return_x"] - both["return_y"]).abs().mean() < 0.2
    assert result.notes == ["Partial: 1 of 2 tasks, 1 of 5 seeds, 3 of 8 targets."]
