"""The diversity estimates of one pretrained network, for each of its targets. They may see what methods may not."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from mtil_baselines.learners import diversity
from mtil_baselines.learners.fit import saturation_bounds
from mtil_baselines.learners.heads import mean_loss
from mtil_baselines.learners.learner import Learner
from mtil_baselines.learners.scaling import fold_normalizer
from mtil_baselines.methods.mtbc import MTBCMethod
from mtil_baselines.paper import bounds
from mtil_baselines.paper.lake_gap import lake_columns
from mtil_baselines.runner.lab.snapshot import opened
from mtil_baselines.runner.plan import Entry
from mtil_baselines.runner.seeding import seeded
from mtil_baselines.runner.store import place
from mtil_baselines.runner.work import Provenance, visible
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.expert import Expert, NetworkExpert
from mtil_envs.policies.network import Network
from mtil_envs.spec.definition import Definition

_DELTA = 0.05

# A lab's own: it sees MTBC's pretrained network, the sources and the target.
Estimate = Callable[[Network, Sequence[Demonstrations], Demonstrations], float]


@dataclass(frozen=True)
class _Task:
    data: Demonstrations
    expert: Expert
    params: list[float]
    action_bounds: np.ndarray | None

    @property
    def mean_reward(self) -> float:
        assert self.data.rewards is not None
        return float(self.data.rewards.mean())

    def misfits(self, network: Network) -> np.ndarray:
        """Each head's loss on this task, and under them its Bhattacharyya distance to the expert."""
        features = network.features(self.data.observations)
        outputs = [features @ weights + bias for weights, bias in zip(network.head_w, network.head_b, strict=True)]
        losses = [mean_loss(head, self.data.actions, self.action_bounds) for head in outputs]
        if not (isinstance(self.data.action_space, spaces.Discrete) and isinstance(self.expert, NetworkExpert)):
            return np.array([losses, [math.nan] * len(losses)])
        expert_logits = self.expert.raw_outputs(self.data.observations)
        return np.array([losses, [diversity.mean_bhattacharyya(head, expert_logits) for head in outputs]])


def _encoder(network: Network) -> list[np.ndarray]:
    return [network.w1, network.b1, network.w2, network.b2]


def _closeness_to_expert(network: Network, expert: Expert) -> float:
    if not isinstance(expert, NetworkExpert):  # a scripted one has no encoder
        return math.nan
    w1, b1, w2, b2 = _encoder(expert.network)
    if expert.normalizer:
        w1, b1 = fold_normalizer(w1, b1, expert.normalizer.mean, expert.normalizer.std)
    return diversity.l2_representation_norm(_encoder(network), [w1, b1, w2, b2])


def _representation_bound(network: Network, sources: Sequence[_Task]) -> dict[str, float]:
    """Theorem 2, and the largest loss, beyond which it is vacuous."""
    constants = bounds.constants_of(network)
    rademacher = bounds.rademacher_bound(network, np.concatenate([task.data.observations for task in sources]))
    bound = bounds.theorem_2(constants, rademacher, len(sources[0].data), len(sources), _DELTA)
    return {"theorem_2": bound, "largest_loss": constants.largest_loss}


def estimates(
    learner: Learner,
    own_estimates: Mapping[str, Any],
    definition: Definition,
    experts: Mapping[int, Expert],
    variants: Sequence[int],
    seed: int,
    pretrained: tuple[Mapping[str, np.ndarray], Provenance],
    *data: Demonstrations,
) -> dict[str, dict[str, float]]:
    """`variants` and `data` hold the sources, in the order of the heads, and then each target at each size."""
    network, definition = Network.from_arrays(pretrained[0]), opened(definition)
    count, action_bounds = len(network.head_w), saturation_bounds(definition.action_space, learner)
    tasks = [
        _Task(each, opened(experts[variant]), list(definition.family.params(variant).values()), action_bounds)
        for variant, each in zip(variants, data, strict=True)
    ]
    sources = tasks[:count]
    own = np.hstack([source.misfits(network.only_head(head)) for head, source in enumerate(sources)])
    theory = _representation_bound(network, sources) if isinstance(definition.action_space, spaces.Discrete) else {}
    states = diversity.thinned_states([source.data.observations for source in sources])

    rows = {}
    for variant, target in zip(variants[count:], tasks[count:], strict=True):
        losses, distances = target.misfits(network)
        rows[place(variant, len(target.data))] = {
            "approx_kl": diversity.approx_kl(own[0], losses),
            "l2": diversity.l2([source.params for source in sources], target.params),
            "data_perf": diversity.data_performance([source.mean_reward for source in sources], target.mean_reward),
            "bhattacharyya": diversity.bhattacharyya(own[1], distances),
            "l2_repr_norm": _closeness_to_expert(network, target.expert),
            "ridge_fit": diversity.ridge_fit(network.features(target.data.observations), target.data.actions),
            "state_overlap": diversity.state_overlap(states, target.data.observations),
            **theory,
        }
        for name, snapshot in own_estimates.items():
            seen = copy.deepcopy(network), [visible(source.data) for source in sources], visible(target.data)
            with seeded(seed):
                rows[place(variant, len(target.data))][name] = float(opened(snapshot)(*seen))
    return rows


def with_study_columns(entry: Entry) -> Entry:
    """One of our baselines, with the columns that the paper's study adds to its scores."""
    method = entry.method
    of_encoder = partial(estimates, method.learner) if type(method) is MTBCMethod else None
    return replace(entry, measure=lake_columns, estimates=of_encoder)
