"""A batch of observations is an array with a row for each or, for pixels, a dictionary of such arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def map_arrays(function: Callable[..., np.ndarray], *batches: Any) -> Any:
    """Call the function on the batches if they are arrays, and otherwise on each of their entries."""
    if isinstance(batches[0], Mapping):
        return {name: function(*(batch[name] for batch in batches)) for name in batches[0]}
    return function(*batches)


def arrays_of(batch: Any) -> list[np.ndarray]:
    """In the order of their names, if they have any."""
    return [batch[name] for name in sorted(batch)] if isinstance(batch, Mapping) else [batch]
