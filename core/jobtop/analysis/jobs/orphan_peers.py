"""What the pipes, sockets and locks of possible orphans say about who still needs or can wake them."""

from collections.abc import Collection, Mapping

from jobtop.analysis.jobs.orphan_reasons import ASLEEP, IDLE, ORDER, WORKING, WRITES, Verdict
from jobtop.sample.process import ProcessSample
from jobtop.sample.waits import OrphanEvidence


def still_needed(
    own: Mapping[int, Verdict],
    read: Mapping[int, OrphanEvidence],
    pool: set[int],
    lockers: set[int],
    useless: set[int],
) -> dict[int, Verdict]:
    """New verdicts for processes that look useless alone, but share a queue or a lock with a working one."""
    found = {}
    pooled = pool & own.keys()
    peers = {peer for pid in pooled for peer in read[pid].peers} - useless
    verdicts = [own.get(pid, WRITES) for pid in sorted(pooled | peers)]
    doubts = [verdict for verdict in verdicts if verdict.state != "proven"]
    if doubts:
        found = dict.fromkeys(pooled, min(doubts, key=lambda verdict: ORDER.index(verdict.state)))
    working = {pid for pid, verdict in own.items() if verdict == WORKING}
    if lockers & working:
        found |= {pid: WORKING for pid in lockers & read.keys() - pool if "lock" in read[pid].threads}
    found |= {
        pid: WORKING for pid in own.keys() & read.keys() if own[pid] == IDLE and read[pid].wakers & working
    }
    # A producer can sleep for long between two items, while a consumer stores or sends them.
    at_work = [e for pid, e in read.items() if pid in working and (e.writes_files or e.connected)]
    for pid in (pid for pid, verdict in own.items() if verdict == ASLEEP):
        if any(pid in other.peers or (other.semaphores and pid in lockers) for other in at_work):
            found.setdefault(pid, WORKING if read[pid].wrote else IDLE)
    return found


def talks_to_others(evidence: OrphanEvidence, group: set[int]) -> bool:
    """Whether it waits on, or is connected to, anything but the processes of its group."""
    is_remote = evidence.connected and not evidence.tcp_peers
    return is_remote or not (evidence.peers | evidence.tcp_peers) <= group


def is_unheard(process: ProcessSample, evidence: OrphanEvidence, roots: Collection[int]) -> bool:
    """Whether it is a worker of a `Pool` whose pipe for results has no reader.

    Such a worker holds one end of each queue, where a process that only inherited a queue holds both.
    """
    ends = evidence.pipe_ends
    if process.forked and process.pid in roots:
        # Any pipe that a fork inherited may be broken. A Pool makes its one two-ended pipe after its queues.
        return ends.count("both") == 1 and ends[: ends.index("both")][-2:] == ("read", "broken")
    # A spawned child has one more, by which its parent would have seen it end.
    return "both" not in ends and ends.count("broken") > (not process.forked)


def waits_for_good(evidence: OrphanEvidence, pooled: bool) -> bool:
    """Whether only another process could end its wait. A signal's handler can release a private lock."""
    if evidence.threads == {"own-lock"}:
        return False
    # A worker that waits for its next task has only inherited its parent's handlers.
    return not evidence.awaits_signal or (pooled and bool(evidence.threads & {"reading", "lock"}))


def never_woken(blocked: Mapping[int, OrphanEvidence], useless: set[int], lockers: set[int]) -> set[int]:
    """The blocked processes that wait only on one another or on proven orphans."""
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
