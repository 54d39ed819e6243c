"""The suite's demonstrations as files, for methods that train elsewhere, and the way back for their policies."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtil_baselines.benchmark import suite
from mtil_baselines.benchmark.protocol import Grid
from mtil_baselines.runner import work
from mtil_baselines.runner.identity import versions
from mtil_baselines.runner.plan import GivenData, Plan
from mtil_baselines.runner.store import Store
from mtil_envs.data.demos import Demonstrations
from mtil_envs.spec.definition import Act
from mtil_envs.storage import PathLike, check_version, write_atomically

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class NoMethod:
    """Stands in a plan of which only the data is made."""

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> None:
        raise NotImplementedError

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> Act:
        raise NotImplementedError


def write_export(plan: Plan, store: Store, out: Path) -> list[dict[str, Any]]:
    """Copy the plan's stored data, cut to size, and return each target's `data_checksum`. The manifest comes last."""
    files: list[dict[str, Any]] = []
    checksums: list[dict[str, Any]] = []

    def write(task: str, seed: int, role: str, variant: int, key: str, size: int | None) -> Demonstrations:
        data, name = work.visible(store.load("data", key).first(size)), f"{task}/seed-{seed}/{role}-{variant}.npz"
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        data.save(out / name)
        place = {"task": task, "seed": seed, "role": role, "variant": variant}
        files.append({**place, "file": name, "sha256": _sha256(out / name)})
        return data

    for grid in plan.grids:
        for seed in grid.seeds:
            scores = [score for score in plan.scores if (score.grid, score.cell.seed) == (grid.name, seed)]
            sources = zip(grid.sources(scores[0].cell), scores[0].prior.needs, strict=True)
            of_sources = work.checksum(
                [write(grid.name, seed, "source", variant, unit.key, size) for variant, (unit, size) in sources]
            )
            for score in scores:
                unit, size = score.unit.needs[1]
                target = write(grid.name, seed, "target", score.cell.target, unit.key, size)
                for with_sources in (False, True):
                    checksum = work.checksum([target], of_sources if with_sources else work.checksum([]))
                    t, n = (score.cell.source_count, score.cell.source_size) if with_sources else (0, 0)
                    cell = {"T": t, "N": n, "M": size, "seed": seed, "target": score.cell.target}
                    checksums.append({"task": grid.name, **cell, "data_checksum": checksum})
    manifest = {
        "format_version": FORMAT_VERSION,
        "suite_version": suite.VERSION,
        "versions": versions(),
        "tasks": {grid.name: grid.row() for grid in plan.grids},
        "files": files,
        "checksums": checksums,
    }
    write_atomically(out / MANIFEST, json.dumps(manifest, indent=1).encode())
    return checksums


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@contextmanager
def _manifest(folder: Path) -> Iterator[dict[str, Any]]:
    if not (path := folder / MANIFEST).is_file():
        raise FileNotFoundError(f"{folder} has no {MANIFEST}: it is no finished `mtil suite export`")
    try:
        manifest = json.loads(path.read_bytes())
        check_version(path, manifest["format_version"], FORMAT_VERSION)
        yield manifest
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or no manifest of `mtil suite export`: {error!r}") from error


def read_export(folder: Path, grids: Sequence[Grid]) -> GivenData:
    """The files that the grids need, each checked against the manifest."""
    given = {}
    with _manifest(folder) as manifest:
        listed = {(each["task"], each["seed"], each["variant"]): each for each in manifest["files"]}
        for grid in grids:
            if manifest["tasks"].get(grid.name) != grid.row():
                raise ValueError(f"{folder} has no export of the task {grid.name} as it is defined here")
            cells = grid.cells(with_sources=True)
            for place in sorted({(grid.name, c.seed, k) for c in cells for k in (*grid.sources(c), c.target)}):
                if place not in listed:
                    raise ValueError("{} has no data for task {}, seed {}, variant {}".format(folder, *place))
                path, sha256 = folder / listed[place]["file"], listed[place]["sha256"]
                if not path.is_file() or _sha256(path) != sha256:
                    raise ValueError(
                        f"{path} was changed or removed after the export: its SHA-256 is not the manifest's"
                    )
                given[place] = path, sha256
    return given


@dataclass(frozen=True)
class TrainedElsewhere:
    """A method whose policies were trained on the files of `mtil suite export`.

    Attributes:
        export: That folder. Only its manifest is read.
        load: A function of (task, seed, target) that returns the policy for that target variant.
        name: Its name in the tables.
    """

    export: PathLike
    load: Callable[[str, int, int], Act]
    name: str = "trained elsewhere"

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> str:
        """The sources' checksum."""
        return work.checksum(sources)

    def adapt(self, prior: str, target: Demonstrations, seed: int) -> Act:
        """The policy that was trained on this very data. If the export has no such data, a ValueError."""
        checksum = work.checksum([target], prior)
        with _manifest(Path(self.export)) as manifest:
            places = {(c["data_checksum"], c["seed"]): (c["task"], seed, c["target"]) for c in manifest["checksums"]}
        if (checksum, seed) not in places:
            raise ValueError(f"{self.export} does not hold the data that was made here: score with it as data=")
        return self.load(*places[checksum, seed])
