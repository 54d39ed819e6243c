"""Score settings of one learner's baselines on the validation targets, on which their constants are chosen."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mtil_baselines import (
    TUNED_LEARNER,
    Embedding,
    Method,
    MTBCFinetune,
    PooledFinetune,
    ShrunkMTBC,
    baseline,
    evaluate,
    evaluate_suite,
)
from mtil_envs.registry import lookup

IDS = ("CheetahRun", "FrozenLake", "Pendulum", "CartpoleSwingup", "CheetahRunDiscrete", "WalkerWalk")
_LEARNERS: list[dict[str, Any]] = [
    {},
    {"learning_rate": 3e-3},
    {"learning_rate": 1e-2},
    {"weight_decay": 0.0},
    {"weight_decay": 0.1},
    {"saturate": False},
]


def varied(name: str, **changes: Any) -> Method:
    """The baseline, with these of its own settings or of its learner's changed."""
    method: Any = baseline(name)
    own = {key: changes.pop(key) for key in list(changes) if hasattr(method, key)}
    return replace(method, **own, learner=replace(method.learner, **changes))


CANDIDATES: dict[str, list[Method]] = {
    "paper": [
        *(Embedding(spread=spread, pull=pull) for spread in (0.1, 1.0) for pull in (3.0, 10.0, 30.0)),
        *(ShrunkMTBC(pull=pull) for pull in (1.0, 10.0, 100.0)),
        *(PooledFinetune(finetune_updates=updates) for updates in (30, 300, 3000)),
        *(MTBCFinetune(finetune_updates=updates) for updates in (30, 300, 3000)),
    ],
    "tuned": [
        *(varied(name, **changes) for name in ("bc-tuned", "mtbc-tuned") for changes in _LEARNERS),
        *(varied("mtbc-tuned", head_ridge=ridge) for ridge in (0.01, 0.3, 1.0)),
        *(varied("mtbc-shrunk-tuned", pull=pull) for pull in (0.3, 1.0, 3.0, 10.0, 30.0)),
        *(Embedding(5000, pull=pull, learner=TUNED_LEARNER) for pull in (3.0, 30.0, 300.0)),
    ],
}
# Each value is tried with the other settings as they ship.
ON_THE_SUITE: dict[str, dict[str, tuple[float, ...]]] = {
    "embedding-tuned": {"spread": (1.0,), "pull": (0.3,)},
    "pooled-finetune-tuned": {"finetune_updates": (30, 3000)},
    "mtbc-finetune-tuned": {"finetune_updates": (30, 3000)},
    "retrieval": {"neighbours": (8,), "focus": (0.0,)},
    "anil": {"pull": (2.0,), "earliness": (1.0,)},
    "adapters": {"input_pull": (0.3, 3.0, 20.0), "output_pull": (2.0, 10.0), "step_size": (0.01, 0.05)},
    "in-context": {"learning_rate": (1e-2,), "earliness": (1.0, 3.0, 5.0)},
    "hierarchical": {"dynamics": (1e-3,), "trust": (2.5,), "room": (1.0,), "reach": (1.5,), "sharpening": (8.0,)},
    "lora": {"step_size": (3e-4, 1e-3, 3e-3), "rank": (2, 32)},
    "data-retrieval": {"matches": (16,), "relabel": (True,)},
    "transformer": {"neighbours": (16,), "decay": (30.0,)},
}


def around(name: str) -> dict[str, Method]:
    changes = [(key, value) for key, values in ON_THE_SUITE[name].items() for value in values]
    return {name: baseline(name)} | {f"{name}, {key} = {value}": varied(name, **{key: value}) for key, value in changes}


def mean_return(method: Method, env_id: str, folder: Path) -> float:
    """At T = 16, over both sizes of target data and two seeds."""
    size = lookup(env_id).dataset_size
    result = evaluate(method, env_id, baselines=[], folder=folder, split="validation", M=[size // 10, size], episodes=5)
    return float(result.scores["normalized_return"].mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("tuning"), metavar="DIR")
    parser.add_argument("--learner", choices=CANDIDATES, default="paper", help="default: paper")
    parser.add_argument("--env", nargs="+", default=IDS, metavar="ID", help=f"default: {' '.join(IDS)}")
    parser.add_argument(
        "--suite", nargs="*", choices=ON_THE_SUITE, help="these, or all of them, on one seed of suite 1"
    )
    parser.add_argument("--tasks", nargs="+", help="with --suite, only these tasks")
    arguments = parser.parse_args()
    if arguments.suite is not None:
        for name in arguments.suite or ON_THE_SUITE:
            part = {"tasks": arguments.tasks, "seeds": 1, "split": "validation"}
            evaluate_suite(around(name), suite=1, folder=arguments.out, **part)
        raise SystemExit
    candidates = CANDIDATES[arguments.learner]
    table = pd.DataFrame(
        {env: {repr(each): mean_return(each, env, arguments.out) for each in candidates} for env in arguments.env}
    )
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())
