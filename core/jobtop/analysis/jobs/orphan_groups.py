"""Finds the workers that one dead process left behind: those that lost their parent, and are workers."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from jobtop.analysis.jobs.env_tags import rank_of
from jobtop.analysis.jobs.orphan_verdicts import OrphanClassifier, OrphanKind, Verdict
from jobtop.analysis.jobs.programs import LAUNCHERS, SESSION_ROLES, Program, program_of, script_of
from jobtop.analysis.jobs.reparenting import Reparenting
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.sample import ProcessId, ProcessSample

DAEMONISING_SECONDS = 5  # a parent that means to leave its child behind does so at once


@dataclass
class OrphanGroup:
    """The workers that one dead process left behind. Its roots are those that lost their parent."""

    first: ProcessId  # gives it its id
    key: Hashable
    script: str | None  # the one that the dead job ran
    roots: dict[int, OrphanKind] = field(default_factory=dict)  # their descendants belong to it too
    verdicts: dict[int, Verdict] = field(default_factory=dict)  # by the pid of a root
    abandoned: set[int] = field(default_factory=set)  # the roots that are not at work


class OrphanGroups:
    """Sorts the processes that may be orphans into groups, and keeps each group's verdicts current."""

    def __init__(
        self,
        tree: ProcessTree,
        reparenting: Reparenting,
        programs: Mapping[int, Program],
        classifier: OrphanClassifier,
    ) -> None:
        self._tree, self._reparenting, self._programs, self._classifier = (
            tree,
            reparenting,
            programs,
            classifier,
        )
        self.all: dict[Hashable, OrphanGroup] = {}
        self.of: dict[int, OrphanGroup] = {}  # by the pid of a root
        self._undecided: dict[int, OrphanKind] = {}
        self._origins: set[int] = set()  # live processes whose end would make some forks orphans

    def update(self, change: Change, altered: Iterable[ProcessSample]) -> set[int]:
        """Take in a change, and return the pids that became orphans or turned out to be at work."""
        for pid in change.ended:
            self._forget(pid)
        stale = not self._origins.isdisjoint(change.ended)
        for process in altered:
            stale |= process.pid in self._origins
            kind = self._classify(process)
            if not kind:
                self._forget(process.pid)
            elif process.pid not in self.of:
                self._undecided[process.pid], stale = kind, True
        if stale:
            self._gather()
        return {pid for orphan_group in self.all.values() for pid in self._review(orphan_group)}

    def _review(self, orphan_group: OrphanGroup) -> set[int]:
        before = orphan_group.abandoned
        orphan_group.verdicts = self._classifier.verdicts(orphan_group.roots)
        orphan_group.abandoned = {
            pid
            for pid, verdict in orphan_group.verdicts.items()
            if verdict.state in {"proven", "suspected"} or (verdict.state == "undecided" and pid in before)
        }
        return (before ^ orphan_group.abandoned) & orphan_group.roots.keys()

    def _classify(self, process: ProcessSample) -> OrphanKind | None:
        program = self._programs[process.pid]
        if process.state == "zombie" or program.role in SESSION_ROLES:
            return None
        if program.role in {"worker", "tracker"}:
            if self._reparenting.is_adopted_helper(process):
                return "worker" if program.role == "worker" else "tracker"
        elif process.forked:
            if (
                program.python
                and process.session != process.pid
                and self._reparenting.is_adopted_fork(process)
            ):
                return "fork"
        elif self._is_adopted_rank(process, program):
            return "rank"
        return None

    def _is_adopted_rank(self, process: ProcessSample, program: Program) -> bool:
        if not (rank := rank_of(process)):
            return False
        if death := self._reparenting.parent_deaths.get(process.pid):
            return program_of(death.parent).role in LAUNCHERS
        parent = self._tree.parent(process)
        if not parent or not parent.launch.command or rank_of(parent):
            return False
        above = self._programs[parent.pid]
        # What a rank starts inherits its tags. Only the rank leads a process group that the launcher made.
        if above.role in LAUNCHERS or above.role == "terminal" or process.group != process.pid:
            return False
        adopts = parent.pid == 1 or above.role == "supervisor"
        if rank.launcher == "torchrun":  # any Python program can launch them
            return adopts and program.python and not above.python and not self._has_living_rank(process)
        return process.session != process.pid and (adopts or process.session != parent.session)

    def _has_living_rank(self, process: ProcessSample) -> bool:
        """Whether a rank with the same tags still has its launcher.

        A daemon that a rank has started, such as TensorBoard, has that rank's tags and a session too.
        """
        return any(
            other.launch.tags == process.launch.tags
            and other.start_time <= process.start_time
            and other.ppid in self._programs
            and self._programs[other.ppid].role in LAUNCHERS
            for other in self._tree.processes.values()
        )

    def _gather(self) -> None:
        candidates = sorted(map(self._tree.processes.__getitem__, self._undecided), key=lambda p: p.id[::-1])
        pooled = self._pooled([process for process in candidates if self._undecided[process.pid] == "fork"])
        for process in sorted(candidates, key=lambda p: self._undecided[p.pid] == "tracker"):
            kind = self._undecided[process.pid]
            origin = process.launch.command if kind == "rank" else (process.session, process.group)
            key = process.uid, origin
            if kind in {"worker", "rank"} or process.pid in pooled:
                self.all.setdefault(key, OrphanGroup(process.id, key, self._script(process)))
            elif kind == "fork" or key not in self.all:
                continue
            orphan_group = self.of[process.pid] = self.all[key]
            orphan_group.roots[process.pid] = self._undecided.pop(process.pid)

    def _script(self, process: ProcessSample) -> str | None:
        """The dead job's script.

        A spawned worker's command does not name it, but that of the parent that jobtop saw end does.
        """
        death = self._reparenting.parent_deaths.get(process.pid)
        return script_of(self._programs[process.pid]) or (
            script_of(program_of(death.parent)) if death else None
        )

    def _pooled(self, forks: list[ProcessSample]) -> set[int]:
        """The pids of the forks that were a pool's workers.

        A daemon is an adopted fork too, but it stands alone in its session, and its parent left at once.
        """
        sizes = Counter(map(_pool, forks))
        stacks = {fork.stack for fork in forks if fork.stack and sizes[_pool(fork)] > 1}
        everyone = self._tree.processes.values() if stacks else ()
        origins = {p.stack: p.pid for p in everyone if p.stack in stacks and not p.forked}
        self._origins = set(origins.values())
        return {
            fork.pid
            for fork in forks
            if (sizes[_pool(fork)] > 1 and fork.stack not in origins) or self._served_its_parent(fork)
        }

    def _served_its_parent(self, fork: ProcessSample) -> bool:
        death = self._reparenting.parent_deaths.get(fork.pid)
        if not death or death.parent.session != fork.session:
            return False
        return death.clock - fork.start_time >= DAEMONISING_SECONDS

    def _forget(self, pid: int) -> None:
        self._undecided.pop(pid, None)
        if orphan_group := self.of.pop(pid, None):
            del orphan_group.roots[pid]
            if not orphan_group.roots:
                del self.all[orphan_group.key]


def _pool(fork: ProcessSample) -> Hashable:
    return fork.uid, fork.session, fork.group, fork.ppid, fork.stack or fork.launch.command
