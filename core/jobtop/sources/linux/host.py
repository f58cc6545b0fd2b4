"""Reads the machine's own memory, swap and CPU."""

import os
import re
from collections.abc import Mapping

from jobtop.sample.tick import HostSample
from jobtop.sources.linux.procfs import PAGE, TICKS, read_file

SHM_FOLDER = "/dev/shm"

_MEMORY = re.compile(rb"\n(Mem\w+|Swap\w+|Buffers|Cached|AnonPages|Shmem|(?:A|Ina)ctive\(file\)): +(\d+)")
_STALLED = re.compile(rb"full avg10=([\d.]+)")
_EVENTS = re.compile(rb"\n(oom_kill|pgmajfault|workingset_refault\w*) (\d+)")
_REFAULTS = (
    b"workingset_refault_file",
    b"workingset_refault_anon",
    b"workingset_refault",
)  # the last before 5.9


def read_host(proc: str = "/proc", shm: str = SHM_FOLDER) -> HostSample:
    memory = {name: int(kib) << 10 for name, kib in _MEMORY.findall(b"\n" + _text(f"{proc}/meminfo"))}
    # user, nice, system, idle, iowait, irq, softirq and steal; guest time is already in user
    ticks = [int(field) for field in _text(f"{proc}/stat", 256).split()[1:9]]
    events = dict(_EVENTS.findall(_text(f"{proc}/vmstat")))
    refaulted, major_faults = paging(events)
    shm_used, shm_total = _shm(shm)
    heap, listed = memory.get(b"AnonPages"), memory.get(b"Active(file)", 0) + memory.get(b"Inactive(file)", 0)
    files = memory.get(b"Cached", 0) + memory.get(b"Buffers", 0) - memory.get(b"Shmem", 0)
    lazy = lazily_freed(heap or 0, listed, files) if b"Cached" in memory else 0
    return HostSample(
        name=os.uname().nodename,
        cpus=os.cpu_count() or 1,
        cpu_busy=(sum(ticks) - sum(ticks[3:5])) / TICKS if ticks else None,
        cpu_total=sum(ticks) / TICKS if ticks else None,
        memory_total=memory.get(b"MemTotal"),
        memory_available=memory.get(b"MemAvailable"),
        heap=heap and heap - lazy,
        shared=memory.get(b"Shmem"),
        cache=listed - lazy if memory else None,
        swap_total=memory.get(b"SwapTotal", 0),
        swap_free=memory.get(b"SwapFree", 0),
        shm_used=shm_used,
        shm_total=shm_total,
        stalled_percent=stalled_percent(f"{proc}/pressure/memory"),
        oom_kills=int(events[b"oom_kill"]) if b"oom_kill" in events else None,
        lazy=lazy,
        refaulted=refaulted,
        major_faults=major_faults,
    )


def paging(stat: Mapping[bytes, bytes], prefix: bytes = b"") -> tuple[int | None, int | None]:
    """The bytes refaulted and the major faults, from /proc/vmstat or a cgroup's memory.stat."""
    pages = [int(count) for key in _REFAULTS if (count := stat.get(prefix + key))]
    faults = stat.get(prefix + b"pgmajfault")
    return sum(pages) * PAGE if pages else None, int(faults) if faults else None


def lazily_freed(heap: int, listed: int, files: int) -> int:
    """Bytes given up with MADV_FREE. They still count as heap, but are listed with the files for reclaim."""
    return max(0, min(heap, listed - files))


def stalled_percent(pressure_file: str) -> float | None:
    stalled = _STALLED.search(_text(pressure_file))
    return float(stalled[1]) if stalled else None


def _shm(path: str) -> tuple[int | None, int | None]:
    try:
        usage = os.statvfs(path)
    except OSError:
        return None, None
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize, usage.f_blocks * usage.f_frsize or None


def _text(file: str, max_bytes: int = 16384) -> bytes:
    try:
        return read_file(file, max_bytes)
    except OSError:  # pressure can be off, and /proc can be mounted with only its processes
        return b""
