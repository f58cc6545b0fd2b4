"""Finds the workers that one dead process left behind: those that lost their parent, and are workers."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from jobtop.analysis.jobs.lost_ranks import LostRanks, launch_command, needs_first_rank_here
from jobtop.analysis.jobs.lost_ties import CUT_OFF, NO_FIRST_RANK, Loss, loss_of, shared_losses
from jobtop.analysis.jobs.orphan_reasons import Verdict
from jobtop.analysis.jobs.orphan_verdicts import OrphanClassifier, OrphanKind
from jobtop.analysis.jobs.programs import SESSION_ROLES, Program, is_system, program_of, script_of
from jobtop.analysis.jobs.reparenting import DAEMONISING_SECONDS, Reparenting
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.waits import LostTies

REVIEW_SECONDS = 30  # between two verdicts on a group that is all at work, while nothing about it changes


@dataclass
class OrphanGroup:
    """The workers that one dead process left behind. Its roots are those that lost their parent."""

    first: ProcessId  # gives it its id
    key: Hashable
    script: str | None  # the one that the dead job ran
    roots: dict[int, OrphanKind] = field(default_factory=dict)  # their descendants belong to it too
    verdicts: dict[int, Verdict] = field(default_factory=dict)  # by the pid of a root
    losses: dict[int, Loss] = field(default_factory=dict)  # by the pid of a root
    abandoned: set[int] = field(default_factory=set)  # the roots that are not at work
    members: set[ProcessId] = field(default_factory=set)  # with the roots' descendants, if all are at work
    review: float = 0.0  # when the next verdicts are due


class OrphanGroups:
    """Sorts the processes that may be orphans into groups, and keeps each group's verdicts current."""

    def __init__(
        self,
        tree: ProcessTree,
        reparenting: Reparenting,
        programs: Mapping[int, Program],
        classifier: OrphanClassifier,
    ) -> None:
        self._tree, self._reparenting = tree, reparenting
        self._programs, self._classifier = programs, classifier
        self._ranks = LostRanks(tree, reparenting, programs)
        self.all: dict[Hashable, OrphanGroup] = {}
        self.of: dict[int, OrphanGroup] = {}  # by the pid of a root
        self._undecided: dict[int, OrphanKind] = {}
        self._origins: set[int] = set()  # live processes whose end would make some others orphans

    def update(self, change: Change, altered: Iterable[ProcessSample]) -> set[int]:
        """Take in a change, and return the pids that became orphans or turned out to be at work."""
        for pid in change.ended:
            self._forget(pid)
        stale = not self._origins.isdisjoint(change.ended)
        for process in altered:
            stale |= process.pid in self._origins
            kind = self._classify(process)
            known = self.of.get(process.pid)
            if not kind or (
                known and known.roots[process.pid] != kind and "tied" in {kind, *known.roots.values()}
            ):
                self._forget(process.pid)
            if kind:
                stale = True
                if process.pid not in self.of:
                    self._undecided[process.pid] = kind
        if stale:
            self._gather()
        moved, classifier = set(), self._classifier
        for orphan_group in self.all.values():
            if stale or classifier.has_changed or classifier.clock >= orphan_group.review:
                moved |= self._review(orphan_group)
            else:
                classifier.needs_evidence |= orphan_group.members
        return moved

    def _review(self, orphan_group: OrphanGroup) -> set[int]:
        before = orphan_group.abandoned
        orphan_group.verdicts = self._classifier.verdicts(orphan_group.roots, orphan_group.losses)
        orphan_group.abandoned = {
            pid
            for pid, verdict in orphan_group.verdicts.items()
            if verdict.state in {"proven", "suspected"} or (verdict.state == "undecided" and pid in before)
        }
        orphan_group.review = 0.0
        if all(verdict.state == "working" for verdict in orphan_group.verdicts.values()):
            tree, roots = self._tree, orphan_group.roots
            orphan_group.members = {
                p.id for pid in roots for p in (tree.processes[pid], *tree.descendants(pid))
            }
            orphan_group.members &= self._classifier.needs_evidence
            orphan_group.review = self._classifier.clock + REVIEW_SECONDS
        return (before ^ orphan_group.abandoned) & orphan_group.roots.keys()

    def _classify(self, process: ProcessSample) -> OrphanKind | None:
        program = self._programs[process.pid]
        if process.state == "zombie" or program.role in SESSION_ROLES:
            return None
        if program.role in {"worker", "tracker"}:
            if self._reparenting.is_adopted_helper(process):
                return "worker" if program.role == "worker" else "tracker"
            return None
        if self._ranks.is_adopted_rank(process):
            return "rank"
        reparenting = self._reparenting
        ties = reparenting.lost_ties.get(process.id)
        if not (
            process.forked
            or ties
            or process.pid in reparenting.parent_deaths
            or needs_first_rank_here(process)
        ):
            return None
        if process.kernel or is_system(process, program) or not reparenting.is_adopted(process):
            return None
        if process.forked and process.session != process.pid and not program.shell:
            return "fork"
        # A child of multiprocessing that has retitled itself still has the pipes that it was started with.
        return (
            "worker"
            if _is_retitled(process, program) and not process.forked and _is_multiprocessing(ties)
            else "tied"
        )

    def _gather(self) -> None:
        candidates = sorted(map(self._tree.processes.__getitem__, self._undecided), key=lambda p: p.id[::-1])
        pooled = self._pooled([process for process in candidates if self._undecided[process.pid] == "fork"])
        losses = self._losses([*candidates, *map(self._tree.processes.__getitem__, self.of)])
        for process in sorted(candidates, key=lambda p: self._undecided[p.pid] == "tracker"):
            kind = self._undecided[process.pid]
            if kind == "rank" and self._has_head(process):
                continue
            ties = self._reparenting.lost_ties.get(process.id)
            if kind == "fork" and process.pid not in pooled and process.pid in losses:
                kind = "fork" if _is_multiprocessing(ties) else "tied"
            origin = launch_command(process) if kind == "rank" else (process.session, process.group)
            key: Hashable = process.uid, origin
            if ties and (loss := losses.get(process.pid)) and loss.shared and process.session == process.pid:
                key = process.uid, ties.port  # they have no session in common
            if (
                kind in {"worker", "rank"}
                or process.pid in pooled
                or (kind != "tracker" and process.pid in losses)
            ):
                self.all.setdefault(key, OrphanGroup(process.id, key, self._script(process, kind)))
            elif kind != "tracker" or key not in self.all:
                continue
            orphan_group = self.of[process.pid] = self.all[key]
            orphan_group.roots[process.pid] = kind
            del self._undecided[process.pid]
        for orphan_group in self.all.values():
            orphan_group.losses = {pid: losses[pid] for pid in orphan_group.roots if pid in losses}

    def _losses(self, adopted: list[ProcessSample]) -> dict[int, Loss]:
        ties, deaths = self._reparenting.lost_ties, self._reparenting.parent_deaths
        sizes = Counter(map(_siblings, adopted))
        losses = {}
        for process in adopted:
            pid, own, loss = process.pid, ties.get(process.id), None
            if self._kind(pid) == "rank":
                loss = CUT_OFF if own and own.connection else None
            elif not process.forked and needs_first_rank_here(process):
                loss = None if self._has_head(process) else NO_FIRST_RANK
            elif own or pid in deaths:
                loss = loss_of(process, own, deaths.get(pid), sizes[_siblings(process)] > 1)
            if loss:
                losses[pid] = loss
        # A fork holds open its parent's ends of the ties to its elder siblings, which so stay whole.
        lost = {_siblings(p): losses[p.pid] for p in adopted if p.pid in losses and losses[p.pid].channel}
        for process in adopted:
            if process.forked and process.stack and (loss := lost.get(_siblings(process))):
                losses[process.pid] = loss
        for process, shared in shared_losses(adopted, ties):
            if self._kind(process.pid) != "rank":
                known = losses.get(process.pid)
                stronger = known if known and (known.channel or known.owner) else shared
                losses[process.pid] = stronger._replace(shared=True, caller=shared.caller)
        return losses

    def _kind(self, pid: int) -> OrphanKind:
        return self._undecided.get(pid) or self.of[pid].roots[pid]

    def _has_head(self, rank: ProcessSample) -> bool:
        if head := self._ranks.head_of(rank):
            self._origins.add(head.pid)
        return head is not None

    def _script(self, process: ProcessSample, kind: OrphanKind) -> str | None:
        """The dead job's script.

        A spawned or retitled worker's command does not name it, but that of a parent seen to end does.
        """
        death, program = self._reparenting.parent_deaths.get(process.pid), self._programs[process.pid]
        retitled = _is_retitled(process, program)
        is_copy = (process.forked and not retitled) or kind == "rank" or program.role == "worker"
        own = script_of(program) if is_copy else None
        return own or (script_of(program_of(death.parent)) if death else None)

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
            orphan_group.losses.pop(pid, None)
            orphan_group.review = 0.0
            if not orphan_group.roots:
                del self.all[orphan_group.key]


def _is_retitled(process: ProcessSample, program: Program) -> bool:
    """Whether it is a Python program that has written a title over its arguments."""
    return program.python and len(process.launch.command) == 1


def _is_multiprocessing(ties: LostTies | None) -> bool:
    return bool(ties and ties.multiprocessing and ties.reads and ties.writes)


def _siblings(process: ProcessSample) -> Hashable:
    """What the workers of one parent have in common."""
    origin = process.stack if process.forked else (process.launch.executable, process.launch.command[:2])
    return process.uid, process.session, process.group, origin


def _pool(fork: ProcessSample) -> Hashable:
    return fork.uid, fork.session, fork.group, fork.ppid, fork.stack or fork.launch.command
