"""An honest entry is verified, and one that was edited, cut or inflated is not."""

import hashlib
import importlib
import io
import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from mtil_baselines import evaluate_suite, suite_scores, verify_entry
from mtil_baselines.benchmark.scores import read_scores, scores_csv
from mtil_baselines.runner.lab.modules import without_lab_modules
from mtil_baselines.scoring.entries import noise
from mtil_baselines.scoring.entries.folder import MAX_BYTES, read_entry
from mtil_baselines.suites.catalog import SUITES, find_suite

ROOT = Path(__file__).parents[2]
BUILD = runpy.run_path(ROOT / "leaderboard" / "build.py")
SIMULATION = runpy.run_path(ROOT / "scripts" / "studies" / "simulate_verify.py")
PART = {"suite": 1, "tasks": "lake", "seeds": 2, "targets": 4, "baselines": [], "quiet": True}
pytestmark = [pytest.mark.usefixtures("mtil"), pytest.mark.newest_only]

LAB = {
    "lab/__init__.py": "",
    "lab/unused.py": "",
    "lab/distance.py": "def nearest(seen, new):\n    return ((new[:, None] - seen) ** 2).sum(axis=2).argmin(axis=1)",
    "lab/method.py": """
import os
import numpy as np

if path := os.environ.get("MARK_OF_A_TEST"):
    open(path, "w").close()

class Copies:
    needs_sources = False

    def __init__(self, slip=0.0, sizes=(1, 2)):
        self.slip, self.sizes = slip, sizes

    def pretrain(self, sources, seed):
        return None

    def adapt(self, prior, target, seed):
        from .distance import nearest
        unseeded = np.random.default_rng()

        def act(observations):
            actions = target.actions[nearest(target.observations, observations)]
            return np.where(unseeded.random(len(actions)) < self.slip, 0, actions)

        return act

class Renames(Copies):
    def __init__(self, chance):
        super().__init__(chance)

slipping = Renames(0.25)
""",
}


def write_lab(folder):
    for file, source in LAB.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(source)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    write_lab(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with without_lab_modules():
        yield importlib.import_module("lab.method")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    write_lab(folder)
    with pytest.MonkeyPatch.context() as patch, without_lab_modules():
        patch.syspath_prepend(folder)
        method = importlib.import_module("lab.method").Copies(np.float64(0), (1, 2))
        method.slip = np.float64(1e-12)
        return evaluate_suite(method, **PART).write_entry(folder / "entry", authors="A lab", partial=True)


@pytest.fixture
def entry(written, monkeypatch, tmp_path):
    """A copy, whose code leaves the file `ran` if it runs."""
    monkeypatch.setenv("MARK_OF_A_TEST", str(tmp_path / "ran"))
    return Path(shutil.copytree(written, "entry"))


def edit_record(folder, **fields):
    record = json.loads((folder / "entry.json").read_bytes())
    (folder / "entry.json").write_text(json.dumps(record | fields))
    return record


def forge(folder, change):
    """Change the scores, and their checksum with them."""
    content = scores_csv(change(read_scores(folder / "scores.csv")))
    (folder / "scores.csv").write_bytes(content)
    edit_record(folder, files=edit_record(folder)["files"] | {"scores.csv": hashlib.sha256(content).hexdigest()})


def test_an_entry_has_the_files_that_its_method_imports_its_arguments_and_the_versions(entry):
    found = read_entry(entry, partial=True)
    assert set(found.source) == {"mtil_entry.py", *LAB} - {"lab/unused.py"}
    assert found.source["mtil_entry.py"].endswith(b"method = Copies(slip=np.float64(1e-12))\n")
    assert (found.name, found.authors, len(found.scores)) == ("Copies", "A lab", 8)
    assert found.libraries["numpy"] == np.__version__


@pytest.mark.slow
def test_its_code_runs_only_after_a_warning_and_with_consent(entry, mtil, capsys, monkeypatch):
    assert mtil("verify entry --partial --check-only") == 0
    with pytest.raises(ValueError, match=r"runs the entry's code.*lab/method\.py.*run_code=True"):
        verify_entry(entry, partial=True)
    for typed, is_terminal in (("y\n", False), ("\n", True), ("", True)):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        sys.stdin.isatty = lambda is_terminal=is_terminal: is_terminal
        assert mtil("verify entry --partial") == 1
        assert "runs the entry's code" in capsys.readouterr().out
    assert not Path("ran").exists()
    sys.stdin.write("y\n"), sys.stdin.seek(0)
    assert mtil("verify entry --partial --targets 2 --workers 1") == 0
    assert Path("ran").exists()
    output = capsys.readouterr().out
    assert all(text in output for text in ("2 of its 2 scores repeat exactly", "Partial", "Verified"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda e: (e / "scores.csv").write_text((e / "scores.csv").read_text().replace(",0.", ",1.", 1)), "changed"),
        (lambda e: (e / "source/lab/distance.py").write_text(""), "distance.py' was changed"),
        (lambda e: (e / "source/lab/distance.py").unlink(), "changed or removed"),
        (lambda e: (e / "source/numpy.py").touch(), "does not list"),
        (lambda e: (e / "source/link.py").symlink_to("mtil_entry.py"), "is a link"),
        (lambda e: (e / "weights").write_bytes(bytes(MAX_BYTES)), "more than 5 MiB"),
        (lambda e: (e / "entry.json").write_text("[]"), "is damaged"),
        (lambda e: edit_record(e, files=edit_record(e)["files"] | {"source/../../x.py": ""}), "changed or removed"),
        (lambda e: edit_record(e, format_version=2), "upgrade mtil"),
        (lambda e: edit_record(e, suite="metaworld"), "of another method or suite"),
        (lambda e: edit_record(e, name="ANIL"), "name of a baseline"),
        (lambda e: edit_record(e, authors="A\x1b[2J"), "no single line"),
        (lambda e: edit_record(e, url="javascript:alert(1)"), "http or https"),
        (lambda e: forge(e, lambda s: s.assign(data_checksum="sha256:0")), "other data"),
        (lambda e: forge(e, lambda s: s.assign(M=64_000)), "not on the suite's test targets, sizes"),
        (lambda e: forge(e, lambda s: s.assign(episodes=1)), "not on the suite's test targets, sizes"),
        (lambda e: forge(e, lambda s: s.assign(target=s["target"] - 6)), "not on the suite's test targets"),
        (lambda e: forge(e, lambda s: s.iloc[[0, 0, 1]]), "1 of its scores are listed twice"),
        (lambda e: forge(e, lambda s: s.assign(normalized_return=np.nan)), "without a finite value"),
        (lambda e: forge(e, lambda s: s.iloc[:0]), "has no scores"),
    ],
)
def test_a_fault_is_named_before_any_code_runs(entry, spoil, cause):
    spoil(entry)
    with pytest.raises(ValueError, match=cause):
        verify_entry(entry, run_code=True, partial=True)
    assert not Path("ran").exists()


def whole(entry, name="Copies"):
    """Give it a baseline's scores on all of suite 1."""
    edit_record(entry, name=name)
    forge(entry, lambda _: suite_scores(1).query("method == 'anil'").assign(method=name))


@pytest.mark.slow
def test_an_entry_needs_every_cell(entry):
    with pytest.raises(ValueError, match="needs the whole suite: 1 of 8 tasks, 2 of 5 seeds, 4 of 10 targets"):
        read_entry(entry)
    whole(entry)
    assert read_entry(entry).shortfall == ""
    forge(entry, lambda scores: scores.drop(index=scores["normalized_return"].idxmin()))
    with pytest.raises(ValueError, match="1 scores missing"):
        read_entry(entry)


@pytest.mark.slow
def test_each_seed_must_have_its_own_targets_and_data_without_a_shipped_checksum_is_named(entry, monkeypatch):
    [grid] = find_suite(2).grids(["lake"])
    cells = [cell for cell in grid.cells(with_sources=False) if cell.seed == 3][:8]
    monkeypatch.setattr("mtil_baselines.scoring.entries.folder.suite_scores", lambda _: suite_scores(1).iloc[:0])
    edit_record(entry, suite="2")
    forge(entry, lambda s: s.assign(suite="2", seed=3, target=[cell.target for cell in cells], episodes=grid.episodes))
    assert "No checksums ship for the data of 8 scores" in read_entry(entry, partial=True).data_note
    forge(entry, lambda scores: scores.assign(seed=2))
    with pytest.raises(ValueError, match="not on the suite's test targets"):
        read_entry(entry, partial=True)


def inflate(amount, tasks=("lake",)):
    """With returns to match, on the line through each target's shipped scores."""

    def change(scores):
        shipped = suite_scores(1).groupby(["task", "target"])
        slopes = shipped["return"].agg(np.ptp) / shipped["normalized_return"].agg(np.ptp)
        rises = amount * scores["task"].isin(tasks)
        returns = scores["return"] + rises * slopes[list(zip(scores["task"], scores["target"], strict=True))].to_numpy()
        return scores.assign(normalized_return=scores["normalized_return"] + rises, **{"return": returns})

    return change


@pytest.mark.slow
def test_the_slice_is_random_and_shows_a_small_inflation_of_a_method_that_repeats(entry):
    slices = [verify_entry(entry, run_code=True, partial=True, targets=1, slice_seed=seed) for seed in (1, 2, 1)]
    assert all(slices)
    assert slices[0].scores.equals(slices[2].scores)
    assert not slices[0].scores.equals(slices[1].scores)
    forge(entry, inflate(0.02))
    verdict = verify_entry(entry, run_code=True, partial=True, targets=1)
    assert (bool(verdict), verdict.difference) == (False, pytest.approx(0.02))
    assert "Not verified" in repr(verdict)


@pytest.mark.slow
def test_a_method_that_never_repeats_passes_unless_it_is_inflated(lab, monkeypatch):
    monkeypatch.setattr(noise, "_ALARMS_OF_THE_WHOLE", 1e-5)  # it is not seeded, and should not fail by chance
    result = evaluate_suite(lab.slipping, **PART | {"seeds": 1})
    with pytest.raises(ValueError, match=r"(?s)cannot make the method from its files.*made_by="):
        result.write_entry("entry", partial=True)
    entry = result.write_entry("entry", made_by="lab.method:slipping", partial=True)
    honest = verify_entry(entry, run_code=True, partial=True)
    assert honest
    assert honest.detectable > honest.allowance > noise.LEAST_ALLOWANCE
    forge(entry, inflate(1.0))
    assert not verify_entry(entry, run_code=True, partial=True, targets=4)


@pytest.mark.parametrize(
    ("suite", "change", "cause"),
    [
        ("1", lambda s: s.assign(normalized_return=s["normalized_return"] + 0.3), "not what their `return` gives"),
        ("1", inflate(40), "far above the expert's"),
        ("metaworld", lambda s: s.assign(normalized_return=40, **{"return": 40}), "no success rate"),
        ("metaworld", lambda s: s.assign(normalized_return=0.51, **{"return": 0.51}), "no success rate"),
    ],
)
def test_an_impossible_score_is_refuted_before_any_code_runs(entry, suite, change, cause):
    edit_record(entry, suite=suite)
    forge(entry, lambda _: change(suite_scores(suite).query("method == 'anil'").assign(method="Copies")))
    verdict = verify_entry(entry, run_code=True)
    assert not verdict
    assert cause in repr(verdict)
    assert not Path("ran").exists()


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.slow
def test_every_baselines_shipped_scores_are_possible(entry, suite):
    edit_record(entry, suite=suite)
    for _, scores in suite_scores(suite).query("method != 'ceiling'").groupby("method"):
        forge(entry, lambda _, scores=scores: scores.assign(method="Copies"))
        assert not read_entry(entry).shortfall


def judged(claimed, true):
    """Two tasks with a score each, of a method that repeats."""
    claims = noise.Claims(np.array(claimed), np.arange(2), np.arange(2), np.zeros(2, int), np.zeros(2))
    rng = np.random.default_rng(0)
    return noise.judge(claims, lambda rows, numbers: np.tile(np.array(true)[rows], (len(numbers), 1)), rng)


def test_errors_on_two_tasks_do_not_cancel():
    assert judged([0.3, 0.1], true=[0.3, 0.1]).agrees
    clipped = judged([0.5, -0.1], true=[0.3, 0.1])
    assert (clipped.agrees, clipped.difference) == (False, pytest.approx(0.25 - 0.2))
    assert not judged([0.8, 0.2], true=[0.5, 0.5]).agrees


@pytest.mark.parametrize("kind", SIMULATION["KINDS"])
@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.slow
def test_simulated_honest_entries_pass_and_raised_ones_are_caught_or_said_to_be_too_noisy(suite, kind):
    rates = SIMULATION["rates"](suite, kind, entries=100)
    assert rates.honest_refused <= 0.02  # of so few, and 0.01 is the aim
    assert rates.raised_caught_or_said >= 0.9
    assert rates.raised_caught >= 0.8 or suite != "2"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("open('lab/weights.txt').read()", r"reads lab/weights\.txt.*--files"),
        ("open(__file__.replace('reads.py', 'weights.txt')).read()", r"reads lab/weights\.txt.*--files"),
        ("os.environ['SETTING']", "reads the variable SETTING"),
    ],
)
def test_what_another_machine_would_lack_is_named(lab, monkeypatch, statement, cause):
    monkeypatch.setenv("SETTING", "1")
    Path("lab/weights.txt").touch()
    reads = f"class Reads(Copies):\n    def pretrain(self, sources, seed):\n        return {statement}"
    Path("lab/reads.py").write_text(f"import os\nfrom .method import Copies\n{reads}")
    importlib.invalidate_caches()
    result = evaluate_suite(importlib.import_module("lab.reads").Reads(), **PART | {"seeds": 1, "targets": 1})
    with pytest.raises(ValueError, match=cause):
        result.write_entry("entry", partial=True)
    if "weights" in statement:
        result.write_entry("entry", files=["lab/weights.txt"], partial=True)
        shutil.rmtree("lab")
        assert verify_entry("entry", run_code=True, partial=True)


@pytest.mark.slow
def test_an_entry_is_made_only_of_test_scores_and_of_the_code_that_was_scored(lab):
    tiny = PART | {"seeds": 1, "targets": 1}
    result = evaluate_suite(lab.Copies(), **tiny)
    with pytest.raises(ValueError, match="needs the whole suite"):
        result.write_entry("entry")
    with pytest.raises(ValueError, match="exists already"):
        result.write_entry("lab", partial=True)
    with pytest.raises(ValueError, match="not on the suite's test targets"):
        evaluate_suite(lab.Copies(), **tiny, quick=True).write_entry("entry", partial=True)
    in_a_notebook = type("Cell", (lab.Copies,), {"__module__": "__main__"})
    with pytest.raises(ValueError, match="a file of its own"):
        evaluate_suite(in_a_notebook(), **tiny).write_entry("entry", partial=True)
    Path("lab/method.py").write_text(LAB["lab/method.py"].replace("self.slip, 0,", "self.slip, 1,"))
    with pytest.raises(ValueError, match=r"is not the method that was scored|has changed since"):
        result.write_entry("entry", partial=True)
    assert not Path("entry").exists()


@pytest.mark.usefixtures("lab")
@pytest.mark.slow
def test_the_commands_go_from_a_run_to_an_entry(mtil):
    Path("lab/settings.json").write_text("{}")
    assert mtil("suite --suite 1 --tasks lake --seeds 1 --targets 1 --workers 1 --method lab.method:Copies") == 0
    assert mtil("entry results --method lab.method:slipping --name Copies --out wrong --partial") == 1
    assert mtil("entry results --method lab.method:Copies --out made --partial --files lab/settings.json") == 0
    assert "lab/settings.json" in read_entry("made", partial=True).source


@pytest.mark.slow
def test_the_page_shows_an_entry_beside_the_baselines_and_keeps_its_text_as_text(entry, monkeypatch):
    monkeypatch.setitem(BUILD["table"].__globals__, "FURTHER_BASELINES", ())
    whole(entry, "a|*b*")
    edit_record(entry, authors="<script>[x](y)", url="https://example.org/a")
    rows = BUILD["table"](read_entry(entry).suite, [read_entry(entry)]).splitlines()
    [ours], [anil] = ([row for row in rows if name in row] for name in ("example.org", "`anil`"))
    assert ours.startswith(r"| [a\|\*b\*](https://example.org/a) | \<script\>\[x\]\(y\) | 0.49 [")
    assert ours.split(" | ")[2:] == anil.split(" | ")[2:]
    assert not Path("ran").exists()


@pytest.mark.slow
def test_the_page_is_current():
    assert BUILD["page"]() == BUILD["PAGE"].read_text("utf-8"), "run python leaderboard/build.py"
