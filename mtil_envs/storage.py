"""Files: written so that a kill leaves the old one whole, and read so that no code in them runs."""

import io
import numbers
import os
import pickle
import tempfile
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_origin

import numpy as np

MAX_UNPACKED_BYTES = 2**30
DAMAGE = (  # what zipfile and NumPy raise for a damaged file
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    MemoryError,
)

PREFIXED = {"prefixed": True}  # the metadata of a field, for `to_arrays`

PathLike = str | os.PathLike[str]
_Record = TypeVar("_Record")


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """A file that is not `durable` is written faster, and may be damaged by a loss of power."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error
    finally:
        temporary.unlink(missing_ok=True)


def require_writable(folder: Path) -> None:
    """Create the folder and try it, so that no long job ends with nowhere to put its result."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"cannot write to the folder {folder}: {error.strerror}") from error


class NewerFormatError(ValueError):
    """Unlike a damaged file, such a one must not be made again."""


def check_version(path: PathLike, found: Any, newest: int) -> None:
    """Every version from 1 to the newest is read. A format that changes migrates the older ones in its reader."""
    if isinstance(found, bool) or not isinstance(found, numbers.Integral) or int(found) < 1:
        raise ValueError(f"{path} is damaged: its format version is {found}")
    if int(found) > newest:
        raise NewerFormatError(f"{path} has format version {found}, and this mtil reads up to {newest}: upgrade mtil")


def prefixed(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `prefixed`. Other arrays are left out."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def to_arrays(record: Any) -> dict[str, Any]:
    """A dataclass as named arrays. A field is an array, a number, a dictionary of arrays, or such a dataclass.

    A dictionary gives `field/key` for each entry, and `field`, which lists the keys. A dataclass gives its own arrays,
    after `field/` if the field is `PREFIXED`.
    """
    arrays: dict[str, Any] = {}
    for each in fields(record):
        arrays |= field_arrays(each, getattr(record, each.name))
    return arrays


def field_arrays(its_field: Field[Any], value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return prefixed(_prefix_of(its_field), to_arrays(value))
    if isinstance(value, Mapping):
        return {its_field.name: np.array(list(value), str)} | prefixed(f"{its_field.name}/", value)
    return {its_field.name: np.asarray(value)}


def from_arrays(kind: type[_Record], arrays: Mapping[str, np.ndarray], prefix: str = "") -> _Record:
    """The inverse of `to_arrays`, for arrays whose names start with the prefix."""
    return kind(**{each.name: read_field(each, arrays, prefix) for each in fields(kind)})  # type: ignore[arg-type]


def read_field(its_field: Field[Any], arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    kind: Any = its_field.type
    name = prefix + its_field.name
    if is_dataclass(kind):
        return from_arrays(its_field.type, arrays, prefix + _prefix_of(its_field))  # type: ignore[arg-type]
    if get_origin(kind) in (dict, Mapping):
        return {str(key): arrays[f"{name}/{key}"] for key in arrays[name]}
    return kind(arrays[name]) if kind in (int, float) else arrays[name]


def _prefix_of(its_field: Field[Any]) -> str:
    return f"{its_field.name}/" if its_field.metadata == PREFIXED else ""


class Arrays(dict[str, np.ndarray]):
    """The arrays of a file. A missing one is an error that names the file."""

    path: PathLike

    def __missing__(self, name: str) -> np.ndarray:
        raise ValueError(f"{self.path} is damaged: it has no array {name!r}")

    def within(self, prefix: str) -> "Arrays":
        """Those whose names start with the prefix, without it."""
        arrays = Arrays(within(prefix, self))
        arrays.path = self.path
        return arrays


def read_arrays(path: PathLike, kind: str, most_bytes: int | None = None) -> Arrays:
    """The arrays of an `.npz`, whose size is checked before anything is unpacked."""
    most_bytes = most_bytes or MAX_UNPACKED_BYTES
    with Path(path).open("rb") as file:
        if file.read(1) == pickle.PROTO:
            raise ValueError(
                f"{path} is a pickle, which can run code and is never loaded: save arrays with numpy.savez"
            )
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if size <= most_bytes:
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                    arrays = Arrays({name: np.asarray(archive[name]) for name in archive})
        except DAMAGE as error:
            raise ValueError(f"{path} is damaged, or not an {kind} file: {error}") from error
    if size > most_bytes:
        raise ValueError(f"{path} unpacks to more than {most_bytes >> 20} MiB")
    arrays.path = path
    return arrays


@dataclass(frozen=True)
class NpzFormat:
    name: str
    version: int
    migrations: Mapping[int, Callable[[Arrays], None]] = field(default_factory=dict)  # from each version to the next

    def pack(self, arrays: Mapping[str, Any], compressed: bool = False) -> bytes:
        buffer = io.BytesIO()
        save = np.savez_compressed if compressed else np.savez
        save(buffer, allow_pickle=False, format=self.name, format_version=self.version, **arrays)
        return buffer.getvalue()

    def read(self, path: PathLike) -> Arrays:
        return self.checked(read_arrays(path, self.name))

    def checked(self, arrays: Arrays) -> Arrays:
        """The arrays of a file of this format, brought to its newest version."""
        if str(arrays.get("format")) != self.name:
            raise ValueError(f"{arrays.path} is not an {self.name} file")
        check_version(arrays.path, arrays["format_version"].tolist(), self.version)
        for version in range(int(arrays["format_version"]), self.version):
            self.migrations[version](arrays)
        return arrays
