"""The processes that jobtop never signals, whatever it is asked."""

import os
import re
import sys

from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.procfs import Procfs

MPS = "nvidia-cuda-mps"  # its server and its control daemon, cut to the 15 bytes of a process name
_SHARED = {
    "slurmstepd": "is Slurm's own, and ends by itself with its job",
    MPS: "is NVIDIA's MPS, which other jobs may share",
}
_EXTERN_TITLE = re.compile(rb"slurmstepd: \[\d+\.extern")
HELPER = (sys.executable, "-I", "-S")  # how jobtop starts a helper of its own


class Protections:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._pid = os.getpid()
        self._ancestors = set(procfs.ancestry(os.getppid()))

    def objection(self, process: ProcessSample) -> str | None:
        """Why a process must be left alone, as the rest of a sentence that starts with its name; or None."""
        if process.pid == 1:
            return "is the first process, on which all others depend"
        if process.kernel:
            return "is a kernel thread"
        if process.pid == self._pid:
            return "is jobtop itself"
        if process.pid in self._ancestors:
            return "is an ancestor of this jobtop"
        if self._is_helper(process):
            return "is a helper of this jobtop"
        return _SHARED.get("slurmstepd" if self._holds_extern_step(process) else process.name)

    def _holds_extern_step(self, process: ProcessSample) -> bool:
        """Whether it is the `sleep` with which slurmstepd keeps a job's extern step open."""
        if process.name != "sleep":
            return False
        try:
            title = self._procfs.read(process.ppid, "cmdline") if self._is_step(process.ppid) else b""
        except (ProcessLookupError, PermissionError):
            return False
        return bool(_EXTERN_TITLE.match(title))

    def _is_step(self, pid: int) -> bool:
        return self._procfs.stat(pid).name == "slurmstepd"

    def _is_helper(self, process: ProcessSample) -> bool:
        """Whether jobtop started it as a helper. The job of `jobtop run` is a child too, and is not one."""
        if process.ppid != self._pid or not os.path.basename(sys.executable).startswith(process.name):
            return False
        try:
            arguments = self._procfs.read(process.pid, "cmdline").split(b"\0")
        except (ProcessLookupError, PermissionError):
            return False
        return tuple(map(os.fsdecode, arguments[: len(HELPER)])) == HELPER
