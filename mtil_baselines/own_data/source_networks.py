"""Each source's own policy within a prior that is one network, and the estimates of transfer that follow from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mtil_baselines.learners.heads import task_loss
from mtil_baselines.methods.embedding import conditioned
from mtil_baselines.own_data.settings import is_baseline
from mtil_baselines.own_data.task import Task
from mtil_baselines.own_data.training import Pretrained, as_demonstrations
from mtil_envs.policies.network import Network


def has_source_networks(pretrained: Pretrained) -> bool:
    return is_baseline(pretrained.method) and isinstance(pretrained.prior, Network)


def source_network(network: Network, source: int, inputs: int) -> Network:
    """A source has a head of its own or an embedding or, if the sources were pooled, neither."""
    if len(network.w1) > inputs:
        network = conditioned(network, inputs, network.w1[inputs + source])
    return network.only_head(min(source, len(network.head_w) - 1))


def source_losses(pretrained: Pretrained, tasks: Sequence[Task]) -> np.ndarray:
    """The loss of source k's network on task k, or NaN if the prior has no such networks."""
    if not has_source_networks(pretrained):
        return np.full(len(tasks), np.nan)
    method: Any = pretrained.method
    losses = []
    for source, task in enumerate(tasks):
        data = as_demonstrations(pretrained.as_seen(task)[0])
        network = source_network(pretrained.prior, source, data.observations.shape[1])
        losses.append(task_loss(network, data, method.learner))
    return np.array(losses)
