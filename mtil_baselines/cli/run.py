"""Score methods over a grid, print a table, and write scores.csv and scores.png. The same command resumes."""

import argparse
from dataclasses import replace
from itertools import chain
from pathlib import Path

from mtil_baselines.benchmark.protocol import EXPERIMENTS, MAIN, PRESETS, SPLITS, plan_grid
from mtil_baselines.benchmark.scores import Results
from mtil_baselines.benchmark.statistics import summarize
from mtil_baselines.cli import options, running
from mtil_baselines.evaluation import entries
from mtil_baselines.learners.trainers import TRAINERS
from mtil_baselines.methods.catalog import PAPER_BASELINES
from mtil_baselines.report.content import Table
from mtil_baselines.report.curves import run_figure
from mtil_baselines.report.figures import save_figure
from mtil_baselines.report.leaderboard import best_forms, leaderboard
from mtil_baselines.runner.plan import Plan, make_plan
from mtil_envs.registry import lookup

NAME = "run"
_PRESET_FIELDS = ("seeds", "episodes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--env", nargs="+", metavar="ID", help=f"{options.ID_HELP}, or all (default: CheetahRun, or an ablation's ids)")
    add("--preset", type=str.lower, choices=PRESETS, default="quick", help="the grid and budgets (default: quick)")
    add("--experiment", type=str.lower, choices=EXPERIMENTS, default=MAIN, help="the main grid, or an ablation")
    add(
        "--method",
        nargs="+",
        action="extend",
        help=f"{', '.join(PAPER_BASELINES)}, or module:Class (default: BC and MTBC)",
    )
    add("--trainer", choices=TRAINERS, default=TRAINERS[0], help="imitation is far slower")
    running.add_arguments(parser)
    add = parser.add_argument_group("in place of the preset's values").add_argument
    add("-T", "--T", type=int, nargs="+", default=(), help="numbers of source tasks")
    add("-N", "--N", type=int, nargs="+", default=(), help="transitions per source task")
    add("-M", "--M", type=int, nargs="+", default=(), help="transitions of the target task")
    add("--seeds", type=int, metavar="COUNT", help="run seeds 0 to COUNT - 1")
    add("--split", type=str.lower, choices=SPLITS, default="test", help="tune on validation (default: test)")
    add("--targets", type=int, metavar="COUNT", help="score the first COUNT variants of the split")
    add("--source-variants", type=options.variants, nargs="+", default=(), metavar="K", help="in place of the id's")
    add("--target-variants", type=options.variants, nargs="+", default=(), metavar="K", help="in place of the split's")
    add("--episodes", type=int, metavar="COUNT", help="episodes per score")
    add("--pretrain-updates", type=int, metavar="COUNT", help="updates of pretraining")
    add("--updates", type=int, metavar="COUNT", help="updates of BC and of transfer")


def execute(arguments: argparse.Namespace) -> None:
    running.execute(_plan(arguments), arguments, _show)


def _plan(arguments: argparse.Namespace) -> Plan:
    experiment = EXPERIMENTS[arguments.experiment]
    given = {name: value for name in _PRESET_FIELDS if (value := getattr(arguments, name)) is not None}
    preset = replace(experiment.apply(PRESETS[arguments.preset]), **given)
    names = arguments.env or ["CheetahRun" if arguments.experiment == MAIN else "all"]
    ids = dict.fromkeys(
        lookup(env).id for name in names for env in (experiment.envs if name.lower() == "all" else [name])
    )
    sizes = arguments.T, arguments.N, arguments.M
    sources, targets = ([*chain(*groups)] for groups in (arguments.source_variants, arguments.target_variants))
    grids = [
        plan_grid(env, preset, *sizes, arguments.targets, arguments.split, experiment, sources, targets) for env in ids
    ]
    named = arguments.method or (*experiment.methods, *experiment.tuned)
    borrow = all(":" in name for name in named)
    settings = {name: getattr(arguments, name) for name in ("trainer", "pretrain_updates", "updates")}
    methods = entries({}, [*named, *PAPER_BASELINES] if borrow else named, preset, borrow, **settings)
    return make_plan(grids, methods, arguments.experiment, arguments.experts)


def _show(results: Results, plan: Plan, figure: Path) -> None:
    scores = results.tables[plan.experiment]
    own = results.own if plan.experiment == MAIN else []
    scores = best_forms(scores, own) if own else scores
    summary = summarize(scores)
    for grid in plan.grids:
        print(f"{grid.env_id}: {len(grid.seeds)} seeds x {len(grid.targets)} targets x {grid.episodes} episodes")
        rows = summary[summary["env"] == grid.env_id].drop(columns="env")
        boards = [Table("", "", leaderboard(scores[scores["env"] == grid.env_id], name)) for name in own]
        if shown := [board.plain() for board in boards if len(board.cells)]:
            print(*shown, sep="\n")
        else:
            print(
                rows.to_string(index=False, float_format="{:.2f}".format, na_rep="none") if len(rows) else "no scores"
            )
        if weak := scores.query("env == @grid.env_id and normalized_return.isna()")["target"].unique().tolist():
            print(f"Left out, as their experts are too weak to score: variants {weak}")
    if len(summary):
        save_figure(run_figure(summary), figure)
    print(f"Intervals are at 95%, and need two seeds and two targets. By {results.versions}.")
