"""A layout of your own, in one file. In this folder, `mtil fit new_layout:log.jsonl` reads a log with it.

Each line of the log is one step, such as {"run": 0, "joints": [0.1, 0.4], "command": [0.2, 0.4]}.
"""

import json
from itertools import groupby
from pathlib import Path
from typing import Any


def read(path: Path) -> list[dict[str, Any]]:
    """It may return anything that `fit` takes in memory. This is a dict of arrays for each episode."""
    steps = [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]
    runs = [list(run) for _, run in groupby(steps, lambda step: step["run"])]
    return [{"obs": [step["joints"] for step in run], "acts": [step["command"] for step in run]} for run in runs]
