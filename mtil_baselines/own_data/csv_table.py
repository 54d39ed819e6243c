"""A CSV with a row of names, and then a row for each step."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtil_baselines.own_data.columns import FLAGS
from mtil_baselines.own_data.naming import Naming, in_natural_order, plain, require

_OBSERVATION, _ACTION = r"(obs|observations?)([\W_\d].*)?", r"(acts?|actions?)([\W_\d].*)?"
_EPISODE = ("episode", "episode_id", "episode_index")


def read_csv(path: Path, naming: Naming) -> tuple[dict[str, Any], Naming]:
    """Its arrays, and the columns that they come from."""
    try:
        table = pd.read_csv(
            path, sep=None, engine="python", encoding="utf-8-sig", header=None, dtype=str, keep_default_na=False
        )
    except (ValueError, csv.Error) as error:
        raise ValueError(f"it is no table in UTF-8 whose first line names the columns: {error}") from error
    table = table.fillna("").apply(lambda column: column.str.strip())
    table = table[(table != "").any(axis=1)]
    if len(table) < 2:
        raise ValueError("it is empty: it needs a row of names, and a row for each step")
    names = list(map(plain, table.iloc[0]))
    table = table.iloc[1:].set_axis(names, axis=1)

    actions = naming.action_columns or _matching(names, _ACTION, "action_0", "--action-columns")
    others = [name for name in names if name not in actions]
    observations = naming.observation_keys or _matching(others, _OBSERVATION, "obs_0", "--observation-keys")
    if both := set(actions) & set(observations):
        raise ValueError(f"the column {min(both)!r} is named as an observation and as an action")
    flags, episode = ([name for name in known if name in names] for known in (FLAGS, _EPISODE))
    require([*observations, *actions, *flags, *episode], names, "column")

    arrays = {"obs": _numbers(table, observations), "acts": _numbers(table, actions)}
    if len(actions) == 1 and table[actions[0]].str.fullmatch(r"\d{1,9}").all():
        arrays["acts"] = arrays["acts"].astype(np.int64)
    for flag in flags:
        arrays[flag] = _numbers(table[[flag]].replace({"(?i)^true$": "1", "(?i)^false$": "0"}, regex=True), (flag,))
    if episode:
        arrays["episode_starts"] = table[episode[0]].ne(table[episode[0]].shift()).to_numpy(bool)
    return arrays, Naming(observations, actions)


def _matching(names: list[str], pattern: str, example: str, flag: str) -> tuple[str, ...]:
    if found := in_natural_order(name for name in names if re.fullmatch(pattern, name)):
        return found
    keyword = flag.removeprefix("--").replace("-", "_")
    raise ValueError(
        f"no column is called like {example}: choose with {flag}, or {keyword}= in Python, from {', '.join(names)}"
    )


def _numbers(table: pd.DataFrame, columns: tuple[str, ...]) -> np.ndarray:
    for name in columns:
        if len(bad := table[name][pd.to_numeric(table[name], errors="coerce").isna()]):
            raise ValueError(f"row {bad.index[0] + 1} has {bad.iloc[0]!r} for {name}, and needs a number such as -1.5")
    return np.asarray(table[list(columns)].to_numpy(object), float)
