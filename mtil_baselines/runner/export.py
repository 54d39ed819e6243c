"""The suite's demonstrations as files, for methods that train elsewhere, and the way back for their policies."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NoReturn

from mtil_baselines.benchmark.protocol import Grid
from mtil_baselines.benchmark.scores import suite_of
from mtil_baselines.runner import work
from mtil_baselines.runner.attempts import Attempts
from mtil_baselines.runner.backends import Backend
from mtil_baselines.runner.identity import versions
from mtil_baselines.runner.jobs import Need, jobs_to_run, run_jobs
from mtil_baselines.runner.plan import GivenData, Plan, Request
from mtil_baselines.runner.store import Store
from mtil_envs.data.demos import Demonstrations, load_demonstrations
from mtil_envs.spec.definition import Act
from mtil_envs.storage import PathLike, check_version, require_writable, write_atomically

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class AnyMethod:
    """Stands for any method with sources in the request for an export. It is never run."""

    obs_types = ("state", "pixels")

    def pretrain(self, sources: Sequence[Demonstrations], seed: int) -> NoReturn:
        raise NotImplementedError

    def adapt(self, prior: None, target: Demonstrations, seed: int) -> NoReturn:
        raise NotImplementedError


def write_export(request: Request, out: Path, backend: Backend) -> list[dict[str, Any]]:
    """Write the data of the request's one method, and return each score's `data_checksum`. The manifest comes last."""
    plan = Plan(request, Attempts())
    grids = {grid.name: grid for grid in request.grids}
    parts: dict[tuple[str, int, str, int], Need] = {}  # by task, seed, role and variant
    for score in plan.scores:
        sources = zip(grids[score.grid].sources(score.cell), score.prior.needs, strict=True)
        parts |= {(score.grid, score.cell.seed, "source", variant): need for variant, need in sources}
        parts[score.grid, score.cell.seed, "target", score.cell.target] = score.data
    paths = {place: out / "{}/seed-{}/{}-{}.npz".format(*place) for place in parts}
    for leftover in sorted(set(out.glob("*/seed-*/[st]*-*.npz")) - set(paths.values())):
        raise ValueError(f"{leftover} is of another export, and would pass for part of this one: name an empty folder")

    require_writable(out)
    with tempfile.TemporaryDirectory(dir=out) as scratch, closing(backend):
        store = Store(Path(scratch))
        if failure := run_jobs(
            jobs_to_run((need.job for need in parts.values()), store), store, backend, plan.attempts.snapshots
        ):
            raise failure
        for place, need in parts.items():
            paths[place].parent.mkdir(parents=True, exist_ok=True)
            work.visible(need.part_of(store.load("data", need.job.key))).save(paths[place])

    checksums = []
    for (task, seed), scores in groupby(plan.scores, lambda score: (score.grid, score.cell.seed)):
        of_sources = work.checksum([load_demonstrations(paths[p]) for p in paths if p[:3] == (task, seed, "source")])
        for cell in (score.cell for score in scores):
            target = load_demonstrations(paths[task, seed, "target", cell.target])
            for t, n, earlier in ((0, 0, work.checksum([])), (cell.source_count, cell.source_size, of_sources)):
                row = {"task": task, "T": t, "N": n, "M": cell.target_size, "seed": seed, "target": cell.target}
                checksums.append(row | {"data_checksum": work.checksum([target], earlier)})
    files = [
        dict(zip(("task", "seed", "role", "variant"), place, strict=True))
        | {"file": path.relative_to(out).as_posix(), "sha256": _sha256(path)}
        for place, path in paths.items()
    ]
    suite = str(suite_of(request.experiment))
    manifest = {
        "format_version": FORMAT_VERSION,
        "suite_version": int(suite) if suite.isdecimal() else suite,
        "versions": versions(),
        "tasks": {grid.name: grid.row() for grid in request.grids},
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
        listed = {(each["task"], each["seed"], each["role"], each["variant"]): each for each in manifest["files"]}
        for grid in grids:
            if manifest["tasks"].get(grid.name) != grid.row():
                raise ValueError(
                    f"{folder} has no export of the task {grid.name} as it is defined here. "
                    f"It is an export of suite {manifest['suite_version']}"
                )
            cells = list(grid.cells(with_sources=True))
            places: set[Any] = {(grid.name, cell.seed, "target", cell.target) for cell in cells}
            places |= {(grid.name, cell.seed, "source", variant) for cell in cells for variant in grid.sources(cell)}
            for place in sorted(places):
                if place not in listed:
                    raise ValueError("{} has no data for task {}, seed {}, {} {}".format(folder, *place))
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

    obs_types = ("state", "pixels")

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
