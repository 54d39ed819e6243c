"""A method on a few sources, which are chosen for each target from demonstrations alone."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mtil_baselines.methods.interface import Method, check_method
from mtil_baselines.methods.mtbc import MTBCMethod
from mtil_baselines.methods.selector import best_pooled_sources
from mtil_envs.data.demos import Demonstrations
from mtil_envs.spec.definition import Act
from mtil_envs.spec.family import check_count

Selector = Callable[[Sequence[Demonstrations], Demonstrations, int], Sequence[int]]


@dataclass(frozen=True)
class SelectSources:
    """Runs `method` on the `count` sources whose indices `selector(sources, target, count)` returns."""

    selector: Selector = best_pooled_sources
    count: int = 4
    method: Method = field(default_factory=MTBCMethod)

    def __post_init__(self) -> None:
        if not callable(self.selector):
            raise ValueError(f"a selector is a function of (sources, target, count), got {self.selector!r}")
        check_count("count", self.count, minimum=1)
        check_method(self.method)

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Sequence[Demonstrations]:
        return sources

    def adapt(self, prior: Sequence[Demonstrations], target: Demonstrations, seed: int) -> Act:
        count = min(self.count, len(prior))
        chosen = np.asarray(self.selector(*copy.deepcopy((prior, target)), count))
        if chosen.shape != (count,) or chosen.dtype.kind not in "iu" or len({*chosen} & {*range(len(prior))}) < count:
            raise ValueError(f"the selector must return {count} different indices below {len(prior)}, got {chosen}")
        return self.method.adapt(self.method.pretrain([prior[index] for index in sorted(chosen)], seed), target, seed)
