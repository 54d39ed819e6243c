"""Methods side by side, paired on seeds, targets and start states."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from mtil_baselines.benchmark.statistics import difference, interquartile_mean, mean_with_interval, paired, summarize
from mtil_baselines.methods.catalog import BASELINES
from mtil_baselines.report.content import Plot, Section, Table
from mtil_baselines.report.curves import run_figure
from mtil_baselines.report.figures import short_name


def _settings(scores: pd.DataFrame, subject: str) -> Iterator[tuple[tuple[Any, ...], pd.DataFrame]]:
    """Each setting of the subject, with the other methods there and BC at its M."""
    for (env, t, n, m), rows in scores[scores["T"] > 0].groupby(["env", "T", "N", "M"]):
        if subject in set(rows["method"]):
            without_sources = scores[(scores["env"] == env) & (scores["T"] == 0) & (scores["M"] == m)]
            yield (short_name(env), t, n, m), pd.concat([rows, without_sources])


def leaderboard(scores: pd.DataFrame, subject: str) -> pd.DataFrame:
    """In each of the subject's settings, every method on the subject's seeds and targets, best first."""
    rows = []
    for setting, group in _settings(scores, subject):
        own = paired(group[group["method"] == subject])
        ranking: list[list[Any]] = []
        for method, results in group.groupby("method"):
            if len(returns := paired(results).reindex(own.index).dropna()):
                lead = "" if method == subject else difference(own, returns)
                ranking.append([*setting, method, mean_with_interval(returns), interquartile_mean(returns), lead])
        rows += sorted(ranking, key=lambda row: -row[5].value)
    return pd.DataFrame(rows, columns=["id", "T", "N", "M", "method", "mean", "IQM", f"lead of {subject}"])


def _overview(scores: pd.DataFrame) -> pd.DataFrame:
    """A column of means for each method, at each id's largest T."""
    largest = scores["T"] == scores.groupby("env")["T"].transform("max")
    table = leaderboard(scores[largest | (scores["T"] == 0)], "mtbc")
    means = table.assign(mean=[mean.value for mean in table["mean"]])
    means = means.pivot(index=["id", "T", "N", "M"], columns="method", values="mean")
    return means[[name for name in (*BASELINES, *own_methods(scores)) if name in means]].reset_index()


def own_methods(scores: pd.DataFrame) -> list[str]:
    return sorted(set(scores["method"]) - set(BASELINES))


def leaderboard_section(scores: pd.DataFrame) -> Section:
    items: list[Plot | Table] = []
    own = own_methods(scores)
    for number, subject in enumerate(own, 1):
        items.append(Table(f"leaderboard-{number}", f"{subject} against the others.", leaderboard(scores, subject)))
    if rivals := set(scores["method"]) & (BASELINES.keys() - {"bc", "mtbc"}):
        shared = scores[scores["method"].isin(rivals)][["env", "T", "N", "M"]].drop_duplicates()
        rows = pd.concat([scores.merge(shared), scores[scores["T"] == 0].merge(shared[["env", "M"]].drop_duplicates())])
        items.append(
            Plot("methods", "Every method against T.", partial(run_figure, summarize(rows), columns=4), bool(own))
        )
        if len(table := leaderboard(rows, "mtbc")):
            items.append(Table("methods", "Every method's mean at the largest T.", _overview(rows)))
            items.append(Table("leaderboard-mtbc", "MTBC against the others.", table, folded=True))
    return Section("Leaderboard", "Paired on seeds, targets and start states. IQM is the interquartile mean.", items)
