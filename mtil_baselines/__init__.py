"""The benchmark's baselines. `MTBC` and `to_trajectories` need the `imitation` extra, and load on first use."""

from typing import TYPE_CHECKING, Any

from mtil_baselines import extras
from mtil_baselines.benchmark.method import Method
from mtil_baselines.benchmark.reference import reference_scores
from mtil_baselines.evaluation import Evaluation, evaluate, evaluate_estimate
from mtil_baselines.expert_training.cross_play import transfer_returns
from mtil_baselines.methods.bc import BCMethod
from mtil_baselines.methods.mtbc import MTBCMethod
from mtil_baselines.methods.select_sources import SelectSources
from mtil_baselines.own_data.prior import Prior, fit, load_prior

if TYPE_CHECKING:
    from mtil_baselines.learners.imitation_bc import MTBC, to_trajectories

__all__ = [
    "MTBC",
    "BCMethod",
    "Evaluation",
    "MTBCMethod",
    "Method",
    "Prior",
    "SelectSources",
    "evaluate",
    "evaluate_estimate",
    "fit",
    "load_prior",
    "reference_scores",
    "to_trajectories",
    "transfer_returns",
]


def __getattr__(name: str) -> Any:
    if name not in ("MTBC", "to_trajectories"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extras.require("imitation", f"mtil_baselines.{name}")
    from mtil_baselines.learners import imitation_bc

    return getattr(imitation_bc, name)
