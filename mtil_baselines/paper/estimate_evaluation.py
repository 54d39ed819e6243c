"""Score a lab's own estimate of transfer beside the paper's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mtil_baselines.benchmark.protocol import MAIN, PRESETS
from mtil_baselines.benchmark.scores import COLUMNS, EPISODE_LISTS, ESTIMATES, TEXT_COLUMNS, TIMES
from mtil_baselines.paper.correlations import correlate
from mtil_baselines.paper.estimates import Estimate
from mtil_baselines.paper.evaluation import study_grids, study_request
from mtil_baselines.runner.run import run_request
from mtil_baselines.scoring.planning import entries
from mtil_envs.storage import PathLike


def evaluate_estimate(
    estimate: Estimate,
    env_id: str | Sequence[str] = "CheetahRun",
    *,
    name: str = "own",
    method: str = "mtbc",
    folder: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    experts: PathLike | None = None,
    **setting: Any,
) -> pd.DataFrame:
    """How well `estimate(network, sources, target)` predicts MTBC's normalised return, beside our estimates.

    `network` is the pretrained one, and higher should mean better. `method` is "mtbc" or "mtbc-tuned". The other
    arguments and the errors are those of `evaluate`, with the `quick` preset as the default.

    Returns:
        A row for each `env`, `M`, `estimate`, `coefficient` and `T`, with the `correlation` and, from three seeds on,
        its interval from `low` to `high`. The T "mean" is the mean over T.
    """
    if not callable(estimate):
        raise ValueError(f"an estimate is a function of (network, sources, target), got {estimate!r}")
    if name in (*COLUMNS, *ESTIMATES, *TEXT_COLUMNS, *TIMES, *EPISODE_LISTS, "stride", "experiment", "format_version"):
        raise ValueError(f"{name!r} is a column of the scores: pass another as name=")
    if method not in ("mtbc", "mtbc-tuned"):
        raise ValueError(f'method must be "mtbc" or "mtbc-tuned", got {method!r}')
    preset, grids = study_grids(env_id, PRESETS["quick"], **setting)
    mtbc = replace(entries({}, [method], preset, use_shipped=False)[method], own_estimates={name: estimate})
    scores = run_request(study_request(grids, {method: mtbc}, experts), folder, resume, workers).results.tables[MAIN]
    rows = [
        [env, size, column, coefficient, count, *(getattr(found, part, np.nan) for part in ("value", "low", "high"))]
        for (env, size), group in scores.groupby(["env", "M"])
        for column in (name, *ESTIMATES)
        for (count, coefficient), found in correlate(group, column).items()
    ]
    return pd.DataFrame(rows, columns=["env", "M", "estimate", "coefficient", "T", "correlation", "low", "high"])
