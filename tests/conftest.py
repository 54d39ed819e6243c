import gc
import re

import gymnasium as gym
import pytest

from mtil_baselines.cli.main import main
from mtil_envs import registry

DEPENDS_ON_GYMNASIUM = re.compile(r"gym\.|stable_baselines|imitation|make_vec|make_sb3")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Most files of tests/baselines use nothing that differs between the two Gymnasiums, so they run once."""
    files = {item.path for item in items if item.path.parent.name == "baselines"}
    independent = {file for file in files if not DEPENDS_ON_GYMNASIUM.search(file.read_text("utf-8"))}
    for item in items:
        if item.path in independent and not item.get_closest_marker("pinned_only"):
            item.add_marker(pytest.mark.newest_only)


@pytest.fixture
def mtil(tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, and returns its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        try:
            return main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            return stop.code

    return run


@pytest.fixture
def forget_own_families():
    yield
    while registry.OWN_DEFINITIONS:
        del gym.registry[registry.OWN_DEFINITIONS.popitem()[0]]


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MTIL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _without_earlier_tests_objects():
    """Each run of a lab's method looks through all objects for open files, and earlier tests leave millions."""
    gc.collect()
    gc.freeze()
