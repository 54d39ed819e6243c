"""What each variant is for."""

from collections.abc import Iterable

from mtil_envs.spec.family import check_count

SOURCE_VARIANTS = range(24)
VALIDATION_VARIANTS = range(24, 30)
TEST_VARIANTS = range(30, 40)
SHIPPED_VARIANTS = (None, *SOURCE_VARIANTS, *VALIDATION_VARIANTS, *TEST_VARIANTS)
_SPLITS = {"source": SOURCE_VARIANTS, "validation": VALIDATION_VARIANTS, "test": TEST_VARIANTS}

Pool = str | Iterable[int | None]


def variant_pool(variants: Pool) -> tuple[int | None, ...]:
    """Those of a split's name, or those that are listed."""
    if isinstance(variants, str) and variants.lower() in _SPLITS:
        return tuple(_SPLITS[variants.lower()])
    if isinstance(variants, str) or not isinstance(variants, Iterable) or not (listed := list(variants)):
        raise ValueError(f"variants must be a list of variants, or one of {tuple(_SPLITS)}; got {variants!r}")
    return tuple(None if variant is None else check_count("variant", variant) for variant in listed)
