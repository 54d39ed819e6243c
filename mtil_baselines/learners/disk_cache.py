"""Arrays that took long to compute, kept on disk under a checksum of all that determines them.

The folder is `MTIL_CACHE`, or else the user's cache. It holds at most `MTIL_CACHE_GB`, and drops the least used first.
"""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from mtil_envs.storage import NpzFormat, require_writable, write_atomically

_FORMAT = NpzFormat("mtil cached arrays", version=1)
_USUAL_GIGABYTES = 10
_KEY_DIGITS = 40
_SHARE_BETWEEN_TRIMS = 0.02  # of the limit. To list the folder after every file would take time with its square.
_room: dict[Path, float] = {}  # for each folder, the bytes that may be written before it is trimmed again

Named = Mapping[str, np.ndarray]


def cache_folder() -> Path:
    return Path(os.environ.get("MTIL_CACHE") or platformdirs.user_cache_path("mtil", appauthor=False))


def _limit() -> float:
    text = os.environ.get("MTIL_CACHE_GB") or str(_USUAL_GIGABYTES)
    with suppress(ValueError):
        if (gigabytes := float(text)) >= 0:
            return gigabytes * 1e9
    raise ValueError(f"MTIL_CACHE_GB must be a number of at least 0, got {text!r}")


def cached(key: object, compute: Callable[[], Named]) -> Named:
    """The key's `repr` must hold all of it. A file that is damaged, or of a newer mtil, is made again."""
    path = cache_folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:_KEY_DIGITS]}.npz"
    with suppress(OSError, ValueError):
        arrays = _FORMAT.read(path)
        path.touch()
        return arrays.within("arrays/")
    computed = compute()
    content = _FORMAT.pack({f"arrays/{name}": array for name, array in computed.items()})
    try:
        if _make_room(path.parent, len(content)):
            write_atomically(path, content, durable=False)
    except OSError as error:
        raise OSError(f"{error}. That is mtil's cache: name another folder in MTIL_CACHE") from error
    return computed


def _make_room(folder: Path, size: int) -> bool:
    """Whether so many bytes fit. Only the cache's own files are counted, and deleted."""
    limit = _limit()
    if size > limit:
        return False
    if _room.get(folder, 0) < size or not folder.is_dir():
        require_writable(folder)
        _room[folder] = max(size, _SHARE_BETWEEN_TRIMS * limit)
        files = []
        for file in folder.glob("[0-9a-f]" * _KEY_DIGITS + ".npz"):
            with suppress(FileNotFoundError):  # another process may be trimming too
                files.append((file.stat(), file))
        excess = sum(status.st_size for status, _ in files) + _room[folder] - limit
        for status, file in sorted(files, key=lambda each: each[0].st_mtime_ns):
            if excess > 0:
                file.unlink(missing_ok=True)
                excess -= status.st_size
    _room[folder] -= size
    return True


def file_checksum(path: Path) -> str:
    """Of its content, which is read again only if the file has changed."""
    status = path.stat()

    def compute() -> Named:
        with path.open("rb") as file:
            return {"sha256": np.array(hashlib.file_digest(file, "sha256").hexdigest())}

    key = "file", str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return str(cached(key, compute)["sha256"])
