"""Estimate, from demonstrations alone, whether what `mtil fit` wrote will transfer to a target task."""

import argparse

from mtil_baselines.benchmark.scores import ESTIMATES
from mtil_baselines.cli import options
from mtil_baselines.own_data.naming import as_cameras
from mtil_baselines.own_data.prior import load_prior

NAME = "diversity"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_prior_and_target(parser)


def execute(arguments: argparse.Namespace) -> None:
    reading = options.target_reading(arguments)
    if as_cameras(reading.pop("cameras")):
        raise ValueError("these estimates are made from states, and take no cameras")
    estimates = load_prior(arguments.prior).diversity(arguments.target, **reading)
    losses = estimates.pop("head_losses")
    for name, value in estimates.items():
        print(f"{ESTIMATES[name]}: {value:.4g} (higher is better)")
    print("The loss of each source's head on the target, nearest first:")
    for name in sorted(losses, key=losses.get):
        print(f"  {losses[name]:.4g}  {name}")
