"""Progress and the time left, in a terminal or in a log."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

_Item = TypeVar("_Item")
_SECONDS_BETWEEN_LINES = 60  # of a log
_is_shown = ContextVar("is_shown", default=False)


class _LogProgress(tqdm):
    """A line of its own for each update."""

    def display(self, *_: Any, **__: Any) -> None:
        print(self, file=sys.stderr)


def progress_bar(total: int, title: str = "", seconds_between_lines: float = _SECONDS_BETWEEN_LINES) -> tqdm:
    """With a total of 0, it shows nothing."""
    layout = {"total": total, "smoothing": 0, "miniters": 1, "disable": not total}
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        bar_format = title + "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        return tqdm(bar_format=bar_format, mininterval=0.5, delay=bool(title), **layout)
    line = title + "{percentage:3.0f}% after {elapsed}" + ", {remaining} left" * bool(title) + "{postfix}"
    return _LogProgress(bar_format=line, mininterval=seconds_between_lines, delay=seconds_between_lines, **layout)


@contextmanager
def showing_stages() -> Iterator[None]:
    """Within it, each `stage` shows its progress. A run of many jobs shows that of the jobs instead."""
    token = _is_shown.set(True)
    try:
        yield
    finally:
        _is_shown.reset(token)


def stage(items: Iterable[_Item], total: int, title: str) -> Iterator[_Item]:
    with progress_bar(total if _is_shown.get() else 0, f"{title}: ", seconds_between_lines=10) as bar:
        for item in items:
            yield item
            bar.update()
