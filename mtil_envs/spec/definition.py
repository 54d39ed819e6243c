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
from mtil_envs.spec.variants import MANY_SOURCE_VARIANTS, SOURCE_VARIANTS, body_variant

Act = Callable[[np.ndarray], np.ndarray]
Oracle = Callable[[Act, Sequence[int], np.ndarray], float]


@dataclass(frozen=True, eq=False)
class Derivation:
    """How an id's experts follow from those of another, so that every variant has one at no cost."""

    source: "Definition"
    inputs: Callable[[Params], Affine | None]  # from an observation to the source's
    outputs: Callable[[Params], Affine | None] | None = None  # from the source's action to ours
    taught: bool = False  # the source is a teacher, whose one expert serves every variant; otherwise it is a body

    def source_variant(self, variant: int | None) -> int | None:
        return None if variant is None or self.taught else body_variant(variant)


@dataclass(frozen=True, eq=False)
class Script:
    """Experts that are written by hand, so that every variant has one with no training."""

    for_params: Callable[[Params], Act]  # gives a function of a batch of observations, which keeps no state


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    family: Family
    dataset_size: int  # the paper's |D|
    experts: Training | Derivation | Script  # where they come from
    action_table: np.ndarray | None = None  # makes a continuous family discrete
    # Where the optimum is known: builds the function that turns a policy, its episodes' seeds and their
    # returns into a share of that optimum. Elsewhere an expert's grade is its mean return.
    oracle: Callable[["Definition", int | None], Oracle] | None = None
    version: int = 0

    @property
    def derivation(self) -> Derivation | None:
        return self.experts if isinstance(self.experts, Derivation) else None

    @property
    def training(self) -> Training:
        """That of its experts, or of those that they are derived from."""
        experts = self.trained()[0].experts
        if not isinstance(experts, Training):
            raise ValueError(f"the experts of {self.id} are scripted: there is nothing to train")
        return experts

    @property
    def is_scripted(self) -> bool:
        return isinstance(self.trained()[0].experts, Script)

    @property
    def folder_name(self) -> str:
        return f"{self.name}-v{self.version}"

    @property
    def id(self) -> str:
        return f"mtil/{self.folder_name}"

    @property
    def action_space(self) -> ActionSpace:
        return self.family.action_space if self.action_table is None else spaces.Discrete(len(self.action_table))

    @property
    def sources(self) -> tuple[int, ...]:
        variants = SOURCE_VARIANTS if isinstance(self.experts, Training) else MANY_SOURCE_VARIANTS
        return tuple(filter(self.family.has_variant, variants))

    def description(self, variant: int | None) -> str:
        """The variant's instruction or, if the family has none, its name."""
        params = self.family.params(variant)
        if self.family.instruction:
            return self.family.instruction(params)
        return f"{self.id}, variant {'nominal' if variant is None else variant}"

    def trained(self, variant: int | None = None) -> tuple["Definition", int | None]:
        """The id and variant whose expert, trained or scripted, this variant's expert is derived from or is."""
        if not self.derivation:
            return self, variant
        return self.derivation.source.trained(self.derivation.source_variant(variant))

    def body(self, variant: int | None = None) -> tuple["Definition", int | None]:
        """The id and variant that remain when every map of actions or observations is taken away."""
        if not self.derivation or self.derivation.taught:
            return self, variant
        return self.derivation.source.body(self.derivation.source_variant(variant))
