import gc

import gymnasium as gym
import pytest

from mtil_baselines.cli.main import main
from mtil_envs import registry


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
