"""Score BC and MTBC on one id, print a table, and write scores.csv and scores.png."""

import argparse
from dataclasses import replace
from pathlib import Path

from mtil_baselines import BCMethod, MTBCMethod
from mtil_baselines.cli import options
from mtil_baselines.report.figures import save_figure, source_tasks_figure
from mtil_baselines.report.statistics import summarize
from mtil_baselines.study.protocol import PRESETS, plan_grid
from mtil_baselines.study.run import run_grid
from mtil_baselines.study.scores import write_scores
from mtil_baselines.training.trainers import TRAINERS
from mtil_envs.experts import TEST_VARIANTS
from mtil_envs.storage import require_writable

NAME = "run"
_PRESET_FIELDS = ("seeds", "episodes", "pretrain_updates", "updates")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--env", default="CheetahRun", metavar="ID", help=f"{options.ID_HELP} (default: CheetahRun)")
    add("--preset", type=str.lower, choices=PRESETS, default="quick", help="the grid and budgets (default: quick)")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--trainer", choices=TRAINERS, default=TRAINERS[0], help="imitation is the slow reference")
    options.add_workers(parser)
    options.add_experts_folder(parser)
    add = parser.add_argument_group("in place of the preset's values").add_argument
    add("-T", "--T", type=int, nargs="+", default=(), help="numbers of source tasks")
    add("-N", "--N", type=int, nargs="+", default=(), help="transitions per source task")
    add("-M", "--M", type=int, nargs="+", default=(), help="transitions of the target task")
    add("--seeds", type=int, metavar="COUNT", help="run seeds 0 to COUNT - 1")
    add("--targets", type=int, default=len(TEST_VARIANTS), metavar="COUNT", help="score the first COUNT test variants")
    add("--episodes", type=int, metavar="COUNT", help="episodes per score")
    add("--pretrain-updates", type=int, metavar="COUNT", help="updates of pretraining")
    add("--updates", type=int, metavar="COUNT", help="updates of BC and of transfer")


def execute(arguments: argparse.Namespace) -> None:
    given = {name: value for name in _PRESET_FIELDS if (value := getattr(arguments, name)) is not None}
    preset = replace(PRESETS[arguments.preset], **given)
    grid = plan_grid(arguments.env, preset, arguments.T, arguments.N, arguments.M, arguments.targets)
    bc = BCMethod(preset.updates, arguments.trainer)
    mtbc = MTBCMethod(preset.pretrain_updates, preset.updates, arguments.trainer)
    require_writable(arguments.out)

    scores = run_grid(grid, bc, mtbc, arguments.workers, arguments.experts)
    table, plot = arguments.out / "scores.csv", arguments.out / "scores.png"
    if moved := write_scores(scores, table):
        print(f"Earlier scores moved to {moved}")
    summary = summarize(scores)
    title = f"{grid.env_id}: {len(grid.seeds)} seeds x {len(grid.targets)} targets x {grid.episodes} episodes"
    print(f"{title}; low to high is the 95% interval")
    print(summary.to_string(index=False, float_format="{:.2f}".format))
    if weak := sorted(set(scores["target"][scores["normalized_return"].isna()])):
        print(f"Left out, as their experts are too weak to score: variants {weak}")
    save_figure(source_tasks_figure(summary, title), plot)
    print(f"Wrote {table} and {plot}")
