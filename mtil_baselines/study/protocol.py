"""The protocol, as data: presets, and the grid that a run covers."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from mtil_envs.demos import MAX_TRANSITIONS
from mtil_envs.experts import SOURCE_VARIANTS, TEST_VARIANTS
from mtil_envs.family import check_count
from mtil_envs.registry import lookup


@dataclass(frozen=True)
class Preset:
    pretrain_updates: int
    updates: int  # of BC and of transfer
    seeds: int
    episodes: int
    source_counts: tuple[int, ...]  # T
    sizes: tuple[tuple[float, float], ...]  # N and M, in multiples of |D|


_ALL_T = (1, 2, 4, 8, 16)
_ALL_SIZES = ((1, 1), (2, 1), (4, 1), (8, 1), (8, 1.25), (8, 1.5), (8, 2), (8, 0.1))
PRESETS = {
    "quick": Preset(30_000, 20_000, seeds=2, episodes=10, source_counts=(1, 4, 16), sizes=((8, 1),)),
    "standard": Preset(30_000, 20_000, seeds=5, episodes=10, source_counts=_ALL_T, sizes=_ALL_SIZES),
    "paper": Preset(500_000, 100_000, seeds=5, episodes=30, source_counts=_ALL_T, sizes=_ALL_SIZES),
}


@dataclass(frozen=True)
class Grid:
    env_id: str
    source_counts: tuple[int, ...]
    sizes: tuple[tuple[int, int], ...]  # N and M, in transitions
    seeds: tuple[int, ...]
    targets: tuple[int, ...]
    episodes: int


def plan_grid(
    env_id: str,
    preset: Preset,
    source_counts: Sequence[int] = (),
    source_sizes: Sequence[int] = (),
    target_sizes: Sequence[int] = (),
    targets: int = len(TEST_VARIANTS),
) -> Grid:
    """A preset's grid. Given N or M, every N meets every M, and the other one is 8|D| or |D|."""
    definition = lookup(env_id)
    unit = definition.dataset_size
    _check_range("T", source_counts, len(SOURCE_VARIANTS), "the number of source variants")
    _check_range("N", source_sizes, MAX_TRANSITIONS, "the limit on one set of demonstrations")
    _check_range("M", target_sizes, MAX_TRANSITIONS, "the limit on one set of demonstrations")
    _check_range("targets", [targets], len(TEST_VARIANTS), "the number of test variants")
    _check_range("episodes", [preset.episodes], definition.family.evaluation_episodes, "the number of start states")
    if source_sizes or target_sizes:
        sizes = {(n, m) for n in source_sizes or [8 * unit] for m in target_sizes or [unit]}
    else:
        sizes = {(round(n * unit), round(m * unit)) for n, m in preset.sizes}
    return Grid(
        env_id=definition.id,
        source_counts=tuple(sorted(set(source_counts or preset.source_counts))),
        sizes=tuple(sorted(sizes)),
        seeds=tuple(range(check_count("seeds", preset.seeds, minimum=1))),
        targets=tuple(TEST_VARIANTS[:targets]),
        episodes=preset.episodes,
    )


def _check_range(name: str, values: Sequence[int], maximum: int, reason: str) -> None:
    for value in values:
        if check_count(name, value, minimum=1) > maximum:
            raise ValueError(f"{name} must be at most {maximum:,}, {reason}; got {value:,}")


def source_order(seed: int) -> list[int]:
    """A seed's order of the source variants, of which a run uses the first T. It is the same on every machine."""
    stream = random.Random(f"mtil/source order/{seed}")
    return sorted(SOURCE_VARIANTS, key=lambda _: stream.random())
