"""Print how much of a target's data it takes to match `parts-first` without any sources, on each task of suite 2.

The data grows about threefold at a time, until the better of the methods without sources is level. The same command
resumes.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtil_baselines import Method, PartsFirst, SuiteTask, baseline, evaluate_suite, suite_scores
from mtil_baselines.suites.suite_2 import SUITE
from mtil_envs import Demonstrations
from mtil_envs.spec.definition import Act

FACTORS = (1, 3, 10, 30, 100, 300)
MOST_EPISODES = 300


@dataclass(frozen=True)
class Alone:
    """A method whose only source is the target itself."""

    method: Method

    needs_sources = False

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        pass

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Act:
        return self.method.adapt(self.method.pretrain([target], seed), target, seed)


def without_sources(task: SuiteTask) -> dict[str, Method]:
    """On the tabletop, `parts-first`'s inputs and chunks help even without sources, which is no gain of pretraining."""
    if task.unit == "episodes":
        return {"bc-tuned": baseline("bc-tuned"), "alone": Alone(PartsFirst(pretrain_updates=1500))}
    return {"bc-tuned": baseline("bc-tuned")}


def measure(task: SuiteTask, **setting: Any) -> dict[str, Any]:
    """A row of the table. Between the last two sizes, the score is taken to be linear in their logarithm."""
    factors = [each for each in FACTORS if task.unit == "steps" or each * task.M <= MOST_EPISODES]
    shipped = suite_scores(2).query("task == @task.name and method == 'parts-first'")
    means: list[float] = []
    for factor in factors:
        larger = replace(task, name=f"{task.name}-x{factor}", M=factor * task.M)
        scores = evaluate_suite(without_sources(task), tasks=larger, baselines=[], quiet=True, **setting).scores
        goal = shipped.merge(scores[["seed", "target"]].drop_duplicates())["normalized_return"].mean()
        means.append(scores.groupby("method")["normalized_return"].mean().max())
        if means[-1] >= goal:
            needed = f"{np.exp(np.interp(goal, means[-2:], np.log(factors[: len(means)][-2:]))):.1f}"
            break
    else:
        needed = f"over {factors[-1]}"
    row = {"task": task.name, "group": task.group, "M": task.M, "parts-first": goal, "times M": needed}
    return row | {f"x{factor}": mean for factor, mean in zip(factors, means, strict=False)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("saved"), metavar="DIR", help="default: saved")
    parser.add_argument("--workers", type=int, metavar="COUNT", help="default: this process alone")
    parser.add_argument("--tasks", nargs="+", choices=[task.name for task in SUITE.tasks], help="default: all")
    parser.add_argument("--seeds", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--targets", type=int, default=5, help="default: %(default)s")
    arguments = parser.parse_args()
    setting = {name: getattr(arguments, name) for name in ("seeds", "targets", "workers")}
    tasks = [task for task in SUITE.tasks if not arguments.tasks or task.name in arguments.tasks]
    rows = [measure(task, folder=arguments.out / task.name, resume=True, **setting) for task in tasks]
    print(pd.DataFrame(rows).round(2).to_string(index=False, na_rep=""))
