"""An environment id: a family, its actions, and its place in the protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from mtil_envs.spec.actions import ActionSpace
from mtil_envs.spec.affine import Affine
from mtil_envs.spec.family import Family
from mtil_envs.spec.recipe import Training
from mtil_envs.spec.simulator import Params

Act = Callable[[np.ndarray], np.ndarray]
Grader = Callable[[Act, Sequence[int], np.ndarray], float]


@dataclass(frozen=True, eq=False)
class Derivation:
    """How an id's experts follow from those of another, so that every variant has one at no cost."""

    source: "Definition"
    source_variant: Callable[[int | None], int | None]
    inputs: Callable[[Params], Affine] | None = None  # from an observation to the source's
    outputs: Callable[[Params], Affine] | None = None  # from the source's action to ours


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    family: Family
    dataset_size: int  # the paper's |D|
    training: Training
    action_table: np.ndarray | None = None  # makes a continuous family discrete
    # Where the optimum is known: builds the function that turns a policy, its episodes' seeds and their
    # returns into a share of that optimum. Elsewhere an expert's grade is its mean return.
    oracle: Callable[["Definition", int | None], Grader] | None = None
    version: int = 0
    derivation: Derivation | None = None

    @property
    def folder_name(self) -> str:
        return f"{self.name}-v{self.version}"

    @property
    def id(self) -> str:
        return f"mtil/{self.folder_name}"

    @property
    def action_space(self) -> ActionSpace:
        return self.family.action_space if self.action_table is None else spaces.Discrete(len(self.action_table))
