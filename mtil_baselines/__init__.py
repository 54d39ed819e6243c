"""The benchmark's baselines. `MTBC` and `to_trajectories` need the `imitation` extra, and load on first use."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mtil_baselines import extras
from mtil_baselines.benchmark.method import Method
from mtil_baselines.benchmark.reference import reference_scores
from mtil_baselines.expert_training.adapter import make_sb3_vec
from mtil_baselines.expert_training.cross_play import transfer_returns
from mtil_baselines.learners.learner import PAPER_LEARNER, TUNED_LEARNER, Learner
from mtil_baselines.learners.torch.resnet import ResNet
from mtil_baselines.learners.torch.text import MiniLM
from mtil_baselines.methods.adapters import Adapters
from mtil_baselines.methods.anil import ANIL
from mtil_baselines.methods.bc import BCMethod
from mtil_baselines.methods.blind import Blind
from mtil_baselines.methods.catalog import baseline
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
from mtil_baselines.methods.select_sources import SelectSources
from mtil_baselines.methods.transformer import Transformer
from mtil_baselines.own_data.comparison import compare
from mtil_baselines.own_data.networks import train_network
from mtil_baselines.own_data.one_task import train
from mtil_baselines.own_data.prior import Prior, fit, load_prior
from mtil_baselines.paper.estimate_evaluation import evaluate_estimate
from mtil_baselines.paper.evaluation import evaluate
from mtil_baselines.runner.cache import Cache
from mtil_baselines.runner.export import TrainedElsewhere
from mtil_baselines.scoring.entries.verify import Verdict, verify_entry
from mtil_baselines.scoring.evaluation import evaluate_suite
from mtil_baselines.scoring.result import Evaluation
from mtil_baselines.suites.catalog import suite_scores
from mtil_baselines.suites.suite import Suite, SuiteTask
from mtil_envs import __version__ as __version__

if TYPE_CHECKING:
    from mtil_baselines.learners.imitation.bc import MTBC, to_trajectories

__all__ = [
    "ANIL",
    "PAPER_LEARNER",
    "TUNED_LEARNER",
    "Adapters",
    "BCMethod",
    "Blind",
    "Cache",
    "Chunked",
    "DataRetrieval",
    "Embedding",
    "EmbeddingFromNearest",
    "Evaluation",
    "FiLM",
    "FiLMFromScratch",
    "Flow",
    "Hierarchical",
    "InContext",
    "Learner",
    "LoRA",
    "MTBCFinetune",
    "MTBCMethod",
    "Method",
    "MiniLM",
    "Nearest",
    "OnKeypoints",
    "PartsEnsemble",
    "PartsFirst",
    "PixelBC",
    "PixelFinetune",
    "PixelPooled",
    "Pooled",
    "PooledFinetune",
    "Prior",
    "ResNet",
    "Retrieval",
    "SelectSources",
    "ShrunkMTBC",
    "Suite",
    "SuiteTask",
    "TrainedElsewhere",
    "Transformer",
    "Verdict",
    "baseline",
    "compare",
    "evaluate",
    "evaluate_estimate",
    "evaluate_suite",
    "fit",
    "load_prior",
    "make_sb3_vec",
    "reference_scores",
    "suite_scores",
    "train",
    "train_network",
    "transfer_returns",
    "verify_entry",
    "with_cameras",
]
if find_spec("imitation"):  # or `import *` would fail
    __all__ += ["MTBC", "to_trajectories"]


def __getattr__(name: str) -> Any:
    if name not in ("MTBC", "to_trajectories"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extras.require("imitation", f"mtil_baselines.{name}")
    from mtil_baselines.learners.imitation import bc as imitation_bc

    return getattr(imitation_bc, name)
