"""Record an episode as a video: of an expert or a saved policy, or of a score of a suite beside the expert."""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mtil_baselines.benchmark.protocol import SPLITS, Grid
from mtil_baselines.benchmark.scores import suite_of
from mtil_baselines.cli import options
from mtil_baselines.runner.attempts import Attempts
from mtil_baselines.runner.folders import read_folders
from mtil_baselines.runner.plan import Plan
from mtil_baselines.runner.rebuild import Rebuilder
from mtil_baselines.runner.store import Store
from mtil_baselines.scoring.planning import suite_request
from mtil_baselines.suites.catalog import DEFAULT_SUITE, SUITES, find_suite, suite_scores
from mtil_baselines.suites.suite import Suite
from mtil_envs import load_expert, load_policy, record_video
from mtil_envs.data.video import record
from mtil_envs.experts.manifest import label
from mtil_envs.registry import lookup
from mtil_envs.spec.definition import Act
from mtil_envs.spec.family import check_count

NAME = "video"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="FILE", help=".gif, .webp or .mp4 (default: a .gif named after the episode)")
    add("--steps", type=int, help="default: the whole episode")
    add("--seed", type=int, default=0, help="of the start state or, with --task, of the score (default: 0)")
    add("--episode", type=int, metavar="I", help="draw scored start state I beside the expert (a score: its worst)")
    options.add_experts_folder(parser)

    of_an_id = parser.add_argument_group("of an id")
    of_an_id.add_argument("id", nargs="?", metavar="ID", help=options.ID_HELP)
    options.add_variant(of_an_id)
    of_an_id.add_argument("--policy", type=Path, metavar="FILE", help="a saved policy, in place of the expert")

    add = parser.add_argument_group("of a score, whose policy is made again").add_argument
    add("--suite", type=str.lower, choices=SUITES, default=DEFAULT_SUITE, help="default: %(default)s")
    add("--task", help="one of the suite's, or module:NAME")
    add("--target", type=int, metavar="K", help="the target's variant, of either split")
    add("--method", help="module:Class, or the name of a baseline")
    add("--results", type=Path, metavar="DIR", help="a run's folder, whose data then need not be made again")
    add("--data", type=Path, metavar="DIR", help="an export, in place of the data that would be made here")


def execute(arguments: argparse.Namespace) -> None:
    of_a_score = [getattr(arguments, name) is not None for name in ("task", "target", "method")]
    if arguments.id and not any(of_a_score):
        _of_an_id(arguments)
    elif all(of_a_score) and not (arguments.id or arguments.policy) and arguments.variant is None:
        _of_a_score(arguments)
    else:
        raise ValueError("name either an ID, with --variant and --policy, or a score by --task, --target and --method")


def _of_an_id(arguments: argparse.Namespace) -> None:
    definition, variant = lookup(arguments.id), arguments.variant
    if arguments.episode is not None and arguments.seed:
        raise ValueError("--seed and --episode each choose the start state: pass one of them")
    path = arguments.out or Path(f"{definition.name}-{label(variant)}.gif")
    policy: Act
    if arguments.policy:
        policy = load_policy(arguments.policy)
    else:
        policy = load_expert(definition.id, variant, folder=arguments.experts)
    if arguments.episode is None:
        total = record(definition, variant, policy, path, arguments.seed, arguments.steps)
        print(f"Wrote {path}; the return was {total:.1f}")
    else:
        further = {name: getattr(arguments, name) for name in ("episode", "steps", "experts")}
        _say_returns(path, arguments.episode, *record_video(policy, definition.id, variant, path, **further))


def _of_a_score(arguments: argparse.Namespace) -> None:
    suite, seed, target = find_suite(arguments.suite), check_count("seed", arguments.seed), arguments.target
    grid = _grid_with(suite, arguments.task, seed, target)
    request = suite_request(suite, [grid], {}, [arguments.method], False, arguments.experts, arguments.data)
    plan = Plan(replace(request, only={(grid.name, seed, target)}), Attempts())
    path = arguments.out or Path(f"{grid.name}-seed{seed}-target{target}.gif")
    rebuilder = Rebuilder(plan, Store(arguments.results) if arguments.results else None)
    video = rebuilder.video(
        plan.scores[0], _scored_return(suite, plan, arguments.results), path, arguments.episode, arguments.steps
    )
    _say_returns(path, video.episode, video.policy_return, video.expert_return)
    print(f"The score's {grid.episodes} episodes have a mean return of {video.mean_return:.5g}.")


def _scored_return(suite: Suite, plan: Plan, folder: Path | None) -> float | None:
    """That of the plan's one score, if the folder has it or it ships."""
    [score], [grid] = plan.scores, plan.request.grids
    tables = [] if plan.request.entries[score.method].own else [suite_scores(suite, grid.split)]
    if folder and Store(folder).runs():
        tables = [each for name, each in read_folders([folder]).tables.items() if suite_of(name) == suite.name] + tables
    place = {"task": grid.name, "method": score.method, "seed": score.cell.seed, "target": score.cell.target}
    place |= {"M": score.cell.target_size, "episodes": grid.episodes}
    for scores in tables:
        for scored in scores.loc[(scores[list(place)] == pd.Series(place)).all(axis=1), "return"]:
            return float(scored)
    return None


def _grid_with(suite: Suite, task: str, seed: int, target: int) -> Grid:
    """That of one seed, in the split that has the target."""
    known = []
    for split in SPLITS:
        [grid] = suite.grids([task], seed + 1, split)
        grid = replace(grid, seeds=(seed,))
        targets = [cell.target for cell in grid.cells(with_sources=False)]
        if target in targets:
            return grid
        known += targets
    raise ValueError(f"{target} is no target of the task {task} with seed {seed}, which has {known}")


def _say_returns(path: Path, episode: int, ours: float, experts: float) -> None:
    print(f"Wrote {path}, of episode {episode}; the return was {ours:.1f}, and the expert's {experts:.1f}")
