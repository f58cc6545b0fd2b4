"""Finds the tasks that an srun in the attached tree has started on this node.

They are children of slurmstepd. Each is told the port of its srun, which no other srun here can have.
"""

import functools
import os
import re
from collections.abc import Collection, Iterable

from jobtop.background import Background
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.descriptors import open_files
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.sockets import SocketTables, socket_inodes

WAIT_SECONDS = 0.25
MAX_ENVIRONMENT = 1 << 20

_PORT = re.compile(rb"\0SLURM_SRUN_COMM_PORT=(\d+)")
_RUN = re.compile(rb"\0JOBTOP_RUN=(\d+)")


class Steps:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._reads: Background[ProcessId, bool | None] = Background()
        self.undecided: set[int] = set()  # pids to offer again

    def tasks(self, new: Collection[ProcessSample], tree: Iterable[ProcessSample]) -> list[ProcessSample]:
        """The new processes that belong to a step of one of the tree's sruns."""
        self.undecided = set()
        sruns = tuple(process for process in tree if process.name == "srun") if new else ()
        if not sruns:
            return []
        since = min(srun.start_time for srun in sruns)
        later = [process for process in new if process.start_time >= since and process.state != "zombie"]
        for process in later:
            self._reads.submit(process.id, functools.partial(self._is_task, process, sruns))
        answers = self._reads.results(WAIT_SECONDS)
        self.undecided = {process.pid for process in later if answers.get(process.id) is None}
        return [process for process in later if answers.get(process.id)]

    def close(self) -> None:
        self._reads.close()

    def _is_task(self, process: ProcessSample, sruns: Iterable[ProcessSample]) -> bool | None:
        """None until it has its own environment, which a fork of slurmstepd gets at its exec."""
        procfs = self._procfs
        if process.name == "slurmstepd":
            return None
        try:
            if procfs.with_status(process).uid != os.getuid():
                return False
            environment = b"\0" + procfs.read(process.pid, "environ", MAX_ENVIRONMENT)
            port, run = _PORT.search(environment), _RUN.search(environment)
            if not port:
                return False if procfs.read(process.pid, "cmdline") else None  # empty during an exec
            if run and int(run[1]) != os.getpid():  # an srun on another node can have the same port
                return False
            listeners = SocketTables(procfs).of(os.getpid()).ports.get(int(port[1]), set())
            held = (socket_inodes(path for _, path in open_files(procfs, srun.pid)) for srun in sruns)
            return any(inodes & listeners for inodes in held)
        except OSError:
            return False
