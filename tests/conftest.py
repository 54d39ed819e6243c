import pytest

from mtil_baselines.cli.main import main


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
