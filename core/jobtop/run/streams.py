"""Reads what a leftover process takes from pipes, and where it writes."""

import contextlib
import fcntl
import os
import stat
import struct
import termios
from collections.abc import Collection
from typing import NamedTuple

from jobtop.sources.linux.descriptors import READ, WRITE, is_open_for, open_files
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.orphan_evidence import is_output

FileId = tuple[int, int]  # a device and an inode


class Streams(NamedTuple):
    """The pipes, named or not, and the output files that one process has open."""

    inputs: frozenset[FileId] = frozenset()  # pipes that it can only read
    outputs: frozenset[FileId] = frozenset()  # pipes that it can write to
    unread: frozenset[FileId] = frozenset()  # the inputs that hold data
    given: frozenset[FileId] = frozenset()  # the inputs that are its standard input or have a name
    stdout: FileId | None = None  # if that is a file
    has_file: bool = False  # it has an output file open besides its standard streams


def file_id(status: os.stat_result) -> FileId:
    return status.st_dev, status.st_ino


def read_streams(procfs: Procfs, pid: int, ignored: Collection[int | None]) -> Streams:
    """The streams of a process, without the pipes whose inodes are `ignored`."""
    links: dict[FileId, str] = {}
    outputs, given, stdout, has_file = set(), set(), None, False
    for link, path in open_files(procfs, pid):
        with contextlib.suppress(FileNotFoundError):
            status, number = os.stat(link), int(link.rpartition("/")[2])
            if stat.S_ISREG(status.st_mode) and is_output(link, path):
                stdout = file_id(status) if number == 1 else stdout
                has_file |= number > 2
            elif stat.S_ISFIFO(status.st_mode) and status.st_ino not in ignored:
                if is_open_for(link, READ):
                    links[file_id(status)] = link
                    if number == 0 or path.startswith("/"):
                        given.add(file_id(status))
                if is_open_for(link, WRITE):
                    outputs.add(file_id(status))
    inputs = links.keys() - outputs
    unread = {pipe for pipe in inputs if _holds_data(links[pipe])}
    return Streams(
        frozenset(inputs), frozenset(outputs), frozenset(unread), frozenset(given & inputs), stdout, has_file
    )


def _holds_data(link: str) -> bool:
    """Whether a pipe holds data. To ask takes nothing out of it."""
    descriptor = os.open(link, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return bool(struct.unpack("i", fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))[0])
    finally:
        os.close(descriptor)
