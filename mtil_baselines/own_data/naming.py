"""The names that a user gives to choose columns, and how names are compared and ordered."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

ALL_CAMERAS = ("all",)
HOW_TO_CHOOSE_CAMERAS = "choose cameras with --cameras NAME or --cameras none, or cameras= in Python"

_LONGEST_LIST = 12


@dataclass(frozen=True)
class Naming:
    """The columns or arrays to read, in the order in which they are used. With none, the reader chooses.

    Attributes:
        alphabetical: Whether the reader sorts what it chooses, as it did for the priors of format version 1.
        sparse: The arrays of a zarr whose absent chunks hold nothing but the fill value.
        cameras: Those to read, or `ALL_CAMERAS`. With None, the layout decides.
    """

    observation_keys: tuple[str, ...] = ()
    action_columns: tuple[str, ...] = ()
    alphabetical: bool = False
    sparse: tuple[str, ...] = ()
    cameras: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls,
        observation_keys: Sequence[str] | str = (),
        action_columns: Sequence[str] | str = (),
        sparse: Sequence[str] | str = (),
        cameras: Sequence[str] | str | None = None,
    ) -> "Naming":
        return cls(
            as_names(observation_keys), as_names(action_columns), sparse=as_names(sparse), cameras=as_cameras(cameras)
        )

    def with_cameras_by_default(self) -> "Naming":
        """For a layout whose states are the robot's joints alone, so that only its cameras show where things are."""
        return replace(self, cameras=ALL_CAMERAS) if self.cameras is None else self


def as_cameras(cameras: Sequence[str] | str | None) -> tuple[str, ...] | None:
    if cameras is None:
        return None
    words = tuple(map(plain, as_names(cameras)))
    if words == ("none",):
        return ()
    return ALL_CAMERAS if words == ALL_CAMERAS else as_names(cameras)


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
