"""Methods by name: our baselines, and a lab's own as `module:Class`."""

import difflib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from mtil_baselines.benchmark.method import Method, check_method, method_name
from mtil_baselines.benchmark.protocol import Preset
from mtil_baselines.learners.learner import PAPER_LEARNER, TUNED_LEARNER
from mtil_baselines.methods.adapters import Adapters
from mtil_baselines.methods.anil import ANIL
from mtil_baselines.methods.bc import BCMethod
from mtil_baselines.methods.blind import Blind
from mtil_baselines.methods.chunked import Chunked
from mtil_baselines.methods.data_retrieval import DataRetrieval
from mtil_baselines.methods.embedding import Embedding, EmbeddingFromNearest
from mtil_baselines.methods.film import FiLM, FiLMFromScratch
from mtil_baselines.methods.flow import Flow
from mtil_baselines.methods.hierarchical import Hierarchical
from mtil_baselines.methods.in_context import InContext
from mtil_baselines.methods.lora import LoRA
from mtil_baselines.methods.mtbc import MTBCMethod
from mtil_baselines.methods.mtbc_finetune import MTBCFinetune
from mtil_baselines.methods.mtbc_shrunk import ShrunkMTBC
from mtil_baselines.methods.nearest import Nearest
from mtil_baselines.methods.on_keypoints import OnKeypoints, with_cameras
from mtil_baselines.methods.parts_ensemble import PartsEnsemble
from mtil_baselines.methods.parts_first import PartsFirst
from mtil_baselines.methods.pixels import PixelBC, PixelFinetune, PixelPooled
from mtil_baselines.methods.pooled import Pooled
from mtil_baselines.methods.pooled_finetune import PooledFinetune
from mtil_baselines.methods.retrieval import Retrieval
from mtil_baselines.methods.transformer import Transformer
from mtil_baselines.suites.suite import CEILING
from mtil_envs.spec.family import check_count
from mtil_envs.user_code import import_module

_ON_THE_NINE: dict[str, Any] = {
    "bc": BCMethod(),
    "mtbc": MTBCMethod(),
    "mtbc-shrunk": ShrunkMTBC(),
    "mtbc-finetune": MTBCFinetune(),
    "nearest": Nearest(),
    "pooled": Pooled(),
    "pooled-finetune": PooledFinetune(),
    "embedding": Embedding(),
    "bc-tuned": BCMethod(10_000, learner=TUNED_LEARNER),
    "mtbc-tuned": MTBCMethod(5000, learner=TUNED_LEARNER),
    "mtbc-shrunk-tuned": ShrunkMTBC(5000, pull=3.0, learner=TUNED_LEARNER),
    "pooled-tuned": Pooled(5000, learner=TUNED_LEARNER),
}
_ON_THE_SUITE_ALONE: dict[str, Any] = {
    "mtbc-finetune-tuned": MTBCFinetune(5000, finetune_updates=300, learner=TUNED_LEARNER),
    "nearest-tuned": Nearest(5000, learner=TUNED_LEARNER),
    "pooled-finetune-tuned": PooledFinetune(5000, finetune_updates=300, learner=TUNED_LEARNER),
    "embedding-tuned": EmbeddingFromNearest(5000, spread=10.0, learner=TUNED_LEARNER),
    "retrieval": Retrieval(learner=TUNED_LEARNER),
    "anil": ANIL(),
    "adapters": Adapters(),
    "in-context": InContext(),
    "hierarchical": Hierarchical(),
    "chunked": Chunked(),
    "flow": Flow(),
    "parts-first": PartsFirst(),
    "parts-ensemble": PartsEnsemble(),
    "transformer": Transformer(),
    "lora": LoRA(),
    "data-retrieval": DataRetrieval(),
    CEILING: BCMethod(20_000, learner=TUNED_LEARNER),
}
STATE_BASELINES = _ON_THE_NINE | _ON_THE_SUITE_ALONE
PIXEL_BASELINES: dict[str, Any] = {
    "pixel-bc": PixelBC(),
    "pixel-pooled": PixelPooled(),
    "pixel-mtbc": OnKeypoints(MTBCMethod(5000, learner=replace(TUNED_LEARNER, head_ridge=1.0))),
    "pixel-finetune": PixelFinetune(),
    # Keypoints flicker, so left to itself the method would take the scene for a fast one, and predict one action.
    "pixel-parts-first": OnKeypoints(PartsFirst(chunk=4, play=2)),
    "pixel-resnet": with_cameras(PartsFirst(chunk=4, play=2), side=64, copies=2),
}
_ON_AN_ARM: dict[str, Any] = {"history": 1, "chunk": 8, "play": 4}
ARM_BASELINES: dict[str, Any] = {
    "arm-bc": FiLMFromScratch(),
    "arm-mtbc": with_cameras(MTBCMethod(5000, learner=replace(TUNED_LEARNER, head_ridge=1.0)), copies=2),
    "arm-flow": with_cameras(replace(Flow(), **_ON_AN_ARM), copies=2),
    "arm-finetune": FiLM("source"),
    "arm-language": FiLM("instruction"),
    "arm-deaf": FiLM("nothing"),
    "arm-blind": Blind(replace(Flow(pretrain_updates=2000), **_ON_AN_ARM)),
}
BASELINES = STATE_BASELINES | PIXEL_BASELINES | ARM_BASELINES
PAPER_BASELINES = tuple(_ON_THE_NINE)  # those whose scores ship on the paper's ids
# The default method, and some that differ in kind. A printed table shows the others for states only if asked to.
LEADING_BASELINES = (
    "parts-ensemble",
    "parts-first",
    "flow",
    "chunked",
    "hierarchical",
    "retrieval",
    "mtbc-tuned",
    "pooled-tuned",
    "bc-tuned",
)
FURTHER_BASELINES = tuple(name for name in STATE_BASELINES if name not in (*LEADING_BASELINES, CEILING))


def baseline(name: str) -> Method:
    """The baseline of this name, such as "mtbc-tuned", with the settings of its shipped scores.

    It is a frozen dataclass: vary it with `dataclasses.replace`. An unknown name is a ValueError.
    """
    if name not in BASELINES:
        [nearest] = difflib.get_close_matches(str(name), BASELINES, n=1, cutoff=0)
        raise ValueError(f"unknown method {name!r}: did you mean {nearest!r}? Your own is named as module:Class")
    method: Method = BASELINES[name]
    return method


def make_baseline(name: str, trainer: str = "compiled", **budgets: int | None) -> Method:
    """It takes those of the budgets that are given, and that it has a use for."""
    method: Any = baseline(name)
    given = {key: value for key, value in budgets.items() if value is not None and hasattr(method, key)}
    counts = {key: check_count(key, value, minimum=1) for key, value in given.items()}
    return replace(method, **counts, **({"trainer": trainer} if hasattr(method, "trainer") else {}))


def make_baselines(
    names: Iterable[str], preset: Preset, trainer: str = "compiled", **budgets: int | None
) -> dict[str, Method]:
    """A preset's budgets are those of the paper's learner. `budgets` hold for both learners."""
    given = {key: value for key, value in budgets.items() if value is not None}
    usual = {"pretrain_updates": preset.pretrain_updates, "updates": preset.updates} | given
    budgets_of = {name: usual if vars(baseline(name)).get("learner") == PAPER_LEARNER else given for name in names}
    return {name: make_baseline(name, trainer, **each) for name, each in budgets_of.items()}


def load_method(reference: str) -> tuple[str, Method]:
    """A lab's method and its name, from `module:Class` or `module:object`. A class is called with no arguments."""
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
