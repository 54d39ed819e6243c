"""Hold suite 2 or the pixel suite to its gates on the validation targets, and try the tricks that a rival would.

A baseline is run only where its scores do not ship. The same command resumes.
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces
from scipy.spatial import KDTree

from mtil_baselines import Method, Suite, SuiteTask, baseline, evaluate_suite
from mtil_baselines.learners.scaling import mean_and_scale
from mtil_baselines.learners.torch.keypoints import with_states
from mtil_baselines.suites.catalog import SUITES
from mtil_baselines.suites.suite import CEILING, CEILING_SIZES
from mtil_envs import Demonstrations
from mtil_envs.spec.definition import Act
from mtil_envs.spec.observations import arrays_of

ALONE = {"2": ["bc-tuned", "pooled-tuned"], "pixels": ["pixel-bc", "pixel-pooled"]}  # each uses one kind of data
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
    **dict.fromkeys(("place", "looks", "mixed"), "pixel-parts-first"),
}
MOST_ALONE, MOST_ALONE_OVERALL, LEAST_LEAD, LEAST_CEILING = 0.65, 0.3, 0.1, 0.85
MOST_WITHOUT_IMAGES = 0.2
PIXEL_CEILING_FACTOR = 5  # on `pixel-bc`'s updates


class Trick:
    """Learns nothing, and ignores the sources."""

    obs_types = ("state", "pixels")
    needs_sources = False

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        pass


class LookUp(Trick):
    """Copies the action at the nearest observation of the target's demonstrations."""

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Act:
        recorded = _as_rows(target.observations)
        scale = mean_and_scale(recorded)[1]
        tree = KDTree(recorded / scale)
        return lambda observations: target.actions[tree.query(_as_rows(observations) / scale)[1]]


def _as_rows(observations: Any) -> np.ndarray:
    return np.hstack([array.reshape(len(array), -1) for array in arrays_of(observations)])


@dataclass(frozen=True)
class Blind(Trick):
    """Plays a loop of actions, whatever it sees."""

    kind: str

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Act:
        loop, steps = self._loop(target), count()
        return lambda observations: loop[np.full(len(arrays_of(observations)[0]), next(steps) % len(loop))]

    def _loop(self, target: Demonstrations) -> np.ndarray:
        if self.kind == "replay":
            return target.actions
        if self.kind == "sweep":  # the tabletop's hand, low and closed, in wide zigzags from the back to the front
            left, right = [[-1, -0.1, -1, 1]] * 20, [[1, -0.1, -1, 1]] * 20
            return np.array([[1, 1, -1, 1]] * 15 + (left + right) * 5, np.float32)
        if isinstance(target.action_space, spaces.Discrete):
            return np.array([target.action_space.n - 1])  # the lake's last action is to stay
        return np.zeros_like(target.actions[:1])


@dataclass(frozen=True)
class WithoutImages:
    """A method for states, which is given `agent_pos` alone."""

    method: Method

    obs_types = ("pixels",)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Any:
        return self.method.pretrain([self._joints(source) for source in sources], seed)

    def adapt(self, prior: Any, target: Demonstrations, seed: int) -> Act:
        policy = self.method.adapt(prior, self._joints(target), seed)
        return lambda observations: policy(observations["agent_pos"])

    def _joints(self, data: Demonstrations) -> Demonstrations:
        return with_states(data, data.observations["agent_pos"], data.final_observations["agent_pos"])


def pixel_ceiling(task: SuiteTask, **setting: Any) -> float:
    """`pixel-bc`, with as many episodes as the ceiling of the other suites."""
    method: Any = baseline("pixel-bc")
    longer = replace(method, updates=PIXEL_CEILING_FACTOR * method.updates)
    plenty = replace(task, name=f"{task.name}-ceiling", M=CEILING_SIZES[task.unit])
    scores = evaluate_suite({"plenty": longer}, tasks=plenty, baselines=[], **setting).scores
    return float(scores["normalized_return"].mean())


def measure(suite: Suite, task: SuiteTask, **setting: Any) -> dict[str, float]:
    setting |= {"suite": suite, "split": "validation", "resume": True, "quiet": True}
    alone, has_pixels = ALONE[suite.name], task.obs_type == "pixels"
    blind = ["replay", "stand still", *(["sweep"] if task.unit == "episodes" else [])]
    tricks = {"look up": LookUp(), **{kind: Blind(kind) for kind in blind}}
    both = [BOTH[task.name]] if task.name in BOTH else []
    own: dict[str, Any] = {**tricks, "no images": WithoutImages(baseline("parts-first"))} if has_pixels else tricks
    named = [*alone, *both] if has_pixels else [*alone, *both, CEILING]
    result = evaluate_suite(own, tasks=task, baselines=named, **setting)
    scores = pd.concat([result.scores, result.baselines])
    means = scores.groupby("method")["normalized_return"].mean()
    too_weak = scores["normalized_return"].isna().sum()
    ceiling = pixel_ceiling(task, **setting) if has_pixels else means[CEILING]
    found = {"both": means[both].max(), "ceiling": ceiling, "best trick": means[list(tricks)].max()}
    return {**means[alone], **found, **means.filter(["no images"]), "too weak": too_weak}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=ALONE, default="2", help="default: 2")
    parser.add_argument("--seeds", type=int, help="default: the suite's for validation")
    parser.add_argument("--out", type=Path, default=Path("gates"), metavar="DIR")
    parser.add_argument("--tasks", nargs="+", help="default: all")
    arguments = parser.parse_args()
    suite, alone = SUITES[arguments.suite], ALONE[arguments.suite]
    tasks = [suite.task(name) for name in arguments.tasks] if arguments.tasks else suite.tasks
    setting = {"seeds": arguments.seeds, "folder": arguments.out}
    table = pd.DataFrame({task.name: measure(suite, task, **setting) for task in tasks}).T
    leads = (table["both"] - table[alone].max(axis=1)).filter(BOTH)
    gates = {
        f"BC and pooling have at most {MOST_ALONE} on every task": table[alone].max().max() <= MOST_ALONE,
        f"and at most {MOST_ALONE_OVERALL} over the suite": table[alone].clip(0, 1).mean().max() <= MOST_ALONE_OVERALL,
        f"using both leads them by {LEAST_LEAD}": (leads >= LEAST_LEAD).all(),
        f"the ceiling is at least {LEAST_CEILING}": table["ceiling"].min() >= LEAST_CEILING,
        "no target is too weak to score": not table["too weak"].any(),
        f"no trick has more than {MOST_ALONE}": table["best trick"].max() <= MOST_ALONE,
    }
    if "no images" in table:
        gates[f"ignoring the image has at most {MOST_WITHOUT_IMAGES}"] = table["no images"].max() <= MOST_WITHOUT_IMAGES
    print(table.round(2).to_string())
    for gate, is_met in gates.items():
        print(f"{'met' if is_met else 'MISSED':<7}{gate}")
    sys.exit(not all(gates.values()))
