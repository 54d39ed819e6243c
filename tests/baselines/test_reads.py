"""A result is reused only while all that its calls imported and read is the same, and then it is."""

import importlib
import sys
from pathlib import Path

import pytest

from mtil_baselines import Cache, evaluate
from mtil_baselines.runner.lab.modules import without_lab_modules

SMALL = {"T": 1, "N": 200, "M": 50, "seeds": 1, "targets": 1, "episodes": 1, "baselines": [], "quiet": True}
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]

METHOD = '''
import importlib, os, pathlib, runpy, sys
import numpy as np

class Mine:
    """A docstring."""

    adapt_settings = ()

    def pretrain(self, sources, seed):
        print("x", end="", file=open("calls", "a"))  # a comment
        %s
        return float(value)

    def adapt(self, prior, target, seed):
        return lambda observations: np.full((len(observations), 1), prior)
'''
# How the value is read, and the file that holds it, or else the variable, with the text around it.
SOURCES = {
    "an import inside a function": ("from helper import value", "helper.py", "value = %s"),
    "an import by name": ("value = importlib.import_module('hel' + 'per').value", "helper.py", "value = %s"),
    "an import from a bare folder": ("from src.helper import value", "src/helper.py", "value = %s"),
    "a script that is run": ("value = runpy.run_path('config.py')['value']", "config.py", "value = %s"),
    "a text file": ("value = pathlib.Path('value.txt').read_text()", "value.txt", "%s"),
    "a file that a library reads": ("value = np.loadtxt('value.txt')", "value.txt", "%s"),
    "a variable": ("value = os.getenv('VALUE')", None, "%s"),
    "a copy of the environment": ("value = dict(os.environ)['VALUE']", None, "%s"),
}


@pytest.fixture(autouse=True)
def _lab_folder(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def run(source, **more):
    """As a new program would. It gives the return, and whether the method pretrained."""
    Path("mine.py").write_text(source)
    Path("calls").write_text("")
    importlib.invalidate_caches()
    with without_lab_modules():
        result = evaluate(importlib.import_module("mine").Mine(), "Pendulum", **SMALL | more)
    return result.scores["return"].item(), bool(Path("calls").read_text())


@pytest.mark.parametrize("kept_in", ["a folder", "a cache"])
@pytest.mark.parametrize(("statement", "file", "text"), SOURCES.values(), ids=SOURCES)
@pytest.mark.slow
def test_a_change_to_what_was_read_is_seen(monkeypatch, kept_in, statement, file, text):
    def set_value(value):
        if file:
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(text % value)
        else:
            monkeypatch.setenv("VALUE", text % value)

    kept = {"folder": "kept", "resume": True} if kept_in == "a folder" else {"cache": Cache()}
    set_value(1)
    old, _ = run(METHOD % statement, **kept)
    assert run(METHOD % statement, **kept) == (old, False)
    set_value(0)
    assert run(METHOD % statement, **kept) == run(METHOD % statement) != (old, True)


@pytest.mark.parametrize("statement", ["value = os.path.exists('in/flag')", "value = len(os.listdir('in'))"])
def test_a_file_that_has_appeared_is_seen_and_named(statement, capsys):
    Path("in").mkdir()
    old, _ = run(METHOD % statement, folder="kept")
    Path("in/flag").touch()
    assert run(METHOD % statement, folder="kept", resume=True, quiet=False) == run(METHOD % statement) != (old, True)
    assert "Starting Mine anew, since the f" in capsys.readouterr().err


def test_comments_docstrings_blank_lines_and_unread_things_cost_no_score(monkeypatch):
    source = METHOD % "from helper import value"
    Path("helper.py").write_text("value = 1")
    old, _ = run(source, folder="kept")
    Path("helper.py").write_text('"""New."""\n\n# new\nvalue = 1  # new')
    Path("unread.py").touch()
    monkeypatch.setenv("UNREAD", "1")
    edited = source.replace("A docstring", "Another").replace("# a comment", "\n\n        # another")
    edited = edited.replace("target, seed):", 'target, seed):\n        """New."""')
    assert run(edited, folder="kept", resume=True) == (old, False)


def test_no_value_of_a_variable_is_stored(monkeypatch):
    monkeypatch.setenv("TOKEN", "a secret word")
    run(METHOD % "value = bool(os.environ['TOKEN'])", folder="kept")
    stored = b"".join(path.read_bytes() for path in Path("kept").rglob("*.json"))
    assert b"TOKEN" in stored
    assert b"secret" not in stored
