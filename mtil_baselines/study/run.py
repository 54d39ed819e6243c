"""Runs BC and MTBC over a grid, in worker processes."""

import itertools
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from mtil_baselines.methods.bc import BCMethod
from mtil_baselines.methods.mtbc import MTBCMethod
from mtil_baselines.study import units
from mtil_baselines.study.protocol import Grid
from mtil_baselines.study.scores import KEY
from mtil_baselines.study.units import Pretraining
from mtil_baselines.workers import worker_count, worker_pool
from mtil_envs.experts import load_expert

# For the progress bar alone: a source task in pretraining takes about as long as this many scores.
_SOURCE_COST = 3


def _plan(grid: Grid, bc: BCMethod, mtbc: MTBCMethod, experts: Path | None) -> dict[Pretraining, list[int]]:
    """Each prior, with the target sizes that it is scored at."""
    target_sizes = sorted({size for _, size in grid.sizes})
    plan = {Pretraining(grid.env_id, "bc", bc, 0, 0, seed, experts): target_sizes for seed in grid.seeds}
    for source_count, (source_size, target_size), seed in itertools.product(grid.source_counts, grid.sizes, grid.seeds):
        unit = Pretraining(grid.env_id, "mtbc", mtbc, source_count, source_size, seed, experts)
        plan.setdefault(unit, []).append(target_size)
    return plan


def run_grid(
    grid: Grid, bc: BCMethod, mtbc: MTBCMethod, workers: int | None = None, experts: Path | None = None
) -> pd.DataFrame:
    """The table of scores. It does not depend on the number of workers."""
    plan = _plan(grid, bc, mtbc, experts)
    for variant in sorted({*grid.targets, *(source for unit in plan for source in unit.sources)}):
        load_expert(grid.env_id, variant, folder=experts)  # a missing one stops the run before it starts

    rows = []
    work = sum(_SOURCE_COST * unit.source_count + len(grid.targets) * len(sizes) for unit, sizes in plan.items())
    bar_format = "{l_bar}{bar}| {elapsed}<{remaining}"
    with worker_pool(workers) as pool, tqdm(total=work, desc=grid.env_id, bar_format=bar_format, smoothing=0) as bar:
        waiting = list(plan)
        running: dict[Future[Any], Pretraining | None] = {}
        while waiting or running:
            # A short queue: a prior is scored soon after it is made, so progress shows and memory stays flat.
            while waiting and len(running) <= worker_count(workers):
                running[pool.submit(units.pretrain, waiting[0])] = waiting[0]
                del waiting[0]
            for future in wait(running, timeout=2, return_when=FIRST_COMPLETED).done:
                unit, result = running.pop(future), future.result()
                if unit is None:
                    rows.append(result)
                    bar.update()
                    continue
                bar.update(_SOURCE_COST * unit.source_count)
                for target in grid.targets:
                    for size in plan[unit]:
                        running[pool.submit(units.score, unit, result, target, size, grid.episodes)] = None
            bar.update(0)
    return pd.DataFrame(rows).sort_values(KEY, ignore_index=True)
