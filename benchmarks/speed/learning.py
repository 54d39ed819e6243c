"""Updates a second on the cheetah.

The compiled trainer is timed against its bare arithmetic, imitation's BC and a plain torch loop. The sequence learner
is timed against a plain torch loop on the same network.
"""

import itertools
from typing import Any

import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.util.logger import HierarchicalLogger
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy

from mtil_baselines import TUNED_LEARNER, BCMethod, Chunked, Learner, MTBCMethod, to_trajectories
from mtil_baselines.learners.learner import PAPER_LEARNER, SEQUENCE_LEARNER
from mtil_baselines.learners.torch.sequence import EMBEDDING_SIZE
from mtil_envs import Demonstrations, demonstrations
from mtil_envs.policies.network import HIDDEN
from speed.arithmetic import bare_arithmetic
from speed.ratios import Comparison, Workload

# The trainer's rate as a share of that of its bare arithmetic. docs/speed.md has the measurements that set it.
_LEAST_SHARE = 0.6


def _compiled_bc(data: Demonstrations, learner: Learner = PAPER_LEARNER, updates: int = 6400) -> Workload:
    def run() -> int:
        BCMethod(updates, learner=learner).adapt(None, data, seed=0)
        return updates

    return run


def _compiled_pretraining(sources: list[Demonstrations], updates: int) -> Workload:
    def run() -> int:
        MTBCMethod(updates).pretrain(sources, seed=0)
        return updates * len(sources)

    return run


def _imitation(data: Demonstrations, updates: int = 100) -> Workload:
    """imitation's BC with its own policy, loader and loss, at our network's size and our batch size."""
    both_spaces: dict[str, Any] = {"observation_space": data.observation_space, "action_space": data.action_space}
    learner = BC(
        **both_spaces,
        rng=np.random.default_rng(0),
        policy=ActorCriticPolicy(**both_spaces, lr_schedule=lambda _: 0.0, net_arch={"pi": [HIDDEN] * 2, "vf": []}),
        demonstrations=to_trajectories(data),
        batch_size=PAPER_LEARNER.batch_size,
        device="cpu",
        custom_logger=HierarchicalLogger(Logger(None, []), format_strs=[]),
    )

    def run() -> int:
        learner.train(n_batches=updates, progress_bar=False)
        return updates

    return run


def _plain_torch(data: Demonstrations, updates: int = 500) -> Workload:
    inputs, targets = torch.tensor(data.observations), torch.tensor(data.actions)
    widths = itertools.pairwise([inputs.shape[1], HIDDEN, HIDDEN, targets.shape[1]])
    first, second, head = (torch.nn.Linear(*pair) for pair in widths)
    network = torch.nn.Sequential(first, torch.nn.Tanh(), second, torch.nn.Tanh(), head)
    optimizer = torch.optim.Adam(network.parameters(), PAPER_LEARNER.learning_rate)

    def run() -> int:
        for rows in torch.randint(len(inputs), (updates, PAPER_LEARNER.batch_size)):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(network(inputs[rows]), targets[rows]).backward()
            optimizer.step()
        return updates

    return run


def _sequence_learner(sources: list[Demonstrations], updates: int = 200) -> Workload:
    """Its time includes choosing the settings from the data, and whitening."""

    def run() -> int:
        Chunked(pretrain_updates=updates, chunk=1, history=1).pretrain(sources, seed=0)
        return updates

    return run


def _plain_torch_with_embeddings(sources: list[Demonstrations], updates: int = 200) -> Workload:
    """`chunked`'s network, loss and batch size, with torch's own layers and optimiser."""
    inputs = torch.tensor(np.concatenate([source.observations for source in sources]))
    targets = torch.tensor(np.concatenate([source.actions for source in sources]))
    tasks = torch.tensor(np.arange(len(sources)).repeat([len(source) for source in sources]))
    embeddings = torch.nn.Embedding(len(sources), EMBEDDING_SIZE)
    network = torch.nn.Sequential()
    for widths in itertools.pairwise([inputs.shape[1] + EMBEDDING_SIZE, *[SEQUENCE_LEARNER.hidden] * 3]):
        network.extend([torch.nn.Linear(*widths), torch.nn.SiLU()])
    network.append(torch.nn.Linear(SEQUENCE_LEARNER.hidden, targets.shape[1]))
    optimizer = torch.optim.AdamW([*embeddings.parameters(), *network.parameters()], SEQUENCE_LEARNER.learning_rate)

    def run() -> int:
        for rows in torch.randint(len(inputs), (updates, SEQUENCE_LEARNER.batch_size)):
            optimizer.zero_grad()
            outputs = network(torch.cat([inputs[rows], embeddings(tasks[rows])], 1))
            torch.nn.functional.l1_loss(outputs, targets[rows]).backward()
            optimizer.step()
        return updates

    return run


def comparisons() -> list[Comparison]:
    torch.set_num_threads(1)
    sources = [demonstrations("CheetahRun", variant, 8000) for variant in range(16)]
    target = sources[0].first(1000)
    many, one = _compiled_pretraining(sources, 800), _compiled_pretraining(sources[:1], 16 * 800)
    ours = _compiled_bc(target)
    short_sources = [source.first(1000) for source in sources]
    sequence, plain = _sequence_learner(short_sources), _plain_torch_with_embeddings(short_sources)
    return [
        Comparison("BC updates", "their bare arithmetic", _LEAST_SHARE, ours, bare_arithmetic(target)),
        # These two spend their time in Python, which a wider processor does not speed up, so they have no target.
        Comparison("BC updates", "imitation's BC", None, ours, _imitation(target)),
        Comparison("BC updates", "a plain torch loop", None, ours, _plain_torch(target)),
        Comparison("tuned BC updates", "the paper's learner", 0.9, _compiled_bc(target, TUNED_LEARNER), ours),
        Comparison("task-batches at T = 16", "our own at T = 1", 0.85, many, one),
        Comparison("chunked's updates", "a plain torch loop", None, sequence, plain),
    ]
