"""The things that the arm handles. Each shares its shape with one other, and its colour with one other."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import mujoco

_RED, _GREEN, _BLUE, _WHITE = (0.88, 0.2, 0.18, 1), (0.16, 0.66, 0.32, 1), (0.17, 0.42, 0.9, 1), (0.97, 0.97, 0.97, 1)
_PAINT = 0.0002  # by how much a pattern stands out


@dataclass(frozen=True)
class Thing:
    """The jaws close across its `width`, which is along its own x."""

    name: str
    colour: tuple[float, ...]
    width: float
    length: float
    height: float
    is_round: bool = False
    pattern: Literal["stripes", "dots"] | None = None

    @property
    def symmetry(self) -> float:
        """The least turn after which the jaws fit it again. It is 0 if they always do."""
        return 0.0 if self.is_round else math.pi / 2 if self.width == self.length else math.pi

    def add_to(self, spec: mujoco.MjSpec) -> None:
        body = spec.worldbody.add_body(name=self.name)
        body.add_freejoint()
        body.add_geom(spec.find_default("thing"), rgba=self.colour, **self._outline(self.height / 2))
        marks = {"stripes": self._stripes(), "dots": self._dots(), None: []}
        for mark in marks[self.pattern]:
            body.add_geom(spec.find_default("looks"), rgba=_WHITE, **mark)

    def _outline(self, half_height: float) -> dict[str, Any]:
        if self.is_round:
            return {"type": mujoco.mjtGeom.mjGEOM_CYLINDER, "size": [self.width / 2, half_height, 0]}
        return {"size": [self.width / 2, self.length / 2, half_height]}

    def _stripes(self) -> list[dict[str, Any]]:
        size = [self.width / 2 + _PAINT, self.length / 12, self.height / 2 + _PAINT]
        return [{"size": size, "pos": [0, side * self.length / 5, 0]} for side in (-1, 1)]

    def _dots(self) -> list[dict[str, Any]]:
        """Each is a rod through the thing: four from top to bottom, and two from side to side."""
        x, z, apart = self.width / 2 + _PAINT, self.height / 2 + _PAINT, self.width / 5
        ends = [[a, b, -z, a, b, z] for a, b in product((-apart, apart), repeat=2)]
        ends += [[-x, 0, 0, x, 0, 0], [0, -x, 0, 0, x, 0]]
        return [{"type": mujoco.mjtGeom.mjGEOM_CYLINDER, "size": [0.0042, 0, 0], "fromto": each} for each in ends]


THINGS = (
    Thing("red cube", _RED, 0.03, 0.03, 0.03),
    Thing("striped cube", _BLUE, 0.036, 0.036, 0.036, pattern="stripes"),
    Thing("blue can", _BLUE, 0.032, 0.032, 0.034, is_round=True),
    Thing("dotted can", _GREEN, 0.038, 0.038, 0.03, is_round=True, pattern="dots"),
    Thing("green bar", _GREEN, 0.026, 0.052, 0.026),
    Thing("striped bar", _RED, 0.028, 0.058, 0.028, pattern="stripes"),
)
