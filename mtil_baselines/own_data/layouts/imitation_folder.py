"""The folder of trajectories that imitation saves. Needs the `imitation` extra."""

from pathlib import Path

from mtil_baselines import extras
from mtil_baselines.own_data.arrays import in_memory, task_of_episodes
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.task import Task, check_size


def recognizes(path: Path) -> bool:
    return (path / "dataset_info.json").is_file()


def read(path: Path, naming: Naming) -> Task:
    extras.require("imitation", "reading imitation's trajectories")
    from datasets import load_from_disk

    check_size(sum(file.stat().st_size for file in path.rglob("*") if file.is_file()))
    # Not by imitation's loader, whose decoding of `infos` can run code.
    rows = load_from_disk(str(path)).select_columns(["obs", "acts"])
    episodes = ((f"episode {index}", in_memory(row)) for index, row in enumerate(rows))
    return task_of_episodes(str(path), episodes, naming)
