"""Files: written so that a kill leaves the old one whole, and read so that no code in them runs."""

import io
import os
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

MAX_UNPACKED_BYTES = 2**30

PathLike = str | os.PathLike[str]


def write_atomically(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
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


def check_version(path: PathLike, found: object, supported: int) -> None:
    if found != supported:
        raise ValueError(f"{path} has format version {found}, and this mtil reads version {supported}: upgrade mtil")


class Arrays(dict[str, np.ndarray]):
    """The arrays of a file. A missing one is an error that names the file."""

    path: PathLike

    def __missing__(self, name: str) -> np.ndarray:
        raise ValueError(f"{self.path} is damaged: it has no array {name!r}")


@dataclass(frozen=True)
class NpzFormat:
    name: str
    version: int

    def pack(self, arrays: Mapping[str, Any]) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, format=self.name, format_version=self.version, **arrays)
        return buffer.getvalue()

    def read(self, path: PathLike) -> Arrays:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
            with np.load(path, allow_pickle=False) as file:
                arrays = Arrays(file)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, MemoryError) as error:
            raise ValueError(f"{path} is damaged, or not an {self.name} file: {error}") from error
        arrays.path = path
        if str(arrays.get("format")) != self.name:
            raise ValueError(f"{path} is not an {self.name} file")
        check_version(path, arrays["format_version"].tolist(), self.version)
        return arrays
