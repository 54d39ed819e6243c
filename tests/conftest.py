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
