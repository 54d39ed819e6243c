"""Runs a random slice of an entry again, and says whether its scores agree."""

import math
import secrets
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtil_baselines.benchmark.method import Method, needs_sources, shared_pretraining
from mtil_baselines.runner.cache import Cache
from mtil_baselines.runner.plan import Entry
from mtil_baselines.runner.run import run_request
from mtil_baselines.runner.store import library_versions
from mtil_baselines.scoring.entries import noise
from mtil_baselines.scoring.entries.folder import SOURCE, ImpossibleScoreError, LeaderboardEntry, read_entry
from mtil_baselines.scoring.entries.source import in_a_copy_of, load_entry
from mtil_baselines.scoring.planning import suite_request
from mtil_baselines.suites.suite import Suite
from mtil_envs.data.demos import Demonstrations
from mtil_envs.spec.definition import Act
from mtil_envs.spec.family import check_count
from mtil_envs.storage import PathLike

_CELL = ["task", "seed", "target"]
_SEED_STEP = 1000  # between the seeds of two reruns
_ROUNDING = 1e-6  # a few units in the last place of a float32


@dataclass(frozen=True, repr=False)
class Verdict:
    """What `verify_entry` found. It is true if the scores agree. Print it for a table and the reasons.

    Attributes:
        scores: Those that were run again: `task`, `seed`, `target`, and the normalised returns `claimed` and `rerun`.
        difference: By how much the claimed headline is above that of the rerun.
        allowance: The largest difference that noise explains.
        slice_seed: The seed that draws this slice again.
        notes: That the entry is partial, has data without shipped checksums, or was made with other libraries.
        detectable: This run would show a headline that is raised by so much, nine times in ten. Less may pass.
        faults: Whatever else refutes the claim: an impossible score, or a task on which it is far too high.
    """

    scores: pd.DataFrame
    difference: float
    allowance: float
    slice_seed: int
    notes: Sequence[str]
    detectable: float = math.nan
    faults: Sequence[str] = ()

    def __bool__(self) -> bool:
        return abs(self.difference) <= self.allowance and not self.faults

    def __repr__(self) -> str:
        ending = "Verified: the scores agree within their noise." if self else "Not verified: the scores disagree."
        if self.scores.empty:
            return "\n".join([*self.faults, "Not verified, and nothing was run."])
        by_task = self.scores.groupby("task", sort=False)[["claimed", "rerun"]].mean().reset_index()
        repeats = (self.scores["claimed"] - self.scores["rerun"]).abs() <= noise.SAME
        return "\n".join(
            [
                by_task.to_string(index=False, float_format="{:z.3f}".format),
                f"This is slice {self.slice_seed}, and {repeats.sum()} of its {len(repeats)} scores repeat exactly.",
                f"The claim less the rerun is {self.difference:+z.3f}, and noise explains up to {self.allowance:.3f}.",
                f"This run would show a headline that is raised by {self.detectable:.3f}, nine times in ten.",
                *self.faults,
                *self.notes,
                ending,
            ]
        )


def warning(entry: LeaderboardEntry) -> str:
    files = ", ".join(SOURCE + file for file in sorted(entry.source))
    return f"The rerun runs the entry's code, which can do all that you can on this machine. Read it first: {files}"


def verify_entry(
    folder: PathLike,
    *,
    run_code: bool = False,
    partial: bool = False,
    targets: int | None = None,
    slice_seed: int | None = None,
    workers: int | None = None,
    data: PathLike | None = None,
) -> Verdict:
    """Check that an entry is complete and on the suite's data, and then run a random slice of it again.

    Args:
        folder: What `Evaluation.write_entry` or `mtil entry` wrote.
        run_code: Your consent to run the entry's code, which can do all that you can. The rerun needs it.
        partial: Accept an entry that has only a part of the suite.
        targets: How many the slice has on each task, all of one random seed. The default is four, and then all
            other scores if those cannot show an error of 0.05 in the headline.
        slice_seed: Draws the slice. The default is a new one each time.
        workers: A number of processes. The default is one call at a time.
        data: A folder that `mtil suite export` wrote, in place of the data that would be made here.

    Raises:
        ValueError: For an entry that was changed, is incomplete or is on other data, and without `run_code`. None of
            its code has run by then.
        FileNotFoundError: For a folder that is no entry.
        ImportError: If the entry needs a library that is not installed.
        RuntimeError: If its method fails.
    """
    try:
        entry = read_entry(folder, partial)
    except ImpossibleScoreError as error:
        return Verdict(pd.DataFrame(columns=[*_CELL, "claimed", "rerun"]), math.nan, 0.0, 0, [], faults=[str(error)])
    if run_code is not True:
        raise ValueError(f"{warning(entry)}. Then pass run_code=True")
    print(warning(entry), file=sys.stderr)
    return rerun_slice(entry, targets, slice_seed, workers, data)


def claims_of(suite: Suite, scores: pd.DataFrame) -> noise.Claims:
    tasks = [suite.task(name) for name in scores["task"]]
    sources = [repr((task.source_env_id or task.env_id, task.sources, task.T, task.N)) for task in tasks]
    task_codes, source_codes = (
        np.unique(each, return_inverse=True)[1] for each in (scores["task"].to_numpy(str), sources)
    )
    values, seeds = scores["normalized_return"].to_numpy(), scores["seed"].to_numpy()
    is_a_rate = (scores["return"] == values).groupby(scores["task"]).transform("all")
    return noise.Claims(values, task_codes, source_codes, seeds, (is_a_rate / scores["episodes"]).to_numpy())


def rerun_slice(
    entry: LeaderboardEntry,
    targets: int | None,
    slice_seed: int | None,
    workers: int | None,
    data: PathLike | None,
) -> Verdict:
    """This runs the entry's code."""
    slice_seed = secrets.randbelow(10**9) if slice_seed is None else check_count("slice_seed", slice_seed)
    targets = None if targets is None else check_count("targets", targets, minimum=1)
    claimed = entry.scores.dropna(subset="normalized_return").sort_values(_CELL, ignore_index=True)
    export = Path(data).resolve() if data else None
    with in_a_copy_of(entry.source):
        rerun = make_rerun(entry.suite, claimed, Entry(load_entry(), own=True), workers, export)
        finding = noise.judge(claims_of(entry.suite, claimed), rerun, np.random.default_rng(slice_seed), targets)

    scores = claimed[_CELL].assign(claimed=claimed["normalized_return"], rerun=finding.reruns)
    faults = [
        f"On {part['task'].iloc[0]}, seed {part['seed'].iloc[0]}, the claim is {part['claimed'].mean():.2f} and the "
        f"rerun {part['rerun'].mean():.2f}, which no noise explains."
        for part in (scores.iloc[rows] for rows in finding.gross)
    ]
    scores = scores.dropna(subset="rerun").reset_index(drop=True)
    return Verdict(scores, finding.difference, finding.allowance, slice_seed, _notes(entry), finding.detectable, faults)


def make_rerun(
    suite: Suite, claimed: pd.DataFrame, entry: Entry, workers: int | None, export: Path | None = None
) -> noise.Rerun:
    """The function that computes some rows of `claimed` again."""
    cache = Cache()

    def numbered(number: int) -> Entry:
        method = _Rounded(entry.method, number) if number else entry.method
        return replace(entry, method=method, seed_offset=_SEED_STEP * number)

    def rerun(rows: np.ndarray, numbers: Sequence[int]) -> np.ndarray:
        cells = claimed.iloc[rows]
        purpose = "to measure their noise" if numbers[0] else "as they were claimed"
        print(f"Running {len(cells):,} scores again, {purpose}.", file=sys.stderr)
        methods = {f"rerun {number}": numbered(number) for number in numbers}
        seeds = cells.groupby("task")["seed"].unique()
        grids = [replace(grid, seeds=tuple(seeds[grid.name].tolist())) for grid in suite.grids(seeds.index)]
        request = suite_request(suite, grids, {}, [], False, None, export)
        request = replace(request, entries=methods, only=set(cells[_CELL].itertuples(index=False, name=None)))
        scores = run_request(request, None, False, workers, cache).results.tables[suite.experiment]
        return np.array([_in_the_order_of(cells, scores[scores["method"] == name]) for name in methods])

    return rerun


def _in_the_order_of(claimed: pd.DataFrame, rerun: pd.DataFrame) -> np.ndarray:
    both = claimed.merge(rerun, on=_CELL, suffixes=("_claimed", "_rerun"))
    for task in both.loc[both["data_checksum_claimed"] != both["data_checksum_rerun"], "task"]:
        raise ValueError(
            f"on {task}, the rerun had other data than the entry names. Either its scores are not this method's, or "
            "this machine makes other data: `--data` takes an export from one where the checksums hold"
        )
    values: np.ndarray = both["normalized_return_rerun"].to_numpy()
    return values


def _notes(entry: LeaderboardEntry) -> list[str]:
    here = library_versions()
    others = [f"{name} {version}" for name, version in entry.libraries.items() if here.get(name, version) != version]
    notes = [f"It was made with other versions than those here: {', '.join(others)}."] if others else []
    if entry.data_note:
        notes.append(entry.data_note)
    if entry.shortfall:
        notes.append(f"Partial, and so not for the leaderboard: {entry.shortfall}.")
    return notes


class _Rounded:
    """A method as on another processor: its actions differ in their last digits, which a long episode amplifies."""

    def __init__(self, method: Method, number: int) -> None:
        self._method, self._factor = method, 1 + _ROUNDING * number
        self.needs_sources = needs_sources(method)
        self.obs_types = getattr(method, "obs_types", ("state",))

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Any:
        return (shared_pretraining(self._method) or self._method.pretrain)(sources, seed)

    def adapt(self, prior: Any, target: Demonstrations, seed: int) -> Act:
        policy = self._method.adapt(prior, target, seed)
        if np.issubdtype(target.actions.dtype, np.integer):
            return policy

        def act(observations: np.ndarray) -> np.ndarray:
            actions = policy(observations)
            return self._factor * (actions if hasattr(actions, "detach") else np.asarray(actions))

        if hasattr(policy, "start_episodes"):
            act.start_episodes = policy.start_episodes  # type: ignore[attr-defined]
        return act
