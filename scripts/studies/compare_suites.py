"""Print how well our suites rank the baselines as Meta-World does, and the quick setting as all of suite 2 does."""

import argparse
from itertools import combinations

import pandas as pd

from mtil_baselines.benchmark.headline import headline
from mtil_baselines.benchmark.protocol import SPLITS
from mtil_baselines.benchmark.statistics import difference, paired
from mtil_baselines.scoring.planning import SuitePart
from mtil_baselines.suites import suite_2
from mtil_baselines.suites.catalog import suite_scores
from mtil_baselines.suites.suite import CEILING

CONTRASTED = ("hierarchical", "bc-tuned", "mtbc-shrunk-tuned")
TUNED_ON_BOTH = ("parts-ensemble", "parts-first", "chunked", "lora", "data-retrieval", "transformer")


def headlines(scores: pd.DataFrame) -> pd.Series:
    """Of each method but the ceiling."""
    values = {}
    for method, rows in scores[scores["method"] != CEILING].groupby("method"):
        returns = {task: paired(each) for task, each in rows.groupby("task")}
        values[method] = headline(returns, blocks={task: task for task in returns}).value
    return pd.Series(values, dtype=float)


def quick_scores() -> pd.DataFrame:
    grids = SuitePart(None, None, "validation", None, None).quick(suite_2.SUITE).grids(suite_2.SUITE)
    cells = [(grid.name, cell.seed, cell.target) for grid in grids for cell in grid.cells(with_sources=True)]
    return suite_scores(2, "validation").merge(pd.DataFrame(cells, columns=["task", "seed", "target"]))


def print_agreement(columns: dict[str, pd.Series], standard: str) -> None:
    table = pd.DataFrame({name: column for name, column in columns.items() if len(column)})
    print(table.sort_values(standard, ascending=False).round(2).to_string(na_rep=""))
    for name in table.columns.drop(standard):
        both = table[[standard, name]].dropna()
        correlation = both.corr("spearman").iloc[0, 1]
        print(f"Spearman's correlation of {name} with {standard}: {correlation:.2f}, over {len(both)} methods")
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SPLITS, default="test", help="default: test")
    split = parser.parse_args().split
    outside, ours = suite_scores("metaworld", split), suite_scores(2, split)
    groups = ours["task"].map({task.name: task.group for task in suite_2.TASKS})
    columns = {
        "Meta-World": outside,
        "suite 1": suite_scores(1, split),
        "suite 2": ours,
        **dict(iter(ours.groupby(groups))),
    }
    values = {name: headlines(scores) for name, scores in columns.items()}
    print_agreement(values, "Meta-World")
    if split == "validation":
        print_agreement({"suite 2": values["suite 2"], "quick": headlines(quick_scores())}, "suite 2")
    else:
        print("Without the methods that were tuned on both suite 2 and Meta-World:")
        others = values["suite 2"].drop(list(TUNED_ON_BOTH))
        print_agreement({"Meta-World": values["Meta-World"].reindex(others.index), "suite 2": others}, "Meta-World")
        for task, scores in outside.groupby("task"):
            returns = {name: paired(scores[scores["method"] == name]) for name in CONTRASTED}
            for first, second in combinations(CONTRASTED, 2):
                print(f"{task}: {first} leads {second} by {difference(returns[first], returns[second]):.2f}")
