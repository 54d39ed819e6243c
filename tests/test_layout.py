"""Imports point one way, and every public name says what it is."""

import ast
import graphlib
import inspect
from importlib.util import find_spec
from pathlib import Path

import pytest

import mtil_baselines
import mtil_envs
from mtil_baselines.methods.catalog import BASELINES

ROOT = Path(__file__).parents[1]
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("mtil_*/**/*.py")}
# A part imports only from earlier rows. Those in one row do not import each other.
LAYERS = [
    "mtil_envs.storage mtil_envs.user_code mtil_envs.ids mtil_envs.spec",
    "mtil_envs.wrappers mtil_envs.sim mtil_envs.policies",
    "mtil_envs.families",
    "mtil_envs.registry",
    "mtil_envs.vector mtil_envs.own_family mtil_envs.experts",
    "mtil_envs.data",
    "mtil_envs.__init__ mtil_baselines.extras mtil_baselines.progress",
    "mtil_baselines.benchmark mtil_baselines.learners",
    "mtil_baselines.suites mtil_baselines.runner",
    "mtil_baselines.methods mtil_baselines.report mtil_baselines.expert_training",
    "mtil_baselines.scoring mtil_baselines.own_data",
    "mtil_baselines.paper",
    "mtil_baselines.cli mtil_baselines.__init__",
    "mtil_baselines.__main__",
]
HEIGHT = {part: height for height, row in enumerate(LAYERS) for part in row.split()}


def imports(module):
    """Also those inside functions, and those for type checking."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                owner = getattr(node, "module", alias.name)
                candidates = [f"{owner}.{alias.name}", f"{owner}.{alias.name}.__init__", owner, f"{owner}.__init__"]
                yield next((each for each in candidates if each in MODULES), owner)


GRAPH = {module: set(imports(module)) for module in MODULES}


def part(module):
    return ".".join(module.split(".")[:2])


def test_imports_point_down():
    edges = {(part(module), part(other)) for module, others in GRAPH.items() for other in others & MODULES.keys()}
    assert ("mtil_baselines.methods", "mtil_baselines.learners") in edges
    assert {(user, used) for user, used in edges if user != used and HEIGHT[user] <= HEIGHT[used]} == set()


def test_no_modules_import_each_other_in_a_circle():
    assert set(graphlib.TopologicalSorter(GRAPH).static_order()) >= MODULES.keys()


def test_neither_the_runner_nor_the_report_imports_a_learner():
    users = {part(module) for module, others in GRAPH.items() if "mtil_baselines.learners" in map(part, others)}
    assert not users & {"mtil_baselines.runner", "mtil_baselines.report"}


def test_importing_everything_needs_no_extra():
    names = {}
    exec("from mtil_baselines import *", names)
    assert ("evaluate" in names, "MTBC" in names) == (True, find_spec("imitation") is not None)


def test_every_baselines_class_is_exported():
    exported = [getattr(mtil_baselines, name) for name in mtil_baselines.__all__]
    assert [name for name, method in BASELINES.items() if type(method) not in exported] == []


def test_one_module_imports_imitation():
    users = [module for module, others in GRAPH.items() if any(other.startswith("imitation") for other in others)]
    assert users == ["mtil_baselines.learners.imitation.bc"]


def docstring(member):
    """A method that overrides another has that one's."""
    return inspect.getdoc(member) if inspect.isfunction(member) else member.__doc__


def test_every_public_function_class_and_method_has_a_docstring():
    pytest.importorskip("imitation")
    found = {name: getattr(package, name) for package in (mtil_envs, mtil_baselines) for name in package.__all__}
    for name, cls in list(found.items()):
        if isinstance(cls, type):
            found |= {f"{name}.{key}": member for key, member in vars(cls).items() if not key.startswith("_")}
    kinds = type | property | classmethod
    texts = {
        name: docstring(each) for name, each in found.items() if isinstance(each, kinds) or inspect.isfunction(each)
    }
    assert [name for name, text in texts.items() if not text or text.startswith(f"{name}(")] == []
