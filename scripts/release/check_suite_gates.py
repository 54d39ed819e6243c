"""Hold suite 2 to its gates on the validation targets, and try the tricks that a rival would.

A baseline is run only where its scores do not ship. The same command resumes.
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from gymnasium import spaces
from scipy.spatial import KDTree

from mtil_baselines import SuiteTask, evaluate_suite
from mtil_baselines.learners.scaling import mean_and_scale
from mtil_baselines.suites.suite_2 import SUITE
from mtil_envs import Demonstrations
from mtil_envs.spec.definition import Act

ALONE = ["bc-tuned", "pooled-tuned"]  # each uses one kind of data
BOTH = {  # a baseline that uses both kinds and suits the task; on `misled`, matching BC is the test
    "bodies": "mtbc-shrunk-tuned",
    "lake": "mtbc-tuned",
    "goals": "embedding-tuned",
    "many": "embedding-tuned",
    "rewired": "mtbc-tuned",
    "sensors": "hierarchical",
    "known": "chunked",
    "beyond": "mtbc-shrunk-tuned",
    "miswired": "mtbc-shrunk-tuned",
    "skills": "parts-first",
    "compose": "parts-first",
    "noisy": "embedding-tuned",
    "unsteady": "chunked",
}
MOST_ALONE, MOST_ALONE_OVERALL, LEAST_LEAD, LEAST_CEILING = 0.65, 0.3, 0.1, 0.85


class Trick:
    """Learns nothing, and ignores the sources."""

    needs_sources = False

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        pass


class LookUp(Trick):
    """Copies the action at the nearest state of the target's demonstrations."""

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Act:
        scale = mean_and_scale(target.observations)[1]
        tree = KDTree(target.observations / scale)
        return lambda observations: target.actions[tree.query(observations / scale)[1]]


@dataclass(frozen=True)
class Blind(Trick):
    """Plays a loop of actions, whatever it sees."""

    kind: str

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Act:
        loop, steps = self._loop(target), count()
        return lambda observations: loop[np.full(len(observations), next(steps) % len(loop))]

    def _loop(self, target: Demonstrations) -> np.ndarray:
        if self.kind == "replay":
            return target.actions
        if self.kind == "sweep":  # the tabletop's hand, low and closed, in wide zigzags from the back to the front
            left, right = [[-1, -0.1, -1, 1]] * 20, [[1, -0.1, -1, 1]] * 20
            return np.array([[1, 1, -1, 1]] * 15 + (left + right) * 5, np.float32)
        if isinstance(target.action_space, spaces.Discrete):
            return np.array([target.action_space.n - 1])  # the lake's last action is to stay
        return np.zeros_like(target.actions[:1])


def measure(task: SuiteTask, seeds: int, out: Path) -> dict[str, float]:
    blind = ["replay", "stand still", *(["sweep"] if task.unit == "episodes" else [])]
    tricks = {"look up": LookUp(), **{kind: Blind(kind) for kind in blind}}
    both = [BOTH[task.name]] if task.name in BOTH else []
    result = evaluate_suite(
        tricks,  # type: ignore[arg-type]
        suite=SUITE,
        tasks=task,
        seeds=seeds,
        split="validation",
        baselines=[*ALONE, *both, "ceiling"],
        folder=out,
        resume=True,
        quiet=True,
    )
    scores = pd.concat([result.scores, result.baselines])
    means = scores.groupby("method")["normalized_return"].mean()
    too_weak = scores["normalized_return"].isna().sum()
    found = {"both": means[both].max(), "ceiling": means["ceiling"], "best trick": means[list(tricks)].max()}
    return {**means[ALONE], **found, "too weak": too_weak}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SUITE.validation_seeds, help="default: %(default)s")
    parser.add_argument("--out", type=Path, default=Path("gates"), metavar="DIR")
    parser.add_argument("--tasks", nargs="+", choices=[task.name for task in SUITE.tasks], help="default: all")
    arguments = parser.parse_args()
    tasks = [task for task in SUITE.tasks if not arguments.tasks or task.name in arguments.tasks]
    table = pd.DataFrame({task.name: measure(task, arguments.seeds, arguments.out) for task in tasks}).T
    leads = (table["both"] - table[ALONE].max(axis=1)).filter(BOTH)
    gates = {
        f"BC and pooling have at most {MOST_ALONE} on every task": table[ALONE].max().max() <= MOST_ALONE,
        f"and at most {MOST_ALONE_OVERALL} over the suite": table[ALONE].clip(0, 1).mean().max() <= MOST_ALONE_OVERALL,
        f"using both leads them by {LEAST_LEAD}": (leads >= LEAST_LEAD).all(),
        f"the ceiling is at least {LEAST_CEILING}": table["ceiling"].min() >= LEAST_CEILING,
        "no target is too weak to score": not table["too weak"].any(),
        f"no trick has more than {MOST_ALONE}": table["best trick"].max() <= MOST_ALONE,
    }
    print(table.round(2).to_string())
    for gate, is_met in gates.items():
        print(f"{'met' if is_met else 'MISSED':<7}{gate}")
    sys.exit(not all(gates.values()))
