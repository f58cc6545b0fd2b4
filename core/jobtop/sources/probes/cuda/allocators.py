"""Reads the figures that the CUDA hook publishes. The job wrote them, so they are not trusted."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from io import FileIO
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from jobtop.background import Background
from jobtop.sample.gpu import CudaAllocator, GpuReading
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.gc_hook import open_memfd

FIRST_SECONDS, LAST_SECONDS = 1, 60  # between two searches of one process's descriptors
WAIT_SECONDS = 1
_SIZE = 4096
_Bytes = Annotated[int, Meta(ge=0, le=1 << 50)]


class _Device(Struct):
    uuid: str
    allocated: _Bytes
    peak: _Bytes
    reserved: _Bytes
    split: _Bytes


class _Figures(Struct):
    pid: int  # as the process sees it
    devices: list[_Device]


class Allocators:
    """Runs nothing in a job and sends it nothing, so it also serves in read-only mode."""

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._searches: Background[ProcessId, tuple[FileIO, int]] = Background()
        self._due: dict[ProcessId, tuple[float, float]] = {}  # with the pause before that
        self._files: dict[ProcessId, tuple[FileIO, int]] = {}  # with the pid that it must name
        self._devices: dict[ProcessId, list[_Device]] = {}

    def read(
        self, now: float, processes: Mapping[int, ProcessSample], gpus: GpuReading, wait: bool
    ) -> tuple[CudaAllocator, ...] | None:
        hooked = {process.id for process in _on_gpus(processes, gpus) if is_under_run(process)}
        self._due = {process: self._due.get(process, (now, FIRST_SECONDS)) for process in hooked}
        for process, (due, pause) in self._due.items():
            if process not in self._files and (wait or due <= now):
                self._due[process] = now + pause, min(2 * pause, LAST_SECONDS)
                self._searches.submit(process, functools.partial(self._open, process))
        self._files |= self._searches.results(WAIT_SECONDS * wait)
        for process in self._files.keys() - hooked:
            self._files.pop(process)[0].close()
            self._devices.pop(process, None)
        for process, (file, pid) in self._files.items():
            with contextlib.suppress(OSError, ValueError, RecursionError):  # as when it is half written
                figures = msgspec.json.decode(os.pread(file.fileno(), _SIZE, 0), type=_Figures)
                self._devices[process] = figures.devices if figures.pid == pid else []
        return tuple(found for process in self._devices for found in self._placed(process, gpus)) or None

    def close(self) -> None:
        self._searches.close()
        for file, _ in self._files.values():
            file.close()

    def _open(self, process: ProcessId) -> tuple[FileIO, int]:
        owner = read_credentials(self._procfs, process.pid)
        return FileIO(open_memfd(process.pid, "jobtop-cuda", owner, self._procfs.root)), owner.inner_pid

    def _placed(self, process: ProcessId, reading: GpuReading) -> Iterator[CudaAllocator]:
        """Each device's figures on its GPU. CUDA has its own numbers, and an older PyTorch gives no UUID."""
        devices = self._devices[process]
        listed = [gpu for gpu in reading.gpus if any(use.pid == process.pid for use in gpu.processes or ())]
        for device in devices:
            named = [gpu for gpu in reading.gpus if gpu.uuid.partition("-")[2] == device.uuid]
            fitting = named or (listed if len(devices) == 1 else [])
            if len(fitting) == 1 and device.allocated <= device.reserved <= (fitting[0].total or 1 << 50):
                sizes = device.allocated, device.reserved, device.peak, device.split
                yield CudaAllocator(process, fitting[0].uuid, *sizes)


def is_under_run(process: ProcessSample) -> bool:
    return "JOBTOP_RUN" in (process.launch.tags or ())


def _on_gpus(processes: Mapping[int, ProcessSample], reading: GpuReading) -> list[ProcessSample]:
    """The processes that may use a GPU. Where the driver's pids are the host's, that is any with threads."""
    pids = {use.pid for gpu in reading.gpus for use in gpu.processes or ()}
    if None in pids:
        return [p for p in processes.values() if p.pid in pids or (p.threads > 1 and p.state != "zombie")]
    return [processes[pid] for pid in pids if pid and pid in processes]
