"""The suites by name, their shipped scores, and how other scores differ from those."""

import pandas as pd

from mtil_baselines.benchmark.protocol import SPLITS
from mtil_baselines.benchmark.reference import read_shipped, reference_path
from mtil_baselines.benchmark.scores import COLUMNS, Results, suite_of
from mtil_baselines.suites import arm, metaworld, pixels, suite_1, suite_2
from mtil_baselines.suites.suite import Suite
from mtil_envs.families import DEFINITIONS

SUITES = {suite.name: suite for suite in (suite_2.SUITE, suite_1.SUITE, metaworld.SUITE, pixels.SUITE, arm.SUITE)}
DEFAULT_SUITE = 2


def find_suite(given: int | str | Suite) -> Suite:
    """One of ours by its name, or a lab's as it is."""
    if isinstance(given, Suite):
        if SUITES.get(given.name, given) != given:
            raise ValueError(f"suite {given.name} is one of mtil's, which never change: give yours another name")
        return given
    if (key := str(given).strip().lower()) not in SUITES:
        raise ValueError(f"unknown suite {given!r}: this mtil has {', '.join(SUITES)}")
    return SUITES[key]


def suite_scores(suite: int | str | Suite = DEFAULT_SUITE, split: str = "test") -> pd.DataFrame:
    """The baselines' shipped scores on a suite's "test" or "validation" targets, a row for each seed and target.

    The columns are those of a run's table of scores. An unknown suite or split is a ValueError.
    """
    found, tables = find_suite(suite), []
    for task in found.tasks:
        targets = task.targets_of(split)
        if reference_path(task.name, found.experiment).exists():
            scores = read_shipped(task.name, found.experiment, split)
            tables.append(scores[scores["target"].isin(targets)])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["task", *COLUMNS])


def suite_in(results: Results, experiment: str) -> Suite | None:
    """The suite that an experiment is of, if it is of one."""
    if record := results.own_suites.get(experiment.partition(" ")[0]):
        return Suite.from_record(record)
    return find_suite(name) if (name := suite_of(experiment)) else None


def shipped_results(*suites: Suite, split: str = "test") -> Results:
    blocks = {each.id: each.body()[0].family.name for each in DEFINITIONS}
    tables = {suite.experiment: suite_scores(suite, split) for suite in suites}
    return Results(tables, {}, blocks=blocks)


def unexpected_data(suite: Suite, scores: pd.DataFrame) -> pd.DataFrame:
    """The rows on the suite's own tasks whose `data_checksum` is not the shipped one."""
    key = ["task", "T", "N", "M", "seed", "target"]
    both_splits = pd.concat([suite_scores(suite, split)[[*key, "data_checksum"]] for split in SPLITS])
    shipped = both_splits.drop_duplicates(key)
    both = scores.merge(shipped, on=key, suffixes=("", "_shipped"))
    return both[both["data_checksum"] != both["data_checksum_shipped"]]


def shortfall(suite: Suite, scores: pd.DataFrame) -> str:
    """How one method's scores differ from the whole suite. Empty if they do not."""
    tasks, seeds = set(scores["task"]), set(scores["seed"])
    ours = [task for task in suite.tasks if task.name in tasks]
    is_test = all(
        scores.loc[scores["task"] == task.name, "target"].isin(task.targets_of("test")).all() for task in ours
    )
    split = "test" if is_test else "validation"
    targets = scores.groupby(["task", "seed", "M"]).size().groupby("task").max()  # of each task, for one seed
    sizes = scores.groupby("task")["M"].nunique()
    fewer = [task for task in ours if targets[task.name] < task.target_count(split)]
    episodes = scores.groupby("task")["episodes"].first()
    other_episodes = [task for task in ours if episodes[task.name] != suite.episode_count(task)]
    lacking = len(seeds) * (targets * sizes).sum() - len(scores)
    usual = suite.seed_count(split)
    reasons = {
        f"{len(ours)} of {len(suite.tasks)} tasks": len(ours) < len(suite.tasks),
        f"{len(tasks) - len(ours)} of your own": len(ours) < len(tasks),
        f"{len(seeds)} {'of' if len(seeds) <= usual else 'in place of'} {usual} seeds": seeds != set(range(usual)),
        **{f"{targets[task.name]} of {task.target_count(split)} targets": True for task in fewer},
        **{f"{episodes[task.name]} episodes a score": True for task in other_episodes},
        "validation targets": not is_test,
        f"{lacking} scores missing": lacking > 0,
    }
    return ", ".join(reason for reason, holds in reasons.items() if holds)
