"""Follows some processes and all that can be proven to descend from them.

There are four proofs: a parent in the tree, a session that one of the tree made, a stack address that
can only have been inherited from it, and its mark. A process group is none, since a pipeline shares one.
"""

import contextlib
import os
from collections.abc import Collection, Iterable

from jobtop.actions import signals
from jobtop.actions.kill.mark import Mark
from jobtop.actions.kill.outcome import Remaining
from jobtop.actions.kill.protected import Protections
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MIB

MAX_ARGUMENTS = 8 * MIB  # they lie above the stack, and the kernel allows them 6 MiB


def age_order(process: ProcessSample) -> tuple[float, int]:
    """A sort key that puts parents before their children."""
    return process.start_time, process.pid


def may_signal(process: ProcessSample) -> bool:
    try:
        signals.send(process.id, 0)
    except PermissionError:
        return False
    except ProcessLookupError:
        pass
    return True


def is_random(stack: int) -> bool:
    """Whether the kernel drew this address, from about 2^30 on x86-64.

    With ASLR off, every stack starts just under a power of two; a 32-bit one has too few places to be.
    """
    return stack > 1 << 32 and (1 << stack.bit_length()) - stack > MAX_ARGUMENTS


class Descendants:
    def __init__(
        self, procfs: Procfs, seeds: Iterable[ProcessSample], *, tree: bool, owners: Collection[int] | None
    ) -> None:
        """Start from `seeds`. `owners` are the uids whose processes may become members; None allows all."""
        self._procfs, self._tree = procfs, tree
        # The caller is no other user to itself, but root's processes are not the caller's own.
        self._owners = None if owners is None else {*owners, *({os.getuid()} - {0})}
        self._protections = Protections(procfs)
        self.members: dict[ProcessId, ProcessSample] = {}  # as first seen, ended or not
        self.protected: list[Remaining] = []
        self.foreign: list[ProcessSample] = []  # other users', which could be signalled but are not to be
        self.zombies = 0
        self.settled = False  # the last scan found no new member, and nothing slipped past it
        self._alive: dict[int, ProcessSample] = {}  # members and foreign, as last seen
        self._heads: dict[int, float] = {}  # start times of those whose pid, as parent or session, is proof
        self._stacks: dict[int, ProcessSample] = {}  # the first of the tree to have each
        self._outside_stacks: set[int] = set()
        self._mark = Mark(procfs)
        self._marked: set[ProcessId] = set()
        self._first_scan = True
        self._seen: set[int] = set()
        for seed in sorted(seeds, key=age_order):
            self._seen.add(seed.pid)
            self._admit(seed)
        self._discover()

    def living(self) -> list[ProcessSample]:
        """The members that had not ended at the last scan, oldest first."""
        return sorted((p for p in self._alive.values() if p.id in self.members), key=age_order)

    def mark(self) -> None:
        """Makes all that the members start from now on traceable. It modifies them, so only a kill may."""
        for process in self.living() if self._tree else ():
            if process.id not in self._marked:
                self._marked.add(process.id)
                self._mark.put_on(process)

    def scan(self) -> None:
        # In this order, a member that is seen stopped or ended has had all its children listed since.
        self._refresh()
        self._discover()

    def _refresh(self) -> None:
        for pid, before in list(self._alive.items()):
            try:
                now = self._procfs.stat(pid, before)
            except PermissionError:  # it changed its user, and /proc hides it now
                continue
            except ProcessLookupError:
                now = None
            if now is None or now.id != before.id:
                del self._alive[pid]
                self._seen.discard(pid)
            elif now.state == "zombie":
                del self._alive[pid]
            else:
                self._alive[pid] = now
                self._stacks.setdefault(now.stack, now)

    def _discover(self) -> None:
        """Admit new descendants.

        Only new processes are read, since an outsider never becomes a descendant.
        """
        self.settled = True
        if not self._tree:
            return
        outsiders = self._new_processes()
        while admitted := self._admit_among(outsiders):
            outsiders = [outsider for outsider in outsiders if outsider.pid not in admitted]
            self.settled = False
        self._outside_stacks.update(outsider.stack for outsider in outsiders)
        self._first_scan = False
        if self.settled:
            # The kernel holds back an ended leader's pid only while its session has members.
            in_use = self._alive.keys() | {process.session for process in self._alive.values()}
            self._heads = {pid: start for pid, start in self._heads.items() if pid in in_use}

    def _new_processes(self) -> list[ProcessSample]:
        listed = self._procfs.pids()
        new, self._seen = listed - self._seen, listed
        found = []
        for pid in sorted(new, reverse=True):  # the newest is the likeliest to be gone in a moment
            try:
                found.append(self._procfs.stat(pid))
            except PermissionError:
                continue
            except ProcessLookupError:
                self._seen.discard(pid)
                self.settled = False
        # One that ended before it could be read may have been a member, and may have left a child.
        if any(not process.virtual and not process.kernel for process in found):
            self.settled = False
        return sorted(found, key=age_order)

    def _admit_among(self, outsiders: list[ProcessSample]) -> set[int]:
        """Admit the processes that descend from the tree as it stands, and return their pids."""
        made_outside = {outsider.stack for outsider in outsiders if not outsider.forked}
        admitted = set()
        for process in outsiders:
            if (
                self._is_head(process.ppid)
                or self._is_head(process.session)
                or (process.stack not in made_outside and self._inherited_stack(process))
                or self._mark.is_on(process)
            ):
                admitted.add(process.pid)
                self._admit(process)
        return admitted

    def _is_head(self, pid: int) -> bool:
        if pid not in self._heads:
            return False
        try:
            return self._procfs.stat(pid).start_time == self._heads[pid]
        except ProcessLookupError:
            return True  # it has ended, and no other process has its pid
        except PermissionError:
            return False

    def _inherited_stack(self, process: ProcessSample) -> bool:
        """Whether it has a member's stack address, which only a fork inherits, whatever its parent is now."""
        model = self._stacks.get(process.stack)
        if not (model and process.forked and is_random(process.stack)):
            return False
        newborn = not self._first_scan and process.stack not in self._outside_stacks
        # One that took another name before the kill has a life of its own, as tmux's server does.
        copy = not model.forked and process.name == model.name and process.start_time >= model.start_time
        try:
            return (newborn or copy) and self._procfs.with_status(process).uid == model.uid
        except ProcessLookupError:
            self.settled = False
        except PermissionError:
            pass
        return False

    def _admit(self, process: ProcessSample) -> None:
        if objection := self._protections.objection(process):
            self.protected.append(Remaining(process.pid, process.start_time, process.name, objection))
            self._outside_stacks.add(process.stack)
            return
        self._heads[process.pid] = process.start_time
        if process.state == "zombie":
            self.zombies += 1
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            process = self._procfs.with_status(process)
            self._alive[process.pid] = process
            self._stacks.setdefault(process.stack, process)
            # One that the kernel would refuse is a member all the same, so that it is reported as a survivor.
            if self._owners is None or process.uid in self._owners or not may_signal(process):
                self.members[process.id] = process
            else:
                self.foreign.append(process)
