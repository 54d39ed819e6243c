"""MTBC on imitation's stock loop, which the compiled one is tested against. The one module that imports imitation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from imitation.algorithms.bc import BC
from imitation.data import rollout, types
from imitation.util.logger import HierarchicalLogger
from stable_baselines3.common.logger import Logger

from mtil_baselines.learners.fit import Examples, Fit, checked_examples, draw_batches, initial_network
from mtil_baselines.learners.imitation.policy import MultiHeadPolicy
from mtil_baselines.learners.learner import PAPER_LEARNER
from mtil_envs.data.demos import Demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.policies.policy import Policy
from mtil_envs.spec.actions import ActionSpace

UPDATES_PER_EPOCH = 100  # Table 5


def to_trajectories(demonstrations: Demonstrations) -> list[types.Trajectory]:
    """One of imitation's trajectories per episode, with rewards if there are any. None is terminal."""
    trajectories = []
    seen, finals = map(types.maybe_wrap_in_dictobs, (demonstrations.observations, demonstrations.final_observations))
    for number, rows in enumerate(demonstrations.episodes()):
        observations = types.concatenate_maybe_dictobs([seen[rows], finals[number : number + 1]])
        fields = {"obs": observations, "acts": demonstrations.actions[rows], "infos": None, "terminal": False}
        if demonstrations.rewards is None:
            trajectories.append(types.Trajectory(**fields))
        else:
            trajectories.append(types.TrajectoryWithRew(**fields, rews=demonstrations.rewards[rows]))
    return trajectories


def _tasks(demonstrations: Any, observation_space: spaces.Box, action_space: ActionSpace) -> list[Examples]:
    if isinstance(demonstrations, types.TransitionsMinimal):
        return [checked_examples(demonstrations.obs, demonstrations.acts, observation_space, action_space)]
    if isinstance(demonstrations, Examples):
        return [demonstrations]
    if isinstance(demonstrations, Demonstrations):
        return [checked_examples(demonstrations.observations, demonstrations.actions, observation_space, action_space)]
    if isinstance(demonstrations, types.Trajectory):
        demonstrations = [demonstrations]
    if not isinstance(demonstrations, Iterable) or isinstance(demonstrations, str | dict | np.ndarray):
        raise TypeError(f"a task is Transitions, Trajectories or Demonstrations, got {type(demonstrations).__name__}")
    items = list(demonstrations)
    if not items:
        raise ValueError("a task has no demonstrations")
    if all(isinstance(item, types.Trajectory) for item in items):
        return _tasks(rollout.flatten_trajectories(items), observation_space, action_space)
    return [task for item in items for task in _tasks(item, observation_space, action_space)]


@dataclass(frozen=True)
class _Epoch:
    """imitation's data loader: batches with the tasks along their second axis."""

    tasks: list[Examples]
    batch_size: int
    rng: np.random.Generator

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        for _ in range(UPDATES_PER_EPOCH):
            [batch] = draw_batches(self.rng, self.tasks, 1, self.batch_size)
            yield {
                "obs": np.stack([task.observations[rows] for task, rows in zip(self.tasks, batch, strict=True)], 1),
                "acts": np.stack([task.actions[rows] for task, rows in zip(self.tasks, batch, strict=True)], 1),
            }


class _Metrics:
    # imitation logs float() of all in __dict__, which warns for a tensor that has a gradient.
    __slots__ = ("__dict__", "loss")

    def __init__(self, imitation_loss: torch.Tensor, l2_loss: torch.Tensor) -> None:
        self.loss = imitation_loss + l2_loss
        self.imitation_loss, self.l2_loss = imitation_loss.detach(), l2_loss.detach()


@dataclass(frozen=True)
class _Loss:
    head_l2: float
    bounds: np.ndarray | None = None

    def __call__(self, policy: MultiHeadPolicy, observations: torch.Tensor, actions: torch.Tensor) -> _Metrics:
        outputs = policy(observations)
        if isinstance(policy.action_space, spaces.Discrete):
            loss = torch.nn.functional.cross_entropy(outputs.flatten(0, 1), actions.flatten())
        else:
            if self.bounds is not None:
                low, high = torch.tensor(self.bounds)
                past = torch.where(outputs > actions, actions >= high, actions <= low)
                outputs = torch.where(past, actions, outputs)
            loss = torch.nn.functional.mse_loss(outputs, actions)
        squares = policy.weights["head_w"].square().sum() + policy.weights["head_b"].square().sum()
        return _Metrics(loss, self.head_l2 * squares / outputs.shape[1])


class MTBC(BC):
    """Multitask behavioural cloning: `train` is the paper's Algorithm 1, and `transfer(...).train` Algorithm 2.

    `demonstrations` is a list with one entry per task: imitation's Transitions, a list of its Trajectories, or
    mtil's Demonstrations. One such entry on its own is a single task. An update draws `batch_size` samples per
    task with replacement, and an epoch is 100 updates. `rng` seeds the initial weights and the batches.
    `l2_weight` weighs the heads' squared parameters. Data that does not fit the spaces is a ValueError.
    """

    def __init__(
        self,
        *,
        observation_space: spaces.Box,
        action_space: ActionSpace,
        demonstrations: Any,
        rng: np.random.Generator,
        batch_size: int = PAPER_LEARNER.batch_size,
        learning_rate: float = PAPER_LEARNER.learning_rate,
        l2_weight: float = PAPER_LEARNER.head_l2,
        custom_logger: HierarchicalLogger | None = None,
        _start: Network | None = None,
    ) -> None:
        if not isinstance(action_space, ActionSpace) or len(action_space.shape or ()) > 1:
            raise ValueError(f"the action space must be Discrete or a flat Box, got {action_space}")
        tasks = _tasks(demonstrations, observation_space, action_space)
        network = _start or initial_network(rng, observation_space, action_space, len(tasks))
        super().__init__(
            observation_space=observation_space,
            action_space=action_space,
            rng=rng,
            policy=MultiHeadPolicy(observation_space, action_space, network),
            batch_size=batch_size,
            optimizer_kwargs={"lr": learning_rate},
            device="cpu",
            # Without a logger, imitation makes a temporary folder and prints.
            custom_logger=custom_logger or HierarchicalLogger(Logger(None, []), format_strs=[]),
        )
        self.loss_calculator = _Loss(l2_weight)
        self.set_demonstrations(tasks)

    def set_demonstrations(self, demonstrations: Any) -> None:
        """Replace the tasks. A ValueError unless there is one for each head."""
        tasks = _tasks(demonstrations, self.observation_space, self.action_space)
        heads = len(self.policy.weights["head_b"])
        if len(tasks) != heads:
            raise ValueError(f"expected demonstrations of {heads} task(s), one per head, got {len(tasks)}")
        self._demo_data_loader = _Epoch(tasks, self.batch_size, self.rng)

    def transfer(self, demonstrations: Any) -> MTBC:
        """An untrained learner for one new task: a frozen copy of this encoder, a fresh head, and no L2 term."""
        fresh = initial_network(self.rng, self.observation_space, self.action_space, heads=1)
        learner = MTBC(
            observation_space=self.observation_space,
            action_space=self.action_space,
            demonstrations=demonstrations,
            rng=self.rng,
            batch_size=self.batch_size,
            learning_rate=self.optimizer.defaults["lr"],
            l2_weight=0.0,
            custom_logger=self.logger,
            _start=self.policy.network().with_heads(fresh),
        )
        learner.policy.freeze_encoder()
        return learner

    def to_policy(self) -> Policy:
        """The policy in NumPy, with the head of `policy.task`. It saves and loads without torch."""
        return Policy(self.policy.network().only_head(self.policy.task), self.action_space)


def train(fit: Fit) -> Network:
    bc = MTBC(
        observation_space=spaces.Box(-np.inf, np.inf, (len(fit.start.w1),)),
        action_space=fit.action_space,
        demonstrations=fit.tasks,
        rng=np.random.default_rng(fit.batch_seed),
        batch_size=fit.batch_size,
        _start=fit.start,
    )
    if fit.freeze_encoder:
        bc.policy.freeze_encoder()
    bc.loss_calculator = _Loss(fit.head_l2, fit.bounds)
    bc.optimizer = torch.optim.AdamW(bc.policy.parameters(), lr=1, weight_decay=fit.learner.weight_decay)
    step_sizes = fit.learner.step_sizes(np.arange(fit.updates + 1), fit.updates).tolist()
    schedule = torch.optim.lr_scheduler.LambdaLR(bc.optimizer, step_sizes.__getitem__)
    bc.train(n_batches=fit.updates, on_batch_end=schedule.step, progress_bar=False)
    return bc.policy.network()
