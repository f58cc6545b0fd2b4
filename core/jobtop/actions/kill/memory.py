"""Measures the memory that a kill gives back, as the fall in what the node and its GPUs use.

Other jobs move those figures too, so a fall is never put above what the ended processes could have held.
"""

import contextlib
import time
from collections.abc import Collection

from jobtop.sample.gpu import GpuReading, GpuRole, GpuSample
from jobtop.sample.process import ProcessSample
from jobtop.sources.gpu.nvml import Nvml
from jobtop.sources.linux.host import read_host

GPU_POLL = 0.1
GPU_SECONDS = 2  # for the driver to answer, and again for it to let go; a hung one must not hold up a kill


def gpu_roles() -> dict[int | None, GpuRole]:
    with contextlib.closing(Nvml(GPU_POLL)) as nvml:
        gpus = nvml.reading(GPU_SECONDS).gpus
    return {process.pid: process.role for gpu in gpus for process in gpu.processes or ()}


class Meter:
    """Measures the memory that comes back. It takes its first readings when it is made."""

    def __init__(self) -> None:
        self._nvml = Nvml(GPU_POLL)
        self._gpus_before = self._nvml.reading(GPU_SECONDS)
        self._held_before = _held()

    def close(self) -> None:
        self._nvml.close()

    def freed(self, ended: Collection[ProcessSample]) -> int | None:
        held = _held()
        if held is None or self._held_before is None:
            return None
        return max(0, min(self._held_before - held, sum(process.rss for process in ended)))

    def gpu_freed(self, ended: Collection[ProcessSample]) -> int | None:
        if not self._gpus_before.gpus:
            return None
        pids = {process.pid for process in ended}
        deadline = time.monotonic() + GPU_SECONDS
        while True:
            now = self._nvml.reading()
            shares = [(gpu, _share(gpu, pids)) for gpu in self._gpus_before.gpus]
            falls = [(_fall(gpu, now, share), share) for gpu, share in shares if share != 0]
            if all(fall and fall >= (share or 0) for fall, share in falls) or time.monotonic() > deadline:
                known = [fall for fall, _ in falls if fall is not None]
                return sum(known) if len(known) == len(falls) else None
            time.sleep(GPU_POLL)


def _held() -> int | None:
    host = read_host()
    return None if host.heap is None else host.heap + (host.shared or 0)


def _share(gpu: GpuSample, pids: Collection[int]) -> int | None:
    """The memory that the pids held on a GPU, or None if the driver names no owner or size for some of it."""
    if gpu.processes is None:
        return None
    theirs = [process for process in gpu.processes if process.pid is None or process.pid in pids]
    if any(process.pid is None or process.memory is None for process in theirs):
        return None
    return sum(process.memory or 0 for process in theirs)


def _fall(before: GpuSample, reading: GpuReading, at_most: int | None) -> int | None:
    after = next(
        (gpu for gpu in reading.gpus if (gpu.uuid, gpu.instance) == (before.uuid, before.instance)), None
    )
    if after is None or after.used is None or before.used is None:
        return None
    fall = max(0, before.used - after.used)
    return fall if at_most is None else min(fall, at_most)
