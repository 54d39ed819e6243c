"""Print the score against T on the pixel suite's `place`, for a frozen encoder and for fine-tuning. It resumes."""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mtil_baselines import baseline, evaluate_suite, suite_scores
from mtil_baselines.suites.pixels import SUITE

METHODS = "pixel-mtbc", "pixel-parts-first", "pixel-finetune"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("pixels"), metavar="DIR", help="default: pixels")
    parser.add_argument("--workers", type=int, metavar="COUNT", help="default: this process alone")
    parser.add_argument("-T", type=int, nargs="+", default=[1, 4], help="beside the task's own 16 (default: 1 4)")
    parser.add_argument("--seeds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--targets", type=int, help="default: all")
    arguments = parser.parse_args()
    tasks = [replace(SUITE.task("place"), name=f"place-T{count}", T=count) for count in arguments.T]
    methods = {name: baseline(name) for name in METHODS}
    setting = {name: getattr(arguments, name) for name in ("seeds", "targets", "workers")}
    run = evaluate_suite(methods, suite=SUITE, tasks=tasks, folder=arguments.out, resume=True, quiet=True, **setting)
    shipped = suite_scores(SUITE).query("task == 'place'")
    scores = pd.concat([run.scores, shipped.merge(run.scores[["method", "seed", "target"]].drop_duplicates())])
    print(scores.pivot_table("normalized_return", "method", "T").round(2).to_string())
