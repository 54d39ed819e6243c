"""Four sources that our selector chooses from a seed's sixteen, against all sixteen and against the first four."""

import argparse
from pathlib import Path

import pandas as pd

from mtil_baselines import SelectSources, evaluate
from mtil_baselines.methods.catalog import make_baseline
from mtil_baselines.report.content import Table
from mtil_baselines.report.statistics import difference, mean_with_interval, paired

SEEDS = 3


def row(env_id: str, name: str, folder: Path) -> list[object]:
    method = make_baseline(name)
    chosen, four, sixteen = (
        paired(evaluate(each, env_id, T=count, seeds=SEEDS, baselines=[], folder=folder).scores)
        for each, count in ((SelectSources(method=method), 16), (method, 4), (method, 16))
    )
    means = [mean_with_interval(returns).value for returns in (four, chosen, sixteen)]
    return [env_id, name, *means, difference(chosen, four), difference(chosen, sixteen)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("selection"), metavar="DIR")
    folder = parser.parse_args().out
    rows = [row(env_id, name, folder) for env_id in ("CheetahRun", "WalkerWalk") for name in ("mtbc", "embedding")]
    columns = ["id", "method", "4 random", "4 chosen", "16 random", "chosen - 4 random", "chosen - 16 random"]
    print(Table("selection", "", pd.DataFrame(rows, columns=columns)).plain())
