"""Score a method on validation targets with and without each of its ideas, on the task that the idea is for."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mtil_baselines import Cache, baseline, evaluate_suite
from mtil_baselines.benchmark.statistics import difference, paired
from mtil_baselines.report.content import Table

SUITES = {"parts-ensemble": 2, "parts-first": 2, "hierarchical": 1}


def without(method: str, part: str) -> dict[str, str]:
    return {"parts": " ".join(each for each in vars(baseline(method))["parts"].split() if each != part)}


ABLATIONS: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    "parts-ensemble": {
        "the ensemble, in a fast scene": ("sensors", {"members": 1}),
        "the ensemble, in a slow scene": ("known", {"members": 1}),
        "SOAP": ("known", {"soap": False}),
        "the made-up steps": ("known", {"displacement": 0.0}),
        "the dearer gates": ("compose", {"most_gate_factor": 1.0}),
    },
    "parts-first": {
        "the gates": ("known", without("parts-first", "gates")),
        "the rule for the step size": ("known", {"boldness": 1e9}),
        "the replay": ("known", {"replay": 0.0}),
        "the fine-tuning": ("skills", {"boldness": 0.0}),
        "the input map": ("sensors", without("parts-first", "input_map")),
        "the output map": ("miswired", without("parts-first", "output_map")),
        "the pull": ("many", {"pull": 0.0}),
        "the jitter": ("misled", {"jitter": 0.0}),
    },
    "hierarchical": {
        "the embedding": ("goals", without("hierarchical", "embedding")),
        "the input map": ("sensors", without("hierarchical", "input_map")),
        "the dynamics": ("sensors", {"dynamics": 0.0}),
        "the output map": ("rewired", without("hierarchical", "output_map")),
        "the limit on its reach": ("beyond", {"reach": 1e9}),
        "room for unused parts": ("lake", {"room": 0.0}),
        "sharpening": ("noisy", {"sharpening": 0.0}),
        "early samples": ("many", {"earliness": 1.0}),
    },
}


def measure(name: str, idea: str, **setting: Any) -> list[Any]:
    """A row of the table. The whole method is run only where its scores do not ship."""
    task, changes = ABLATIONS[name][idea]
    whole: Any = baseline(name)
    result = evaluate_suite(replace(whole, **changes), name=f"without {idea}", tasks=task, baselines=[name], **setting)
    before, after = paired(result.baselines), paired(result.scores)
    return [idea, task, before.mean(), after.mean(), difference(after, before)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=ABLATIONS)
    parser.add_argument("--out", type=Path, default=Path("ablation"), metavar="DIR", help="default: ablation")
    parser.add_argument("--workers", type=int, metavar="COUNT", help="default: this process alone")
    parser.add_argument("--idea", help="this one alone (default: all)")
    parser.add_argument("--seeds", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--targets", type=int, help="default: all")
    arguments = parser.parse_args()
    method, ideas = arguments.method, list(ABLATIONS[arguments.method])
    if arguments.idea not in (None, *ideas):
        parser.error(f"--idea must be one of: {'; '.join(ideas)}")
    setting = {name: getattr(arguments, name) for name in ("seeds", "targets", "workers")}
    setting |= {"suite": SUITES[method], "split": "validation", "folder": arguments.out / method, "cache": Cache()}
    rows = [measure(method, idea, quiet=True, **setting) for idea in ideas if arguments.idea in (None, idea)]
    print(Table("ablation", "", pd.DataFrame(rows, columns=["idea", "task", "with", "without", "change"])).plain())
