"""Judges a file by the process that owns it: one that it names, or one that has it locked or open."""

import math
import os
from typing import NamedTuple

from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Judgement
from jobtop.metadata.liveness import START_SLACK, may_be_shared
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.units import MINUTE

CLOCK_ERROR = 15 * MINUTE  # of a file server's clock, or from a step of this one's that left no trace
MAX_START_SECONDS = 15 * MINUTE  # from a process's start until it writes its pid

Processes = tuple[ProcessId, ...]


class Owner(NamedTuple):
    judgement: Judgement
    suspected: bool = False  # the verdict is `unknown` because a process here may be the owner


def by_pid(
    context: ScanContext,
    path: str,
    stat: os.stat_result,
    pid: int,
    host: str = "",
    namespace: int | None = None,
) -> Owner:
    """Judges a file that names its owner's pid, and perhaps its host and its pid namespace."""
    index, written = context.index, stat.st_mtime
    if host and not index.is_named(host):
        return _unknown(f"pid {pid} is on {host}; run jobtop there")
    same_namespace = namespace in (None, index.namespace)
    try:
        process = index.process(pid) if same_namespace else None
    except PermissionError:
        return _unknown(f"pid {pid} exists, but /proc hides it from this user", suspected=True)
    # The lowest pids are the kernel's and init's on the host, and a job's in a container.
    if process and (process.kernel or (pid == 1 and not index.is_contained)):
        process = None
    if process and (index.started(process) <= written + START_SLACK or context.owners.ran(path, process.id)):
        context.owners.saw_die(context, path, (process.id,), written)
        state = "stopped" if process.state == "stopped" else "running"
        return Owner(Judgement("live", (f"{_named(process)} is {state}",), (process.id,)))
    dead = context.owners.saw_die(context, path, (), written)
    seen_to_die = any(owner.pid == pid for owner in dead)
    if process and not seen_to_die and _may_have_written(context, process, written):
        later = "it seems to have started after the file was written, but a clock may have stepped"
        return _unknown(f"pid {pid} ({process.name}) is running; {later}", suspected=True)
    gone = f"pid {pid} is now {process.name}, which started after the file was written" if process else None
    gone = gone or f"pid {pid} is not running here"
    if not (index.is_unique_name(host) or index.is_local(path)):
        return _unknown(f"{gone}, but {may_be_shared(context, path)}")
    for inner in index.in_containers(pid) if namespace != index.namespace else ():
        if _may_have_written(context, inner, written):
            return _unknown(f"{gone}, but {inner.name} ({inner.pid}) has that pid in a container", True)
    if namespace != index.namespace and not seen_to_die and index.may_have_given(pid):
        if index.is_contained and (not same_namespace or may_be_outside(context, path, stat, pid)):
            return _unknown(f"{gone}, but it may run outside this container; run jobtop on the host")
        if index.hides_processes and stat.st_uid != os.geteuid():
            return _unknown(f"{gone}, but /proc hides the containers of the file's owner from this user")
    return Owner(Judgement("stale", (gone,), dead))


def may_be_outside(context: ScanContext, path: str, stat: os.stat_result, pid: int | None = None) -> bool:
    """Whether a file may have been written from outside jobtop's container.

    One from inside was changed since the container started, and names a pid that the container gave out
    at about that time. Pids are given out in order, so the living ones on either side of it tell when.
    """
    index, changed = context.index, stat.st_ctime
    if not index.is_contained or index.is_private(path):
        return False
    if index.is_volume(path):  # the containers of a pod start together, and give out the same pids
        return True
    if changed < index.container_started or (pid and pid > index.highest_pid):
        return True
    before, after = index.neighbours(pid) if pid else (None, None)
    too_early = before is not None and changed + START_SLACK < index.earliest_start(before)
    given_by = max(index.started(after), index.container_started) if after else math.inf
    return too_early or changed > given_by + MAX_START_SECONDS


def started_by(
    context: ScanContext, processes: list[ProcessSample], moment: float
) -> tuple[Processes, Processes]:
    """The processes that had started by `moment`, and all that may have if the clock has stepped since.

    A job is often started again within minutes, so only a stopped process is allowed the whole CLOCK_ERROR.
    """
    index, moment = context.index, moment + START_SLACK
    surely = [process for process in processes if index.started(process) <= moment]
    perhaps = [
        process
        for process in processes
        if process in surely
        or index.earliest_start(process) <= moment + CLOCK_ERROR * (process.state == "stopped")
    ]
    return tuple(process.id for process in surely), tuple(process.id for process in perhaps)


def by_lock(context: ScanContext, path: str, stat: os.stat_result, name: str = "it") -> Judgement | None:
    """A `live` judgement if a process here has the file locked, or else None."""
    holders = context.index.holders(path, stat)
    if not (holders or context.index.lockers(stat)):
        return None
    who = with_state(holders[0]) if holders else "a process that jobtop cannot inspect"
    waits = (f"{_named(waiter)} waits for that lock" for waiter in context.index.waiters(stat)[:3])
    evidence = (f"{name} is locked by {who}", *waits)
    return Judgement("live", evidence, tuple(process.id for process in holders))


def in_use(context: ScanContext, path: str, stat: os.stat_result, name: str = "it") -> Judgement | None:
    """A `live` judgement if a process here has the file locked or open, or else None."""
    if locked := by_lock(context, path, stat, name):
        return locked
    if not (openers := context.index.openers(path, stat)):
        return None
    owners = tuple(process.id for process in openers)
    stopped = ", and is stopped" if openers[0].state == "stopped" else ""
    return Judgement("live", (f"{_named(openers[0])} has {name} open{stopped}",), owners)


def with_state(process: ProcessSample) -> str:
    """A process in words, such as `pid 12 (python), which is stopped`."""
    state = "in an uninterruptible wait" if process.state == "disk-wait" else process.state
    return f"{_named(process)}, which is {state}"


def _may_have_written(context: ScanContext, process: ProcessSample, written: float) -> bool:
    return context.index.earliest_start(process) <= written + CLOCK_ERROR


def _unknown(evidence: str, suspected: bool = False) -> Owner:
    return Owner(Judgement("unknown", (evidence,)), suspected)


def _named(process: ProcessSample) -> str:
    return f"pid {process.pid} ({process.name})"
