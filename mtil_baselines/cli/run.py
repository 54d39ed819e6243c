"""Score methods over a grid, print a table, and write scores.csv and scores.png. The same command resumes."""

import argparse
from itertools import chain

from matplotlib.figure import Figure

from mtil_baselines.benchmark.protocol import EXPERIMENTS, MAIN, PRESETS, SPLITS, plan_grid
from mtil_baselines.benchmark.scores import Results
from mtil_baselines.benchmark.statistics import summarize
from mtil_baselines.cli import options, running
from mtil_baselines.learners.trainers import TRAINERS
from mtil_baselines.methods.catalog import PAPER_BASELINES
from mtil_baselines.paper.evaluation import study_request
from mtil_baselines.report.comparison import Comparison
from mtil_baselines.report.content import Table
from mtil_baselines.report.curves import run_figure
from mtil_baselines.scoring.planning import entries
from mtil_envs.registry import lookup

NAME = "run"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--env", nargs="+", metavar="ID", help=f"{options.ID_HELP}, or all (default: CheetahRun, or an ablation's ids)")
    add("--preset", type=str.lower, choices=PRESETS, default="quick", help="the grid and budgets (default: quick)")
    add("--experiment", type=str.lower, choices=EXPERIMENTS, default=MAIN, help="the main grid, or an ablation")
    add("--method", nargs="+", action="extend", help="baselines, or module:Class (default: bc and mtbc, also -tuned)")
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
    experiment = EXPERIMENTS[arguments.experiment]
    preset = experiment.apply(PRESETS[arguments.preset]).with_counts(arguments.seeds, arguments.episodes)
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
    only_own = all(":" in name for name in named)
    settings = {name: getattr(arguments, name) for name in ("trainer", "pretrain_updates", "updates")}
    chosen = entries({}, [*named, *PAPER_BASELINES] if only_own else named, preset, use_shipped=only_own, **settings)
    running.execute(study_request(grids, chosen, arguments.experts, arguments.experiment), arguments, _show)


def _show(results: Results) -> Figure | None:
    [(experiment, scores)] = results.tables.items()
    comparison, summary = Comparison.of(results, experiment), summarize(scores)
    if results.own and experiment == MAIN:
        print(comparison.plain())
    else:
        for env, rows in summary.groupby("env"):
            its = scores[scores["env"] == env]
            seeds, targets = its["seed"].nunique(), its["target"].nunique()
            print(f"{env}: {seeds} seeds x {targets} targets x {its['episodes'].max()} episodes")
            print(Table("", "", rows.drop(columns=["env", "normalized_return", "low", "high"])).plain())
        print(f"By {results.versions}.", *comparison.notes, sep="\n")
    print("The mean is of the normalised return. Three seeds or more give it a 95% interval.")
    return run_figure(summary) if len(summary) else None
