"""Reads one process from /proc.

One that is gone raises ProcessLookupError, and one that is hidden raises PermissionError. A zombie is a state
like any other.
"""

import contextlib
import functools
import os
import re
import time
from collections.abc import Iterator

from msgspec.structs import replace

from jobtop.errors import BadInputError
from jobtop.masking import mask_name
from jobtop.sample.process import ProcessId, ProcessSample, State

TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
UNLIMITED = 1 << 62
_USUAL_FILE, _MAX_STATUS = 1 << 14, 1 << 20  # `status` lists every group of the user, up to 65,536

_FORKED, _KERNEL_THREAD = 0x40, 0x200000
_INTERRUPTS = 0b110  # SIGINT and SIGQUIT, in a mask of signals
_STATES: dict[bytes, State] = {
    b"R": "running",
    b"D": "disk-wait",
    b"T": "stopped",
    b"t": "stopped",
    b"Z": "zombie",
    b"X": "zombie",
    b"I": "idle",
    b"P": "idle",
}
_STATUS = re.compile(rb"\n(Uid|RssFile|RssShmem|VmSwap):\s+(\d+)")
_INNER_PID = re.compile(rb"\nNSpid:(?:\t\d+)+\t(\d+)\n")
_BLANK = ProcessSample(0, 0.0, 0, "", "idle")


def read_file(path: str, max_bytes: int = _USUAL_FILE) -> bytes:
    """Read a small kernel file in three system calls, where `open` takes six."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, max_bytes)
    finally:
        os.close(descriptor)


@functools.cache
def boot_time(root: str = "/proc") -> float:
    """The time of the boot. It is read once, so that start times survive a jump in the wall clock."""
    try:
        with open(f"{root}/stat", "rb") as lines:
            return next(float(line.split()[1]) for line in lines if line.startswith(b"btime"))
    except FileNotFoundError:  # mounted with subset=pid
        return float(int(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)))


class Procfs:
    def __init__(self, root: str = "/proc") -> None:
        self.root = root
        self._boot_time = boot_time(root)

    def clock(self) -> float:
        """The current time, on the scale of start times."""
        return self._boot_time + time.clock_gettime(time.CLOCK_BOOTTIME)

    def pids(self) -> set[int]:
        return set(map(int, filter(str.isdigit, os.listdir(self.root))))

    def read(self, pid: int, name: str, max_bytes: int = _USUAL_FILE) -> bytes:
        try:
            return read_file(f"{self.root}/{pid}/{name}", max_bytes)
        except FileNotFoundError:
            raise ProcessLookupError(pid) from None

    def link(self, pid: int, name: str) -> str:
        """The path that `exe` or `cwd` shows. It asks no file system, so a dead mount cannot block it."""
        with contextlib.suppress(FileNotFoundError):
            return os.readlink(f"{self.root}/{pid}/{name}")
        if thread := self.live_thread(pid):  # its main thread has ended
            with contextlib.suppress(FileNotFoundError):
                return os.readlink(f"{self.root}/{pid}/task/{thread}/{name}")
        raise ProcessLookupError(pid)

    def stat(self, pid: int, before: ProcessSample | None = None) -> ProcessSample:
        """A process's `stat`, with the other fields kept from `before` if that is the same process."""
        return self.parse_stat(pid, self.read_stat(pid), before)

    def read_stat(self, pid: int, folder: str = "") -> bytes:
        return self.read(pid, f"{folder}stat", 2048)

    def stat_fields(self, pid: int, folder: str = "") -> list[bytes]:
        """The fields of `stat` that follow the name. The state is the first."""
        return _stat_fields(pid, self.read_stat(pid, folder))[1]

    def parse_stat(self, pid: int, text: bytes, before: ProcessSample | None) -> ProcessSample:
        name, fields = _stat_fields(pid, text)
        threads = int(fields[17])
        if fields[0] == b"Z" and threads > 1 and (thread := self.live_thread(pid)):
            # Only its main thread has ended. It holds all its memory, and it can be killed.
            live = self.stat_fields(pid, f"task/{thread}/")
            fields[0], fields[20:22], fields[25] = live[0], live[20:22], live[25]
        start_time = round(self._boot_time + int(fields[19]) / TICKS, 2)
        flags, rss_limit = int(fields[6]), int(fields[22])
        return replace(
            before if before and before.start_time == start_time else _BLANK,
            pid=pid,
            start_time=start_time,
            ppid=int(fields[1]),
            name=mask_name(name),
            state=_STATES.get(fields[0], "sleeping"),
            group=int(fields[2]),
            session=int(fields[3]),
            terminal=int(fields[4]),
            kernel=bool(flags & _KERNEL_THREAD),
            forked=bool(flags & _FORKED),
            background=int(fields[30]) & _INTERRUPTS == _INTERRUPTS,
            faults=int(fields[7]),
            major_faults=int(fields[9]),
            cpu_seconds=(int(fields[11]) + int(fields[12])) / TICKS,
            threads=threads,
            virtual=int(fields[20]),
            rss=int(fields[21]) * PAGE,
            rss_limit=rss_limit if 0 < rss_limit < UNLIMITED else None,
            stack=int(fields[25]),
            wait_status=self._wait_status(pid, fields) if fields[0] == b"Z" else None,
        )

    def status(self, pid: int, folder: str = "") -> bytes:
        text = self.read(pid, f"{folder}status")
        return text if len(text) < _USUAL_FILE else self.read(pid, f"{folder}status", _MAX_STATUS)

    def with_status(self, process: ProcessSample) -> ProcessSample:
        """Add its owner and the kinds of memory in its RSS."""
        values = dict(_STATUS.findall(self.status(process.pid)))
        if b"RssFile" not in values and process.rss and (thread := self.live_thread(process.pid)):
            values = dict(_STATUS.findall(self.status(process.pid, f"task/{thread}/")))
        return replace(
            process,
            uid=int(values[b"Uid"]),
            cache=int(values.get(b"RssFile", 0)) << 10,
            shared=int(values.get(b"RssShmem", 0)) << 10,
            swap=int(values.get(b"VmSwap", 0)) << 10,
        )

    def mapped(self, pid: int) -> int:
        """The part of a process's RSS that is files or shared memory. It costs far less than `status`."""
        return int(self.read(pid, "statm", 256).split()[2]) * PAGE

    def inner_pid(self, pid: int) -> int | None:
        """A process's pid in its own namespace, or None if that is jobtop's."""
        inner = _INNER_PID.search(self.status(pid))
        return int(inner[1]) if inner else None

    def processes(self) -> Iterator[ProcessSample]:
        """The `stat` of every visible process, read afresh."""
        for pid in self.pids():
            try:
                yield self.stat(pid)
            except (ProcessLookupError, PermissionError):
                continue

    def current(self, process: ProcessId) -> ProcessSample | None:
        """A process's `stat` now, or None if it has been reaped, even if its pid has been reused."""
        try:
            found = self.stat(process.pid)
        except ProcessLookupError:
            return None
        return found if found.start_time == process.start_time else None

    def find(self, pid: int, start_time: float | None = None) -> ProcessId:
        """Turn a pid that a user gave into a process, or raise BadInputError."""
        try:
            found = self.stat(pid)
            leader = re.search(rb"\nTgid:\s+(\d+)", self.status(pid))
        except ProcessLookupError:
            raise BadInputError(f"no process with pid {pid} is visible") from None
        except PermissionError:
            raise BadInputError(f"pid {pid} belongs to another user, and /proc hides it") from None
        if leader and int(leader[1]) != pid:
            raise BadInputError(f"{pid} is a thread of pid {int(leader[1])}, not a process")
        if start_time is not None and round(start_time, 2) != found.start_time:
            raise BadInputError(
                f"no process {pid}@{start_time}: the one that has pid {pid} started at {found.start_time}"
            )
        return found.id

    def ancestry(self, pid: int) -> Iterator[int]:
        """This pid and its ancestors, as far as they are visible."""
        while pid:
            yield pid
            try:
                pid = self.stat(pid).ppid
            except (ProcessLookupError, PermissionError):
                return

    def live_thread(self, pid: int) -> int | None:
        """The id of a thread other than the main one, if there is any."""
        try:
            return next((thread for thread in self.threads(pid) if thread != pid), None)
        except ProcessLookupError:
            return None

    def threads(self, pid: int) -> list[int]:
        try:
            return list(map(int, os.listdir(f"{self.root}/{pid}/task")))
        except FileNotFoundError:
            raise ProcessLookupError(pid) from None

    def _wait_status(self, pid: int, fields: list[bytes]) -> int | None:
        """A zombie's wait status.

        Without ptrace access the kernel shows 0, which is not taken for success.
        """
        if len(fields) < 50:
            return None
        status = int(fields[49])
        # `wchan`'s field is 1 exactly when the reader has that access.
        return status if status or fields[32] == b"1" else None


def _stat_fields(pid: int, text: bytes) -> tuple[bytes, list[bytes]]:
    head, _, tail = text.rpartition(b")")
    if not head:
        raise ProcessLookupError(pid)
    return head.partition(b"(")[2], tail.split()
