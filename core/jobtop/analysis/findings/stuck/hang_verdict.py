"""Judges from their merged stacks whether ranks that make no progress hang, or wait for a good reason."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.findings.stuck.spins import MAY_SPIN, SPIN_POWER, spin_of
from jobtop.analysis.jobs.env_tags import ranks_in
from jobtop.analysis.stacks.calls import calls_of, collective_of, kind_of, name_of, own_frame
from jobtop.analysis.stacks.merge import Group, Member, Role
from jobtop.snapshot import Job

BUSY_PERCENT = 5  # of a CPU, in threads that Python does not know

ELSEWHERE = "It may be waiting for a rank on another machine that still works."
MAY_GO_ON = "What the odd one waits for may yet come."


class Hang(NamedTuple):
    doubt: str | None  # a reason why it may yet go on
    evidence: tuple[str, ...] = ()


def chain_of(groups: Sequence[Group]) -> list[Group]:
    """The groups that take part in the wait."""
    return [group for group in groups if group.role <= Role.PEER]


def signature(groups: Sequence[Group]) -> Hashable:
    """What stays the same for as long as the ranks hang. It is None if they move."""
    chain = chain_of(groups)
    if not chain or not all(group.still for group in chain):
        return None
    return frozenset(
        (
            member.process.id,
            tuple((frame.function, frame.line) for frame in thread.frames[thread.wait == "running" :]),
            # A thread that sleeps in a collective runs only when that is complete.
            thread.runs if thread.wait == "lock" and kind_of(thread) == "collective" else None,
        )
        for group in chain
        for member, thread, _ in group.placed
    )


def is_whole(context: RuleContext, peers: Sequence[Member]) -> bool | None:
    """Whether all the ranks of the launch are on this machine, or None if its tags do not say."""
    samples = (context.tree.processes[peer.process.pid] for peer in peers)
    ranks = [rank for sample in samples for rank in ranks_in(sample)[:1] if rank.size]
    if not ranks:
        return None
    return all(rank.size == rank.local_size or (rank.size or 0) <= len(peers) for rank in ranks)


def awaits_start(context: RuleContext, groups: Sequence[Group], peers: Sequence[Member]) -> bool:
    """Whether the ranks here only wait for those of other machines to start."""
    chain = chain_of(groups)
    in_rendezvous = bool(chain) and all(kind_of(group.thread) == "rendezvous" for group in chain)
    return in_rendezvous and not is_whole(context, peers)


def judge(context: RuleContext, job: Job, groups: Sequence[Group], peers: Sequence[Member]) -> Hang | None:
    """The hang that these stacks show if they hold, or None if a healthy job could have them."""
    chain = chain_of(groups)
    if not (peers and chain) or awaits_start(context, groups, peers) or _serves(chain, peers):
        return None
    if any(share > SPIN_POWER for share in _power_shares(context, job)):
        return None
    elsewhere = ELSEWHERE if is_whole(context, peers) is False else None
    collectives = [name_of(frame) for group in chain if (frame := collective_of(group.thread))]
    # At these, ranks wait on purpose while one of them saves, evaluates or prepares data.
    is_deliberate = all("barrier" in name or "broadcast" in name or "init" in name for name in collectives)
    if not collectives:
        return _without_collective(context, job, chain, peers)
    if chain[0].role == Role.PEER:
        return None if elsewhere and is_deliberate else Hang(elsewhere)
    odd = [group for group in chain if group.role < Role.PEER]
    if running := [group.thread for group in odd if group.thread.wait == "running"]:
        # Native code may compute for any time. Python that calls nothing for minutes seldom ends.
        loops = all(thread.holds_gil and not calls_of(thread.frames) for thread in running)
        doubt = "A long computation in one function would look the same."
        return Hang(doubt) if loops and not is_deliberate else None
    processes = (context.processes[member.process.pid] for group in odd for member in group.members)
    if any((process.cpu_percent or 0) > BUSY_PERCENT for process in processes):
        return None
    return Hang(None if _is_dead_end(chain[0]) and not elsewhere else MAY_GO_ON)


def _without_collective(
    context: RuleContext, job: Job, chain: Sequence[Group], peers: Sequence[Member]
) -> Hang | None:
    ranks = [rank for peer in peers for rank in ranks_in(context.tree.processes[peer.process.pid])[:1]]
    if all(rank.launcher == "srun" for rank in ranks) and not job.gpu_memory:
        return None  # srun's tasks often have nothing in common
    if spin := spin_of(context, job):  # whether its threads spin too, or sleep until the GPU is done
        return Hang(MAY_SPIN, (spin.evidence,))
    if any(group.thread.wait == "running" for group in chain):
        return None
    is_idle = not any(context.jobs_on_gpus().get(job.id, {}).values())
    return Hang(MAY_GO_ON) if is_idle and _is_dead_end(chain[0]) else None


def _serves(chain: Sequence[Group], peers: Sequence[Member]) -> bool:
    """Whether a rank waits for requests, as the first one of an inference server does."""
    for group in chain:
        if group.role in {Role.QUEUE, Role.TIMER, Role.JOIN}:
            threads = (
                thread for member in group.members if member in peers for thread in member.stacks.threads
            )
            if any(kind_of(thread) == "serving" for thread in threads):
                return True
    return False


def _is_dead_end(group: Group) -> bool:
    """Whether its threads sleep on locks, and no other thread of the program's could release one."""
    threads = [
        thread
        for member in group.members
        for thread in member.stacks.threads
        if thread.main or own_frame(thread.frames)
    ]
    return all(thread.wait == "lock" and not thread.wakes for thread in threads)


def _power_shares(context: RuleContext, job: Job) -> list[float]:
    """The share of its power limit that each GPU draws on which the job is at work, where that is known."""
    works = context.jobs_on_gpus().get(job.id, {})
    return [
        reading.power / reading.power_limit
        for gpu, reading in zip(context.gpus, context.sample.gpus.gpus, strict=True)
        if works.get(gpu.label) and gpu.utilization and reading.power is not None and reading.power_limit
    ]
