"""Finds the files that may be metadata files, passing over what cannot hold any."""

import fnmatch
import glob
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jobtop.metadata.format import Format
from jobtop.metadata.stores.recognition import SERIES, Search

# A quick search passes this many data files, in about 0.1 s, before it cuts any folder
# short: pid and status files lie among checkpoints, in no order.
DATA_ALLOWANCE = 100_000
DATA_SET_FILES = 200  # then, in a folder that has shown no metadata file and has no folders
SETTLED = 60  # seconds after its last change; a sooner one might leave a folder's time as it was
_DATA = re.compile(
    r"arrow|bin|bmp|ckpt|dcm|distcp|e?tlt|flac|gif|gz|h5|hdf5|jpe?g|mp[34]|nii|np[yz]|parquet|pcd|pkl|png|pth?"
    r"|safetensors|tar|tfrecord|tiff?|wav|webp|zst",
    re.IGNORECASE,
)
NEVER_ENTERED = frozenset(
    {".git", ".hg", "__pycache__", "conda-meta", "lost+found", "node_modules", "site-packages"}
    | {".snapshot", ".snapshots", ".zfs"}  # old copies of the same files
    | {".trash", "_resources", "_sources"}  # MLflow's and Sacred's
)
KERNEL = frozenset({"/dev", "/proc", "/sys"})
OWN_FILE = re.compile(r"\..*\.jobtop-\w+\.(bak|tmp)", re.DOTALL)


class Folder(NamedTuple):
    path: str
    files: list[str]  # those whose name fits a format, and the stores
    error: OSError | None = None
    data: int = 0  # how many data files were passed
    links: Sequence[str] = ()  # any of which may lead to a folder


class Walker:
    def __init__(self, formats: Sequence[Format]) -> None:
        self._formats = formats
        globs = [format.file_glob for format in formats]
        self._any_glob = re.compile("|".join(map(fnmatch.translate, globs)))
        self._fixed_names = [name for name in globs if not glob.has_magic(name)]
        self._data_sets: dict[str, tuple[tuple[int, int], Folder]] = {}

    def fits(self, path: str) -> bool:
        name = os.path.basename(path)
        if not self._any_glob.match(name) or OWN_FILE.fullmatch(name):
            return False
        return any(format.matches(path) for format in self._formats)

    def walk(self, root: str, quick: bool = False) -> Iterator[Folder]:
        """Each folder, the shallowest first. No link is followed. `quick` cuts data sets short."""
        queue, allowance, stores = deque([root]), DATA_ALLOWANCE, Search()
        while queue:
            path = queue.popleft()
            try:
                if quick and path != root:
                    folder, below = self._list(path, max(allowance, DATA_SET_FILES), stores)
                else:
                    folder, below = self._list_in_full(path, stores)
            except FileNotFoundError:
                continue
            except OSError as error:
                folder, below = Folder(path, [], error), []
            yield folder
            queue += below
            allowance -= folder.data

    def _list_in_full(self, path: str, stores: Search) -> tuple[Folder, list[str]]:
        """List a whole folder. A data set is listed again only when it has changed."""
        before = self._data_sets.pop(path, None)
        stat = os.stat(path)
        state = stat.st_ino, stat.st_ctime_ns
        folder, below = (before[1], []) if before and before[0] == state else self._list(path, None, stores)
        if folder.data >= DATA_SET_FILES and not below and time.time() - stat.st_ctime > SETTLED:
            self._data_sets[path] = state, folder
        return folder, below

    def _list(self, path: str, enough: int | None, stores: Search) -> tuple[Folder, list[str]]:
        found: list[str] = []
        links: list[str] = []
        below: dict[str, str] = {}
        data = 0
        with os.scandir(path) as entries:
            for entry in entries:
                name = entry.name
                if entry.is_dir(follow_symlinks=False):
                    below[name] = entry.path
                elif self._any_glob.match(name) and self.fits(entry.path):
                    found.append(entry.path)
                elif _DATA.fullmatch(name.rpartition(".")[2]):
                    data += 1
                    if data <= SERIES and stores.finds(entry):
                        found.append(entry.path)
                    if data == enough and not (found or below or _has_folders(path)):
                        fixed = (os.path.join(path, name) for name in self._fixed_names)
                        found = [file for file in fixed if os.path.lexists(file) and self.fits(file)]
                        return Folder(path, found, data=data), []
                elif stores.finds(entry):
                    found.append(entry.path)
                elif entry.is_symlink():
                    links.append(entry.path)
        if below:
            names = below.keys() | map(os.path.basename, found)
            skipped = NEVER_ENTERED.union(*(format.bulk(path, names) for format in self._formats))
            below = {name: at for name, at in below.items() if name not in skipped and at not in KERNEL}
        return Folder(path, found, data=data, links=links), list(below.values())


def _has_folders(path: str) -> bool:
    """Whether a folder has subfolders. On most file systems each one adds a link to its parent."""
    return os.lstat(path).st_nlink > 2
