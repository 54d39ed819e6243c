"""A folder of results: the result of each finished job under its key, and a record of each command that ran on it."""

import json
import math
import os
import platform
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import mujoco
from llvmlite.binding import get_host_cpu_name

from mtil_baselines.benchmark.protocol import VALIDATION
from mtil_baselines.runner.identity import digest
from mtil_baselines.runner.lab.reads import Read, Reads
from mtil_baselines.runner.work import Provenance
from mtil_envs import __version__
from mtil_envs.data.demos import load_demonstrations
from mtil_envs.storage import NewerFormatError, NpzFormat, check_version, prefixed, within, write_atomically

FORMAT_VERSION = 3
Kind = Literal["data", "encoders", "scores", "estimates"]

_ENCODER = NpzFormat("mtil stored prior", version=1)
_PRIOR = "prior/"
_LIBRARIES = ("gymnasium", "dm-control", "metaworld", "numpy", "scipy", "numba", "torch", "imitation", "jax")


class Store:
    """A key stands for all that determines a result, so two writers of one key write the same."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def save(self, kind: Kind, key: str, value: Any) -> None:
        path = self._path(kind, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "data":
            value.save(path)
        elif kind == "encoders":
            arrays, provenance = value
            write_atomically(path, _ENCODER.pack(prefixed(_PRIOR, arrays) | provenance._asdict()))
        else:
            write_atomically(path, _json({"values": value}))

    def load(self, kind: Any, key: str) -> Any:
        """None for a result that is missing or damaged, which is then made again."""
        path = self._path(kind, key)
        try:
            if kind == "data":
                return load_demonstrations(path)
            if kind == "encoders":
                arrays = _ENCODER.read(path)
                provenance = Provenance(str(arrays["sources_checksum"]), float(arrays["pretrain_seconds"]))
                return within(_PRIOR, arrays), provenance
            return _read_json(path)["values"]
        except NewerFormatError:
            raise
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None

    def add_reads(self, attempt: str, reads: Reads) -> None:
        """Before a result of the attempt is saved. Each different set of reads is a file, so writers never clash."""
        path = self.folder / "units" / "reads" / attempt / f"{digest(sorted(reads))}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _json({"reads": sorted(reads)}))

    def reads(self, attempt: str) -> Reads | None:
        """All that the attempt's results were made from, or None if it has none."""
        paths = list(self.folder.glob(f"units/reads/{attempt}/[!.]*.json")) if attempt.isalnum() else []
        return frozenset(Read(*read) for path in paths for read in _read_json(path)["reads"]) if paths else None

    def record_run(self, plan: Mapping[str, Any]) -> dict[str, Any]:
        """Note what a command means to compute, before it starts: a report tells from this what is missing."""
        processor = {"processor": get_host_cpu_name(), "numba_cpu_name": os.environ.get("NUMBA_CPU_NAME")}
        run = {"machine": platform.machine(), **processor, "libraries": library_versions(), **plan}
        path = self.folder / "runs" / f"{digest(run)}.json"
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, _json({"started": time.time(), **run}))
        return run

    def runs(self) -> list[dict[str, Any]]:
        """The records, oldest first."""
        records = sorted(map(_read_json, self.folder.glob("runs/[!.]*.json")), key=lambda run: run["started"])
        records = [_from_version_1(run) if run["format_version"] == 1 else run for run in records]
        return [_from_version_2(run) if run["format_version"] <= 2 else run for run in records]

    def _path(self, kind: Kind, key: str) -> Path:
        return self.folder / "units" / kind / f"{key}.{'npz' if kind in ('data', 'encoders') else 'json'}"


def place(target: int, size: int) -> str:
    """Where a job of estimates keeps those of one score."""
    return f"{target}/{size}"


def _from_version_1(run: dict[str, Any]) -> dict[str, Any]:
    """It knew one suite, and a lab's method by its class and `repr` alone. Its first records lack `own` and `block`."""
    baselines = ("bc", "mtbc", "mtbc-shrunk", "mtbc-finetune", "nearest", "pooled", "pooled-finetune", "embedding")
    suite_tasks = ("bodies", "beyond", "lake", "goals", "noisy", "many", "rewired", "sensors")
    for name, method in run["methods"].items():
        method.setdefault("own", name not in baselines)
        method["attempt"] = method["settings"]
    for grid in run["grids"]:
        grid.setdefault("block", grid["env_id"])
        grid.setdefault("row", {}).pop("suite", None)
        grid |= {"environment": grid["experts"], "attempt": "", "of_suite": grid.get("task") in suite_tasks}
    return run | {"attempts": {}, "experiment": run["experiment"].replace("suite", "suite-1")}


def _from_version_2(run: dict[str, Any]) -> dict[str, Any]:
    """It had no reads, no values of a method's settings, and one table for all that was run of a suite."""
    for grid in run["grids"]:
        grid["variation"] = VALIDATION if grid.get("task") and grid["split"] == VALIDATION else ""
    return run


def _read_json(path: Path) -> Any:
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: the command that wrote it writes it anew") from error
    check_version(path, version, FORMAT_VERSION)
    return content


def _json(content: Mapping[str, Any]) -> bytes:
    return json.dumps(
        _without_nan({"format_version": FORMAT_VERSION, **content}), allow_nan=False, separators=(",", ":")
    ).encode()


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, so null stands for it."""
    if isinstance(value, dict):
        return {name: _without_nan(entry) for name, entry in value.items()}
    if isinstance(value, list):
        return [_without_nan(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "mtil": __version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions | {"mujoco": mujoco.__version__}
