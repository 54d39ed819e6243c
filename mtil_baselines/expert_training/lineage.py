"""Which trained expert each variant starts from."""

import numpy as np

from mtil_envs.spec.definition import Definition
from mtil_envs.spec.variants import SHIPPED_VARIANTS


def parents(definition: Definition, variants: list[int]) -> dict[int, int | None]:
    """The parent of each shipped variant and of each of `variants`, whatever order they are trained in.

    "nearest" grows a tree from the nominal expert, always adding the variant that is closest to one already
    in it, with each parameter scaled by its range. A variant beyond the shipped ones hangs on the closest of those.
    """
    shipped = [variant for variant in SHIPPED_VARIANTS if variant is not None]
    if definition.training.parent == "nominal":
        return dict.fromkeys([*shipped, *variants])

    family = definition.family
    ranges = np.array([p.sampled[1] - p.sampled[0] for p in family.parameters])
    points = {v: np.array(list(family.params(v).values())) / ranges for v in (*SHIPPED_VARIANTS, *variants)}

    def distance(pair: tuple[int, int | None]) -> float:
        return float(np.linalg.norm(points[pair[0]] - points[pair[1]]))

    first = definition.training.first_variant
    tree: dict[int, int | None] = {} if first is None else {first: None}
    roots = [None] if first is None else []
    while len(tree) < len(shipped):
        child, parent = min(((c, p) for c in shipped if c not in tree for p in (*roots, *tree)), key=distance)
        tree[child] = parent
    return dict(min(((c, p) for p in (*roots, *shipped)), key=distance) for c in variants if c not in tree) | tree
