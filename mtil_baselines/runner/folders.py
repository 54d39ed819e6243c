"""Reads folders of results into tables, with no need of the code that made them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from mtil_baselines.benchmark.method import RESERVED_NAMES
from mtil_baselines.benchmark.scores import COLUMNS, ESTIMATES, KEY, Group, Results
from mtil_baselines.runner.store import Store, place

_ScoreKey = str | dict[str, Any]  # a shipped score stands in the record itself


@dataclass
class _Planned:
    """The cells that runs with the same settings have planned for one group."""

    protocol: tuple[Any, ...]  # episodes, split, sources, and the id's code and experts
    method: Mapping[str, Any]
    cells: dict[tuple[int, ...], list[tuple[_ScoreKey, str | None]]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class _Merge:
    """Groups join if their id's protocol and these fields of their method agree with the first that came."""

    fields: Sequence[str]
    groups: dict[Group, _Planned] = field(default_factory=dict)
    protocols: dict[tuple[str, str], tuple[Any, ...]] = field(default_factory=dict)

    def add(self, group: Group, planned: _Planned) -> bool:
        if self.protocols.setdefault(group[:2], planned.protocol) != planned.protocol:
            return False
        first = self.groups.setdefault(group, _Planned(planned.protocol, planned.method))
        if agree := all(first.method[name] == planned.method[name] for name in self.fields):
            for cell, keys in planned.cells.items():
                first.cells[cell] += keys
        return agree


def read_folders(folders: Sequence[Path]) -> Results:
    """Within a folder the settings of the latest run count. Folders whose settings differ are refused."""
    stores, merged, notes = [Store(folder) for folder in folders], _Merge(["fingerprint"]), []
    envs: dict[str, tuple[int, bool]] = {}
    for store in stores:
        if not (runs := store.runs()):
            raise FileNotFoundError(f"{store.folder} holds no results of `mtil run`")
        envs |= _envs(runs)
        latest = _Merge(["fingerprint", "settings"])
        outdated = {group for run in runs[::-1] for group, each in _planned(run).items() if not latest.add(group, each)}
        notes += [f"{store.folder}: left out {_name(g)} with the settings of an earlier run." for g in sorted(outdated)]
        for group, planned in latest.groups.items():
            if not merged.add(group, planned):
                raise ValueError(f"{store.folder} has {_name(group)} with other settings than an earlier folder")
            if merged.groups[group].method["settings"] != planned.method["settings"]:
                notes.append(f"{store.folder}: {_name(group)} describes itself otherwise than in an earlier folder.")
    return _results(merged.groups, stores, envs, notes)


def read_run(record: Mapping[str, Any], store: Store) -> Results:
    """What is stored of one plan."""
    return _results(_planned(record), [store], _envs([record]), [])


def _envs(runs: Sequence[Mapping[str, Any]]) -> dict[str, tuple[int, bool]]:
    return {grid["env_id"]: (grid["dataset_size"], grid["discrete"]) for run in runs for grid in run["grids"]}


def _name(group: Group) -> str:
    experiment, env_id, method = group
    return f"{method} on {env_id} ({experiment})"


def _planned(run: Mapping[str, Any]) -> dict[Group, _Planned]:
    protocols = {
        grid["env_id"]: (grid["episodes"], grid["split"], grid["source_pool"], grid["experts"]) for grid in run["grids"]
    }
    groups: dict[Group, _Planned] = {}
    for env_id, method, *cell, score_key, estimates_key in run["scores"]:
        group = run["experiment"], env_id, method
        if group not in groups:
            groups[group] = _Planned(protocols[env_id], run["methods"][method])
        groups[group].cells[tuple(cell)].append((score_key, estimates_key))
    return groups


def _results(
    groups: Mapping[Group, _Planned], stores: Sequence[Store], envs: dict[str, tuple[int, bool]], notes: list[str]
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
    for (experiment, env_id, method), planned in groups.items():
        before = len(rows[experiment])
        shared = {
            "env": env_id,
            "method": method,
            "episodes": planned.protocol[0],
            "settings": planned.method["settings"],
        }
        for (seed, t, n, target, m, stride), keys in planned.cells.items():
            if values := next(filter(None, (measured(*pair, place(target, m)) for pair in keys)), None):
                cell = {"T": t, "N": n, "M": m, "seed": seed, "target": target, "stride": stride}
                rows[experiment].append(values | shared | cell)
        if lacking := len(planned.cells) - (len(rows[experiment]) - before):
            missing[experiment, env_id, method] = lacking, len(planned.cells)
    # The first release's records do not say whose a method is.
    own = {name for (_, _, name), planned in groups.items() if planned.method.get("own", name not in RESERVED_NAMES)}
    return Results({experiment: _table(each) for experiment, each in rows.items()}, envs, missing, notes, sorted(own))


def _table(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    further = sorted({name for row in rows for name in row} - {*COLUMNS, *ESTIMATES, "stride"})
    table = pd.DataFrame(rows, columns=[*COLUMNS, *ESTIMATES, *further, "stride"])
    table = table.astype(dict.fromkeys(["return", "normalized_return", *ESTIMATES, *further], float))
    table = table.sort_values([*KEY, "stride"], ignore_index=True)
    return table if (table["stride"] > 1).any() else table.drop(columns="stride")
