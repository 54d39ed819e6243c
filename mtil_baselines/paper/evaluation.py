"""Score a method on the paper's grid of ids, T, N and M."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mtil_baselines.benchmark.method import Method, configuration
from mtil_baselines.benchmark.protocol import MAIN, PRESETS, Grid, Preset, plan_grid
from mtil_baselines.methods.catalog import PAPER_BASELINES
from mtil_baselines.paper.estimates import with_study_columns
from mtil_baselines.paper.sections import paper_sections
from mtil_baselines.runner.cache import Cache
from mtil_baselines.runner.plan import Entry, Request
from mtil_baselines.scoring.evaluation import evaluate_request, named_methods
from mtil_baselines.scoring.planning import Counts, entries, listed
from mtil_baselines.scoring.result import Evaluation
from mtil_envs.ids import ENV_IDS
from mtil_envs.registry import lookup
from mtil_envs.storage import PathLike


def evaluate(
    method: Method | Mapping[str, Method],
    env_id: str | Sequence[str] = "CheetahRun",
    *,
    name: str | None = None,
    baselines: Sequence[str] | None = None,
    folder: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    experts: PathLike | None = None,
    cache: Cache | None = None,
    quiet: bool = False,
    **setting: Any,
) -> Evaluation:
    """Score a method on an id, a list of them, or "all" for the paper's nine.

    `setting` takes `preset`, `T`, `N`, `M`, `seeds`, `split`, `targets`, `episodes`, `source_variants` and
    `target_variants`, as `mtil run` does. The default is T = 16, N = 8|D|, M = |D| and two seeds. `baselines` defaults
    to all that ship on those ids. The other arguments and the errors are those of `evaluate_suite`.
    """
    own = named_methods(method, name)
    preset, grids = study_grids(env_id, replace(PRESETS["quick"], source_counts=(16,)), **setting)
    chosen = entries(own, PAPER_BASELINES if baselines is None else listed(baselines), preset, use_shipped=True)
    request = study_request(grids, chosen, experts)
    return evaluate_request(request, folder, resume, workers, cache, quiet, paper_sections)


def study_grids(
    env_id: str | Sequence[str],
    default: Preset,
    *,
    preset: str | None = None,
    T: Counts = None,
    N: Counts = None,
    M: Counts = None,
    seeds: int | None = None,
    episodes: int | None = None,
    targets: int | None = None,
    split: str = "test",
    source_variants: Sequence[int] = (),
    target_variants: Sequence[int] = (),
    **unknown: Any,
) -> tuple[Preset, list[Grid]]:
    for argument in unknown:
        [nearest] = difflib.get_close_matches(argument, study_grids.__kwdefaults__ or (), n=1, cutoff=0)
        raise ValueError(f"unknown argument {argument!r}: did you mean {nearest!r}?")
    if preset is not None and preset not in PRESETS:
        raise ValueError(f"preset must be one of {tuple(PRESETS)}, got {preset!r}")
    chosen = (PRESETS[preset] if preset else default).with_counts(seeds, episodes)
    ids = dict.fromkeys(lookup(env).id for env in (ENV_IDS if env_id == "all" else listed(env_id)))
    if not ids:
        raise ValueError("name at least one id")
    variants: dict[str, Any] = {"source_variants": listed(source_variants), "target_variants": listed(target_variants)}
    return chosen, [plan_grid(env, chosen, listed(T), listed(N), listed(M), targets, split, **variants) for env in ids]


def study_request(
    grids: Sequence[Grid], chosen: Mapping[str, Entry], experts: PathLike | None, experiment: str = MAIN
) -> Request:
    """On the paper's grid. There the scores of our own code, in any setting, come with the study's further columns."""
    chosen = {name: with_study_columns(each) if configuration(each.method) else each for name, each in chosen.items()}
    return Request(grids, chosen, experiment, Path(experts) if experts else None)
