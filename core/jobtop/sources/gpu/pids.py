"""Decides whether a pid that the driver names is the process that has that pid here.

In a container it may be a pid of the host, and the driver can go on naming a process that has died.
"""

import contextlib
import os
import time
from dataclasses import dataclass

from msgspec.structs import replace

from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample
from jobtop.sample.process import ProcessId
from jobtop.sources.linux.descriptors import open_under
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.visibility import HOST_PID_NAMESPACE, pid_namespace

RECHECK_SECONDS = 10.0  # a process can have thousands of descriptors to look through


@dataclass(slots=True)
class _Claim:
    process: ProcessId | None  # that had the pid when the driver first named it, while it lives
    proven: bool = False
    check_at: float = 0.0


class PidChecker:
    """Checks the pids in GPU readings against the processes here."""

    def __init__(self, procfs: Procfs | None = None, devices: str = "/dev") -> None:
        self._procfs = procfs or Procfs()
        self._devices = devices
        self._claims: dict[str, dict[int, _Claim]] = {}  # by GPU, then pid

    def checked(self, reading: GpuReading) -> GpuReading:
        """The reading with None for each pid that cannot be shown to be the driver's process."""
        named = {process.pid for gpu in reading.gpus for process in gpu.processes or ()}
        living = {pid: self._living(pid) for pid in named if pid}
        return replace(reading, gpus=tuple(self._checked(gpu, living) for gpu in reading.gpus))

    def _checked(self, gpu: GpuSample, living: dict[int, ProcessId | None]) -> GpuSample:
        if gpu.processes is None:
            return gpu
        before = self._claims.get(gpu.uuid, {})
        claims = self._claims[gpu.uuid] = {}
        processes: list[GpuProcess] = []
        for process in gpu.processes:
            if pid := process.pid:
                claims[pid] = before.get(pid) or _Claim(living[pid])
            owned = pid and self._is_valid(claims[pid], living[pid])
            processes.append(process if owned else replace(process, pid=None))
        return replace(gpu, processes=tuple(processes))

    def _living(self, pid: int) -> ProcessId | None:
        try:
            process = self._procfs.stat(pid)
        except (ProcessLookupError, PermissionError):
            return None
        return None if process.state == "zombie" or process.kernel else process.id

    def _is_valid(self, claim: _Claim, living: ProcessId | None) -> bool:
        if claim.process != living:
            claim.process = None  # whoever takes the pid next does not inherit the memory
        if claim.process is None:
            return False
        if not claim.proven and time.monotonic() >= claim.check_at:
            claim.check_at = time.monotonic() + RECHECK_SECONDS
            with contextlib.suppress(ProcessLookupError, FileNotFoundError, PermissionError):
                claim.proven = self._could_own(claim.process.pid)
        return claim.proven

    def _could_own(self, pid: int) -> bool:
        if b"\nTgid:\t%d\n" % pid not in self._procfs.status(pid):
            return False  # /proc answers for the id of a thread too
        if not any(name.startswith("nvidia") for name in os.listdir(self._devices)):
            return True  # as under WSL, where there is no device to look for
        try:
            return any(open_under(self._procfs, pid, f"{self._devices}/nvidia"))
        except PermissionError:
            return pid_namespace(self._procfs.root) == HOST_PID_NAMESPACE
