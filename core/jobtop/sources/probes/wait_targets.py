"""Chooses the few processes whose waits are worth reading, from what the sweep already knows."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.waits import RestingThread

# These are looser than the rule for stalls, so that the waits are there when it wants them.
MIN_CPU_PART = 0.01  # of `stall_after`
MIN_CPU_SHARE = 0.001  # of its life until it stopped, which leaves out most daemons
QUIET_SHARE = 0.02  # of one CPU
QUIET_PART = 0.5  # of `stall_after`

# It is tried on every process. A search is several times quicker when each branch starts with a letter.
_LAUNCHER = re.compile(
    r"mpirun|mpiexec|orte(?<!\worte)|prte(?<!\wprte)|hydra_pmi|torchrun|pt_elastic|torch\.distributed"
)


class _Mark(NamedTuple):
    clock: float
    cpu_seconds: float


class QuietProcesses:
    """Finds the processes that have worked, or whose ended children did, and that now hardly run."""

    def __init__(self, stall_after: float) -> None:
        self._stall_after = stall_after
        self._marks: dict[ProcessId, _Mark] = {}  # of the last time that each was seen to work
        self._inherited: dict[int, float] = {}  # by pid, the CPU time of its ended children

    def credit(self, ended: Collection[ProcessSample]) -> None:
        for process in sorted(ended, key=lambda process: (-process.start_time, -process.pid)):
            if cpu := process.cpu_seconds + self._inherited.pop(process.pid, 0):
                self._inherited[process.ppid] = self._inherited.get(process.ppid, 0) + cpu

    def backdate(self, resting: Iterable[RestingThread]) -> None:
        """Backdate the processes that were quiet before jobtop started."""
        for thread in resting:
            if (mark := self._marks.get(thread.process)) and thread.last_ran < mark.clock:
                self._marks[thread.process] = mark._replace(clock=thread.last_ran)

    def find(self, now: float, processes: Mapping[int, ProcessSample]) -> list[ProcessSample]:
        self._inherited = {pid: cpu for pid, cpu in self._inherited.items() if pid in processes}
        min_cpu, marks, quiet = MIN_CPU_PART * self._stall_after, {}, []
        for process in processes.values():
            cpu = process.cpu_seconds + self._inherited.get(process.pid, 0)
            if cpu < min_cpu or process.state == "zombie" or process.read_bytes is None:
                continue
            mark = self._marks.get(process.id)
            if not mark or cpu - mark.cpu_seconds > QUIET_SHARE * (self._stall_after + now - mark.clock):
                mark = _Mark(now, cpu)
            marks[process.id] = mark
            was_busy = cpu >= MIN_CPU_SHARE * (mark.clock - process.start_time)
            if was_busy and now - mark.clock >= QUIET_PART * self._stall_after:
                quiet.append(process)
        self._marks = marks
        return quiet


def with_relatives(
    chosen: Collection[ProcessSample], processes: Mapping[int, ProcessSample]
) -> list[ProcessSample]:
    """The chosen processes with their sessions, children and ancestors. Pid 1's children are left out."""
    sessions, parents = {process.session for process in chosen}, {process.pid for process in chosen} - {1}
    ancestors: set[int] = set()
    for process in chosen:
        pid = process.ppid
        while pid in processes and pid not in ancestors:
            ancestors.add(pid)
            pid = processes[pid].ppid
    return _living(
        p for p in processes.values() if p.session in sessions or p.ppid in parents or p.pid in ancestors
    )


def parents_of_zombies(
    processes: Mapping[int, ProcessSample],
) -> tuple[list[ProcessSample], list[ProcessSample]]:
    """The parents of zombies that have living children too, and those children."""
    parents = {process.ppid for process in processes.values() if process.state == "zombie"}
    if not parents:
        return [], []
    children = _living(process for process in processes.values() if process.ppid in parents)
    return [processes[pid] for pid in {child.ppid for child in children} if pid in processes], children


def may_be_launcher(process: ProcessSample) -> bool:
    return bool(_LAUNCHER.search(" ".join((process.name, *process.launch.command[:8]))))


def childless(chosen: list[ProcessSample], processes: Mapping[int, ProcessSample]) -> list[ProcessSample]:
    """Those of the chosen that live, and have no living child."""
    parents = {process.ppid for process in _living(processes.values())} if chosen else set()
    return _living(process for process in chosen if process.pid not in parents)


def _living(processes: Iterable[ProcessSample]) -> list[ProcessSample]:
    return [process for process in processes if process.state != "zombie"]
