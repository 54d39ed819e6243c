"""Diffusion Policy's zarr, as a folder or a zip, with data/ and meta/episode_ends. Needs the `robots` extra."""

import json
import math
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mtil_baselines import extras
from mtil_baselines.own_data.arrays import StoredArray, task_of_arrays, unreadable
from mtil_baselines.own_data.layouts.videos import StoredImages
from mtil_baselines.own_data.naming import Naming, listed, plain
from mtil_baselines.own_data.task import Task
from mtil_envs.storage import DAMAGE

_METADATA = re.compile(r"(?P<root>.*?)(?P<array>(data|meta)/(?!.*\bdata/).+)/(\.zarray|zarr\.json)")
# A store names its own codecs, and one of zarr's is pickle.
_SAFE_CODECS = frozenset(
    "blosc bz2 bytes crc32c delta fixedscaleoffset gzip lz4 lzma quantize sharding_indexed shuffle transpose zlib zstd".split()  # noqa: E501, SIM905
)


def recognizes(path: Path) -> bool:
    if path.is_dir():
        return _is_store(path) or [_is_store(each) for each in path.glob("[!.]*")] == [True]
    if not zipfile.is_zipfile(path):
        return path.name.lower().endswith(".zarr.zip")
    try:
        with zipfile.ZipFile(path) as archive:
            return any(map(_METADATA.fullmatch, archive.namelist()))
    except DAMAGE:
        return False


def _is_store(folder: Path) -> bool:
    return folder.suffix == ".zarr" or (folder / ".zgroup").is_file() or (folder / "zarr.json").is_file()


def read(path: Path, naming: Naming) -> Task:
    extras.require("robots", "reading zarr")
    from zarr.storage import LocalStore, ZipStore

    with ExitStack() as stack:
        store: Any
        read_file: Callable[[str], bytes]
        if path.is_dir():
            files = [each.relative_to(path).as_posix() for each in path.rglob("*") if each.is_file()]
            read_file = lambda name: (path / name).read_bytes()  # noqa: E731
            store = LocalStore(path, read_only=True)
        else:
            if not zipfile.is_zipfile(path):
                raise ValueError("it is no whole zip, as when it is only partly downloaded")
            archive = stack.enter_context(zipfile.ZipFile(path))
            files = [name for name in archive.namelist() if not name.endswith("/")]
            read_file = archive.read
            store = ZipStore(path, mode="r")
            stack.callback(lambda: store._is_open and store.close())
        return task_of_arrays(str(path), _arrays(path, store, files, read_file, naming.sparse), naming)


def _arrays(
    path: Path, store: Any, files: list[str], read_file: Callable[[str], bytes], sparse: Sequence[str]
) -> dict[str, StoredArray]:
    """From their metadata alone, since zarr cannot open a camera whose codec is not installed."""
    matches = [match for match in map(_METADATA.fullmatch, sorted(files)) if match]
    roots = {match["root"] for match in matches}
    if len(roots) > 1:
        raise ValueError(f"it holds several stores, {listed(sorted(roots))}: unpack it, and give each as a task")
    arrays = {}
    for match in matches:
        folder = match["root"] + match["array"]
        try:
            metadata = json.loads(read_file(match[0]))
            if "shape" in metadata:  # it is no group
                chunks = [name for name in files if re.fullmatch(r"/(c[./]?)?[\d./]*", name.removeprefix(folder))]
                name = match["array"].removeprefix("data/")
                is_sparse = plain(name) in (plain(each).removeprefix("data/") for each in sparse)
                array = _describe(store, folder, metadata, math.inf if is_sparse else len(chunks))
                holders = tuple(path / each for each in (match[0], *sorted(chunks))) if path.is_dir() else (path,)
                open_rows = partial(_opened, path, folder, metadata["zarr_format"])
                arrays[name] = replace(array, video=partial(StoredImages, f"{path}: {folder}", holders, open_rows))
        except (*DAMAGE, KeyError, TypeError, ZeroDivisionError) as error:
            raise ValueError(f"its {match[0]} is damaged: {error}") from error
    if "meta/episode_ends" not in arrays:
        raise ValueError(
            f"it has no meta/episode_ends, and has {listed(arrays)}. If it is Diffusion Policy's, it was only partly "
            "fetched, or copied without its hidden .zarray files"
        )
    return arrays


def _describe(store: Any, folder: str, metadata: dict[str, Any], chunks_present: float) -> StoredArray:
    shape = tuple(metadata["shape"])
    try:
        dtype = np.dtype(metadata.get("dtype") or metadata["data_type"])
    except (TypeError, ValueError):
        return unreadable("holds no numbers")
    chunk_shape = metadata.get("chunks") or metadata.get("chunk_grid", {}).get("configuration", {}).get("chunk_shape")
    chunks = math.prod(math.ceil(size / chunk) for size, chunk in zip(shape, chunk_shape or (), strict=True))
    unsafe = set(_codecs([metadata.get(key) for key in ("compressor", "filters", "codecs")])) - _SAFE_CODECS
    obstacle = ""
    if unsafe:
        obstacle = f"is stored with the codec {min(unsafe)}, which is never run"
    elif chunks_present < chunks:
        # zarr writes no chunk that holds only the fill value, so nothing tells such a one from one that is lost.
        obstacle = (
            f"lacks {chunks - chunks_present} of its {chunks} chunks: fetch the rest. If you know that it is whole, "
            f"and that those hold only {metadata.get('fill_value')}, pass --sparse {folder.rpartition('data/')[2]}, "
            "or sparse= in Python"
        )
    return StoredArray(shape, dtype, partial(_load, store, folder, metadata["zarr_format"]), obstacle)


def _codecs(configuration: Any) -> Iterator[str]:
    """Those within a shard too."""
    if isinstance(configuration, dict):
        names = (str(configuration[key]) for key in ("id", "name") if key in configuration)
        yield from (name.removeprefix("numcodecs.") for name in names)  # as version 3 calls those of version 2
        configuration = list(configuration.values())
    if isinstance(configuration, list):
        for each in configuration:
            yield from _codecs(each)


def _load(store: Any, folder: str, zarr_format: Any) -> np.ndarray:
    try:
        return np.asarray(_open_array(store, folder, zarr_format)[...])
    except (*DAMAGE, TypeError) as error:
        raise ValueError(f"its {folder} is damaged, or only partly downloaded: {error}") from error


def _open_array(store: Any, folder: str, zarr_format: Any) -> Any:
    import zarr

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr version 3 specification")
        return zarr.open_array(store, path=folder, mode="r", zarr_format=zarr_format)


@contextmanager
def _opened(path: Path, folder: str, zarr_format: Any) -> Iterator[Any]:
    from zarr.storage import LocalStore, ZipStore

    with closing(LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r")) as store:
        try:
            yield _open_array(store, folder, zarr_format)
        except (RuntimeError, zipfile.BadZipFile, EOFError) as error:
            raise ValueError(f"is damaged: {error}") from error
