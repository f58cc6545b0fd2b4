"""Decides whether a process that has lost its parent is of any use. Only proof lets jobtop kill by rule."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from jobtop.analysis.jobs.lost_ranks import is_launched, launched
from jobtop.analysis.jobs.lost_ties import Loss
from jobtop.analysis.jobs.orphan_activity import SOON_SECONDS, WOKEN_SECONDS, OwnActivity
from jobtop.analysis.jobs.orphan_peers import (
    is_unheard,
    never_woken,
    still_needed,
    waits_for_good,
)
from jobtop.analysis.jobs.orphan_ranks import AdoptedRank
from jobtop.analysis.jobs.orphan_reasons import (
    ACTIVE,
    ASLEEP,
    BLOCKED,
    HAS_SHELL,
    HELPER,
    IDLE,
    LEFT,
    ORDER,
    POOLED,
    RANK,
    SERVES,
    STRANDED,
    UNDECIDED,
    WORKING,
    WRITES,
    Verdict,
)
from jobtop.analysis.jobs.programs import SESSION_ROLES, Program
from jobtop.analysis.jobs.reparenting import ParentDeath
from jobtop.analysis.tree import ProcessTree
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import Sample
from jobtop.sample.waits import OrphanEvidence

# A member is known to belong to something that has ended. A tracker is an orphan only beside workers.
# One that is tied shows that it was a worker only by its ties to a parent that is gone.
OrphanKind = Literal["worker", "rank", "fork", "tracker", "member", "tied"]

# A pool has a queue for tasks and one for results, beside the pipes that tie a worker to its parent.
POOL_PIPES, POOL_SEMAPHORES = 5, 4


class _Pool(NamedTuple):
    """The pids that may be a pool's workers, and what shows that the pool's owner is gone."""

    workers: set[int]
    unheard: set[int]  # nobody can read their results
    starved: set[int]  # a sibling has long waited in vain on their queue


class OrphanClassifier:
    """Gives each process that may be an orphan a verdict, from its role and from what it waits on."""

    def __init__(
        self,
        tree: ProcessTree,
        programs: Mapping[int, Program],
        parent_deaths: Mapping[int, ParentDeath],
        timeout: float | None,
    ) -> None:
        """`timeout` is how long a worker must have been idle; None means that its job has just ended."""
        self._tree, self._programs, self._timeout = tree, programs, timeout
        self._parent_deaths = parent_deaths
        self.needs_evidence: set[ProcessId] = set()  # the next sample should read these
        self._evidence: dict[ProcessId, OrphanEvidence] | None = None
        self._activity = OwnActivity(timeout)
        self._last_read: tuple[OrphanEvidence, ...] | None = None
        self.has_changed = False  # the evidence has changed with the latest sample

    @property
    def clock(self) -> float:
        return self._activity.clock

    def update(self, sample: Sample) -> None:
        evidence = sample.traces.orphan_evidence
        self.has_changed, self._last_read = evidence != self._last_read, evidence
        if self.has_changed:
            self._evidence = None if evidence is None else {each.process: each for each in evidence}
        self._activity.recent.keep_only(self.needs_evidence)
        self.needs_evidence = set()
        self._activity.update(sample)

    def verdicts(
        self, roots: Mapping[int, OrphanKind], losses: Mapping[int, Loss] | None = None
    ) -> dict[int, Verdict]:
        """A verdict for each root that one job left.

        It covers the root's descendants, which a kill takes too.
        """
        processes, losses = self._tree.processes, losses or {}
        trees = {
            pid: [processes[pid], *(p for p in self._tree.descendants(pid) if p.state != "zombie")]
            for pid in roots
        }
        found = {pid: verdict for pid in roots if (verdict := self._by_role(roots[pid], trees[pid]))}
        unsettled = {pid: tree for pid, tree in trees.items() if pid not in found and roots[pid] != "tracker"}
        settled = {process.pid for pid in trees.keys() - unsettled.keys() for process in trees[pid]}
        self.needs_evidence.update(process.id for tree in unsettled.values() for process in tree)
        own = self._by_evidence(roots, unsettled, settled)
        for pid, tree in unsettled.items():
            if verdicts := [own[process.pid] for process in tree if process.pid in own]:
                found[pid] = min(verdicts, key=lambda verdict: ORDER.index(verdict.state))
        group = {process.pid for tree in trees.values() for process in tree}
        for pid, tree in unsettled.items():
            for process in tree:
                self._activity.recent.note(process, self.clock)
            loss, root = losses.get(pid), self._read(tree[:1]).get(pid)
            if roots[pid] == "tied":
                found[pid] = self._by_loss(loss, tree, group) if loss else WORKING
            elif roots[pid] == "fork" and loss and root and not root.multiprocessing:
                both = found.get(pid, WORKING), self._by_loss(loss, tree, group)
                found[pid] = max(both, key=lambda verdict: ORDER.index(verdict.state))
        found |= {
            pid: SERVES for pid in unsettled if found.get(pid) == WORKING and self._holds_port(processes[pid])
        }
        stranded = self._stranded(
            {pid: tree for pid, tree in unsettled.items() if roots[pid] in {"fork", "worker"}}
        )
        found |= {pid: STRANDED for pid in stranded if found.get(pid) == WORKING}
        ranks = {pid: tree for pid, tree in trees.items() if roots[pid] == "rank" and is_launched(tree[0])}
        for pid in ranks.keys() & unsettled.keys():
            if self._evidence is not None and processes[pid].id not in self._evidence:
                found[pid] = UNDECIDED
                continue
            rank = AdoptedRank(
                ranks[pid], self._read(ranks[pid]), self._activity, self._parent_deaths.get(pid)
            )
            found[pid] = rank.verdict(ranks.values(), found.get(pid, UNDECIDED), cut_off=pid in losses)
        for pid, verdict in found.items():
            if verdict.state == "proven" and any(
                self._programs[p.pid].role in SESSION_ROLES for p in trees[pid]
            ):
                found[pid] = HAS_SHELL
        # The rest are helpers, which stay for as long as any process that may need them does.
        states = {verdict.state for verdict in found.values()}
        helper = UNDECIDED if "undecided" in states else WORKING
        if states <= {"proven", "suspected"}:
            helper = HELPER._replace(state="suspected") if "suspected" in states else HELPER
        return {pid: found.get(pid, helper) for pid in roots}

    def _by_role(self, kind: OrphanKind, tree: list[ProcessSample]) -> Verdict | None:
        """The verdict on a named worker or a certain rank, which needs no evidence."""
        root = tree[0]
        if _is_named_worker(root):
            return POOLED
        if kind != "rank":
            return None
        death = self._parent_deaths.get(root.pid)
        launcher_died = death and launched(death.parent, root)
        return RANK if launcher_died or any(process.launch.uses_mpi for process in tree) else None

    def _stranded(self, trees: Mapping[int, list[ProcessSample]]) -> list[int]:
        """The roots whose whole trees only wait, and could be woken only by others that do too."""
        read = self._read([process for tree in trees.values() for process in tree])
        # A lone process may wait on a pipe of its own for a signal, so it counts only if it has a queue.
        left = {
            pid
            for pid, e in read.items()
            if (e.wakers - {pid} or (e.wakers and e.semaphores and not e.awaits_signal))
            and self._activity.only_waits(self._tree.processes[pid], e)
        }
        while woken := {pid for pid in left if not read[pid].wakers <= left}:
            left -= woken
        return [pid for pid, tree in trees.items() if all(process.pid in left for process in tree)]

    def _holds_port(self, process: ProcessSample) -> bool:
        """Whether it is a server's worker that does little but listen, and was not left on purpose."""
        evidence = self._read([process]).get(process.pid)
        if not (evidence and evidence.shares_port):
            return False
        return not (self._left_on_purpose(process) or self._activity.computes(process, evidence))

    def _by_loss(self, loss: Loss, tree: list[ProcessSample], group: set[int]) -> Verdict:
        """The verdict on any program that has lost its ties. A sign of work or service overrules them."""
        read = self._read(tree)
        root = read.get(tree[0].pid)
        if not root or not root.threads:
            return WORKING if root or self._evidence is None else UNDECIDED
        if any(self._activity.works(p, read[p.pid], loss, group) for p in tree if p.pid in read):
            return WORKING
        only_sleeps = all(
            (evidence := read.get(process.pid))
            and process.threads == 1
            and evidence.wakes is not None  # a script that waits for a program has more to do after it
            and not (evidence.writes_files or evidence.listens or evidence.connected)
            and self._activity.asleep(evidence, owned=True, busy=False) == ASLEEP
            for process in tree
        )
        if only_sleeps and loss.channel and loss.confirmed and not self._left_on_purpose(tree[0]):
            return Verdict("proven", f"{loss.reason} {ASLEEP.reason}")
        return Verdict("suspected", f"{loss.reason} They may still have work of their own.")

    def _read(self, processes: Collection[ProcessSample]) -> dict[int, OrphanEvidence]:
        return {p.pid: evidence for p in processes if (evidence := (self._evidence or {}).get(p.id))}

    def _by_evidence(
        self, roots: Mapping[int, OrphanKind], trees: Mapping[int, list[ProcessSample]], settled: set[int]
    ) -> dict[int, Verdict]:
        """A verdict for each single process, helpers aside."""
        read = self._read([process for tree in trees.values() for process in tree])
        pool = self._pool(read, roots)
        own, helpers = {}, set()
        for pid, tree in trees.items():
            root = read.get(pid)
            owned = roots[pid] in {"worker", "member"} or bool(root and root.multiprocessing)
            on_purpose = roots[pid] != "member" and self._left_on_purpose(tree[0])
            worker_of: dict[int, int | None] = {}  # the pool's worker that each is, or runs below
            for process in tree:
                evidence = read.get(process.pid)
                worker = process.pid if process.pid in pool.workers else worker_of.get(process.ppid)
                worker_of[process.pid] = worker
                if self._is_helper(process, evidence):
                    helpers.add(process.pid)
                elif _is_named_worker(process) and self._has_lost_its_owner(process, roots):
                    own[process.pid] = POOLED
                elif worker and evidence and evidence.threads and not self._serves(process, evidence):
                    own[process.pid] = self._of_pool_worker(evidence, worker, pool, on_purpose)
                elif root and self._is_new(process, tree[0]):
                    own[process.pid] = WORKING
                elif not evidence and self._evidence is not None:
                    own[process.pid] = UNDECIDED
                else:
                    verdict = self._activity.verdict(process, evidence, owned)
                    own[process.pid] = LEFT if verdict == ASLEEP and on_purpose else verdict
        lockers = {pid for pid in own if pid not in read or read[pid].semaphores}
        own |= still_needed(own, read, pool.workers, lockers, useless=helpers | settled)
        blocked = {pid: read[pid] for pid in own.keys() & read.keys() if self._is_blocked(pid, read, pool)}
        useless = settled | helpers | {pid for pid, verdict in own.items() if verdict.state == "proven"}
        own |= dict.fromkeys(never_woken(blocked, useless, lockers) - useless, IDLE)
        for_good = {pid: each for pid, each in blocked.items() if waits_for_good(each, pid in pool.workers)}
        for pid in never_woken(for_good, useless, lockers):
            own[pid] = POOLED if pid in pool.workers else BLOCKED
        return own

    def _pool(self, read: Mapping[int, OrphanEvidence], roots: Collection[int]) -> _Pool:
        """The likely workers of a pool. Any process can inherit queues, so one that serves is left out."""
        processes = self._tree.processes
        queued = {pid: e for pid, e in read.items() if e.multiprocessing and e.semaphores >= POOL_SEMAPHORES}
        # A fork inherits the pipes of its elder siblings, so the eldest shows what they all share.
        if min((evidence.pipes for evidence in queued.values()), default=0) < POOL_PIPES:
            return _Pool(set(), set(), set())
        workers = {
            pid: evidence
            for pid, evidence in queued.items()
            if self._has_lost_its_owner(processes[pid], roots) and not self._serves(processes[pid], evidence)
        }
        idle = [e for pid, e in workers.items() if pid in e.peers and "reading" in e.threads]
        return _Pool(
            set(workers),
            unheard={pid for pid, evidence in workers.items() if is_unheard(processes[pid], evidence, roots)},
            starved={
                pid for evidence in idle if self._activity.is_at_rest(evidence) for pid in evidence.peers
            },
        )

    def _has_lost_its_owner(self, process: ProcessSample, roots: Collection[int]) -> bool:
        """Whether it is a root, or was forked by a fork server that is one."""
        return process.pid in roots or (
            process.ppid in roots and is_fork_server(self._tree.processes[process.ppid])
        )

    def _serves(self, process: ProcessSample, evidence: OrphanEvidence) -> bool:
        """Whether it has live workers of its own, or may be accepting on a socket that it listens on."""
        living = (child for child in self._tree.children(process.pid) if child.state != "zombie")
        if any(_is_python_worker(child, self._programs[child.pid]) for child in living):
            return True
        # A fork that is blocked serves nobody on the sockets that it has inherited.
        return bool(evidence.threads & {"running", "other"}) and self._activity.may_accept(process, evidence)

    def _of_pool_worker(
        self, evidence: OrphanEvidence, worker: int, pool: _Pool, on_purpose: bool
    ) -> Verdict:
        """The verdict on a likely worker of a pool, or on a program that runs below one."""
        if self._timeout is None:
            return UNDECIDED
        if evidence.writes_files or evidence.writing:
            return WRITES
        if worker in pool.unheard:
            return POOLED
        if evidence.awaits_signal:
            return IDLE
        if evidence.connected or on_purpose:
            return ACTIVE
        return POOLED if worker in pool.starved or self._activity.is_at_rest(evidence) else ACTIVE

    def _left_on_purpose(self, root: ProcessSample) -> bool:
        """Whether it has made a session of its own, or its parent was seen to exit with success."""
        death = self._parent_deaths.get(root.pid)
        return root.session == root.pid or bool(death and death.parent.wait_status == 0)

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
        return late and self.clock - process.start_time < SOON_SECONDS

    def _is_blocked(self, pid: int, read: Mapping[int, OrphanEvidence], pool: _Pool) -> bool:
        """Whether every thread waits for another process or thread, with no timeout."""
        evidence = read[pid]
        if not evidence.threads or evidence.writing or evidence.threads & {"running", "stopped", "other"}:
            return False
        if pid in pool.workers:
            return True
        if "lock" in evidence.threads:  # a queue's lock is held by the sibling that waits on its pipe
            queued = any(other.semaphores and other.peers for other in read.values())
            return evidence.multiprocessing and queued and not (evidence.writes_files and not evidence.peers)
        # One such as gzip finishes its output when its input ends, and must not be cut short.
        drains = "reading" in evidence.threads and pid not in evidence.peers
        return not drains or (self._tree.processes[pid].forked and not evidence.writes_files)


def is_fork_server(process: ProcessSample) -> bool:
    return not process.forked and any("multiprocessing.forkserver" in word for word in process.launch.command)


def _is_python_worker(process: ProcessSample, program: Program) -> bool:
    return program.role == "worker" or (process.forked and program.python)


def _is_named_worker(process: ProcessSample) -> bool:
    return process.name == "pt_data_worker" or (
        not process.forked and any("loky.backend.popen_loky" in word for word in process.launch.command[:4])
    )
