"""Methods side by side, paired on seeds, targets and start states."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.benchmark.method import TUNED
from mtil_baselines.benchmark.scores import KEY
from mtil_baselines.benchmark.statistics import difference, interquartile_mean, mean_with_interval, paired, summarize
from mtil_baselines.report.content import Plot, Section, Table
from mtil_baselines.report.curves import run_figure
from mtil_baselines.report.figures import short_name

_PAPER = ("bc", "mtbc")


def best_forms(scores: pd.DataFrame, own: Sequence[str]) -> pd.DataFrame:
    """Without the rows of a baseline whose tuned twin has the same ones. The paper's two stay."""
    ours = ~scores["method"].isin([*own, *_PAPER])
    twins = scores[ours & scores["method"].str.endswith(TUNED)]
    outdone = pd.MultiIndex.from_frame(twins[KEY].assign(method=twins["method"].str.removesuffix(TUNED)))
    return scores[~(ours & pd.MultiIndex.from_frame(scores[KEY]).isin(outdone))]


def _settings(scores: pd.DataFrame, subject: str) -> Iterator[tuple[tuple[Any, ...], pd.DataFrame]]:
    """Each setting that the subject is in. A method without sources is in all that have its M."""
    for (env, m), rows in scores.groupby(["env", "M"]):
        without_sources = rows[rows["T"] == 0]
        groups = {size: pd.concat([each, without_sources]) for size, each in rows[rows["T"] > 0].groupby(["T", "N"])}
        for (t, n), group in (groups or {(0, 0): without_sources}).items():
            if subject in set(group["method"]):
                yield (short_name(env), t, n, m), group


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
    rows.sort(key=lambda row: row[:4])
    return pd.DataFrame(rows, columns=["id", "T", "N", "M", "method", "mean", "IQM", f"lead of {subject}"])


def overview(scores: pd.DataFrame) -> pd.DataFrame:
    """A column of means for each method, at each id's largest T."""
    largest = scores["T"] == scores.groupby("env")["T"].transform("max")
    table = leaderboard(scores[largest | (scores["T"] == 0)], "mtbc")
    means = table.assign(mean=[mean.value for mean in table["mean"]])
    return means.pivot(index=["id", "T", "N", "M"], columns="method", values="mean").reset_index()


def methods_figure(scores: pd.DataFrame, own: Sequence[str]) -> Figure:
    return run_figure(summarize(best_forms(scores, own)), columns=4)


def compared(scores: pd.DataFrame, own: Sequence[str]) -> pd.DataFrame:
    """The rows of the settings in which a baseline beyond BC and MTBC was scored."""
    rivals = ~scores["method"].isin(own) & ~scores["method"].str.removesuffix(TUNED).isin(_PAPER)
    shared = scores[rivals][["env", "T", "N", "M"]].drop_duplicates()
    return pd.concat([scores.merge(shared), scores[scores["T"] == 0].merge(shared[["env", "M"]].drop_duplicates())])


def leaderboard_section(scores: pd.DataFrame, own: Sequence[str]) -> Section:
    items: list[Plot | Table] = [
        Table(f"leaderboard-{number}", f"{name} against the others.", leaderboard(best_forms(scores, own), name))
        for number, name in enumerate(own, 1)
    ]
    if len(rows := compared(scores, own)):
        items.append(
            Plot("methods", "The best form of each method against T.", partial(methods_figure, rows, own), bool(own))
        )
        if len(table := leaderboard(rows, "mtbc")):
            items.append(Table("methods", "Every method's mean at the largest T.", overview(rows)))
            items.append(Table("leaderboard-mtbc", "MTBC against the others.", table, folded=True))
    return Section("Leaderboard", "Paired on seeds, targets and start states. IQM is the interquartile mean.", items)
