"""From one task's recordings to a policy, in one call."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from mtil_baselines.benchmark.method import Method
from mtil_baselines.own_data import holdout
from mtil_baselines.own_data.action_spaces import Actions
from mtil_baselines.own_data.cleaning.clean import Cleaning, clean
from mtil_baselines.own_data.instructions import Which, pick
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.prior import Prior, finished, load_prior
from mtil_baselines.own_data.quality import tell_errors
from mtil_baselines.own_data.reading import describe, read_tasks
from mtil_baselines.own_data.settings import find_method, fitting, with_budget, with_settings
from mtil_baselines.own_data.sources import TaskPer, check_task_per
from mtil_baselines.own_data.training import pretrain
from mtil_baselines.progress import showing_stages
from mtil_envs.spec.family import check_count
from mtil_envs.storage import PathLike


@showing_stages()
def train(
    data: Any,
    method: str | Method | None = None,
    *,
    prior: Prior | PathLike | None = None,
    cameras: Sequence[str] | None = None,
    task: Which = None,
    actions: Actions = None,
    observation_keys: Sequence[str] = (),
    action_columns: Sequence[str] = (),
    task_per: TaskPer = None,
    keep: Collection[str] = (),
    rate: float | None = None,
    sparse: Sequence[str] = (),
    updates: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    picture: PathLike | None = None,
) -> Any:
    """A policy for one task, from all of its episodes. Its `save` writes the file that `load_policy` reads.

    It keeps each finished stage in mtil's cache, so the same call goes on after an interruption. The arguments that
    are not described here, and the errors, are those of `fit` and `Prior.transfer`.

    Args:
        data: As a source of `fit`.
        method: As for `fit`.
        prior: What `fit` learnt on other tasks, or its file. It settles the method, the columns and the cameras.
        updates: Of each stage of the training, in place of the method's own numbers.
    """
    if prior is not None:
        if actions is not None or observation_keys or action_columns or (method and isinstance(prior, Prior)):
            raise ValueError("a prior settles the method, the columns and the kind of action: pass those to fit")
        reading: dict[str, Any] = {"task": task, "task_per": task_per, "keep": keep, "rate": rate, "sparse": sparse}
        return (prior if isinstance(prior, Prior) else load_prior(prior, method)).transfer(
            data, **reading, cameras=cameras, updates=updates, settings=settings, seed=seed, picture=picture
        )
    name, found = find_method(method)
    seed, cleaning = check_count("seed", seed), Cleaning(keep, rate)
    check_task_per(task_per)
    [whole] = read_tasks([data], actions, Naming.of(observation_keys, action_columns, sparse, cameras), "folder")
    target = whole if task is None and task_per == "folder" else pick(whole, task)
    found = with_budget(with_budget(fitting(name, found, target), "pretrain_updates", updates), "updates", updates)
    found = with_settings(found, settings or {})
    [target] = clean([target], cleaning)
    describe([target])
    split = holdout.split_source(target, share=0)
    pretrained = pretrain(found, [split.training], seed, resumes=True)
    policy = pretrained.adapt(split.training, seed)
    tell_errors(policy, split)
    return finished(policy, name, target, pretrained.extent, picture)
