"""The names that a user gives to choose columns, and how names are compared and ordered."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_LONGEST_LIST = 12


@dataclass(frozen=True)
class Naming:
    """The columns or arrays to read, in the order in which they are used. With none, the reader chooses.

    Attributes:
        alphabetical: Whether the reader sorts what it chooses, as it did for the priors of format version 1.
        sparse: The arrays of a zarr whose absent chunks hold nothing but the fill value.
    """

    observation_keys: tuple[str, ...] = ()
    action_columns: tuple[str, ...] = ()
    alphabetical: bool = False
    sparse: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        observation_keys: Sequence[str] | str = (),
        action_columns: Sequence[str] | str = (),
        sparse: Sequence[str] | str = (),
    ) -> "Naming":
        return cls(as_names(observation_keys), as_names(action_columns), sparse=as_names(sparse))


def as_names(names: Iterable[str] | str) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def plain(name: object) -> str:
    """The form in which names are compared: "# Obs X" is "obs_x"."""
    text = unicodedata.normalize("NFKC", str(name)).strip().lstrip("#")
    return "_".join(text.lower().split())


def natural_key(name: object) -> str:
    """Sorts demo_2 before demo_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name).lower())


def without_numbers(name: str) -> str:
    """What obs_1 and obs_2 have in common."""
    return re.sub(r"\d+", "0", plain(name))


def in_file_order(names: Sequence[str]) -> list[str]:
    """As given, but names that differ in their numbers alone are put in the order of those numbers."""
    numbered: dict[str, list[str]] = {}
    for name in sorted(names, key=natural_key, reverse=True):
        numbered.setdefault(without_numbers(name), []).append(name)
    return [numbered[without_numbers(name)].pop() for name in names]


def listed(names: Iterable[object]) -> str:
    """For a message. A long list is cut short."""
    texts = list(map(str, names))
    if len(texts) > _LONGEST_LIST:
        return f"{', '.join(texts[:_LONGEST_LIST])} and {len(texts) - _LONGEST_LIST} more"
    return ", ".join(texts) or "nothing"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
