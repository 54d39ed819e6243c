"""Files that hold no demonstrations that can be read, and what each really is."""

import pickle
from pathlib import Path

from numpy.lib.format import MAGIC_PREFIX

LAYOUTS = (
    "mtil reads LeRobot's folder, zarr, HDF5, .npz, Parquet, a table in .csv, .tsv or .txt, a folder of such files, "
    "Minari data sets and imitation's trajectories"
)
_LFS_POINTER = b"version https://git-lfs"


def _start(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(len(_LFS_POINTER))


def is_fetched(file: Path) -> bool:
    """Whether it is there, and is not what `git clone` leaves of a large file when Git LFS is not installed."""
    return file.is_file() and _start(file) != _LFS_POINTER


def check_readable(file: Path) -> None:
    """Whatever its name says, a ValueError for a file that is none of the layouts."""
    if file.is_symlink() and not file.exists():
        raise ValueError("it is a link that leads nowhere, as when a download is not finished")
    start = _start(file)
    if not start:
        raise ValueError("it is empty")
    if start == _LFS_POINTER:
        raise ValueError("it is a placeholder of Git LFS, and its content is not fetched: run git lfs pull")
    if start.startswith(pickle.PROTO) or file.suffix.lower() in (".pkl", ".pickle", ".pt", ".pth"):
        raise ValueError("it is a pickle, which can run code and is never loaded: save arrays with numpy.savez")
    if start.startswith(MAGIC_PREFIX):
        raise ValueError("it is one array with no name: save observations and actions together with numpy.savez")
    if file.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError("it is a workbook: save the sheet as CSV")
