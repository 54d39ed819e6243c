"""Suite 2: its table, what keeps its sources and targets apart, and its data bit for bit."""

import hashlib
from collections import Counter
from dataclasses import astuple, replace

import pytest

from mtil_baselines import Suite, SuiteTask, evaluate_suite, suite_scores
from mtil_baselines.runner import work
from mtil_baselines.suites.catalog import shortfall, unexpected_data
from mtil_baselines.suites.suite import ceiling_grid
from mtil_baselines.suites.suite_2 import SUITE
from mtil_envs import demonstrations, load_expert
from mtil_envs.registry import lookup


class Holds:
    def pretrain(self, sources, seed):
        pass

    def adapt(self, prior, target, seed):
        return lambda observations: target.actions[[0] * len(observations)]


def parameters(env_id, variants):
    return {tuple(lookup(env_id).family.params(variant).items()) for variant in variants}


def skills(variants):
    return {lookup("Tabletop").family.params(variant)["skill"] for variant in variants}


def test_the_table_never_changes():
    assert [(task.group, *astuple(task)[:7], SUITE.episode_count(task)) for task in SUITE.tasks] == [
        ("familiar", "bodies", "CheetahRunWide", 16, 8000, 100, None, 0, 5),
        ("familiar", "lake", "FrozenLake", 16, 4000, 50, None, 0, 5),
        ("familiar", "goals", "CheetahGoal", 16, 8000, 20, None, 0, 5),
        ("familiar", "many", "ReacherGoal", 256, 400, 10, None, 0, 5),
        ("familiar", "rewired", "WalkerRewired", 16, 8000, 200, None, 0, 5),
        ("familiar", "sensors", "WalkerSensors", 16, 8000, 200, None, 0, 5),
        ("familiar", "known", "Tabletop", 37, 50, 3, "Tabletop", 0, 10),
        ("novel", "beyond", "CheetahRunWide", 16, 8000, 100, "CheetahRun", 0, 5),
        ("novel", "miswired", "WalkerRewired", 16, 8000, 200, "WalkerWalk", 0, 5),
        ("novel", "misled", "CheetahGoal", 16, 8000, 40, "CheetahRunWide", 0, 5),
        ("novel", "skills", "Tabletop", 31, 50, 20, "Tabletop", 0, 10),
        ("novel", "compose", "TabletopPairs", 37, 50, 20, "Tabletop", 0, 10),
        ("imperfect", "noisy", "CheetahGoal", 16, 8000, 100, None, 1, 5),
        ("imperfect", "unsteady", "Tabletop", 37, 50, 10, "Tabletop", 0, 10),
    ]
    variants = repr([(task.sources, task.validation_targets, task.targets) for task in SUITE.tasks])
    assert hashlib.sha256(variants.encode()).hexdigest()[:16] == "f5fc5e483e8f6737"


@pytest.mark.parametrize("name", [task.name for task in SUITE.tasks])
def test_each_seed_has_16_test_targets_of_its_own_that_no_source_or_validation_target_equals(name):
    [test], [validation] = SUITE.grids([name]), SUITE.grids([name], split="validation")
    cells = list(test.cells(with_sources=True))
    assert Counter(cell.seed for cell in cells) == dict.fromkeys(range(5), 16)
    assert len({cell.target for cell in cells}) == 80
    assert validation.seeds == (0, 1, 2)

    sources = parameters(test.source_env_id, test.source_pool)
    tested, tuned_on = parameters(test.env_id, test.target_pool), parameters(test.env_id, validation.target_pool)
    assert not sources & tested
    assert not sources & tuned_on
    assert not tested & tuned_on


def test_a_known_skill_is_among_the_sources_and_a_new_one_is_not():
    known, new = SUITE.task("known"), SUITE.task("skills")
    assert skills([*known.targets, *known.validation_targets]) <= skills(known.sources)
    assert not skills([*new.targets, *new.validation_targets]) & skills(new.sources)


def test_the_unsteady_demonstrator_also_teaches_the_ceiling():
    [grid] = SUITE.grids(["unsteady"])
    data = work.data_set(lookup("Tabletop"), 112, load_expert("Tabletop", 112), grid.demonstrator, 2, 0, 1, "episodes")
    expected = demonstrations("Tabletop", 112, episodes=2, demonstrator="unsteady")
    assert work.checksum([data]) == work.checksum([expected])
    assert ceiling_grid(grid).demonstrator == grid.demonstrator
    assert grid.row() != replace(grid, demonstrator=SUITE.grids(["known"])[0].demonstrator).row()


def test_a_run_with_other_episodes_is_partial():
    task = SuiteTask("few", "Pendulum", T=1, N=10, M=10, targets=[30], episodes=3)
    suite = Suite("tiny", [task], seeds=1, episodes=2)
    whole, short = (evaluate_suite(Holds(), suite=suite, episodes=count, quiet=True).scores for count in (None, 2))
    assert whole["episodes"].tolist() == [3]
    assert shortfall(suite, whole) == ""
    assert shortfall(suite, short) == "2 episodes a score"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"episodes": 0}, "episodes must be"),
        ({"demonstrator": "shaky"}, 'demonstrator must be "unsteady" or None'),
        ({"group": "harm"}, "is a column of the tables"),
        ({"group": "few"}, "both a task and a group"),
    ],
)
def test_a_bad_field_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Suite("tiny", [SuiteTask("few", "Pendulum", T=1, N=10, M=10, **fields)], seeds=1, episodes=1)


def test_each_split_has_its_own_shipped_scores_and_every_baseline_has_the_whole_split():
    for split, label in (("validation", "validation targets"), ("test", "")):
        scores = suite_scores(2, split)
        assert scores["normalized_return"].notna().all()
        assert {shortfall(SUITE, rows) for _, rows in scores.groupby("method")} <= {label}
        assert unexpected_data(SUITE, scores).empty
    assert {"bc-tuned", "pooled-tuned", "ceiling"} <= set(suite_scores(2, "validation")["method"])
    with pytest.raises(ValueError, match="split must be one of"):
        suite_scores(2, "train")


@pytest.mark.slow
@pytest.mark.pinned_only
@pytest.mark.parametrize("name", ["misled", "skills", "unsteady"])
def test_the_data_that_is_made_here_has_the_shipped_checksums(name):
    result = evaluate_suite(Holds(), suite=2, tasks=name, split="validation", seeds=1, targets=1, quiet=True)
    shipped = result.baselines.query("method == 'pooled-tuned'")
    assert result.scores["data_checksum"].tolist() == shipped["data_checksum"].tolist()
