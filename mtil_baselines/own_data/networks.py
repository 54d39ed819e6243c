"""The learner itself, on a lab's own arrays."""

from collections.abc import Sequence
from typing import Any

from mtil_baselines.learners.learner import TUNED_LEARNER, Learner, check_learner
from mtil_baselines.learners.trainers import fit_network
from mtil_baselines.own_data.action_spaces import Actions
from mtil_baselines.own_data.holdout import trainable
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.reading import read_tasks
from mtil_baselines.own_data.training import as_demonstrations
from mtil_envs.policies.network import Network
from mtil_envs.spec.family import check_count


def train_network(
    tasks: Sequence[Any],
    learner: Learner = TUNED_LEARNER,
    *,
    updates: int = 10_000,
    actions: Actions = None,
    start: Network | None = None,
    freeze_encoder: bool = False,
    seed: int = 0,
) -> Network:
    """Fit one encoder with a head for each task, in the compiled loop.

    Args:
        tasks: Each as a source of `fit` is, such as `{"obs": ..., "acts": ...}`.
        learner: How to fit. Its `head_l2` applies if there are several tasks.
        updates: Each takes a batch of every task.
        actions: As for `fit`.
        start: A network to train further, with a head for each task. The default is a fresh one.
        freeze_encoder: Keep the encoder of `start`, and fit a fresh head to the one task.
        seed: Of the initial weights and the batches.

    Returns:
        The network, on raw observations. `Policy(network.only_head(k), action_space)` acts for task k.

    Raises:
        ValueError: For a bad argument or task, which it names.
        RuntimeError: If the fit diverges.
    """
    check_learner(learner)
    data = [as_demonstrations(trainable(task)) for task in read_tasks(tasks, actions, Naming(cameras=()))]
    if freeze_encoder and (start is None or len(data) > 1):
        raise ValueError("freeze_encoder needs a network as start=, and one task")
    updates, seed = check_count("updates", updates, minimum=1), check_count("seed", seed)
    head_l2 = learner.head_l2 if len(data) > 1 else 0.0
    return fit_network(data, updates, seed, "compiled", learner, head_l2, start if freeze_encoder else None, start)
