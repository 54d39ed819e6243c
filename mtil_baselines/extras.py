"""Optional dependencies, and the one line that tells how to get them."""

from importlib.util import find_spec

_MODULES = {
    "cluster": ("distributed",),
    "experts": ("stable_baselines3", "filelock"),
    "imitation": ("imitation",),
    "language": ("transformers",),
    "minari": ("minari",),
    "robots": ("pyarrow", "zarr", "av", "huggingface_hub", "safetensors"),
    "torch": ("torch",),
}


def require(extra: str, purpose: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise ImportError(f'{purpose} needs the {extra} extra: in the mtil checkout, run pip install ".[{extra}]"')
