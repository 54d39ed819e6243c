"""What identifies code in the key of a job.

Our own code is known by its settings. A lab's is known by its fingerprint and by its *attempt*: a token that is new in
each run that does not resume. An attempt is resumed only while all that its calls imported and read is unchanged.
"""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from mtil_baselines.benchmark.method import configuration
from mtil_baselines.runner.identity import digest
from mtil_baselines.runner.lab.modules import package_of
from mtil_baselines.runner.lab.reads import first_changed
from mtil_baselines.runner.lab.snapshot import Snapshot
from mtil_baselines.runner.store import Store


class Shard(NamedTuple):
    """One of the equal parts of a run, counted from 0."""

    number: int = 0
    total: int = 1


@dataclass(frozen=True)
class Code:
    """A method, a shared pretraining, an estimate or a family. `value` is ours itself, or a snapshot of a lab's."""

    value: Any
    fingerprint: str
    attempt: str = ""

    @property
    def is_labs(self) -> bool:
        return isinstance(self.value, Snapshot)

    @property
    def identity(self) -> tuple[str, str]:
        return self.fingerprint, self.attempt


@dataclass
class Attempts:
    """Those of one run. Its record holds `tokens` before any job starts, so a later run resumes this one alone."""

    store: Store | None = None
    shard: Shard = field(default_factory=Shard)
    resume: bool = False
    of_families: dict[str, str] = field(default_factory=dict)  # the tokens that a cache keeps
    tokens: dict[str, str] = field(default_factory=dict)
    restarted: dict[str, str] = field(default_factory=dict)  # by name, why an earlier attempt does not go on, if known
    snapshots: list[Snapshot] = field(default_factory=list)

    def snapshot(self, value: Any, package: str = "") -> Snapshot:
        self.snapshots.append(Snapshot(value, package))
        return self.snapshots[-1]

    def code(self, name: str, value: Any) -> Code:
        if (settings := configuration(value)) is not None:
            return Code(value, digest(settings))
        snapshot = self.snapshot(value, package_of(getattr(value, "__module__", None) or ""))
        return Code(snapshot, snapshot.fingerprint.checksum, self._token(name, snapshot))

    def shared_code(self, pretraining: Any, method: Code) -> Code:
        """A lab's shared prior is never stored, so it needs no attempt: the scores have that of their method."""
        if (settings := configuration(pretraining)) is not None:
            return Code(pretraining, digest(settings))
        snapshot = self.snapshot(pretraining, method.value.package if method.is_labs else "")
        return Code(snapshot, _key("", snapshot))

    def family_code(self, env_id: str, definition: Any) -> Code:
        """Runs with one cache have one attempt of a lab's family, or they could share nothing."""
        snapshot = self.snapshot(definition)
        key = _key(env_id, snapshot)
        if key not in self.of_families:
            self.of_families[key] = self._token(env_id, snapshot)
        self.tokens[key] = self.of_families[key]
        return Code(snapshot, snapshot.fingerprint.checksum, self.tokens[key])

    @cached_property
    def _earlier_runs(self) -> list[Mapping[str, Any]]:
        return list(self.store.runs()) if self.store else []

    def _token(self, name: str, snapshot: Snapshot) -> str:
        if (key := _key(name, snapshot)) in self.tokens:
            return self.tokens[key]
        if self.resume and (unreadable := snapshot.fingerprint.unreadable):
            self.restarted[name] = f"it has {unreadable[0]}, whose state cannot be read"
        runs = [run for run in self._earlier_runs if key in run["attempts"]]
        earlier = list(dict.fromkeys(run["attempts"][key] for run in reversed(runs)))  # the latest first
        shards = [Shard(*run["shard"]) for run in runs if run["attempts"][key] == earlier[0]]
        is_further_shard = self.shard not in shards and all(each.total == self.shard.total for each in shards)
        token = self._to_go_on_with(name, earlier if self.resume else earlier[:1] if is_further_shard else [])
        if token is None and (self.resume or self.shard.total > 1):  # commands that start at one moment must agree
            token = digest(key, earlier[:1])
        self.tokens[key] = token or uuid.uuid4().hex
        if earlier and self.tokens[key] not in earlier:
            self.restarted.setdefault(name, "")
        return self.tokens[key]

    def _to_go_on_with(self, name: str, tokens: list[str]) -> str | None:
        """The first that has finished something and is still current, or else the first if it has finished nothing."""
        reads = {token: self.store.reads(token) for token in tokens} if self.store else {}
        changes = {token: first_changed(each) for token, each in reads.items() if each is not None}
        if current := [token for token, change in changes.items() if change is None]:
            return current[0]
        if changes:
            self.restarted[name] = f"{next(iter(changes.values()))} has changed"
        return tokens[0] if tokens and tokens[0] not in changes else None


def _key(name: str, snapshot: Snapshot) -> str:
    """Code that has a part which cannot be read is never taken for the same again."""
    found = snapshot.fingerprint
    return f"{name} {digest(found.checksum, found.library_settings, snapshot.token if found.unreadable else '')}"
