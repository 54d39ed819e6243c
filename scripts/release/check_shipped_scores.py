"""Compute one seed of each shipped baseline again, and check that it agrees with its scores within their noise.

The test is that of `mtil verify`. On the processor that made them the scores repeat exactly, and each is run once.
"""

import argparse
import sys

import numpy as np
import pandas as pd

from mtil_baselines.benchmark.protocol import PRESETS
from mtil_baselines.scoring.entries import noise
from mtil_baselines.scoring.entries.verify import claims_of, make_rerun
from mtil_baselines.scoring.planning import entries
from mtil_baselines.suites.catalog import SUITES, suite_scores
from mtil_baselines.suites.suite import Suite


def check(suite: Suite, name: str, shipped: pd.DataFrame, targets: int | None, workers: int | None) -> bool:
    shipped = shipped.dropna(subset="normalized_return").reset_index(drop=True)
    rerun = make_rerun(suite, shipped, entries({}, [name], PRESETS["standard"], use_shipped=False)[name], workers)
    with_shipped_digits = np.vectorize(lambda score: float(f"{score:.5g}"))
    finding = noise.judge(
        claims_of(suite, shipped),
        lambda rows, numbers: with_shipped_digits(rerun(rows, numbers)),
        np.random.default_rng(0),
        targets or len(shipped),
    )
    repeats = np.isclose(finding.reruns, shipped["normalized_return"], rtol=0, atol=noise.SAME).sum()
    print(
        f"{'met' if finding.agrees else 'MISSED':<7}suite {suite.name}, {name}: {repeats} of "
        f"{np.isfinite(finding.reruns).sum()} scores repeat exactly. The shipped less the new is "
        f"{finding.difference:+z.3f}, and noise explains up to {finding.allowance:.3f}",
        flush=True,
    )
    return finding.agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=SUITES, help="default: all")
    parser.add_argument("--method", nargs="+", help="default: all that ship")
    parser.add_argument("--tasks", nargs="+", help="default: all")
    parser.add_argument("--targets", type=int, help="of each task (default: all of the seed's)")
    parser.add_argument("--workers", type=int, help="default: one call at a time")
    arguments = parser.parse_args()
    agreed = []
    for suite in map(SUITES.__getitem__, arguments.suite):
        scores = suite_scores(suite)
        for column, chosen in (("method", arguments.method), ("task", arguments.tasks)):
            scores = scores[scores[column].isin(chosen)] if chosen else scores
        for name, shipped in scores.groupby("method"):
            agreed.append(check(suite, name, shipped, arguments.targets, arguments.workers))
    if not agreed:
        parser.error("no scores ship for those methods and tasks")
    return int(not all(agreed))


if __name__ == "__main__":
    sys.exit(main())
