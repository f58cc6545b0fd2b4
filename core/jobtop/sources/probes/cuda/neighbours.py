"""Says who else is on the GPUs of an attached tree, without what other users run."""

import contextlib
from collections.abc import Mapping

from jobtop.sample.gpu import GpuNeighbour, GpuReading
from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs


class Neighbours:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._names: dict[int, str | None] = {}

    def read(self, tree: Mapping[int, ProcessSample], reading: GpuReading) -> tuple[GpuNeighbour, ...] | None:
        uses = [(gpu.uuid, use.pid, use.memory) for gpu in reading.gpus for use in gpu.processes or ()]
        others = [(gpu, pid, size) for gpu, pid, size in uses if pid and size and pid not in tree]
        users = {process.uid for process in tree.values()} if others else set()
        self._names = {
            pid: self._names[pid] if pid in self._names else self._name(pid, users) for _, pid, _ in others
        }
        return (
            tuple(
                GpuNeighbour(gpu, size, pid if self._names[pid] else None, self._names[pid])
                for gpu, pid, size in others
            )
            or None
        )

    def _name(self, pid: int, users: set[int]) -> str | None:
        with contextlib.suppress(OSError):
            if users == {read_credentials(self._procfs, pid).uid}:
                return self._procfs.stat(pid).name
        return None
