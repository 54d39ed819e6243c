"""Show the ids with their parameters, ranges and experts."""

import argparse
import math
import statistics
from pathlib import Path

from gymnasium import spaces

from mtil_baselines.cli import options
from mtil_envs.experts.manifest import SHIPPED, ExpertFolder, label
from mtil_envs.registry import ENV_IDS, lookup
from mtil_envs.spec.definition import Definition

NAME = "list"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="only this id, with a line for each expert")
    options.add_experts_folder(parser)


def execute(arguments: argparse.Namespace) -> None:
    for env_id in [arguments.id] if arguments.id else ENV_IDS:
        definition = lookup(env_id)
        _print_environment(definition)
        _print_experts(definition, arguments.experts or SHIPPED, each=bool(arguments.id))
        print()


def _print_environment(definition: Definition) -> None:
    family, space = definition.family, definition.action_space
    actions = f"{space.n} discrete" if isinstance(space, spaces.Discrete) else f"{space.shape[0]} continuous"
    sizes = f"horizon {family.horizon}, |D| {definition.dataset_size}"
    print(f"{definition.id}: {family.observation_space.shape[0]} observations, {actions} actions, {sizes}")
    for parameter in family.parameters:
        low, high = parameter.sampled
        print(f"  {parameter.name:<24} nominal {parameter.nominal:<7.4g} variants {low:g} to {high:g}")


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
