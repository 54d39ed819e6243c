"""Tune a method with Optuna, on the quick setting of suite 2. It needs `pip install optuna`."""

import argparse

import optuna
from ridge import Ridge

from mtil_baselines import Cache, evaluate_suite

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trials", type=int, default=20)
parser.add_argument("--tasks", nargs="+", help="default: all")
arguments = parser.parse_args()
cache = Cache()  # so that the trials make the data once, and pretrain once for each width


def objective(trial: optuna.Trial) -> float:
    width = trial.suggest_int("width", 128, 256, step=128)
    pull = trial.suggest_float("pull", 0.01, 100, log=True)
    result = evaluate_suite(Ridge(width, pull), quick=True, tasks=arguments.tasks, cache=cache, quiet=True)
    return result.headline


study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=arguments.trials)
print(f"{Ridge(**study.best_params)} has a quick headline of {study.best_value:.2f}")
