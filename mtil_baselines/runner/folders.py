"""Reads folders of results into tables, with no need of the code that made them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from mtil_baselines.benchmark.method import RESERVED_NAMES
from mtil_baselines.benchmark.scores import COLUMNS, ESTIMATES, KEY, Group, Results, file_name, read_scores
from mtil_baselines.benchmark.suite import SUITE
from mtil_baselines.runner.identity import versions
from mtil_baselines.runner.store import Store, place

_ScoreKey = str | dict[str, Any]  # a shipped score stands in the record itself


@dataclass
class _Planned:
    """The cells that runs with the same settings have planned for one group."""

    grid: Mapping[str, Any]
    method: Mapping[str, Any]
    cells: dict[tuple[int, ...], list[tuple[_ScoreKey, str | None]]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class _Merge:
    """Groups join if their grid's protocol and these fields of their method agree with the first that came."""

    fields: Sequence[str]
    across_labs: bool = False  # a task of the suite is the same under any code of ours, as its checksums show
    groups: dict[Group, _Planned] = field(default_factory=dict)
    protocols: dict[tuple[str, str], list[Any]] = field(default_factory=dict)

    def add(self, group: Group, planned: _Planned) -> bool:
        protocol = [planned.grid.get(name) for name in ("episodes", "split", "source_pool", "row")]
        protocol.append(None if self.across_labs and group[0] == SUITE else planned.grid["experts"])
        if self.protocols.setdefault(group[:2], protocol) != protocol:
            return False
        first = self.groups.setdefault(group, _Planned(planned.grid, planned.method))
        if agree := all(first.method[name] == planned.method[name] for name in self.fields):
            for cell, keys in planned.cells.items():
                first.cells[cell] += keys
        return agree


def read_folders(folders: Sequence[Path]) -> Results:
    """Within a folder the settings of the latest run count. Folders whose settings differ are refused.

    A folder with no units, as another lab sends it, is read from its tables of scores.
    """
    stores, merged, notes = [Store(folder) for folder in folders], _Merge(["fingerprint"], across_labs=True), []
    all_runs, contents = [], []
    for store in stores:
        if not (runs := store.runs()):
            raise FileNotFoundError(f"{store.folder} holds no results of `mtil run`: its folder `runs` has no record")
        all_runs += runs
        latest = _Merge(["fingerprint", "settings"])
        outdated = {group for run in runs[::-1] for group, each in _planned(run).items() if not latest.add(group, each)}
        notes += [f"{store.folder}: left out {_name(g)} with the settings of an earlier run." for g in sorted(outdated)]
        contents.append(latest.groups)
    owners = Counter(name for groups in contents for name in _own(groups))
    for store, groups in zip(stores, contents, strict=True):
        if not (store.folder / "units").exists():
            _fill_from_tables(groups, store.folder)
            renamed = {name: f"{name} ({store.folder})" for name in _own(groups) if owners[name] > 1}
            groups = {(*group[:2], renamed.get(group[2], group[2])): each for group, each in groups.items()}
        for group, planned in groups.items():
            if not merged.add(group, planned):
                raise ValueError(f"{store.folder} has {_name(group)} with other settings than an earlier folder")
            if merged.groups[group].method["settings"] != planned.method["settings"]:
                notes.append(f"{store.folder}: {_name(group)} describes itself otherwise than in an earlier folder.")
    return _results(merged.groups, stores, all_runs, notes)


def read_run(record: Mapping[str, Any], store: Store) -> Results:
    """What is stored of one run."""
    return _results(_planned(record), [store], [record], [])


def _name(group: Group) -> str:
    experiment, name, method = group
    return f"{method} on {name} ({experiment})"


def _own(groups: Mapping[Group, _Planned]) -> list[str]:
    # The first release's records do not say whose a method is.
    return sorted({name for (_, _, name), each in groups.items() if each.method.get("own", name not in RESERVED_NAMES)})


def _planned(run: Mapping[str, Any]) -> dict[Group, _Planned]:
    grids = {grid.get("task") or grid["env_id"]: grid for grid in run["grids"]}
    groups: dict[Group, _Planned] = {}
    for name, method, *cell, score_key, estimates_key in run["scores"]:
        group = run["experiment"], name, method
        if group not in groups:
            groups[group] = _Planned(grids[name], run["methods"][method])
        groups[group].cells[tuple(cell)].append((score_key, estimates_key))
    return groups


def _fill_from_tables(groups: Mapping[Group, _Planned], folder: Path) -> None:
    """A row counts if the record planned it, with the same settings."""
    for each in groups.values():
        for keys in each.cells.values():
            # Another folder's unit may have the same key, and be of another lab's class with the same name.
            keys[:] = [pair for pair in keys if not isinstance(pair[0], str)]
    for experiment in {group[0] for group in groups}:
        if not (path := folder / file_name(experiment)).exists():
            continue
        for row in read_scores(path).to_dict("records"):
            planned = groups.get((experiment, row.get("task", row["env"]), row["method"]))
            cell = row["seed"], row["T"], row["N"], row["target"], row["M"], row.get("stride", 1)
            described = planned and (planned.method["settings"], planned.grid["episodes"])
            if planned and cell in planned.cells and described == (row["settings"], row["episodes"]):
                planned.cells[cell].append((row, None))


def _results(
    groups: Mapping[Group, _Planned], stores: Sequence[Store], runs: Sequence[Mapping[str, Any]], notes: list[str]
) -> Results:
    @lru_cache(maxsize=256)
    def load(kind: Any, key: str) -> Any:
        return next((values for store in stores if (values := store.load(kind, key)) is not None), None)

    def measured(score_key: _ScoreKey, estimates_key: str | None, where: str) -> dict[str, Any] | None:
        if not isinstance(score_key, str):
            return score_key
        score, estimates = load("scores", score_key), load("estimates", estimates_key) if estimates_key else {where: {}}
        return None if score is None or estimates is None else score | estimates[where]

    rows: dict[str, list[dict[str, Any]]] = {experiment: [] for experiment, _, _ in groups}
    missing = {}
    for (experiment, name, method), planned in groups.items():
        before = len(rows[experiment])
        shared = {
            "env": planned.grid["env_id"],
            "method": method,
            "episodes": planned.grid["episodes"],
            "settings": planned.method["settings"],
        } | ({"task": name} if experiment == SUITE else {})
        for (seed, t, n, target, m, stride), keys in planned.cells.items():
            if values := next(filter(None, (measured(*pair, place(target, m)) for pair in keys)), None):
                cell = {"T": t, "N": n, "M": m, "seed": seed, "target": target, "stride": stride}
                rows[experiment].append(values | shared | cell)
        if lacking := len(planned.cells) - (len(rows[experiment]) - before):
            missing[experiment, name, method] = lacking, len(planned.cells)
    grids = [grid for run in runs for grid in run["grids"]]
    used = {versions(*(run["libraries"].get(name, "unknown") for name in ("mtil", "mujoco"))) for run in runs}
    return Results(
        {experiment: _table(each, experiment) for experiment, each in rows.items()},
        {grid["env_id"]: (grid["dataset_size"], grid["discrete"]) for grid in grids if not grid.get("task")},
        missing,
        notes,
        _own(groups),
        "; ".join(sorted(used)),
        {grid["env_id"]: grid.get("block", grid["env_id"]) for grid in grids},
    )


def _table(rows: Sequence[Mapping[str, Any]], experiment: str) -> pd.DataFrame:
    task = ["task"] if experiment == SUITE else []
    further = sorted({name for row in rows for name in row} - {*task, *COLUMNS, *ESTIMATES, "stride"})
    table = pd.DataFrame(rows, columns=[*task, *COLUMNS, *ESTIMATES, *further, "stride"])
    table = table.astype(dict.fromkeys(["return", "normalized_return", *ESTIMATES, *further], float))
    table = table.sort_values([*task, *KEY, "stride"], ignore_index=True)
    return table if (table["stride"] > 1).any() else table.drop(columns="stride")
