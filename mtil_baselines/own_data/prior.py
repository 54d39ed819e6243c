"""A baseline that is pretrained on a user's source tasks, and can be saved and transferred."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtil_baselines.benchmark.protocol import PRESETS
from mtil_baselines.learners.heads import mean_loss
from mtil_baselines.methods.catalog import BASELINES, make_baseline
from mtil_baselines.methods.embedding import conditioned
from mtil_baselines.own_data.sources import read_steps
from mtil_baselines.own_data.tasks import Actions, as_demonstrations, common_action_space
from mtil_baselines.paper import diversity
from mtil_envs.data.demos import Demonstrations
from mtil_envs.experts.network import Network
from mtil_envs.experts.policy import Policy
from mtil_envs.spec.actions import ActionSpace, action_space_arrays, read_action_space
from mtil_envs.spec.family import check_count
from mtil_envs.storage import NpzFormat, PathLike, write_atomically

FORMAT = NpzFormat("mtil prior", version=1)
METHODS = tuple(name for name in BASELINES if name != "bc")
_BUDGET = PRESETS["standard"]


@dataclass(frozen=True, eq=False)
class Prior:
    """What `fit` returns. A target is given as a source is."""

    method: str
    network: Network
    action_space: ActionSpace
    source_names: tuple[str, ...]
    source_losses: np.ndarray  # of each source, under its own policy
    source_states: np.ndarray  # a sample of their observations

    def transfer(self, target: Any, *, updates: int = _BUDGET.updates, seed: int = 0) -> Policy:
        """A policy for the target. `updates` is the budget of MTBC's fresh head, which not all methods have."""
        method: Any = make_baseline(self.method, updates=check_count("updates", updates, minimum=1))
        policy: Policy = method.adapt(self.network, self._read(target), check_count("seed", seed))
        return policy

    def diversity(self, target: Any) -> dict[str, Any]:
        """The estimates that need demonstrations alone, and the loss of each source's head on the target."""
        data = self._read(target)
        losses = [_loss(self.network, source, data) for source in range(len(self.source_names))]
        nearest = _source_network(self.network, int(np.argmin(losses)), data)
        return {
            "approx_kl": diversity.approx_kl(self.source_losses, losses),
            "ridge_fit": diversity.ridge_fit(nearest.features(data.observations), data.actions),
            "state_overlap": diversity.state_overlap(self.source_states, data.observations),
            "head_losses": dict(zip(self.source_names, losses, strict=True)),
        }

    def save(self, path: PathLike) -> None:
        """Write an `.npz` that `load_prior` reads."""
        own = {name: getattr(self, name) for name in ("method", "source_names", "source_losses", "source_states")}
        write_atomically(Path(path), FORMAT.pack(own | self.network.arrays() | action_space_arrays(self.action_space)))

    def _read(self, target: Any) -> Demonstrations:
        return as_demonstrations(
            read_steps(target, "the target"), self.source_states.shape[1], self.action_space, "the sources"
        )


def _source_network(network: Network, source: int, data: Demonstrations) -> Network:
    """A source has a head of its own or an embedding or, if the sources were pooled, neither."""
    inputs = data.observations.shape[1]
    if len(network.w1) > inputs:
        network = conditioned(network, inputs, network.w1[inputs + source])
    return network.only_head(min(source, len(network.head_w) - 1))


def _loss(network: Network, source: int, data: Demonstrations) -> float:
    return mean_loss(_source_network(network, source, data).outputs(data.observations), data.actions)


def fit(
    sources: Sequence[Any],
    method: str = "mtbc",
    *,
    actions: Actions = None,
    updates: int = _BUDGET.pretrain_updates,
    seed: int = 0,
) -> Prior:
    """Pretrain a baseline. A source is a path, a dict of arrays, a Minari data set, or imitation's trajectories."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; got {method!r}")
    if isinstance(sources, str | os.PathLike) or not isinstance(sources, Sequence) or not sources:
        raise ValueError("sources must be a list with one entry per task")
    learner = make_baseline(method, pretrain_updates=updates)
    tasks = [read_steps(source, f"source {index}") for index, source in enumerate(sources)]
    space, first = common_action_space(tasks, actions), tasks[0]
    data = [as_demonstrations(task, first.observations.shape[1], space, first.name) for task in tasks]
    network = learner.pretrain(data, check_count("seed", seed))
    losses = np.array([_loss(network, index, task) for index, task in enumerate(data)])
    states = diversity.thinned_states([task.observations for task in data])
    return Prior(method, network, space, tuple(task.name for task in tasks), losses, states)


def load_prior(path: PathLike) -> Prior:
    """Read a file that `Prior.save` or `mtil fit` wrote."""
    arrays = FORMAT.read(path)
    if (method := str(arrays["method"])) not in METHODS:
        raise ValueError(f"{path} is of the method {method!r}, which this mtil lacks: upgrade mtil")
    names, states = tuple(arrays["source_names"].tolist()), arrays["source_states"]
    return Prior(method, Network.from_arrays(arrays), read_action_space(arrays), names, arrays["source_losses"], states)
