"""Which of a table's columns, or of an episode's arrays, are the observation and which the action."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Naming:
    """In the order in which they are used. With none, the reader chooses."""

    observation_keys: tuple[str, ...] = ()
    action_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, observation_keys: Sequence[str] | str = (), action_columns: Sequence[str] | str = ()) -> "Naming":
        given = observation_keys, action_columns
        return cls(*(tuple(map(plain, [each] if isinstance(each, str) else each)) for each in given))


def plain(name: object) -> str:
    return str(name).strip().lower()


def in_natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """With demo_2 before demo_10."""
    return tuple(sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)))


def require(wanted: Sequence[str], present: Sequence[str], kind: str) -> None:
    for name in wanted:
        if present.count(name) != 1:
            count = "more than one" if name in present else "no"
            raise ValueError(f"it has {count} {kind} {name!r}; it has {', '.join(present)}")
