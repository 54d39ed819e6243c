"""Print how often `mtil verify` refuses honest entries and catches raised ones, in simulations from shipped scores.

A simulated method has the scores of a baseline, and one of three kinds of noise:

- "pretraining": each run of a pretraining has the scores of a random one of the shipped seeds.
- "none": the claimed seeds repeat exactly, and other seeds are as above.
- "episodes": each score is drawn by itself, a success rate from the binomial distribution and a return from any seed.

Shipped seeds differ in their data too, and reruns do not, so a real method has less noise than these.
"""

import argparse
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from mtil_baselines import suite_scores
from mtil_baselines.scoring.entries import noise
from mtil_baselines.scoring.entries.verify import claims_of
from mtil_baselines.suites.catalog import SUITES
from mtil_baselines.suites.suite import CEILING

KINDS = ("none", "pretraining", "episodes")
Draw = Callable[[np.random.Generator, int], np.ndarray]  # all the scores of the rerun with this number


class Rates(NamedTuple):
    """Shares of the entries."""

    honest_refused: float
    raised_caught: float  # of those whose headline is raised by `noise.DETECT`
    raised_caught_or_said: float  # or the command says that it cannot detect so little
    detectable: float  # the median of what it says of those
    run_in_full: float


def simulated_method(suite: str, scores: pd.DataFrame, kind: str) -> tuple[noise.Claims, Draw]:
    """From one baseline's scores."""
    scores = scores.sort_values(["task", "seed", "target"], ignore_index=True)
    claims = claims_of(SUITES[suite], scores)
    places = scores.groupby(["task", "seed"]).cumcount().to_numpy()
    by_seed = np.zeros((claims.tasks.max() + 1, places.max() + 1, claims.seeds.max() + 1))
    by_seed[claims.tasks, places, claims.seeds] = claims.values
    count = by_seed.shape[2]
    is_a_rate, episodes = claims.successes > 0, scores["episodes"].to_numpy()

    def draw(rng: np.random.Generator, number: int) -> np.ndarray:
        if kind == "none" and number == 0:
            return claims.values
        if kind != "episodes":
            seeds = rng.integers(count, size=(claims.sources.max() + 1, count))[claims.sources, claims.seeds]
            return by_seed[claims.tasks, places, seeds]
        returns = by_seed[claims.tasks, places, rng.integers(count, size=len(places))]
        return np.where(is_a_rate, rng.binomial(episodes, claims.values.clip(0, 1)) / episodes, returns)

    return claims, draw


def raised(claims: noise.Claims, values: np.ndarray, amount: float, rng: np.random.Generator) -> np.ndarray:
    """So that the headline rises by `amount`: on all scores, or on as few tasks, seeds or scores as can give that."""
    pieces = [np.zeros(len(values), int), claims.tasks, claims.seeds, np.arange(len(values))][rng.integers(4)]
    turns, room = rng.permutation(pieces.max() + 1)[pieces], np.maximum(1 - values, 0)

    def up_to(turn: float) -> np.ndarray:
        return np.asarray(values + room * np.clip(turn - turns, 0, 1))

    def headline(scores: np.ndarray) -> float:
        return float((np.bincount(claims.tasks, scores) / np.bincount(claims.tasks)).clip(0, 1).mean())

    last = turns.max() + 1
    goal = min(headline(values) + amount, headline(up_to(last)))
    return up_to(brentq(lambda turn: headline(up_to(turn)) - goal, 0, last))


def verify(claims: noise.Claims, draw: Draw, amount: float, rng: np.random.Generator) -> noise.Finding:
    def rerun(rows: np.ndarray, numbers: Sequence[int]) -> np.ndarray:
        return np.array([draw(rng, number)[rows] for number in numbers])

    values = raised(claims, draw(rng, 0), amount, rng) if amount else draw(rng, 0)
    return noise.judge(claims._replace(values=values), rerun, rng)


def rates(suite: str, kind: str, entries: int) -> Rates:
    """The baselines take turns."""
    scores, rng = suite_scores(suite), np.random.default_rng(0)
    methods = [simulated_method(suite, each, kind) for name, each in scores.groupby("method") if name != CEILING]
    chosen = [methods[entry % len(methods)] for entry in range(entries)]
    honest = [verify(*method, 0, rng) for method in chosen]
    forged = [verify(*method, noise.DETECT, rng) for method in chosen]
    return Rates(
        float(np.mean([not each.agrees for each in honest])),
        float(np.mean([not each.agrees for each in forged])),
        float(np.mean([not each.agrees or each.detectable > noise.DETECT for each in forged])),
        float(np.median([each.detectable for each in forged])),
        float(np.mean([np.isfinite(each.reruns).all() for each in honest])),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1000, help="for each row (default: %(default)s)")
    entries = parser.parse_args().entries
    table = pd.DataFrame({(suite, kind): rates(suite, kind, entries)._asdict() for suite in SUITES for kind in KINDS})
    print(table.T.to_string(float_format="{:.4f}".format))
