"""Tells a quiet job that waits for the outside world from one whose processes wait only on each other."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.jobs.env_tags import rank_of
from jobtop.analysis.jobs.programs import LAUNCHERS
from jobtop.sample.process import ProcessSample
from jobtop.sample.waits import Awaited, Wait
from jobtop.snapshot import Job

WORKER_PART = 0.1  # of the CPU time of the job's busiest process; one that has used less only helps

_OUTSIDE_REQUESTS = frozenset({"listener", "input"})  # someone outside gives it its work
_TIMERS = frozenset({"timer", "event-timer", "signal"})
_DEAD_ENDS = frozenset({"lock", "itself"})
_PHRASES: dict[Awaited, str] = {
    "lock": "a lock or another of its threads, with no timeout",
    "timed-lock": "a lock or another of its threads",
    "some-lock": "a lock or another of its threads",
    "shared-lock": "a lock that it shares with other processes",
    "file-lock": "a file lock",
    "itself": "something that only its own threads can give it",
    "process": "another process of the job",
    "connection": "the network",
    "timer": "a timer",
    "event-timer": "a timer",
    "signal": "a signal",
}


class Blockage(NamedTuple):
    """The processes of a job that nothing outside it can wake."""

    blocked: dict[int, str]  # by pid, what it waits for, in words
    doubt: str | None  # a reason why it may yet go on


def waits_by_pid(context: RuleContext, waits: Iterable[Wait]) -> dict[int, list[Wait]]:
    found: dict[int, list[Wait]] = {}
    for wait in waits:
        process = context.tree.processes.get(wait.process.pid)
        if process and process.id == wait.process:
            found.setdefault(process.pid, []).append(wait)
    return found


def waits_for_outside(waits: Iterable[Wait]) -> bool:
    """Whether a leading thread waits for a request, a timer or a signal."""
    return any(wait.leading and wait.on in _OUTSIDE_REQUESTS | _TIMERS for wait in waits)


class WaitGraph:
    """Who waits for whom within one job.

    A process is idle, and not blocked, if it waits for the outside world or for an idle process. One whose
    waits have not been read counts as idle. A server may use `load_seconds` of CPU before its first request.
    """

    def __init__(
        self,
        context: RuleContext,
        job: Job,
        waits: Mapping[int, list[Wait]],
        works: Callable[[int], bool],
        load_seconds: float,
    ) -> None:
        self._context, self._works, self._load_seconds = context, works, load_seconds
        members = map(context.tree.processes.__getitem__, job.pids)
        self._members = {process.pid: process for process in members if process.state != "zombie"}
        self._waits = {pid: waits[pid] for pid in self._members if pid in waits}
        self._ranks = {pid for pid in self._waits if self._is_rank(self._members[pid])}

    def blockage(self) -> Blockage | None:
        """The ranks and busiest processes that nothing outside can wake, or None if there are none."""
        workers, idle = self._workers(), self._idle(self._is_outside)
        if not (blocked := sorted(workers - idle)):
            return None
        doubt = self._doubt(blocked, idle, workers & idle)
        return Blockage({pid: self._phrase(pid) for pid in blocked}, doubt)

    def pause(self) -> Blockage | None:
        """The ranks and busiest processes, if none of them serves: they wait for timers or silent peers."""
        workers = self._workers()
        if not workers or workers & self._idle(lambda wait: wait.on in _OUTSIDE_REQUESTS):
            return None
        for pid in workers - self._ranks:
            if any(wait.on in _OUTSIDE_REQUESTS for wait in self._waits[pid]):
                return None  # many a server's main thread sleeps
        doubt = "It holds a GPU and serves no requests, but it may go on when its wait ends."
        return Blockage({pid: self._phrase(pid) for pid in sorted(workers)}, doubt)

    def _workers(self) -> set[int]:
        most = max((process.cpu_seconds for process in self._members.values()), default=0)
        heavy = {pid for pid, process in self._members.items() if process.cpu_seconds >= WORKER_PART * most}
        return self._ranks | {pid for pid in heavy if self._role(pid) not in LAUNCHERS}

    def _is_rank(self, process: ProcessSample) -> bool:
        """Whether it is a rank: by its tags, or as one of several connected copies of a program."""
        parent = self._context.tree.parent(process)
        inherits = parent and rank_of(parent) and not self._program_is_shell(parent.pid)
        rank = rank_of(process)
        if rank and rank.launcher != "srun" and not inherits:  # srun's tasks often have nothing in common
            return not self._program_is_shell(process.pid) and self._role(process.pid) != "wrapper"
        return any(
            peer in self._waits
            and self._members[peer].launch.command[:2] == process.launch.command[:2]
            and any(theirs.on == "listener" and not theirs.leading for theirs in self._waits[peer])
            for wait in self._waits[process.pid]
            if wait.on == "listener" and not wait.leading
            for peer in wait.others
        )

    def _idle(self, is_outside: Callable[[Wait], bool]) -> set[int]:
        idle = (self._members.keys() - self._waits.keys()) | self._served()
        woken_by: dict[int, list[int]] = {}
        for pid, waits in self._waits.items():
            for wait in filter(self._is_own_wait, waits):
                wakers = self._wakers(wait)
                if is_outside(wait) or any(waker not in self._members for waker in wakers):
                    idle.add(pid)
                for waker in wakers:
                    woken_by.setdefault(waker, []).append(pid)
        unvisited = list(idle)
        while unvisited:
            for pid in woken_by.pop(unvisited.pop(), ()):
                if pid not in idle:
                    idle.add(pid)
                    unvisited.append(pid)
        return idle

    def _served(self) -> set[int]:
        """The processes that wait for orders from a server or a prompt: its descendants and peers."""
        served: set[int] = set()
        for pid, waits in self._waits.items():
            requests = [wait for wait in waits if wait.on in _OUTSIDE_REQUESTS and self._is_own_wait(wait)]
            if not requests or self._role(pid) != "work" or self._program_is_shell(pid):
                continue
            below = {p.pid for p in self._context.tree.descendants(pid) if not self._is_cut_off(p)}
            # A side thread may listen only so that the ranks can find each other.
            served |= below if any(wait.leading for wait in requests) else below - self._ranks
            if pid in self._ranks:
                served |= self._ranks
        return served

    def _is_cut_off(self, process: ProcessSample) -> bool:
        """Whether nothing can end the process's main wait, and none of its threads can get a request."""
        if process.pid in self._ranks or not self._is_dead_end(process):
            return False
        children = {child.pid for child in self._context.tree.children(process.pid)}
        return all(children.issuperset(wait.others) for wait in self._waits[process.pid])

    def _is_own_wait(self, wait: Wait) -> bool:
        """Whether the wait is the process's own, and not that of a thread which runs beside its work."""
        if wait.leading:
            return True
        pid = wait.process.pid
        if pid in self._ranks:
            return False
        if wait.on == "process" and any(self._is_pool_worker(other) for other in wait.others):
            return True
        if wait.sole and wait.on == "listener" and self._members[pid].cpu_seconds < self._load_seconds:
            return True  # a server that began to listen and then loaded its model
        # Go and its like run any task on any thread, so there the age of a thread says nothing.
        return not (wait.early and self._context.grouping.programs[pid].python)

    def _is_outside(self, wait: Wait) -> bool:
        pid = wait.process.pid
        if wait.on in _OUTSIDE_REQUESTS or wait.on == "event-timer" or (wait.leading and wait.on in _TIMERS):
            return True
        if pid in self._ranks:  # its connections and its timeouts are those of a collective
            return False
        if wait.on == "file-lock":
            return any(holder not in self._members and self._works(holder) for holder in wait.others)
        # Most runtimes sleep in a timed lock. Python does not, though it waits for an event in one.
        python = self._context.grouping.programs[pid].python
        if wait.on == "timed-lock" and (self._has_locked_side_thread(pid) if python else not wait.leading):
            return False
        if wait.on == "timed-lock" or (wait.on == "some-lock" and not python):
            return not any(map(self._is_dead_end, self._context.tree.children(pid)))
        return wait.on == "connection" or (wait.on == "process" and not wait.others)

    def _wakers(self, wait: Wait) -> tuple[int, ...]:
        """The pids that can end the wait."""
        process = self._members[wait.process.pid]
        if wait.on == "file-lock":
            return tuple(holder for holder in wait.others if holder in self._members)
        if wait.on in {"shared-lock", "some-lock"} and process.pid not in self._ranks:
            # The workers of a pool take turns at its queue, so all but one wait for a lock.
            return (
                (process.ppid,) if self._is_pool_worker(process.pid) and process.ppid in self._members else ()
            )
        return wait.others if wait.on == "process" else ()

    def _has_locked_side_thread(self, pid: int) -> bool:
        """Whether several of its threads wait for different locks, so that a timeout may be a join's."""
        return any(wait.on == "lock" and not wait.leading for wait in self._waits[pid])

    def _is_dead_end(self, process: ProcessSample) -> bool:
        waits = [wait for wait in self._waits.get(process.pid, ()) if self._is_own_wait(wait)]
        if process.pid in self._ranks:
            return not waits_for_outside(waits)
        return bool(waits) and all(wait.on in _DEAD_ENDS for wait in waits)

    def _is_pool_worker(self, pid: int) -> bool:
        return pid in self._members and (self._members[pid].forked or self._role(pid) == "worker")

    def _role(self, pid: int) -> str:
        return self._context.grouping.programs[pid].role

    def _program_is_shell(self, pid: int) -> bool:
        return self._context.grouping.programs[pid].shell

    def _phrase(self, pid: int) -> str:
        known = (_PHRASES[wait.on] for wait in self._waits[pid] if wait.leading and wait.on in _PHRASES)
        return next(known, "something that the kernel does not name")

    def _doubt(self, blocked: list[int], idle: set[int], idle_workers: set[int]) -> str | None:
        """A sentence on why the job may yet go on, or None if nothing suggests that it will."""
        for pid in blocked:
            for wait in self._waits[pid]:
                if wait.on in {"unknown", "other", "some-lock", "file-lock"}:
                    return "What would end that wait cannot be seen from here."
                if pid not in self._ranks and wait.on in {"timer", "timed-lock", "event-timer"}:
                    return f"A thread of pid {pid} waits with a timeout, and may go on when that ends."
                if pid not in self._ranks and wait.on in {"listener", "input", "connection"}:
                    return f"Another thread of pid {pid} waits for input, and may bring it more work."
                if pid not in self._ranks and wait.on == "process" and idle.intersection(wait.others):
                    return f"Another thread of pid {pid} waits for a process that may yet answer."
        if len(self._ranks) == 1:
            return "It may be waiting for a rank on another machine that still works."
        if sleepers := idle_workers & self._ranks or (set() if self._ranks else idle_workers):
            return f"Pid {min(sleepers)} waits for a timer or for input, and may yet go on."
        return None
