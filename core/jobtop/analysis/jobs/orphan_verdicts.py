"""Decides whether a process that has lost its parent is of any use. Only proof lets jobtop kill by rule."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from jobtop.analysis.jobs.env_tags import rank_of
from jobtop.analysis.jobs.programs import SESSION_ROLES, Program
from jobtop.analysis.tree import ProcessTree
from jobtop.sample import OrphanEvidence, ProcessId, ProcessSample, Sample

# A member is known to belong to something that has ended. A tracker is an orphan only beside workers.
OrphanKind = Literal["worker", "rank", "fork", "tracker", "member"]

WOKEN_SECONDS = 2  # a process that slept this long before it last ran has done more than start up
SOON_SECONDS = 90  # a sleep that ends within this is worth waiting for
BUSY_SHARE = 0.01  # of one CPU, over its life
START_UP_CPU_SECONDS = 1
# A pool has a queue for tasks and one for results, beside the pipes that tie a worker to its parent.
POOL_PIPES, POOL_SEMAPHORES = 5, 4


class Verdict(NamedTuple):
    """Whether a process is an orphan, and the sentence that says why."""

    state: Literal["working", "undecided", "suspected", "proven"]
    reason: str = ""


_ORDER = ("working", "undecided", "suspected", "proven")  # a tree gets the first that any of it has
WORKING, UNDECIDED = Verdict("working"), Verdict("undecided")
_POOLED = Verdict("proven", "A pool's or a DataLoader's worker serves only the process that started it.")
_RANK = Verdict("proven", "They are ranks, and their launcher is gone.")
_BLOCKED = Verdict("proven", "They wait only on pipes, sockets or locks that no working process holds.")
_ASLEEP = Verdict("proven", "They have slept or been stopped since they started, and have written no file.")
_HELPER = Verdict("proven", "They serve only the workers of a job that is gone.")
_IDLE = Verdict("suspected", "They show no sign of work, but a timer or a signal could still wake them.")
_UNREAD = Verdict("suspected", "jobtop may not read what they wait on.")
_WRITES = Verdict("suspected", "They have lost what they worked for, but may still be writing or serving.")
_HAS_SHELL = Verdict("suspected", "A shell or a terminal runs below them.")


class OrphanClassifier:
    """Gives each process that may be an orphan a verdict, from its role and from what it waits on."""

    def __init__(self, tree: ProcessTree, programs: Mapping[int, Program], timeout: float | None) -> None:
        """`timeout` is how long a worker must have been idle; None means that its job has just ended."""
        self._tree, self._programs, self._timeout = tree, programs, timeout
        self.needs_evidence: set[ProcessId] = set()  # the next sample should read these
        self._evidence: dict[ProcessId, OrphanEvidence] | None = None
        self._clock = 0.0
        self._on_gpu: set[int | None] = set()

    def update(self, sample: Sample) -> None:
        evidence = sample.traces.orphan_evidence
        self._evidence = None if evidence is None else {each.process: each for each in evidence}
        self._clock, self.needs_evidence = sample.clock, set()
        self._on_gpu = {use.pid for gpu in sample.gpus.gpus for use in gpu.processes or ()}

    def verdicts(self, roots: Mapping[int, OrphanKind], launcher_died: bool = False) -> dict[int, Verdict]:
        """A verdict for each root that one job left.

        It covers the root's descendants, which a kill takes too.
        """
        processes = self._tree.processes
        found = self._by_role(roots, launcher_died)
        trees = {
            pid: [processes[pid], *(p for p in self._tree.descendants(pid) if p.state != "zombie")]
            for pid in roots
        }
        unsettled = {pid: tree for pid, tree in trees.items() if pid not in found and roots[pid] != "tracker"}
        settled = {process.pid for pid in trees.keys() - unsettled.keys() for process in trees[pid]}
        self.needs_evidence.update(process.id for tree in unsettled.values() for process in tree)
        own = self._by_evidence(roots, unsettled, settled)
        for pid, tree in unsettled.items():
            if verdicts := [own[process.pid] for process in tree if process.pid in own]:
                found[pid] = min(verdicts, key=lambda verdict: _ORDER.index(verdict.state))
                if roots[pid] == "rank" and _is_launched(tree[0]) and found[pid].state != "undecided":
                    found[pid] = _WRITES if self._writes_or_serves(tree[0]) else _RANK
        for pid, verdict in found.items():
            if verdict.state == "proven" and any(
                self._programs[p.pid].role in SESSION_ROLES for p in trees[pid]
            ):
                found[pid] = _HAS_SHELL
        # The rest are helpers, which stay for as long as any process that may need them does.
        states = {verdict.state for verdict in found.values()}
        helper = _HELPER if states <= {"proven"} else UNDECIDED if "undecided" in states else WORKING
        return {pid: found.get(pid, helper) for pid in roots}

    def _by_role(self, roots: Mapping[int, OrphanKind], launcher_died: bool) -> dict[int, Verdict]:
        """The verdicts that need no evidence: those of named workers and of ranks.

        What a rank has started has its tags too, but stands alone.
        """
        processes = [self._tree.processes[pid] for pid in roots]
        ranks = [p for p in processes if roots[p.pid] == "rank" and (launcher_died or _is_launched(p))]
        several = len({rank_of(rank) for rank in ranks}) > 1
        return {p.pid: _POOLED for p in processes if _is_named_worker(p)} | {
            rank.pid: _RANK for rank in ranks if launcher_died or several or rank.launch.uses_mpi
        }

    def _by_evidence(
        self, roots: Mapping[int, OrphanKind], trees: Mapping[int, list[ProcessSample]], settled: set[int]
    ) -> dict[int, Verdict]:
        """A verdict for each single process, helpers aside."""
        read = {p.pid: w for tree in trees.values() for p in tree if (w := (self._evidence or {}).get(p.id))}
        # A fork inherits the pipes of its elder siblings, so the eldest shows what they all share.
        pipes = min((w.pipes for w in read.values() if w.semaphores >= POOL_SEMAPHORES), default=0)
        pool = {pid for pid, w in read.items() if pipes >= POOL_PIPES and w.semaphores >= POOL_SEMAPHORES}
        own, helpers = {}, set()
        for pid, tree in trees.items():
            root = read.get(pid)
            owned = roots[pid] in {"worker", "member"} or bool(root and root.multiprocessing)
            for process in tree:
                evidence = read.get(process.pid)
                pooled = not pool.isdisjoint({pid, process.pid})
                if self._is_helper(process, evidence):
                    helpers.add(process.pid)
                elif _is_named_worker(process):
                    own[process.pid] = _POOLED
                elif root and not pooled and self._is_new(process, tree[0]):
                    own[process.pid] = WORKING
                else:
                    own[process.pid] = self._by_own_activity(process, evidence, owned, pooled)
        lockers = {pid for pid in own if pid not in read or read[pid].semaphores}
        own |= _still_needed(own, read, pool, lockers, left={*own, *helpers, *settled})
        blocked = {pid: read[pid] for pid in own.keys() & read.keys() if self._is_blocked(pid, read, pool)}
        useless = settled | helpers | {pid for pid, verdict in own.items() if verdict.state == "proven"}
        for pid in _never_woken(blocked, useless, lockers):
            own[pid] = _POOLED if pid in pool else _BLOCKED
        return own

    def _is_helper(self, process: ProcessSample, evidence: OrphanEvidence | None) -> bool:
        """Whether it is a resource tracker, a fork server or a Manager."""
        if self._programs[process.pid].role == "tracker" or is_fork_server(process):
            return True
        if not (evidence and evidence.multiprocessing and evidence.listens_to_job) or self._timeout is None:
            return False
        if evidence.writing or evidence.listens or "running" in evidence.threads:
            return False
        # A Manager writes as it makes its folder. A worker that passes tensors on has a socket and a queue.
        return not (evidence.writes_files and evidence.semaphores)

    def _is_new(self, process: ProcessSample, root: ProcessSample) -> bool:
        """Whether the process is recent, which shows that the root still starts programs."""
        late = process.start_time - root.start_time > WOKEN_SECONDS and not is_fork_server(root)
        return late and self._clock - process.start_time < SOON_SECONDS

    def _is_blocked(self, pid: int, read: Mapping[int, OrphanEvidence], pool: set[int]) -> bool:
        """Whether every thread waits for another process or thread, with no timer."""
        evidence = read[pid]
        if not evidence.threads or evidence.writing or evidence.threads & {"running", "stopped", "other"}:
            return False
        if pid in pool:
            return True
        if "lock" in evidence.threads:  # a queue's lock is held by the sibling that waits on its pipe
            queued = any(other.semaphores and other.peers for other in read.values())
            return evidence.multiprocessing and queued and not (evidence.writes_files and not evidence.peers)
        # One such as gzip finishes its output when its input ends, and must not be cut short.
        drains = "reading" in evidence.threads and pid not in evidence.peers
        return not drains or (self._tree.processes[pid].forked and not evidence.writes_files)

    def _by_own_activity(
        self, process: ProcessSample, evidence: OrphanEvidence | None, owned: bool, pooled: bool
    ) -> Verdict:
        """The verdict from what the process itself does.

        What is `owned` was never meant to outlive its parent.
        """
        if not evidence and self._evidence is not None:
            return UNDECIDED
        busy = process.cpu_seconds > max(
            START_UP_CPU_SECONDS, BUSY_SHARE * (self._clock - process.start_time)
        )
        if not evidence or not evidence.threads:
            return WORKING if busy or process.state == "running" else _UNREAD
        if pooled and self._timeout is not None:
            return _WRITES if evidence.writes_files or evidence.writing else _POOLED
        if evidence.threads == {"stopped"}:
            return _IDLE if busy or evidence.writes_files or evidence.listens else _ASLEEP
        if evidence.writes_files or evidence.writing:
            return WORKING
        if evidence.listens or evidence.peers or "running" in evidence.threads:
            return _WRITES if owned and process.pid in self._on_gpu else WORKING
        return self._asleep(evidence, owned, busy)

    def _asleep(self, evidence: OrphanEvidence, owned: bool, busy: bool) -> Verdict:
        if evidence.last_ran is None or evidence.slept is None or evidence.slept >= WOKEN_SECONDS:
            return _IDLE if owned and not (busy or evidence.wrote) else WORKING
        if evidence.connected or (evidence.wakes is None and "other" in evidence.threads):
            return _IDLE if owned else WORKING
        soon = evidence.wakes is not None and evidence.wakes - self._clock < SOON_SECONDS
        if soon or self._timeout is None or self._clock - evidence.last_ran < self._timeout:
            return UNDECIDED
        return _ASLEEP if owned else _IDLE

    def _writes_or_serves(self, process: ProcessSample) -> bool:
        evidence = (self._evidence or {}).get(process.id)
        return bool(evidence and (evidence.writes_files or evidence.writing or evidence.listens))


def is_fork_server(process: ProcessSample) -> bool:
    return not process.forked and any("multiprocessing.forkserver" in word for word in process.launch.command)


def _still_needed(
    own: Mapping[int, Verdict],
    read: Mapping[int, OrphanEvidence],
    pool: set[int],
    lockers: set[int],
    left: set[int],
) -> dict[int, Verdict]:
    """New verdicts for processes that look useless alone, but share a queue or a lock with a working one."""
    found = {}
    pooled = {pid for pid in pool & own.keys() if own[pid] in {_POOLED, _WRITES}}
    if any(own[pid] == _WRITES or not read[pid].peers <= left for pid in pooled):
        found = dict.fromkeys(pooled, _WRITES)
    if any(own[pid] == WORKING for pid in lockers):
        found |= {pid: WORKING for pid in lockers & read.keys() - pool if "lock" in read[pid].threads}
    return found


def _never_woken(blocked: Mapping[int, OrphanEvidence], useless: set[int], lockers: set[int]) -> set[int]:
    """The blocked processes that only each other, or useless ones, could wake."""
    left = set(blocked)
    while True:
        dead = left | useless
        stay = {
            pid
            for pid in left
            if blocked[pid].peers <= dead and ("lock" not in blocked[pid].threads or lockers <= dead)
        }
        if stay == left:
            return left
        left = stay


def _is_named_worker(process: ProcessSample) -> bool:
    return process.name == "pt_data_worker" or (
        not process.forked and any("loky.backend.popen_loky" in word for word in process.launch.command[:4])
    )


def _is_launched(process: ProcessSample) -> bool:
    """Whether a launcher started it as a rank.

    torchrun starts each rank as `python -u`, and mpirun starts any program.
    """
    rank = rank_of(process)
    return bool(rank and (rank.launcher != "torchrun" or process.launch.command[1:2] == ("-u",)))
