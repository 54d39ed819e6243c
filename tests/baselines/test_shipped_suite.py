"""The suite's version 1 is frozen: its table, its data bit for bit, and its baselines' scores."""

import os
import subprocess
import sys
from dataclasses import astuple

import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__

from mtil_baselines import baseline, evaluate_suite, suite_scores
from mtil_baselines.benchmark.reference import shipped_cells
from mtil_baselines.benchmark.scores import COLUMNS
from mtil_baselines.suites import suite_1
from mtil_baselines.suites.catalog import shortfall, unexpected_data
from mtil_baselines.suites.suite import CEILING, ceiling_grid
from mtil_baselines.suites.suite_1 import SUITE

TUNED = ("bc", "mtbc", "mtbc-shrunk", "mtbc-finetune", "nearest", "pooled", "pooled-finetune", "embedding")
SUITE_BASELINES = ["bc", "mtbc", "retrieval", "anil", "adapters", "in-context", "hierarchical", CEILING]
SUITE_BASELINES += [f"{name}-tuned" for name in TUNED]


def test_the_table_never_changes():
    assert [astuple(task)[:7] for task in suite_1.TASKS] == [
        ("bodies", "CheetahRunWide", 16, 8000, 100, None, 0),
        ("beyond", "CheetahRunWide", 16, 8000, 100, "CheetahRun", 0),
        ("lake", "FrozenLake", 16, 4000, 50, None, 0),
        ("goals", "CheetahGoal", 16, 8000, 20, None, 0),
        ("noisy", "CheetahGoal", 16, 8000, 100, None, 1),
        ("many", "ReacherGoal", 256, 400, 10, None, 0),
        ("rewired", "WalkerRewired", 16, 8000, 200, None, 0),
        ("sensors", "WalkerSensors", 16, 8000, 200, None, 0),
    ]


@pytest.mark.slow
def test_every_baseline_has_the_whole_suite_at_todays_settings_and_on_the_same_data():
    scores = suite_scores(1)
    assert list(scores)[: len(COLUMNS) + 1] == ["task", *COLUMNS]
    assert scores["normalized_return"].notna().all()
    assert {name: shortfall(SUITE, rows) for name, rows in scores.groupby("method")} == dict.fromkeys(
        SUITE_BASELINES, ""
    )
    assert unexpected_data(SUITE, scores).empty
    for grid in SUITE.grids():
        for name in SUITE_BASELINES:
            assert shipped_cells(
                ceiling_grid(grid) if name == CEILING else grid, SUITE.experiment, name, baseline(name)
            )


@pytest.mark.slow
def test_the_command_alone_shows_the_shipped_table(mtil, capsys):
    assert mtil("suite --suite 1 --all-baselines") == 0
    lines = capsys.readouterr().out.splitlines()
    columns = [name for line in lines if line.lstrip().startswith("method ") for name in line.split()[1:]]
    assert columns == ["headline", "harm", "core-minutes", *(task.name for task in suite_1.TASKS)]
    rows = lines[1 : len(SUITE_BASELINES) + 1]
    assert {row.split()[0] for row in rows} == set(SUITE_BASELINES)


@pytest.mark.slow
def test_the_table_leads_with_a_few_baselines_and_never_hides_the_best(mtil, capsys):
    assert mtil("suite --suite 1 --tasks rewired") == 0
    _, *rows = capsys.readouterr().out.partition("\n\n")[0].splitlines()
    leading = ["hierarchical", "mtbc-tuned", "retrieval", "bc-tuned", "pooled-tuned", "ceiling"]
    means = (
        suite_scores(1).query("task == 'rewired' and method != 'ceiling'").groupby("method")["normalized_return"].mean()
    )
    assert means.idxmax() not in leading
    assert {row.split()[0] for row in rows} == {means.idxmax(), *leading}


SLICE = """
from mtil_baselines.suites.suite_1 import SUITE
from mtil_baselines.runner import work
from mtil_envs import load_expert
from mtil_envs.registry import lookup
for grid in SUITE.grids():
    expert = load_expert(grid.env_id, 30)
    data = work.data_set(lookup(grid.env_id), 30, expert, grid.demonstrator, grid.sizes[0][1], 0, 1)
    print(grid.task, work.checksum([data], work.checksum([])))
"""
KERNELS = {  # OpenBLAS's, and the features that NumPy must not use
    "as they are": (None, ()),
    "AVX2": ("Haswell", ("X86_V4", "AVX512")),
    "SSE": ("Nehalem", ("X86_V3", "X86_V4", "AVX", "FMA", "F16C")),
}


@pytest.mark.pinned_only
@pytest.mark.parametrize("kernels", KERNELS)
def test_a_slice_of_the_data_has_the_shipped_checksums_under_any_kernels(kernels):
    core, prefixes = KERNELS[kernels]
    if core and not __cpu_features__["AVX2"]:
        pytest.skip("these kernels are for x86 with AVX2")
    disabled = " ".join(name for name in __cpu_dispatch__ if name.startswith(prefixes) and __cpu_features__[name])
    variables = {"OPENBLAS_CORETYPE": core, "NPY_DISABLE_CPU_FEATURES": disabled} if core else {}
    output = subprocess.check_output([sys.executable, "-c", SLICE], env=os.environ | variables, text=True)
    shipped = suite_scores(1).query("method == 'bc' and seed == 0 and target == 30")
    assert dict(map(str.split, output.splitlines())) == dict(shipped[["task", "data_checksum"]].to_numpy())


@pytest.mark.pinned_only
def test_shipped_scores_are_computed_again_from_nothing():
    result = evaluate_suite({"again": baseline("mtbc-tuned")}, suite=1, tasks="lake", seeds=1)
    both = result.scores.merge(result.baselines.query("method == 'mtbc-tuned'"), on=["target", "data_checksum"])
    assert len(both) == 10
    assert (both["normalized_return_x"] - both["normalized_return_y"]).abs().median() < 0.05
