"""Score each candidate setting of the baselines on the validation targets. The best mean is the method's default."""

import argparse
from pathlib import Path

import pandas as pd

from mtil_baselines import Method, evaluate
from mtil_baselines.methods.embedding import Embedding
from mtil_baselines.methods.mtbc_finetune import MTBCFinetune
from mtil_baselines.methods.mtbc_shrunk import ShrunkMTBC
from mtil_baselines.methods.pooled_finetune import PooledFinetune
from mtil_envs.registry import lookup

IDS = ("CheetahRun", "FrozenLake", "Pendulum", "CartpoleSwingup", "CheetahRunDiscrete", "WalkerWalk")
CANDIDATES: list[Method] = [
    *(Embedding(spread=spread, pull=pull) for spread in (0.1, 1.0) for pull in (3.0, 10.0, 30.0)),
    *(ShrunkMTBC(pull=pull) for pull in (1.0, 10.0, 100.0)),
    *(PooledFinetune(finetune_updates=updates) for updates in (30, 300, 3000)),
    *(MTBCFinetune(finetune_updates=updates) for updates in (30, 300, 3000)),
]


def mean_return(method: Method, env_id: str, folder: Path) -> float:
    """At T = 16, over both sizes of target data and two seeds."""
    size = lookup(env_id).dataset_size
    result = evaluate(method, env_id, baselines=[], folder=folder, split="validation", M=[size // 10, size], episodes=5)
    return float(result.scores["normalized_return"].mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("tuning"), metavar="DIR")
    folder = parser.parse_args().out
    table = pd.DataFrame({env: {repr(each): mean_return(each, env, folder) for each in CANDIDATES} for env in IDS})
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())
