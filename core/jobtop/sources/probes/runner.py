"""Runs the slow probes: seldom, off the tick, and only when there is a reason to."""

import functools
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jobtop.background import Background
from jobtop.config.findings import FindingsConfig
from jobtop.sample.gpu import GpuReading
from jobtop.sample.probes import Traces
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.descriptors import gpu_holders_among, without_pipe_to_parent
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.containers import ContainerNames
from jobtop.sources.probes.counts import Counts
from jobtop.sources.probes.cuda.neighbours import Neighbours
from jobtop.sources.probes.shm import Shm
from jobtop.sources.probes.shm_mounts import ShmMounts
from jobtop.sources.probes.shm_segments import abandoned_segments
from jobtop.sources.probes.sinfo import Sinfo
from jobtop.sources.probes.squeue import Squeue
from jobtop.sources.probes.thread_idle import resting_threads
from jobtop.sources.probes.ties import TieReader
from jobtop.sources.probes.wait_targets import (
    QuietProcesses,
    childless,
    may_be_launcher,
    parents_of_zombies,
    with_relatives,
)
from jobtop.sources.process.selection import Selection
from jobtop.sources.process.table import ProcessTable

if TYPE_CHECKING:
    from jobtop.sources.probes.cuda.allocators import Allocators
    from jobtop.sources.probes.cuda.exits import PythonExits
    from jobtop.sources.probes.stopped_locks import StoppedLocks

PROBE_SECONDS = 10
MIN_PROBES = 4  # in the time that a launcher or a stall is given
WAITS_PART = 0.1  # of `stall_after`, between two reads of the same quiet processes
WAIT_SECONDS, POLL_SECONDS = 5, 0.002
SLURM_WAIT_SECONDS = 3  # in all, however many samples wait


class ProbeRunner:
    def __init__(self, procfs: Procfs, config: FindingsConfig, attached: bool) -> None:
        self._procfs = procfs
        self._shm = None if attached else Shm(procfs, config)  # the files are no one tree's
        self._locks: StoppedLocks | None = None
        self._squeue, self._sinfo = Squeue(), Sinfo()
        self._shm_mounts = ShmMounts(procfs)
        self._counts = Counts(procfs, attached)
        self._ties = TieReader(procfs)
        self._containers = ContainerNames(procfs)
        self._allocators: Allocators | None = None
        self._neighbours = Neighbours(procfs) if attached else None
        self.python_exits: PythonExits | None = None  # only `jobtop run` is told of them
        self._stall_after = config.stall_after
        self._reads: Background[str, object] = Background()
        self._unanswered: set[str] = set()
        self._given_up: dict[str, float] = {}  # when even a command that samples once stops waiting
        self._traces = Traces(waits=(), parent_waits=(), unconnected=())
        self._quiet = QuietProcesses(config.stall_after)
        self._quiet_ids: set[ProcessId] = set()
        self._backdated = False
        self._zombie_after = config.zombie_after
        self._new_zombies: dict[int, float] = {}  # with when each was first seen
        self._waits_seconds = min(
            PROBE_SECONDS, config.launcher_after / MIN_PROBES, config.stall_after / MIN_PROBES
        )
        self._waits_due = self._waits_read = 0.0
        self._launchers, self._possible_helpers = Selection(may_be_launcher), Selection(_may_be_helper)
        self._helpers: set[ProcessId] = set()
        self._due = 0.0

    def read(self, now: float, table: ProcessTable, gpus: GpuReading, wait: bool) -> Traces:
        """The latest traces, which are the same object until they change. `wait` waits for fresh ones."""
        processes = table.processes
        self._quiet.credit(table.ended.values())
        self._launchers.update(table)
        self._possible_helpers.update(table)
        if wait:
            self._collect(now + WAIT_SECONDS)
        if not self._due:  # from here on, jobtop sees for itself who runs
            everyone = list(processes.values())
            self._submit("resting", lambda: resting_threads(self._procfs, everyone, self._stall_after))
        if wait or now >= self._due:
            self._due = now + PROBE_SECONDS
            self._probe(now, table, gpus)
        if self._traces.resting and not self._backdated:
            self._quiet.backdate(self._traces.resting)
            self._backdated, self._waits_due = True, now
        zombies_linger = self._zombies_linger(now, table)
        if wait or now >= self._waits_due:
            self._waits_due = now + self._waits_seconds
            self._probe_waits(now, table, wait)
            self._probe_parents(processes)
            self._probe_locks(now, processes)
        elif zombies_linger:
            self._probe_parents(processes)
        self._collect(now + WAIT_SECONDS if wait else now)
        self._read_limits(now, table, WAIT_SECONDS if wait else 0)
        self._read_cuda(now, processes, gpus, wait)
        if (containers := self._containers.read(now, table, wait)) is not self._traces.containers:
            self._traces = replace(self._traces, containers=containers)
        return self._traces

    def close(self) -> None:
        self._reads.close()
        self._squeue.close()
        self._sinfo.close()
        self._shm_mounts.close()
        self._counts.close()
        self._containers.close()
        if self._shm:
            self._shm.close()
        if self._allocators:
            self._allocators.close()

    def _read_cuda(
        self, now: float, processes: Mapping[int, ProcessSample], gpus: GpuReading, wait: bool
    ) -> None:
        if not self._allocators and any(gpu.processes for gpu in gpus.gpus):
            from jobtop.sources.probes.cuda.allocators import Allocators

            self._allocators = Allocators(self._procfs)
        traces = self._traces
        allocators = self._allocators.read(now, processes, gpus, wait) if self._allocators else None
        neighbours = self._neighbours.read(processes, gpus) if self._neighbours else None
        exits = self.python_exits.read(now) if self.python_exits else None
        if (allocators, neighbours, exits) != (
            traces.cuda_allocators,
            traces.gpu_neighbours,
            traces.python_exits,
        ):
            self._traces = replace(
                traces, cuda_allocators=allocators, gpu_neighbours=neighbours, python_exits=exits
            )

    def _read_limits(self, now: float, table: ProcessTable, wait: float) -> None:
        mounts = self._shm_mounts.read(now, table.processes, wait)
        counts = self._counts.read(now, table, wait)
        if (mounts, counts) != (self._traces.shm_mounts, self._traces.counts):
            self._traces = replace(self._traces, shm_mounts=mounts, counts=counts)

    def _probe(self, now: float, table: ProcessTable, gpus: GpuReading) -> None:
        processes = table.processes
        if self._shm:
            self._submit("shm_files", functools.partial(self._shm.files, now))
            self._submit("shm_segments", functools.partial(abandoned_segments, self._procfs))
        if any(gpu.used for gpu in gpus.gpus):
            forks = [process.id for process in processes.values() if _may_have_inherited(process, processes)]
            self._submit("gpu_holders", functools.partial(gpu_holders_among, self._procfs, forks))
        helpers = {process.id: process for process in self._possible_helpers.of(table)}
        # Once is enough for one that is with its parent, since jobtop will see that parent end.
        if new := helpers.keys() - self._helpers:
            due = [helpers[id] for id in helpers.keys() & {*new, *(self._traces.unpiped or ())}]
            self._submit("unpiped", functools.partial(without_pipe_to_parent, self._procfs, due))
        self._helpers = set(helpers)
        self._submit("lost_ties", functools.partial(self._ties.read, dict(processes)))
        if query := self._squeue.query(now, processes.values()):
            self._submit_to_slurm("slurm_jobs", query, now)
        if is_compute_node := self._sinfo.query(now, processes.values()):
            self._submit_to_slurm("compute_node", is_compute_node, now)

    def _probe_waits(self, now: float, table: ProcessTable, wait: bool) -> None:
        processes = table.processes
        quiet = self._quiet.find(now, processes)
        ids = {process.id for process in quiet}
        is_due = wait or ids - self._quiet_ids or now - self._waits_read >= WAITS_PART * self._stall_after
        if is_due and (quiet or self._traces.waits) and "waits" not in self._unanswered:
            self._quiet_ids, self._waits_read = ids, now
            family = with_relatives(quiet, processes)
            self._submit_waits("waits", family, family)
        if (launchers := childless(self._launchers.of(table), processes)) or self._traces.unconnected:
            from jobtop.sources.probes.waits import unconnected_among

            self._submit("unconnected", functools.partial(unconnected_among, self._procfs, launchers))

    def _probe_locks(self, now: float, processes: Mapping[int, ProcessSample]) -> None:
        stopped = [process for process in processes.values() if process.state == "stopped"]
        if stopped or self._traces.lock_waits:
            from jobtop.sources.probes.stopped_locks import StoppedLocks

            self._locks = self._locks or StoppedLocks(self._procfs)
            self._submit("lock_waits", functools.partial(self._locks.waits, now, stopped, dict(processes)))

    def _zombies_linger(self, now: float, table: ProcessTable) -> bool:
        """Whether a zombie has outlasted a tick, as few do, and will soon be overdue."""
        lingering = {
            pid: seen
            for pid, seen in self._new_zombies.items()
            if pid in table.processes and now - seen < self._zombie_after
        }
        self._new_zombies = {pid: now for pid, p in table.changed.items() if p.state == "zombie"} | lingering
        return bool(lingering)

    def _probe_parents(self, processes: Mapping[int, ProcessSample]) -> None:
        parents, children = parents_of_zombies(processes)
        if parents or self._traces.parent_waits:
            self._submit_waits("parent_waits", parents, [*parents, *children])

    def _submit_waits(self, field: str, waiters: list[ProcessSample], family: list[ProcessSample]) -> None:
        from jobtop.sources.probes.waits import read_waits

        self._submit(field, functools.partial(read_waits, self._procfs, waiters, family))

    def _submit_to_slurm(self, field: str, read: Callable[[], object], now: float) -> None:
        if field not in self._unanswered:
            self._given_up[field] = now + SLURM_WAIT_SECONDS
        self._submit(field, read)

    def _submit(self, field: str, read: Callable[[], object]) -> None:
        self._unanswered.add(field)
        self._reads.submit(field, read)

    def _collect(self, deadline: float) -> None:
        while self._unanswered:
            answers = self._reads.results()
            self._unanswered -= answers.keys()
            if (traces := replace(self._traces, **answers)) != self._traces:
                self._traces = traces
            now = self._procfs.clock()
            if all(now >= min(deadline, self._given_up.get(field, deadline)) for field in self._unanswered):
                return
            time.sleep(POLL_SECONDS)


def _may_have_inherited(process: ProcessSample, processes: Mapping[int, ProcessSample]) -> bool:
    """Whether it may hold inherited GPU descriptors: it is a fork, and its parent has gone or execed."""
    if not process.forked or not process.stack:  # without its stack, its descriptors are denied too
        return False
    parent = processes.get(process.ppid)
    return not parent or parent.stack != process.stack


def _may_be_helper(process: ProcessSample) -> bool:
    if process.forked:
        return False
    command = " ".join(process.launch.command)
    return "multiprocessing" in command or "loky" in command
