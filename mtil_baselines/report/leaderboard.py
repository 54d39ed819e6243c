"""Methods side by side, paired on seeds, targets and start states."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from mtil_baselines.benchmark.method import TUNED
from mtil_baselines.benchmark.protocol import MAIN
from mtil_baselines.benchmark.scores import KEY, Results
from mtil_baselines.benchmark.statistics import difference, interquartile_mean, mean_with_interval, paired
from mtil_baselines.report.content import Plot, Section, Table
from mtil_baselines.report.figures import short_name
from mtil_baselines.report.standings import LEGEND, Standings
from mtil_envs.registry import ENV_IDS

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


def leaderboard(scores: pd.DataFrame, subject: str, *others: str) -> pd.DataFrame:
    """In each of the subject's settings, every method on the subject's seeds and targets, best first.

    The subject and the `others` each have a column with their lead.
    """
    rows = []
    for setting, group in _settings(scores[[*KEY, "normalized_return"]], subject):
        own, *_ = leaders = [paired(group[group["method"] == name]) for name in (subject, *others)]
        ranking: list[list[Any]] = []
        for method, results in group.groupby("method"):
            if len(returns := paired(results).reindex(own.index).dropna()):
                leads = [
                    "" if method == name else difference(each, returns)
                    for name, each in zip((subject, *others), leaders, strict=True)
                ]
                ranking.append([*setting, method, mean_with_interval(returns), interquartile_mean(returns), *leads])
        rows += sorted(ranking, key=lambda row: -row[5].value)
    rows.sort(key=lambda row: row[:4])
    titles = [f"lead of {name}" for name in (subject, *others)]
    return pd.DataFrame(rows, columns=["id", "T", "N", "M", "method", "mean", "IQM", *titles])


def wide_tables(results: Results) -> list[tuple[Standings, Table]]:
    """Methods by id at the largest T and N, for each M / |D| that a lab's methods have, or else most methods."""
    scores = results.tables[MAIN]
    scores = best_forms(scores[scores["stride"] == 1] if "stride" in scores else scores, results.own)
    for column in ("T", "N"):
        scores = scores[(scores[column] == scores.groupby("env")[column].transform("max")) | (scores["T"] == 0)]
    order = {env_id: place for place, env_id in enumerate(ENV_IDS)}
    scores = scores.assign(id=scores["env"].map(short_name)).sort_values("env", key=lambda ids: ids.map(order))
    scores = scores.dropna(subset="normalized_return")
    if scores.groupby("env")["M"].nunique().max() == 1:
        sizes = pd.Series(" or ".join(map(str, sorted(set(scores["M"])))), scores.index)
    else:
        sizes = (scores["M"] / scores["env"].map(lambda env_id: results.envs[env_id][0])).map("{:g}|D|".format)
    most, tables = scores.groupby(sizes)["method"].nunique().max(), []
    for size, rows in scores.groupby(sizes):
        if rows["method"].isin(results.own).any() if results.own else rows["method"].nunique() == most:
            standings = Standings(rows, "id", results.blocks, "mean over ids", results.own)
            caption = f"Normalised returns at M = {size} and T = {rows['T'].max()}. {LEGEND}"
            tables.append((standings, Table(f"methods-M{size.replace('|', '')}", caption, standings.table())))
    return tables


def _compared(scores: pd.DataFrame, own: Sequence[str]) -> pd.DataFrame:
    """The rows of the settings in which a baseline beyond BC and MTBC was scored."""
    rivals = ~scores["method"].isin(own) & ~scores["method"].str.removesuffix(TUNED).isin(_PAPER)
    shared = scores[rivals][["env", "T", "N", "M"]].drop_duplicates()
    return pd.concat([scores.merge(shared), scores[scores["T"] == 0].merge(shared[["env", "M"]].drop_duplicates())])


def _overview(board: pd.DataFrame) -> pd.DataFrame:
    """A column of a leaderboard's means for each method, at each id's largest T."""
    largest = board[board["T"] == board.groupby("id")["T"].transform("max")]
    means = largest.assign(mean=[mean.value for mean in largest["mean"]])
    return means.pivot(index=["id", "T", "N", "M"], columns="method", values="mean").reset_index()


def leaderboard_section(results: Results) -> Section:
    scores, own = results.tables[MAIN], results.own
    items: list[Plot | Table] = []
    for standings, table in wide_tables(results):
        plot = Plot(table.name if items else "methods", table.caption.removesuffix(LEGEND), standings.figure)
        items += [plot, replace(table, folded=True)]
    items += [
        Table(f"leaderboard-{number}", f"{name} against the others.", leaderboard(best_forms(scores, own), name))
        for number, name in enumerate(own, 1)
    ]
    if len(board := leaderboard(_compared(scores, own), "mtbc")):
        items.append(Table("methods", "Every form of every method at the largest T.", _overview(board), folded=True))
        items.append(Table("leaderboard-mtbc", "MTBC against the others.", board, folded=True))
    return Section("Leaderboard", "Paired on seeds, targets and start states. IQM is the interquartile mean.", items)
