"""A folder of one id's experts, and the manifest that records how each was made and what it scores."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mtil_envs.experts.checkpoint import Checkpoint, Critic
from mtil_envs.spec.definition import Definition
from mtil_envs.spec.simulator import Params
from mtil_envs.storage import NewerFormatError, check_version, write_atomically

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "assets" / "experts"
_parsed = lru_cache(maxsize=8)(json.loads)  # a run looks up hundreds of experts in one manifest


@dataclass(frozen=True)
class Record:
    params: Params
    stages: list[dict[str, Any]]  # how each stretch of training was done: a weak expert may have several
    sha256: str
    checkpoint_grade: float  # on the start states that chose the checkpoint
    below_gate: bool  # by that grade
    grade: float  # on the evaluation start states, like all that follows
    too_weak_to_score: bool
    expert_returns: list[float]
    random_returns: list[float]

    @property
    def flaw(self) -> str:
        if self.below_gate:
            return "below its gate"
        return "too weak to score" if self.too_weak_to_score else ""


def label(variant: int | None) -> str:
    return "nominal" if variant is None else str(variant)


def in_order(variants: Iterable[int | None]) -> list[int | None]:
    return sorted(variants, key=lambda variant: -1 if variant is None else variant)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_content(definition: Definition, variant: int | None, checkpoint: Checkpoint) -> bytes:
    """Only a nominal expert's file holds its critic, which would double the package's size."""
    return (checkpoint if variant is None else replace(checkpoint, critic=None)).to_bytes(definition.id)


class ExpertFolder:
    def __init__(self, definition: Definition, root: Path = SHIPPED) -> None:
        self.definition = definition
        self.root = root
        self.path = root / definition.folder_name
        self._manifest = self.path / "manifest.json"

    def records(self) -> dict[int | None, Record]:
        if not self._manifest.exists():
            return {}
        try:
            manifest = _parsed(self._manifest.read_bytes())
            check_version(self._manifest, manifest["format_version"], FORMAT_VERSION)
            if manifest["env_id"] != self.definition.id:
                raise ValueError(f"it lists experts for {manifest['env_id']}, not for {self.definition.id}")
            return {
                None if name == "nominal" else int(name): Record(**entry) for name, entry in manifest["experts"].items()
            }
        except NewerFormatError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ValueError(f"{self._manifest} is damaged, or is not this id's manifest: {error}") from error

    def or_shipped(self, variant: int | None) -> "ExpertFolder":
        """This folder, unless only the package has an expert for the variant."""
        shipped = ExpertFolder(self.definition)
        return shipped if variant not in self.records() and variant in shipped.records() else self

    def load(self, variant: int | None) -> tuple[Record, Checkpoint]:
        """An expert, after a check that its file is the one that the manifest describes."""
        params = self.definition.family.params(variant)
        record = self.records().get(variant)
        if record is None:
            place = "is shipped" if self.root == SHIPPED else f"is in {self.root}"
            raise FileNotFoundError(
                f"no expert for variant {label(variant)} of {self.definition.id} {place}: train one with "
                f"`mtil experts {self.definition.name} --variants {label(variant)} --out DIR`, and name that folder"
            )
        path = self._file(variant)
        checkpoint = Checkpoint.load(path, self.definition.id)
        if checksum(path.read_bytes()) != record.sha256:
            raise ValueError(f"{path} is damaged or was replaced: its checksum differs from the manifest's")
        if record.params != params:
            raise ValueError(f"{path} was trained with other parameters than those of variant {label(variant)}")
        return record, checkpoint

    def critic(self, variant: int | None) -> Critic | None:
        """A variant's own critic, which stays in the folder where it was trained and is not shipped."""
        path = self._file_with_critic(variant)
        return Checkpoint.load(path, self.definition.id).critic if path.exists() else None

    def add(self, variant: int | None, record: Record, checkpoint: Checkpoint) -> None:
        records = self.records() | {variant: record}
        if variant is not None:
            self._file_with_critic(variant).parent.mkdir(exist_ok=True)
            write_atomically(self._file_with_critic(variant), checkpoint.to_bytes(self.definition.id))
        write_atomically(self._file(variant), file_content(self.definition, variant, checkpoint))
        # One line an expert keeps the file small, and its diffs too.
        lines = ",\n".join(
            f'"{label(variant)}": {json.dumps(asdict(records[variant]))}' for variant in in_order(records)
        )
        text = f'{{"format_version": {FORMAT_VERSION}, "env_id": "{self.definition.id}", "experts": {{\n{lines}\n}}}}\n'
        write_atomically(self._manifest, text.encode())

    def _file(self, variant: int | None) -> Path:
        return self.path / f"{label(variant)}.npz"

    def _file_with_critic(self, variant: int | None) -> Path:
        return self.path / "with_critic" / f"{label(variant)}.npz"
