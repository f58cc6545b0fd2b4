"""Keeps the table of processes current, at a cost that follows what changed."""

import functools
import math
from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jobtop.background import Background
from jobtop.sample.process import Launch, ProcessId, ProcessSample
from jobtop.sources.linux.cgroups import membership
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.users import Users
from jobtop.sources.process.activity import Activity
from jobtop.sources.process.io_rates import IoRates
from jobtop.sources.process.launch import read_launch
from jobtop.sources.process.turns import LARGE, Turns
from jobtop.sources.round_robin import RoundRobin
from jobtop.units import MIB

if TYPE_CHECKING:
    from jobtop.sources.attached.attachment import Attachment

# A process that never runs can still lose pages or be moved to another cgroup. That matters for large ones.
FULL_ROUND_SECONDS, LARGE_ROUND_SECONDS = 90, 5
RELAUNCH_SECONDS = 30  # one that runs can retitle itself or change its limits; young ones are read sooner
IO_STEP = MIB  # I/O is read sooner when RSS moves this far, to tell loading from leaking
FIRST_WAIT_SECONDS, WAIT_SECONDS = 5, 0.25  # for command lines; late ones come with a later sample


class ProcessTable:
    """The current processes.

    After `refresh`, `changed`, `launched`, `ended` and `ran` describe the step from the last table. A process
    that waits for its turn is in `ran` when that comes.
    """

    def __init__(self, procfs: Procfs, attachment: "Attachment | None" = None) -> None:
        self.processes: dict[int, ProcessSample] = {}
        self.changed: dict[int, ProcessSample] = {}
        self.ended: dict[int, ProcessSample] = {}
        self.launched: set[int] = set()  # those that are new, or run another program or with a new launch
        self.ran: list[int] = []
        self.cgroups: Counter[str] = Counter()  # the number of processes in each
        self.outside: dict[int, str | None] = {}  # each process that is left out, and a neighbour's cgroup
        self.turns = Turns()
        self.may_swap = True
        self._procfs = procfs
        self._attachment = attachment
        self._activity = Activity(procfs)
        self._users = Users()
        self._launches: Background[ProcessId, Launch] = Background()
        self._launch_read: dict[int, float] = {}
        self._launch_due: dict[int, float] = {}
        self._stat_hashes: dict[int, int] = {}
        self._io = IoRates(procfs)
        self._full_round = RoundRobin(self.processes.keys, FULL_ROUND_SECONDS)
        self._large_round = RoundRobin(
            lambda: [pid for pid, process in self.processes.items() if process.rss >= LARGE],
            LARGE_ROUND_SECONDS,
        )
        self._parents: set[int] = set()  # that have had a child
        self._left: set[int] = set()  # the parents that a child has left at this tick
        self._first = True

    def refresh(self, now: float) -> None:
        self.changed, self.launched, self.ended = {}, set(), {}
        self._left.clear()
        self.ran = self.turns.due(self._activity.moved(), now)
        for pid in self.ran:
            self._reread(pid, now, ran=True)
        if not self._first:
            self._roll(now)
        self._follow_orphans(now)
        self._read_io(now)
        self._discover(now)
        self._read_launches(now, FIRST_WAIT_SECONDS if self._first else WAIT_SECONDS)
        self._first = False
        if names := self._users.learned():
            for process in [p for p in self.processes.values() if p.uid in names]:
                self.store(replace(process, user=names[process.uid]))

    def store(self, process: ProcessSample) -> None:
        if process == (before := self.processes.get(process.pid)):
            return
        self.processes[process.pid] = self.changed[process.pid] = process
        self._parents.add(process.ppid)
        if not before or before.launch is not process.launch or _has_execed(before, process):
            self.launched.add(process.pid)
            self.cgroups[process.launch.cgroup or "/"] += 1
            if before:
                self._leave_cgroup(before)

    def close(self) -> None:
        self._launches.close()
        self._users.close()

    def _reread(self, pid: int, now: float, ran: bool) -> None:
        process = self.processes[pid]
        try:
            text = self._procfs.read_stat(pid)
            # Most that run only wake for a moment, and their `stat` says what it said before. That of one
            # whose main thread has ended never changes.
            if hash(text) != self._stat_hashes.get(pid) or b") Z " in text:
                self._stat_hashes[pid] = hash(text)
                self._update(process, self._procfs.parse_stat(pid, text, process), now)
        except (ProcessLookupError, PermissionError):
            self._end(pid)
            return
        if ran:
            self._note_run(self.processes[pid], now)

    def _note_run(self, process: ProcessSample, now: float) -> None:
        pid, read = process.pid, self._launch_read[process.pid]
        self.turns.note(process, self._activity.cpu_ns(pid), now)
        is_minor = self.turns.is_minor(process, now)
        wait = FULL_ROUND_SECONDS if is_minor else min(RELAUNCH_SECONDS, read - process.start_time)
        self._launch_due[pid] = min(read + wait, self._launch_due.get(pid, math.inf))

    def _update(self, before: ProcessSample, process: ProcessSample, now: float) -> None:
        if process.start_time != before.start_time:
            self._activity.relist()  # to find the process that has the pid now
            raise ProcessLookupError(before.pid)
        if process.ppid != before.ppid:
            self._left.add(before.ppid)
        if execed := _has_execed(before, process):
            self._launch_due[process.pid] = now
        if execed or (process.rss != before.rss and not self._is_only_heap(process)):
            process = self._with_status(process)
        if execed or abs(process.rss - before.rss) >= IO_STEP:
            self._io.hasten(process.pid)
        self.store(process)

    def _is_only_heap(self, process: ProcessSample) -> bool:
        """Whether a change in RSS has left the other figures of `status` as they were."""
        if self.may_swap or process.swap:
            return False
        return self._procfs.mapped(process.pid) == process.cache + process.shared

    def _read_io(self, now: float) -> None:
        """Call it after every end is known, since a parent's counters take in those of a reaped child."""
        for pid in self._io.due(self.ran, now):
            self.store(self._io.read(self.processes[pid], now))

    def _roll(self, now: float) -> None:
        for pid in {*self._large_round.due(now), *self._full_round.due(now)} & self.processes.keys():
            launch = self.processes[pid].launch
            if membership(self._procfs, pid) != (launch.cgroup, launch.owner_cgroup):
                self._launch_due[pid] = now
            self._reread(pid, now, ran=False)

    def _follow_orphans(self, now: float) -> None:
        """Reread the children of ended processes, since they get a new parent without running."""
        for pid in [pid for pid in self._left if self.turns.is_waiting(pid) and pid in self.processes]:
            self._reread(pid, now, ran=False)  # it has exited, which must not be seen after its effect
        gone = self.ended.keys() | {pid for pid, p in self.changed.items() if p.state == "zombie"}
        while gone := gone & self._parents:
            self._parents -= gone
            already = set(self.ended)
            for pid in [p.pid for p in self.processes.values() if p.ppid in gone]:
                self._reread(pid, now, ran=False)
            gone = self.ended.keys() - already

    def _discover(self, now: float) -> None:
        recent, listing = self._activity.candidates(now)
        if listing is not None:
            self.outside = {pid: cgroup for pid, cgroup in self.outside.items() if pid in listing}
            recent |= listing - self.outside.keys()
        if self._attachment:
            recent |= self._attachment.undecided
        new, texts = {}, {}
        for pid in recent - self.processes.keys():
            self._activity.watch(pid)
            try:
                texts[pid] = self._procfs.read_stat(pid)
                new[pid] = self._procfs.parse_stat(pid, texts[pid], None)
            except (ProcessLookupError, PermissionError):
                self._activity.forget(pid)
        wanted = [process for process in new.values() if not process.kernel]
        if self._attachment:
            wanted = self._attachment.members(wanted, self.processes)
        for process in sorted(wanted, key=lambda p: (p.start_time, p.pid)):
            try:
                self.store(self._io.read(self._with_status(process), now))
            except (ProcessLookupError, PermissionError):
                continue
            self._launch_due[process.pid] = self._launch_read[process.pid] = now
            self._stat_hashes[process.pid] = hash(texts[process.pid])
            self.outside.pop(process.pid, None)
        for pid in new.keys() - self.processes.keys():
            self._activity.forget(pid)
            is_neighbour = not (
                new[pid].kernel or (self._attachment and self._attachment.is_helper(new[pid]))
            )
            self.outside[pid] = membership(self._procfs, pid)[0] if is_neighbour else None

    def _read_launches(self, now: float, wait: float) -> None:
        for pid in [pid for pid, due in self._launch_due.items() if due <= now]:
            del self._launch_due[pid]
            process, self._launch_read[pid] = self.processes[pid], now
            if process.state != "zombie":  # it has none, and keeps the one that it had
                self._launches.submit(process.id, functools.partial(read_launch, self._procfs, process))
        for (pid, start_time), launch in self._launches.results(wait).items():
            known = self.processes.get(pid)
            if not known or known.start_time != start_time or not launch.command:  # it is between programs
                continue
            updated = known if launch == known.launch else replace(known, launch=launch)
            try:
                # A process can change its user whenever it runs.
                self.store(self._with_status(updated) if known.launch.command else updated)
            except (ProcessLookupError, PermissionError):
                continue

    def _with_status(self, process: ProcessSample) -> ProcessSample:
        process = self._procfs.with_status(process)
        user = self._users.name(process.uid)
        return process if user == process.user else replace(process, user=user)

    def _end(self, pid: int) -> None:
        self.ended[pid] = self.processes.pop(pid)
        self._activity.forget(pid)
        self.turns.forget(pid)
        self._io.forget(self.ended[pid])
        self._leave_cgroup(self.ended[pid])
        self.launched.discard(pid)
        for table in (self.changed, self._launch_read, self._launch_due, self._stat_hashes):
            table.pop(pid, None)

    def _leave_cgroup(self, process: ProcessSample) -> None:
        self.cgroups[path := process.launch.cgroup or "/"] -= 1
        if not self.cgroups[path]:
            del self.cgroups[path]


def _has_execed(before: ProcessSample, process: ProcessSample) -> bool:
    return before.name != process.name or before.stack != process.stack or before.forked != process.forked
