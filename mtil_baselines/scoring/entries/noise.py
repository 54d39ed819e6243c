"""Decides whether claimed scores and reruns of them differ by more than noise, and how much must be run for that.

A *gap* is a claimed score less its rerun. For an honest entry, both are draws from one distribution, so a gap has mean
0. The scores of one *pretraining* may err together, and those of different ones are independent.

1. A random slice is run again. Where it does not repeat exactly, *further reruns* with other seeds measure the noise.
   They show a gross error on one task.
2. Unless the slice settles it, all other scores are run again.
3. While the noise would hide an error of `DETECT` in the headline, all that did not repeat gets a further rerun.

There are two tests of the headline's gap, and the sharper one counts. One takes the noise from the further reruns, on
which a claim has no influence. The other takes it from the gaps' own spread, which is smaller where the seed matters.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

SLICE_TARGETS = 4  # on each task
DETECT = 0.05  # the error in the headline that should be found
LEAST_ALLOWANCE = 0.01  # or one success, if that is more: for a rare event that no rerun happens to show
SAME = 1e-6  # two scores this near count as one

# The share of honest entries that each test may refuse.
_ALARMS_OF_A_TASK, _ALARMS_OF_A_SLICE, _ALARMS_OF_THE_WHOLE = 0.001, 0.0005, 0.001
_MISSED = 0.1  # the share of errors of the detectable size that may pass
_POWER = 0.95  # it is above 1 - _MISSED, since the noise is only estimated
_GROSS = 0.25  # a smaller gap on one task is left to the headline's test
_STANDS_OUT = 2.5  # standard errors, by which a seed's claims lie above those of the task's others
_SLICE_BUDGET, _LEAST_FURTHER_RERUNS, _MOST_FURTHER_RERUNS = 28, 2, 9  # the budget is shared among the slice's tasks
_MOST_RUNS_OF_THE_WHOLE = 6
_RUNS_OF_A_GROSS_GAP = 10, 30  # one that stays gross gets more, since a lucky pretraining may be rare

# It takes some rows and the numbers of some reruns, and gives the scores of each rerun. Rerun 0 has the claimed seeds.
Rerun = Callable[[np.ndarray, Sequence[int]], np.ndarray]
Groups = Sequence[np.ndarray]  # each has rows of one task and seed


class Claims(NamedTuple):
    """Each has an entry for each score. `tasks` and `sources` are numbers from 0, and tasks may share sources."""

    values: np.ndarray
    tasks: np.ndarray
    sources: np.ndarray
    seeds: np.ndarray
    successes: np.ndarray  # what one more success adds to the score, or 0 if that is no success rate


@dataclass(frozen=True)
class Finding:
    """`reruns` is NaN for a score that was not run. `gross` has the groups whose claims are far too high."""

    reruns: np.ndarray
    difference: float
    allowance: float
    detectable: float
    gross: Groups = ()

    @property
    def agrees(self) -> bool:
        return abs(self.difference) <= self.allowance and not self.gross


class _Noise(NamedTuple):
    """A standard error, with its degrees of freedom."""

    error: float
    freedom: float

    @classmethod
    def of_a_sum(cls, variances: np.ndarray, freedom: int) -> "_Noise":
        """Of independent parts with so many degrees of freedom each, by the rule of Welch and Satterthwaite."""
        if not variances.any():
            return cls(0.0, 1)
        return cls(math.sqrt(variances.sum()), freedom * variances.sum() ** 2 / (variances**2).sum())

    def quantile(self, share: float) -> float:
        return float(stdtrit(self.freedom, share)) * self.error


_UNKNOWN = _Noise(math.inf, 1)


class _Reruns:
    """`scores` has a row for each rerun, with NaN where it was not run."""

    def __init__(self, claims: Claims, rerun: Rerun) -> None:
        self.claims, self._rerun = claims, rerun
        self.scores = np.full((_RUNS_OF_A_GROSS_GAP[-1], len(claims.values)), np.nan)

    def run(self, groups: Groups, numbers: range) -> None:
        rows = np.concatenate([np.zeros(0, int), *groups])
        if numbers and len(rows := rows[np.isnan(self.scores[numbers[-1], rows])]):
            self.scores[numbers.start : numbers.stop, rows] = self._rerun(rows, numbers)

    def not_repeated(self, groups: Groups) -> Groups:
        return [rows for rows in groups if (np.abs(self.claims.values[rows] - self.scores[0, rows]) > SAME).any()]

    def first(self, count: int, noisy: Groups) -> np.ndarray:
        """So many reruns. Outside the `noisy` groups, each is taken to repeat the first."""
        scores = np.tile(self.scores[0], (count, 1))
        for rows in noisy:
            scores[:, rows] = self.scores[:count, rows]
        return scores


def judge(claims: Claims, rerun: Rerun, rng: np.random.Generator, targets: int | None = None) -> Finding:
    """With a number of `targets`, the slice has so many of each task, and no other scores are run."""
    reruns = _Reruns(claims, rerun)
    finding = _judge_a_slice(reruns, targets or SLICE_TARGETS, rng)
    has_repeated = not reruns.not_repeated([np.flatnonzero(np.isfinite(finding.reruns))])
    is_refuted = finding.gross or abs(finding.difference) > max(2 * finding.allowance, _GROSS)
    if targets or is_refuted or (has_repeated and finding.detectable <= DETECT):
        return finding
    return _judge_the_whole(reruns)


def _judge_a_slice(reruns: _Reruns, targets: int, rng: np.random.Generator) -> Finding:
    claims = reruns.claims
    sliced = _random_slice(claims, targets, rng)
    groups, in_the_slice = sliced + _suspects(claims, sliced, targets, rng), np.concatenate(sliced)
    reruns.run(groups, range(1))
    if not (noisy := reruns.not_repeated(groups)):
        # A false score adds at most 1 to its task. Of so large a share of false scores, the slice has one.
        share = 1 - _MISSED ** (1 / len(in_the_slice)) if len(in_the_slice) < len(claims.values) else 0
        return Finding(reruns.scores[0], 0.0, LEAST_ALLOWANCE, max(share, LEAST_ALLOWANCE))
    count = 1 + int(np.clip(math.ceil(_SLICE_BUDGET / len(noisy)), _LEAST_FURTHER_RERUNS, _MOST_FURTHER_RERUNS))
    reruns.run(noisy, range(1, count))
    finding = _sharper_test(claims, in_the_slice, reruns.first(count, noisy), _ALARMS_OF_A_SLICE)
    gross = [rows for rows in noisy if (claims.values[rows] - reruns.scores[:count, rows]).mean() > _GROSS]
    for start, stop in pairwise((count, *_RUNS_OF_A_GROSS_GAP)):
        has_noise = [rows for rows in gross if np.ptp(reruns.scores[:start, rows], axis=0).max() > SAME]
        reruns.run(gross if start == count else has_noise, range(start, stop))
        gross = [rows for rows in gross if _is_gross(claims, rows, reruns.scores)]
    return replace(finding, gross=gross)


def _judge_the_whole(reruns: _Reruns) -> Finding:
    claims, rows = reruns.claims, np.arange(len(reruns.claims.values))
    pairs = claims.tasks * (claims.seeds.max() + 1) + claims.seeds
    groups = [rows[pairs == pair] for pair in np.unique(pairs)]
    reruns.run(groups, range(1))
    if not (noisy := reruns.not_repeated(groups)):
        return Finding(reruns.scores[0], 0.0, LEAST_ALLOWANCE, LEAST_ALLOWANCE)
    finding = _sharper_test(claims, rows, reruns.first(1, noisy), _ALARMS_OF_THE_WHOLE)
    for count in range(2, _MOST_RUNS_OF_THE_WHOLE + 1):
        if finding.detectable > DETECT:
            reruns.run(noisy, range(count - 1, count))
            finding = _sharper_test(claims, rows, reruns.first(count, noisy), _ALARMS_OF_THE_WHOLE)
    return finding


def _some(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(rows)[:count])


def _random_slice(claims: Claims, targets: int, rng: np.random.Generator) -> list[np.ndarray]:
    """For each task, some rows of one seed. Tasks with the same sources get the same seed, and so one pretraining."""
    preferences = rng.random((claims.sources.max() + 1, claims.seeds.max() + 1))
    groups = []
    for task in np.unique(claims.tasks):
        rows = np.flatnonzero(claims.tasks == task)
        preference = preferences[claims.sources[rows], claims.seeds[rows]]
        groups.append(_some(rows[preference == preference.max()], targets, rng))
    return groups


def _suspects(claims: Claims, sliced: Groups, targets: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Some rows of each task's best seed, if that stands out and the slice has another."""
    groups = []
    for in_the_slice in sliced:
        rows = np.flatnonzero(claims.tasks == claims.tasks[in_the_slice[0]])
        values, seeds = claims.values[rows], claims.seeds[rows]
        is_best = seeds == max(np.unique(seeds), key=lambda seed: values[seeds == seed].mean())
        if in_the_slice[0] not in rows[is_best]:
            error = values[~is_best].std() * math.sqrt(1 / is_best.sum() + 1 / (~is_best).sum())
            if values[is_best].mean() - values[~is_best].mean() > _STANDS_OUT * error:
                groups.append(_some(rows[is_best], targets, rng))
    return groups


def _is_gross(claims: Claims, rows: np.ndarray, reruns: np.ndarray) -> bool:
    """Any task and seed of the entry might have been picked, so the alarms are shared among them all."""
    means = reruns[np.isfinite(reruns[:, rows[0]])][:, rows].mean(axis=1)
    pairs = len(set(zip(claims.tasks, claims.seeds, strict=True)))
    noise = _Noise(means.std(ddof=1) * math.sqrt(1 + 1 / len(means)), len(means) - 1)
    return bool(claims.values[rows].mean() - means.mean() > max(_GROSS, noise.quantile(1 - _ALARMS_OF_A_TASK / pairs)))


def _sharper_test(claims: Claims, rows: np.ndarray, reruns: np.ndarray, alarms: float) -> Finding:
    """On these rows. `reruns` has one row of scores or more."""
    part = Claims(*(column[rows] for column in claims))
    counts = np.bincount(part.tasks)
    weights = 1 / (counts[part.tasks] * len(counts))  # of each score in the headline
    one_success = (weights * part.successes).max() + SAME

    def test(against: np.ndarray, noise: _Noise) -> Finding:
        allowance = max(LEAST_ALLOWANCE, one_success, noise.quantile(1 - alarms / 2))
        difference = _gap_in_the_headline(claims, rows, part.values - against)
        return Finding(reruns[0], difference, allowance, allowance + noise.quantile(_POWER))

    tests = [
        test(reruns[0, rows], _noise_by_spread(part, weights, part.values - reruns[0, rows])),
        test(reruns[:, rows].mean(axis=0), _noise_by_reruns(part, weights, reruns[:, rows])),
    ]
    return min(tests, key=lambda finding: finding.allowance)


def _by_pretraining(claims: Claims, values: np.ndarray) -> np.ndarray:
    """The sums of the values, with a row for each set of sources and a column for each seed."""
    sums = np.zeros((claims.sources.max() + 1, claims.seeds.max() + 1))
    np.add.at(sums, (claims.sources, claims.seeds), values)
    return sums


def _noise_by_reruns(claims: Claims, weights: np.ndarray, reruns: np.ndarray) -> _Noise:
    """Of a claim less the mean of the reruns."""
    if (count := len(reruns)) == 1:
        return _UNKNOWN
    variances = np.var([_by_pretraining(claims, weights * each) for each in reruns], axis=0, ddof=1)
    return _Noise.of_a_sum(variances * (1 + 1 / count), count - 1)


def _noise_by_spread(claims: Claims, weights: np.ndarray, gaps: np.ndarray) -> _Noise:
    """Over the seeds, so that a task which is raised on all of them adds none. With one seed, over the sources."""
    seeds = min(len(np.unique(claims.seeds[claims.tasks == task])) for task in np.unique(claims.tasks))
    if seeds > 1:
        task_gaps = np.bincount(claims.tasks, gaps) / np.bincount(claims.tasks)
        parts = _by_pretraining(claims, weights * (gaps - task_gaps[claims.tasks]))
        return _Noise.of_a_sum((parts**2).sum(axis=1) * seeds / (seeds - 1), seeds - 1)
    parts = _by_pretraining(claims, weights * (gaps - gaps @ weights)).sum(axis=1)
    return _Noise(math.sqrt(len(parts) * parts.var(ddof=1)), len(parts) - 1) if len(parts) > 1 else _UNKNOWN


def _gap_in_the_headline(claims: Claims, rows: np.ndarray, gaps: np.ndarray) -> float:
    """The headline clips each task's mean, so a claim that is far too low on one task makes up for none on another."""
    means = np.bincount(claims.tasks, claims.values) / np.bincount(claims.tasks)
    task_gaps = np.bincount(claims.tasks[rows], gaps) / np.bincount(claims.tasks[rows])
    return float((means.clip(0, 1) - (means - task_gaps).clip(0, 1)).mean())
