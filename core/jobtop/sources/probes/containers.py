"""Keeps the names of the containers and pods. Each is read off the tick, when it first shows."""

import functools
import time

from jobtop.background import Background
from jobtop.sample.probes import Container
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.shims import NAMES, Shim, shim_of
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.table import ProcessTable

REFRESH_SECONDS = 60  # a container can be renamed, and a runtime can come back
TICK_WAIT_SECONDS = 0.02  # enough for a runtime that is well, so that a new job starts with its name
WAIT_SECONDS, POLL_SECONDS = 2, 0.002

_Names = dict[str, Container]
_Source = ProcessId | None  # a shim, or the kubelet's list of pods


class ContainerNames:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._reads: Background[_Source, _Names] = Background()
        self._unanswered: set[_Source] = set()
        self._shims: dict[int, tuple[ProcessSample, Shim]] = {}
        self._pod_cgroups: set[str] = set()
        self._found: dict[_Source, _Names] = {}
        self._names: _Names | None = None
        self._due = 0.0

    def read(self, now: float, table: ProcessTable, wait: bool) -> _Names | None:
        """The names by job id, which are the same object until they change."""
        changed = False
        for pid in self._shims.keys() & table.ended.keys():
            changed |= bool(self._found.pop(self._shims.pop(pid)[0].id, None))
        if now >= self._due:
            self._due = now + REFRESH_SECONDS
            self._refresh()
        seconds = TICK_WAIT_SECONDS if self._discover(table) else 0
        if self._collect(WAIT_SECONDS if wait else seconds) or changed:
            self._names = self._merged() or None
        return self._names

    def close(self) -> None:
        self._reads.close()

    def _merged(self) -> _Names:
        """All the names. Of two shims that claim one container, root's or else the older is the real one."""
        names, claimed = dict(self._found.get(None, {})), set()
        for process, shim in sorted(self._shims.values(), key=lambda s: (s[0].uid != 0, s[0].start_time)):
            if shim.job not in claimed:
                claimed.add(shim.job)
                names |= self._found.get(process.id, {})
        return names

    def _discover(self, table: ProcessTable) -> bool:
        """Ask about the shims and the pods that are new, and return whether there were any."""
        known = len(self._shims), len(self._pod_cgroups)
        for pid, process in table.changed.items():
            if process.name in NAMES and pid not in self._shims:
                if shim := shim_of(process.name, process.launch.command):
                    self._shims[pid] = process, shim
                    self._ask_shim(process, shim)
            elif (cgroup := process.launch.owner_cgroup) and "kubepods" in cgroup:
                self._pod_cgroups.add(cgroup)
        if len(self._pod_cgroups) > known[1]:
            self._ask_kubelet()
        return (len(self._shims), len(self._pod_cgroups)) != known

    def _refresh(self) -> None:
        self._pod_cgroups.clear()
        for process, shim in self._shims.values():
            if not any(name.namespace for name in self._found.get(process.id, {}).values()):  # no pod
                self._ask_shim(process, shim)

    def _ask_shim(self, process: ProcessSample, shim: Shim) -> None:
        from jobtop.sources.probes.runtimes import name_container

        self._unanswered.add(process.id)
        self._reads.submit(process.id, functools.partial(name_container, self._procfs, process, shim))

    def _ask_kubelet(self) -> None:
        from jobtop.sources.probes.runtimes import name_pods

        self._unanswered.add(None)
        self._reads.submit(None, functools.partial(name_pods, self._procfs))

    def _collect(self, seconds: float) -> bool:
        """Take in the answers, and return whether any is news. A runtime's silence changes no name."""
        deadline, changed = time.monotonic() + seconds, False
        while self._unanswered:
            for source, names in self._reads.results().items():
                self._unanswered.discard(source)
                if names and names != self._found.get(source) and (not source or source.pid in self._shims):
                    self._found[source], changed = names, True
            if not self._unanswered or time.monotonic() >= deadline:
                break
            time.sleep(POLL_SECONDS)
        return changed
