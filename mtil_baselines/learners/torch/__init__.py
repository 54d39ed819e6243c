"""The trainer of the baselines in torch.

Its modules take `torch` from here, which imports it at its first use. So a baseline's name, settings and shipped
scores need no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from mtil_baselines import extras


class _LazyTorch:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools probe any object for such names
            raise AttributeError(name)
        extras.require("torch", "this baseline")
        setattr(self, name, getattr(import_module("torch"), name))
        return getattr(self, name)


if TYPE_CHECKING:
    import torch as torch
    from torch import Tensor as Tensor
else:
    torch, Tensor = _LazyTorch(), Any

Tensors = dict[str, Tensor]
Weights = dict[str, np.ndarray]
