"""What the benchmark asks of a method. Its own baselines get no more than this."""

from collections.abc import Sequence
from typing import Any, Protocol

from mtil_envs.data.demos import Demonstrations
from mtil_envs.spec.definition import Act


class Method(Protocol):
    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> Any:
        """Learn a prior from the source tasks. Demonstrations carry the two spaces, and no rewards."""

    def adapt(self, prior: Any, target: Demonstrations, seed: int) -> Act:
        """Return a policy for the target task: a function from a batch of observations to actions."""


def check_method(method: object) -> None:
    if isinstance(method, type):
        raise ValueError(f"a method is an object, not a class: pass {method.__name__}()")
    for name in ("pretrain", "adapt"):
        if not callable(getattr(method, name, None)):
            raise ValueError(f"a method needs `pretrain` and `adapt`, and {type(method).__name__} has no `{name}`")
