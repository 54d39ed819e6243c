"""Reads folders of results into tables, with no need of the code that made them.

Every planned score is a row. Within a table, a name stands for one version of a method or of a task, never for two.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from mtil_baselines.benchmark.scores import (
    COLUMNS,
    EPISODE_LISTS,
    ESTIMATES,
    KEY,
    TEXT_COLUMNS,
    Results,
    file_name,
    read_scores,
    suite_of,
    without_empty_columns,
)
from mtil_baselines.runner.identity import unchecked_physics, versions
from mtil_baselines.runner.store import Store, place

_CELL = ["seed", "T", "N", "target", "M", "stride"]
_TASK = ["experiment", "task"]  # outside a suite, the id stands for the task
_SERIES = [*_TASK, "method"]
_SCORE = [*_SERIES, *_CELL]
_TABLE = ["experiment", "variation"]


def read_run(run: Mapping[str, Any], store: Store) -> Results:
    """What is stored of one run."""
    rows = _with_values(_planned(run), store).assign(folder=str(store.folder))
    return replace(_results(rows, [run], []), episodes={run["experiment"]: _episode_lists(rows)})


def read_folders(folders: Sequence[Path]) -> Results:
    """Within a folder, a later version of a method or task replaces an earlier one, but never hides finished work.

    Folders whose tasks differ are refused.
    """
    parts, all_runs, notes = [], [], []
    for folder in folders:
        store = Store(folder)
        if not (runs := store.runs()):
            raise FileNotFoundError(f"{folder} holds no results of `mtil run`: its folder `runs` has no record")
        rows = _with_values(pd.concat(map(_planned, reversed(runs)), ignore_index=True), store)
        rows = _without_empty_reruns(rows)
        is_replaced = _is_replaced(rows)
        for experiment, task, method in rows.loc[is_replaced, _SERIES].drop_duplicates().to_numpy():
            notes.append(f"{folder}: left out {method} on {task} ({experiment}) with the settings of an earlier run.")
        parts.append(rows[~is_replaced].assign(folder=str(folder)))
        all_runs += runs
    rows = _with_a_table_for_each_variation(pd.concat(parts, ignore_index=True))
    _check_same_tasks(rows)
    rows["method"] = pd.concat(_labels(each) for _, each in rows.groupby(["experiment", "method"]))
    return _results(rows, all_runs, notes)


def _without_empty_reruns(rows: pd.DataFrame) -> pd.DataFrame:
    """A version that has finished nothing, as when its run was killed at once, gives way to any that has."""
    for within, version in (([*_TABLE, "task"], "task_version"), ([*_TABLE, "method"], "method_version")):
        finished = rows.assign(is_finished=rows["values"].notna())
        version_has_any = finished.groupby([*within, version])["is_finished"].transform("any")
        rows = rows[version_has_any | ~finished.groupby(within)["is_finished"].transform("any")]
    return rows


def _is_replaced(rows: pd.DataFrame) -> pd.Series:
    """The latest rows come first. An earlier version of a lab's method stays until the latest has all its scores."""
    is_of_an_old_task = ~_equals_first(rows, [*_TABLE, "task"], "task_version")
    is_of_an_old_method = ~_equals_first(rows, [*_TABLE, "task", "method"], "method_version")
    finished = rows[rows["values"].notna() & rows["own"] & ~is_of_an_old_task]
    for _, versions_of_one in finished.groupby([*_TABLE, "method"]):
        latest, *earlier = (each for _, each in versions_of_one.groupby("method_version", sort=False))
        for version in earlier:
            if not pd.MultiIndex.from_frame(version[_SCORE]).isin(pd.MultiIndex.from_frame(latest[_SCORE])).all():
                is_of_an_old_method[version.index] = False
    return is_of_an_old_task | is_of_an_old_method


def _with_a_table_for_each_variation(rows: pd.DataFrame) -> pd.DataFrame:
    """The suite's own keeps the experiment's name or, if there is none of that, the latest. Its rows come first."""
    leading = rows.sort_values("variation", key=lambda each: each != "", kind="stable").groupby("experiment")
    is_leading = rows["variation"] == leading["variation"].transform("first").reindex(rows.index)
    names = rows["experiment"].where(is_leading, rows["experiment"] + " " + rows["variation"])
    return pd.concat([rows[is_leading], rows.assign(experiment=names)[~is_leading]], ignore_index=True)


def _planned(run: Mapping[str, Any]) -> pd.DataFrame:
    tasks, methods = [], []
    for grid in run["grids"]:
        # A task of a suite is the same under any code of ours: its data is held to the shipped checksums.
        made_by = [] if grid["of_suite"] else [grid["environment"], None if grid.get("task") else run["engine"]]
        protocol = json.dumps([grid[name] for name in ("episodes", "split", "source_pool", "row")] + made_by)
        tasks.append(
            {"task": grid.get("task") or grid["env_id"], "env": grid["env_id"], "episodes": grid["episodes"]}
            | {"variation": grid["variation"], "protocol": protocol, "task_version": protocol + grid["attempt"]}
            | {"own_task": bool(grid.get("task")) and not grid["of_suite"]}
        )
    for name, method in run["methods"].items():
        method = dict(method)
        made_with = {"values": method.pop("values", {}), "device": method.get("device")}
        # Earlier releases took it in another way, so theirs can be held against no method.
        made_with["fingerprint"] = method["fingerprint"] if run.get("format_version", 3) >= 3 else None
        made_with |= {key: run.get(key) for key in ("processor", "libraries")}
        version = method["fingerprint"] + method["attempt"]
        methods.append({"method": name, "method_version": version, "made_with": made_with, **method})
    rows = pd.DataFrame(run["scores"], columns=["task", "method", *_CELL, "score_key", "estimates_key"])
    rows = rows.merge(pd.DataFrame(tasks)).merge(pd.DataFrame(methods))
    return rows.assign(experiment=run["experiment"], versions=versions(*map(run["libraries"].get, ("mtil", "mujoco"))))


def _equals_first(rows: pd.DataFrame, within: list[str], column: str) -> pd.Series:
    return rows[column] == rows.groupby(within)[column].transform("first")


def _with_values(rows: pd.DataFrame, store: Store) -> pd.DataFrame:
    """`values` holds what was measured, or None. A folder as another lab sends it has that in its tables alone."""
    load = lru_cache(maxsize=256)(store.load)
    sent = {} if (store.folder / "units").exists() else _sent_scores(store.folder, set(rows["experiment"]))

    def values_of(row: dict[str, Any]) -> dict[str, Any] | None:
        if isinstance(row["score_key"], dict):  # a shipped score stands in the record itself
            return row["score_key"]
        if sent:
            return sent.get(tuple(row[name] for name in (*_SCORE, "settings", "episodes")))
        score = load("scores", row["score_key"])
        if score is None or pd.isna(row["estimates_key"]):
            return score
        estimates = load("estimates", row["estimates_key"])
        return estimates and score | estimates[place(row["target"], row["M"])]

    return rows.assign(values=pd.Series(map(values_of, rows.to_dict("records")), rows.index, object))


def _sent_scores(folder: Path, experiments: set[str]) -> dict[tuple[Any, ...], dict[str, Any]]:
    scores = {}
    for experiment in experiments:
        if (path := folder / file_name(experiment)).exists():
            for row in read_scores(path).dropna(subset="return").to_dict("records"):
                row = {"task": row["env"], "stride": 1, "experiment": experiment} | row
                if row.get("suite") == suite_of(experiment):
                    scores[tuple(row[name] for name in (*_SCORE, "settings", "episodes"))] = row
    return scores


def _check_same_tasks(rows: pd.DataFrame) -> None:
    baselines = rows[~rows["own"]]
    own_tasks = rows[rows["own_task"]].dropna(subset="values")
    own_tasks = own_tasks.assign(data=[values["data_checksum"] for values in own_tasks["values"]])
    for difference, checked, within, column in (
        ("settings", rows, _TASK, "protocol"),
        ("settings", baselines, _SERIES, "fingerprint"),
        ("data", own_tasks, [*_TASK, *_CELL], "data"),
    ):
        differs = ~_equals_first(checked, within, column) & ~_equals_first(checked, within, "folder")
        for row in checked[differs].itertuples():
            raise ValueError(
                f"{row.folder} has {row.method} on {row.task} ({row.experiment}) with other {difference} than an "
                "earlier folder, so their scores cannot be paired"
            )


def _labels(rows: pd.DataFrame) -> pd.Series:
    """For the rows of one name. The first version keeps the name, and each other one says where it is from."""
    name, first_folder = rows["method"].iloc[0], rows["folder"].iloc[0]
    versions_seen: dict[str, pd.DataFrame] = {}
    for (folder, _), part in rows.groupby(["folder", "method_version"], sort=False):
        label = next((label for label, seen in versions_seen.items() if _is_same_method(seen, part)), None)
        if label is None:
            origin = "earlier run" if folder == first_folder else folder
            candidates = [name, f"{name} ({origin})", f"{name} ({origin}, {len(versions_seen)})"]
            label = next(each for each in candidates if each not in versions_seen)
        versions_seen[label] = pd.concat([versions_seen.get(label), part])
    return pd.concat(pd.Series(label, each.index) for label, each in versions_seen.items())


def _is_same_method(seen: pd.DataFrame, part: pd.DataFrame) -> bool:
    """As two shards are: with the same code, and with no score of a lab's on which they disagree."""
    first, second = seen.iloc[0], part.iloc[0]
    if second["folder"] in set(seen["folder"]) or first["fingerprint"] != second["fingerprint"]:
        return False
    both = seen.merge(part, on=_SCORE)[["values_x", "values_y"]].dropna().to_numpy()
    agree = all(one["normalized_return"] == other["normalized_return"] for one, other in both)
    return not second["own"] or (agree and first["settings"] == second["settings"])


def _results(rows: pd.DataFrame, runs: Sequence[Mapping[str, Any]], notes: list[str]) -> Results:
    finished = rows.dropna(subset="values").drop_duplicates(_SCORE)
    planned = rows.drop_duplicates(_SCORE).value_counts(_SERIES)
    lacking = planned.sub(finished.value_counts(_SERIES), fill_value=0)
    grids = [grid for run in runs for grid in run["grids"]]
    return Results(
        tables={name: _table(finished[finished["experiment"] == name], name) for name in rows["experiment"].unique()},
        envs={grid["env_id"]: (grid["dataset_size"], grid["discrete"]) for grid in grids if not grid.get("task")},
        missing={series: (int(count), int(planned[series])) for series, count in lacking.items() if count},
        notes=notes + sorted({note for run in runs for note in unchecked_physics(run["libraries"])}),
        own=list(rows.loc[rows["own"], "method"].unique()),
        blocks={grid["env_id"]: grid["block"] for grid in grids},
        own_suites={run["experiment"]: run["own_suite"] for run in runs if run.get("own_suite")},
        made_with={name: _made_with(each) for name, each in rows[rows["own"]].groupby("method")},
    )


def _made_with(rows: pd.DataFrame) -> dict[str, Any]:
    """Of one method's rows, those of the first table count."""
    rows = rows[rows["experiment"] == rows["experiment"].iloc[0]]
    reads = [
        Store(Path(folder)).reads(attempt) for folder, attempt in set(zip(rows["folder"], rows["attempt"], strict=True))
    ]
    return {**rows["made_with"].iloc[0], "reads": frozenset().union(*filter(None, reads))}


def _episode_lists(rows: pd.DataFrame) -> pd.DataFrame:
    """Shipped scores have none."""
    rows = rows[[bool(values) and EPISODE_LISTS[0] in values for values in rows["values"]]]
    lists = {name: [values[name] for values in rows["values"]] for name in EPISODE_LISTS}
    return rows[["task", *KEY]].assign(**lists).sort_values(["task", *KEY], ignore_index=True)


def _table(finished: pd.DataFrame, experiment: str) -> pd.DataFrame:
    described = finished[["task", *KEY, "stride", "episodes", "settings"]].assign(suite=suite_of(experiment))
    pairs = zip(described.to_dict("records"), finished["values"], finished["versions"], strict=True)
    records = [{"versions": run_versions} | values | row for row, values, run_versions in pairs]
    known = {"task", *COLUMNS, *ESTIMATES, *EPISODE_LISTS, "stride", "suite", "versions", "experiment", "variation"}
    further = sorted({name for record in records for name in record} - known)
    table = pd.DataFrame(records, columns=["task", *COLUMNS, *ESTIMATES, *further, "stride", "suite", "versions"])
    measured = [name for name in ("return", "normalized_return", *ESTIMATES, *further) if name not in TEXT_COLUMNS]
    table = table.astype(dict.fromkeys(measured, float))
    table = table.sort_values(["task", *KEY, "stride"], ignore_index=True)
    table = table if suite_of(experiment) else table.drop(columns=["task", "suite"])
    return without_empty_columns(table if (table["stride"] > 1).any() else table.drop(columns="stride"))
