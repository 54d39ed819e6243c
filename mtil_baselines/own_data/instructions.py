"""The tasks within one source, which a LeRobot folder tells apart by their numbers and instructions."""

import numbers
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtil_baselines.own_data.naming import counted, listed, plain
from mtil_baselines.own_data.task import Task

Which = str | int | Sequence[str | int] | None


def _wording(text: str) -> str:
    return plain(text).rstrip(".!")


def _by_wording(source: Task) -> list[list[int]]:
    """The numbers of its tasks. Those that have the same instruction are one task."""
    groups: dict[str, list[int]] = {}
    for number, text in source.instructions.items():
        groups.setdefault(_wording(text), []).append(number)
    return list(groups.values())


def _part(source: Task, chosen: Sequence[int]) -> Task:
    """The steps of the tasks with these numbers."""
    instructions = {number: source.instructions[number] for number in chosen}
    texts = list({_wording(text): text for text in instructions.values()}.values())
    part = source.without_steps(~np.isin(source.steps["task"], chosen))
    if len(texts) > 1:
        part = part.with_notes(f"These instructions were taken as one task: {listed(texts)}")
    others = f" and {counted(len(texts) - 1, 'more wording')}" if len(texts) > 1 else ""
    return replace(part, name=f"{source.name}: {texts[0]}{others}", instructions=instructions)


def split_by_instruction(source: Task) -> list[Task]:
    groups = _by_wording(source)
    if len(groups) < 2:
        return [source]
    changes = np.diff(source.steps["task"], prepend=0).astype(bool) & ~source.starts_a_stretch
    if changes.any():
        source = source.with_notes(f"Episodes were cut at {counted(changes.sum(), 'step')} where their task changes")
    source = source.with_notes(f"Each instruction of {source.name} is a task: --task-per folder makes them one")
    return [_part(source, group) for group in groups]


def pick(source: Task, which: Which) -> Task:
    """The tasks that `which` names, as one. A source of one task needs no name."""
    groups = _by_wording(source)
    wanted = [] if which is None else [which] if isinstance(which, str | numbers.Integral) else list(which)  # type: ignore[arg-type]
    if not groups and wanted in ([], [0]):
        return source
    if not groups:
        raise ValueError(f"{source.name} is one task, with no number or instruction: leave out --task, or task=")
    matches = [_matches(source, groups, each) for each in wanted]
    if not all(matches) or (not matches and len(groups) > 1):
        options = listed(f"{number} ({text})" for number, text in source.instructions.items())
        raise ValueError(
            f"{source.name} has {counted(len(groups), 'task')}: pick with --task, or task= in Python, by a number or "
            f"by words of an instruction, from {options}. --task-per folder takes all as one"
        )
    return _part(source, sorted({number for each in matches for number in each})) if len(groups) > 1 else source


def _matches(source: Task, groups: list[list[int]], name: object) -> list[int]:
    """By a number, by a whole instruction, or else all whose instructions have the words."""
    if isinstance(name, numbers.Integral):
        return next((group for group in groups if name in group), [])
    words = _wording(str(name))
    wordings = {number: _wording(text) for number, text in source.instructions.items()}
    exact = [number for number, wording in wordings.items() if words == wording]
    return exact or [number for number, wording in wordings.items() if words and words in wording]
