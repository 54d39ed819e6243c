"""NumPy's .npz: named arrays, imitation's older files, and our own demonstrations."""

import zipfile
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from mtil_baselines.own_data.arrays import StoredArray, task_of_arrays, unreadable
from mtil_baselines.own_data.layouts import objects
from mtil_baselines.own_data.naming import Naming, listed
from mtil_baselines.own_data.task import Task
from mtil_envs.data import demos
from mtil_envs.storage import DAMAGE

_PICKLED = "is a pickle of Python objects, which can run code and is never loaded: save arrays of numbers"


def recognizes(path: Path) -> bool:
    return path.is_file() and (path.suffix.lower() == ".npz" or zipfile.is_zipfile(path))


def read(path: Path, naming: Naming) -> Task:
    try:
        archive = zipfile.ZipFile(path)
    except DAMAGE as error:
        raise ValueError(f"it is damaged, or only partly downloaded: {error}") from error
    with archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        if not members:
            raise ValueError(f"it is a zip of {listed(archive.namelist())}, with no arrays: unpack it first")
        arrays = {member.removesuffix(".npy"): _describe(archive, member) for member in members}
        if _is_ours(arrays):
            return objects.read(demos.load_demonstrations(path), str(path), naming)
        return task_of_arrays(str(path), arrays, naming)


def _is_ours(arrays: dict[str, StoredArray]) -> bool:
    stamp = arrays.get("format")
    return stamp is not None and stamp.shape == () and str(stamp.load()) in demos.FORMAT_NAMES


def _describe(archive: zipfile.ZipFile, member: str) -> StoredArray:
    """From its header alone."""
    try:
        with archive.open(member) as file:
            is_first_version = npy.read_magic(file) == (1, 0)
            shape, _, dtype = npy.read_array_header_1_0(file) if is_first_version else npy.read_array_header_2_0(file)
    except DAMAGE as error:
        raise ValueError(f"it is damaged: {error}") from error
    return unreadable(_PICKLED) if dtype.hasobject else StoredArray(shape, dtype, partial(_load, archive, member))


def _load(archive: zipfile.ZipFile, member: str) -> np.ndarray:
    try:
        with archive.open(member) as file:
            array: np.ndarray = npy.read_array(file, allow_pickle=False)
            file.read(1)  # the zip's checksum is compared at the end of the member
    except DAMAGE as error:
        raise ValueError(f"it is damaged: {error}") from error
    return array
