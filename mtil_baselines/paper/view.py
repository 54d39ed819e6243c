"""One id's results with one learner, looked up by multiples of its |D|."""

from functools import cached_property

import pandas as pd

from mtil_baselines.benchmark.method import TUNED
from mtil_baselines.benchmark.protocol import MAIN
from mtil_baselines.benchmark.scores import COLUMNS, Results
from mtil_baselines.benchmark.statistics import paired, summarize
from mtil_baselines.paper.correlations import Correlation, correlate
from mtil_baselines.report.figures import short_name


class EnvView:
    """With `tuned`, "bc" and "mtbc" stand for their tuned twins."""

    def __init__(self, results: Results, env_id: str, tuned: bool = False) -> None:
        self.tuned = tuned
        self.name = short_name(env_id)
        self.unit, self.discrete = results.envs[env_id]
        self._tables = {
            name: table[(table["env"] == env_id) & ~table["method"].isin(results.own)]
            for name, table in results.tables.items()
        }
        self._correlations: dict[tuple[str, float | None], dict[tuple[int | str, str], Correlation]] = {}

    def scores(
        self, method: str, t: int | None = None, n: float | None = None, m: float | None = None, experiment: str = MAIN
    ) -> pd.DataFrame:
        rows = self._tables.get(experiment, pd.DataFrame(columns=COLUMNS))
        rows = rows[rows["method"] == method + TUNED * self.tuned]
        for column, value in (("T", t), ("N", n and round(n * self.unit)), ("M", m and round(m * self.unit))):
            rows = rows if value is None else rows[rows[column] == value]
        return rows

    def returns(
        self, method: str, t: int | None = None, n: float | None = None, m: float | None = None, experiment: str = MAIN
    ) -> pd.Series:
        """Normalised, by seed and target."""
        return paired(self.scores(method, t, n, m, experiment))

    def summary(
        self, method: str, n: float | None = None, m: float | None = None, experiment: str = MAIN
    ) -> pd.DataFrame:
        return summarize(self.scores(method, None, n, m, experiment))

    def multiples(self, rows: pd.DataFrame, column: str) -> list[float]:
        return sorted(set(rows[column] / self.unit))

    @cached_property
    def source_counts(self) -> list[int]:
        return sorted(set(self.scores("mtbc")["T"]))

    def correlations(self, estimate: str, n: float | None = None) -> dict[tuple[int | str, str], Correlation]:
        """Of MTBC at M = |D|, over targets, seeds and, unless it is given, N."""
        if (estimate, n) not in self._correlations:
            rows = self.scores("mtbc", n=n, m=1)
            self._correlations[estimate, n] = correlate(rows, estimate) if len(rows) and estimate in rows else {}
        return self._correlations[estimate, n]
