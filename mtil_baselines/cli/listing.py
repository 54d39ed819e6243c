"""Show the ids with their parameters, ranges and experts."""

import argparse
import math
import re
import statistics
from itertools import groupby
from pathlib import Path

from gymnasium import spaces

from mtil_baselines.cli import options
from mtil_envs.experts.expert import load_expert
from mtil_envs.experts.manifest import SHIPPED, ExpertFolder, label
from mtil_envs.families import DEFINITIONS
from mtil_envs.registry import lookup
from mtil_envs.spec.definition import Definition
from mtil_envs.spec.variants import SHIPPED_VARIANTS

NAME = "list"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="only this id, with a line for each expert")
    options.add_experts_folder(parser)


def execute(arguments: argparse.Namespace) -> None:
    for definition in [lookup(arguments.id)] if arguments.id else DEFINITIONS:
        _print_environment(definition)
        trained, root = definition.trained()[0], arguments.experts or SHIPPED
        if trained is not definition:
            print(f"  every variant has an expert, from those of {trained.name}:")
        if arguments.id and definition.body()[0].derivation:
            _print_taught(definition, root)
        else:
            _print_experts(trained, root, each=bool(arguments.id))
        print()


def _print_environment(definition: Definition) -> None:
    family, space = definition.family, definition.action_space
    actions = f"{space.n} discrete" if isinstance(space, spaces.Discrete) else f"{space.shape[0]} continuous"
    sizes = f"horizon {family.horizon}, |D| {definition.dataset_size}"
    print(f"{definition.id}: {family.observation_space.shape[0]} observations, {actions} actions, {sizes}")
    for _, (first, *others) in groupby(family.parameters, lambda each: re.sub(r"(_\d+)+$", "_", each.name)):
        name, (low, high) = first.name + (f" to {others[-1].name}" if others else ""), first.sampled
        nominal = f"{first.nominal:.4g}" + ", ..." * bool(others)
        print(f"  {name:<24} nominal {nominal:<7} variants {low:g} to {high:g}")


def _print_taught(definition: Definition, root: Path) -> None:
    gate = definition.training.gates.worst
    for variant in SHIPPED_VARIANTS:
        expert = load_expert(definition.id, variant, folder=root)
        mark = "below its gate" if expert.expert_return < gate else "too weak to score" * expert.too_weak_to_score
        line = f"return {expert.expert_return:<8.1f} (gate {gate:g}) random {expert.random_return:<8.1f} {mark}"
        print(f"    {label(variant):>7}  {line}".rstrip(), flush=True)


def _print_experts(definition: Definition, root: Path, each: bool) -> None:
    records, gates = ExpertFolder(definition, root).records(), definition.training.gates
    grades = [r.grade for variant, r in records.items() if variant is not None]
    figures = [("nominal", records[None].grade, gates.nominal)] if None in records else []
    if grades:
        figures += [("median", statistics.median(grades), gates.median), ("worst", min(grades), gates.worst)]
    unit = "share of the optimum" if definition.oracle else "return"
    summary = ", ".join(
        f"{name} {grade:.4g}" + f" (gate {gate:g})" * math.isfinite(gate) for name, grade, gate in figures
    )
    print(f"  {len(records)} experts" + (f"; {unit}: {summary}" if summary else ""))
    for variant, record in records.items():
        mark = "below its gate" if record.below_gate else "too weak to score" if record.too_weak_to_score else ""
        if each or mark:
            expert, random = statistics.fmean(record.expert_returns), statistics.fmean(record.random_returns)
            line = f"grade {record.grade:<7.4g} return {expert:<8.1f} random {random:<8.1f} {mark}"
            print(f"    {label(variant):>7}  {line}".rstrip())
