"""How well the errors that `mtil compare` prints pick the method with the best success rate, beside other guides.

Every method is pretrained once on the sources, and adapted to one and to five episodes of each target. Its policy is
measured as `mtil compare` measures it, and is then run in the simulator. What is done is kept in the folder, so
that a later run adds methods or only prints the tables.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtil_baselines.learners.scaling import mean_and_scale
from mtil_baselines.own_data import comparison, quality
from mtil_baselines.own_data.cleaning.clean import Cleaning, clean
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.reading import read_tasks
from mtil_baselines.own_data.settings import find_method
from mtil_baselines.own_data.task import Task
from mtil_baselines.own_data.training import Pretrained, pretrain
from mtil_baselines.suites import metaworld
from mtil_envs import demonstrations
from mtil_envs.registry import lookup
from mtil_envs.sim.rollout import episode_returns, start_seeds

METHODS = ("bc-tuned", "mtbc-tuned", "mtbc-shrunk-tuned", "pooled-finetune-tuned", "chunked", "flow")
COUNTS = (1, 5)
SOURCE_EPISODES, TARGET_EPISODES = 10, 15
SEED = 0
DISTURBANCE = 0.1  # in an input's standard deviations


@dataclass(frozen=True)
class Setting:
    register: Callable[[], str]
    sources: Sequence[int]
    targets: Sequence[int]
    scored_episodes: int


SETTINGS = {
    "metaworld": Setting(metaworld.register, metaworld.TEST, metaworld.VALIDATION, scored_episodes=10),
    # Three sources and one target of each skill.
    "tabletop": Setting(lambda: "Tabletop", range(42), range(42, 56), scored_episodes=20),
}


def recorded(env_id: str, variants: Sequence[int], episodes: int, folder: Path) -> list[Task]:
    paths = [folder / f"{variant}-{episodes}.npz" for variant in variants]
    for variant, path in zip(variants, paths, strict=True):
        if not path.exists():
            demonstrations(env_id, variant, seed=SEED, episodes=episodes).save(path)
    return clean(read_tasks(paths, None, Naming()), Cleaning())


def guides(policy: Any, training: Task, measured: Task, target: Task) -> dict[str, float]:
    """Each is lower for a policy that it takes to be better."""
    _, scale = mean_and_scale(target.actions.astype(float))
    taken = quality.actions_taken(policy, measured)
    differences = np.abs(taken - measured.actions) / scale
    step_errors = np.square(differences).mean(axis=1)
    episode_errors = [each.mean() for each in np.split(step_errors, measured.episode_ends[:-1])]
    lengths = np.linalg.norm(taken, axis=1) * np.linalg.norm(measured.actions, axis=1)

    noise = np.random.default_rng(SEED).normal(size=measured.observations.shape) * measured.observations.std(axis=0)
    disturbed = replace(measured, observations=(measured.observations + DISTURBANCE * noise).astype(np.float32))
    replanning = replace(policy, play=1) if hasattr(policy, "play") else policy
    replanned = quality.actions_taken(replanning, measured)
    return {
        "squared": quality.errors(taken, measured, training, target).policy,
        "absolute": differences.mean(),
        "root": np.sqrt(differences).mean(),
        "median step": quality.errors(taken, measured, training, target, median=True).policy,
        "median episode": np.median(episode_errors),
        "steps far off": (differences.max(axis=1) > 0.5).mean(),
        "angle": 1 - ((taken * measured.actions).sum(axis=1) / np.maximum(lengths, 1e-9)).mean(),
        "squared, disturbed": np.square((quality.actions_taken(policy, disturbed) - measured.actions) / scale).mean(),
        "squared, replanned": np.square((replanned - measured.actions) / scale).mean(),
        "absolute, replanned": np.abs((replanned - measured.actions) / scale).mean(),
    }


def measure(pretrained: Pretrained, env_id: str, setting: Setting, targets: list[Task]) -> pd.DataFrame:
    definition, rows = lookup(env_id), []
    for variant, target in zip(setting.targets, targets, strict=True):
        seeds = start_seeds(definition, variant)[: setting.scored_episodes]
        for training, measured in comparison.splits(target, COUNTS, SEED):
            policy = pretrained.adapt(training, SEED)
            success = episode_returns(definition, variant, policy, seeds).mean()
            row = {"target": variant, "episodes": training.episode_count, "success": success}
            rows.append(row | guides(policy, training, measured, target))
    return pd.DataFrame(rows)


def results_of(setting: Setting, methods: Sequence[str], folder: Path) -> pd.DataFrame:
    folder.mkdir(parents=True, exist_ok=True)
    if missing := {name: find_method(name)[1] for name in methods if not (folder / f"{name}.csv").exists()}:
        env_id = setting.register()
        sources = recorded(env_id, setting.sources, SOURCE_EPISODES, folder)
        targets = recorded(env_id, setting.targets, TARGET_EPISODES, folder)
        for name, method in missing.items():
            pretrained = pretrain(method, sources, SEED)
            measure(pretrained, env_id, setting, targets).to_csv(folder / f"{name}.csv", index=False)
    return pd.concat([pd.read_csv(folder / f"{name}.csv").assign(method=name) for name in methods], ignore_index=True)


def judge(results: pd.DataFrame, guide: str) -> dict[str, object]:
    """A case is a target with a number of episodes. One in which all methods have the same success is no test."""
    success = results.pivot_table("success", ["episodes", "target"], "method")
    values = results.pivot_table(guide, ["episodes", "target"], "method")
    picked = success.to_numpy()[np.arange(len(success)), values.to_numpy().argmin(axis=1)]
    is_test = success.max(axis=1) > success.min(axis=1)
    row: dict[str, object] = {
        "cases won": f"{(picked == success.max(axis=1))[is_test].sum()} of {is_test.sum()}",
        "success of picks": picked.mean(),
    }
    for count in COUNTS:  # as `mtil compare` picks: by the mean over the targets
        means, rates = values.loc[count].mean(), success.loc[count].mean()
        row[f"pick from {count}"] = f"{means.idxmin()} {rates[means.idxmin()]:.2f}"
        row[f"Spearman {count}"] = (-means).corr(rates, method="spearman")
    return row


def report(name: str, results: pd.DataFrame) -> None:
    success = results.pivot_table("success", ["episodes", "target"], "method")
    tests = success[success.max(axis=1) > success.min(axis=1)]
    by_chance = tests.eq(tests.max(axis=1), axis=0).mean(axis=1).sum()
    guide_names = results.columns.drop(["target", "episodes", "success", "method"])
    print(f"\n{name}: success rates\n{success.groupby('episodes').mean().T.round(2)}")
    print(f"A pick at random wins {by_chance:.1f} cases, and has a success rate of {success.mean(axis=None):.2f}.")
    print(f"The best of each case has {success.max(axis=1).mean():.2f}.")
    print(pd.DataFrame([judge(results, guide) for guide in guide_names], index=guide_names).round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("guides"), metavar="DIR")
    parser.add_argument("--on", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--tasks", type=int, metavar="N", help="the first N sources and targets alone, for a trial")
    arguments = parser.parse_args()
    for each in arguments.on:
        whole, first = SETTINGS[each], slice(arguments.tasks)
        setting = replace(whole, sources=whole.sources[first], targets=whole.targets[first])
        folder = arguments.out / (f"{each}-{arguments.tasks}" if arguments.tasks else each)
        report(each, results_of(setting, arguments.methods, folder))
