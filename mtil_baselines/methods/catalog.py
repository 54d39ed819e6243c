"""Methods by name: our baselines, and a lab's own as `module:Class`."""

import dataclasses
import difflib
from collections.abc import Iterable
from typing import Any

from mtil_baselines.benchmark.method import Method, check_method
from mtil_baselines.learners.trainers import check_trainer
from mtil_baselines.methods.bc import BCMethod
from mtil_baselines.methods.embedding import Embedding
from mtil_baselines.methods.mtbc import MTBCMethod
from mtil_baselines.methods.mtbc_finetune import MTBCFinetune
from mtil_baselines.methods.mtbc_shrunk import ShrunkMTBC
from mtil_baselines.methods.nearest import Nearest
from mtil_baselines.methods.pooled import Pooled
from mtil_baselines.methods.pooled_finetune import PooledFinetune
from mtil_envs.spec.family import check_count
from mtil_envs.user_code import import_module

BASELINES: dict[str, Any] = {
    "bc": BCMethod,
    "mtbc": MTBCMethod,
    "mtbc-shrunk": ShrunkMTBC,
    "mtbc-finetune": MTBCFinetune,
    "nearest": Nearest,
    "pooled": Pooled,
    "pooled-finetune": PooledFinetune,
    "embedding": Embedding,
}


def make_baseline(name: str, trainer: str = "compiled", **budgets: int) -> Method:
    """It takes those of the budgets that it has a use for."""
    if name not in BASELINES:
        [nearest] = difflib.get_close_matches(name, BASELINES, n=1, cutoff=0)
        raise ValueError(f"unknown method {name!r}: did you mean {nearest!r}? Your own is named as module:Class")
    check_trainer(trainer)
    fields = {field.name for field in dataclasses.fields(BASELINES[name])}
    used = {key: check_count(key, value, minimum=1) for key, value in budgets.items() if key in fields}
    method: Method = BASELINES[name](trainer=trainer, **used)
    return method


def make_methods(
    names: Iterable[str], pretrain_updates: int, updates: int, trainer: str = "compiled"
) -> dict[str, Method]:
    """A lab's method is made with no arguments."""
    methods: dict[str, Method] = {}
    for name in dict.fromkeys(names):
        if ":" in name:
            label, method = _load(name)
            if label in methods or label in BASELINES:
                raise ValueError(f"two methods are called {label!r}: give one another `name` attribute")
        else:
            label = name.lower()
            method = make_baseline(label, pretrain_updates=pretrain_updates, updates=updates, trainer=trainer)
        methods[label] = method
    return methods


def method_name(method: object) -> str:
    name = getattr(method, "name", None)
    return name if isinstance(name, str) and name else type(method).__name__


def _load(reference: str) -> tuple[str, Method]:
    module_name, _, attribute = reference.rpartition(":")
    found = getattr(import_module(module_name), attribute, None)
    if found is None:
        raise ImportError(f"the module {module_name!r} has no {attribute!r}")
    try:
        method = found() if isinstance(found, type) else found
    except Exception as error:
        raise ValueError(f"cannot make {reference} with no arguments: {type(error).__name__}: {error}") from error
    check_method(method)
    return method_name(method) if isinstance(found, type) or hasattr(found, "name") else attribute, method
