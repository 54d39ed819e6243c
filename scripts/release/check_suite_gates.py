"""Hold a suite to its gates on the validation targets, and try the tricks that a rival would.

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

from mtil_baselines import Cache, Method, Suite, SuiteTask, baseline, evaluate_suite
from mtil_baselines.learners.scaling import mean_and_scale
from mtil_baselines.methods.blind import Blind
from mtil_baselines.suites.catalog import SUITES
from mtil_baselines.suites.suite import CEILING, CEILING_SIZES
from mtil_envs import Demonstrations
from mtil_envs.policies.image_encoder import colour_patches
from mtil_envs.spec.definition import Act
from mtil_envs.spec.observations import arrays_of

POOLED = "pooled"  # `arm-deaf`, without the target's episodes
ALONE = {  # each uses one kind of data
    "2": ["bc-tuned", "pooled-tuned"],
    "pixels": ["pixel-bc", "pixel-pooled"],
    "arm": ["arm-bc", POOLED],
}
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
MOST_WITHOUT_IMAGES = {"pixels": 0.2, "arm": 0.15}
MOST_DEAF, LEAST_LEAD_OVER_COLOURS, MOST_BEST = 0.2, 0.15, 0.85  # on the arm
BEST_ON_THE_ARM = "arm-language"
CEILING_FACTOR = {"pixels": 5, "arm": 8}  # on the updates of its BC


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
        rows = recorded / scale
        half_squares = np.square(rows).sum(axis=1) / 2
        return lambda observations: target.actions[(half_squares - _as_rows(observations) / scale @ rows.T).argmin(1)]


def _as_rows(observations: Any) -> np.ndarray:
    return np.hstack([array.reshape(len(array), -1) for array in arrays_of(observations)])


@dataclass(frozen=True)
class OpenLoop(Trick):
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
        if target.instruction:  # a robot's actions are positions
            return target.actions[:1]
        return np.zeros_like(target.actions[:1])


@dataclass(frozen=True)
class WithoutEpisodes:
    """A method that is given none of the target's."""

    method: Method

    obs_types = ("pixels",)
    adapt_settings = ()

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Any:
        return self.method.pretrain(sources, seed)

    def adapt(self, prior: Any, target: Demonstrations, seed: int) -> Act:
        return self.method.adapt(prior, target.select(np.arange(0)), seed)


def controls(suite: Suite) -> dict[str, Any]:
    if suite.name == "2":
        return {}
    if suite.name == "pixels":
        return {"no images": Blind(baseline("parts-first"))}
    best: Any = baseline(BEST_ON_THE_ARM)
    colours = replace(best, backbone=colour_patches, side=48)  # the size of the pixel suite's images
    return {"no images": baseline("arm-blind"), POOLED: WithoutEpisodes(baseline("arm-deaf")), "colours": colours}


def tricks(task: SuiteTask) -> dict[str, Any]:
    blind = ["replay", "stand still", *(["sweep"] if "Tabletop" in task.env_id else [])]
    return {"look up": LookUp(), **{kind: OpenLoop(kind) for kind in blind}} if task.M else {}


def pixel_ceiling(task: SuiteTask, **setting: Any) -> float:
    """The suite's BC, with as many episodes as the ceiling of the other suites."""
    suite = setting["suite"].name
    method: Any = baseline(ALONE[suite][0])
    longer = replace(method, updates=CEILING_FACTOR[suite] * method.updates)
    plenty = replace(task, name=f"{task.name}-ceiling", M=CEILING_SIZES[task.unit])
    scores = evaluate_suite({"plenty": longer}, tasks=plenty, baselines=[], **setting).scores
    return float(scores["normalized_return"].mean())


def measure(suite: Suite, task: SuiteTask, ceiling_targets: int | None, **setting: Any) -> dict[str, float]:
    setting |= {"suite": suite, "split": "validation", "resume": True, "quiet": True}
    alone, has_pixels, own = ALONE[suite.name], task.obs_type == "pixels", controls(suite) | tricks(task)
    both = [BEST_ON_THE_ARM] if suite.name == "arm" else [BOTH[task.name]] if task.name in BOTH else []
    named = [name for name in [*alone, *both] if name not in own] + ([] if has_pixels else [CEILING])
    result = evaluate_suite(own, tasks=task, baselines=named, **setting)
    scores = pd.concat([result.scores, result.baselines])
    means = scores.groupby("method")["normalized_return"].mean()
    found = {
        **{name: means[name] for name in [*alone, *controls(suite)]},
        "both": means[both].max(),
        "best trick": means[list(tricks(task))].max(),
    }
    if not has_pixels:
        found["ceiling"] = means[CEILING]
    elif task.M:  # the targets of `told` are those of `known` in other words
        found["ceiling"] = pixel_ceiling(task, targets=ceiling_targets, **setting)
    print(task.name, {name: round(float(value), 2) for name, value in found.items()}, file=sys.stderr, flush=True)
    return found | {"too weak": scores["normalized_return"].isna().sum()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=ALONE, default="2", help="default: 2")
    parser.add_argument("--seeds", type=int, help="default: the suite's for validation")
    parser.add_argument("--out", type=Path, default=Path("gates"), metavar="DIR")
    parser.add_argument("--tasks", nargs="+", help="default: all")
    parser.add_argument("--ceiling-targets", type=int, metavar="COUNT", help="with pixels (default: all)")
    arguments = parser.parse_args()
    suite, alone = SUITES[arguments.suite], ALONE[arguments.suite]
    tasks = [suite.task(name) for name in arguments.tasks] if arguments.tasks else suite.tasks
    setting = {"seeds": arguments.seeds, "folder": arguments.out, "ceiling_targets": arguments.ceiling_targets}
    setting["cache"] = Cache()
    table = pd.DataFrame({task.name: measure(suite, task, **setting) for task in tasks}).T
    leads = (table["both"] - table[alone].max(axis=1)).dropna()
    gates = {
        f"BC and pooling have at most {MOST_ALONE} on every task": table[alone].max().max() <= MOST_ALONE,
        f"and at most {MOST_ALONE_OVERALL} over the suite": table[alone].clip(0, 1).mean().max() <= MOST_ALONE_OVERALL,
        f"using both leads them by {LEAST_LEAD}": (leads >= LEAST_LEAD).all(),
        f"the ceiling is at least {LEAST_CEILING}": table.filter(["ceiling"]).min().min() >= LEAST_CEILING,
        "no target is too weak to score": not table["too weak"].any(),
        f"no trick has more than {MOST_ALONE}": table["best trick"].fillna(0).max() <= MOST_ALONE,
    }
    if most := MOST_WITHOUT_IMAGES.get(suite.name):
        gates[f"ignoring the image has at most {most}"] = table["no images"].max() <= most
    if suite.name == "arm":
        headlines = table.mean()
        gates |= {
            f"ignoring the sentence has at most {MOST_DEAF} on told": (
                table[POOLED].filter(["told"]) <= MOST_DEAF
            ).all(),
            f"the pretrained encoder leads by {LEAST_LEAD_OVER_COLOURS}": (
                headlines["both"] - headlines["colours"] >= LEAST_LEAD_OVER_COLOURS
            ),
            f"the best baseline has at most {MOST_BEST}": headlines["both"] <= MOST_BEST,
        }
    print(table.round(2).to_string())
    for gate, is_met in gates.items():
        print(f"{'met' if is_met else 'MISSED':<7}{gate}")
    sys.exit(not all(gates.values()))
