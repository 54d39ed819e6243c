"""Leaves out what is no demonstration: episodes that failed, and steps in which a policy acted."""

from collections.abc import Sequence

import numpy as np

from mtil_baselines.own_data.naming import counted, listed
from mtil_baselines.own_data.step_marks import Outcome
from mtil_baselines.own_data.task import Task


def without_failures(tasks: Sequence[Task]) -> list[Task]:
    """An episode without a success has failed, if any episode of any task has one."""
    failing = [Outcome.FAILED]
    outcomes = np.concatenate([task.steps["outcome"][task.episode_starts] for task in tasks])
    if Outcome.SUCCEEDED in outcomes:
        failing.append(Outcome.NOT_SUCCEEDED)
    count = counted(int(np.isin(outcomes, failing).sum()), "episode")
    cuts = [np.isin(task.steps["outcome"], failing) for task in tasks]
    kept = _without(tasks, cuts, f"{count} marked as failed, or as no success", "failed")
    if Outcome.NOT_SUCCEEDED in outcomes and Outcome.SUCCEEDED not in outcomes:
        kept[0] = kept[0].with_notes("No episode is marked as a success, so that mark is taken to be unused")
    return kept


def without_steps_of_a_policy(tasks: Sequence[Task]) -> list[Task]:
    cuts = [task.steps["by_policy"] for task in tasks]
    what = f"{counted(sum(int(cut.sum()) for cut in cuts), 'step')} in which a policy acted and no person intervened"
    return _without(tasks, cuts, what, "policy")


def _without(tasks: Sequence[Task], cuts: Sequence[np.ndarray], what: str, word: str) -> list[Task]:
    """`word` is that by which a user keeps them."""
    how_to_keep = f"--keep {word}, or keep= in Python, keeps them"
    kept = [task.without_steps(cut) for task, cut in zip(tasks, cuts, strict=True) if not cut.all()]
    emptied = [task.name for task, cut in zip(tasks, cuts, strict=True) if cut.all()]
    if not kept:
        raise ValueError(f"{listed(emptied)} has no demonstration, and only {what}. {how_to_keep}")
    if any(cut.any() for cut in cuts):
        whole_tasks = f", and with them all of {listed(emptied)}" if emptied else ""
        notes = [note for task in tasks if task.name in emptied for note in task.notes]
        kept[0] = kept[0].with_notes(*notes, f"Left out {what}{whole_tasks}. {how_to_keep}")
    return kept
