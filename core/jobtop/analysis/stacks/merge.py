"""Groups the threads that are at the same place, and orders the groups by who waits for whom.

A wait is passed down: ranks in a collective wait for the rank that is not, that rank may wait for its worker,
and the worker for one of its threads. The last in that chain comes first.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from jobtop.analysis.jobs.programs import LAUNCHERS, Program, program_of
from jobtop.analysis.stacks.calls import (
    MIN_WAKES,
    Kind,
    is_still,
    joins_process,
    kind_of,
    own_frame,
    place_of,
)
from jobtop.sample.process import Launch, ProcessSample
from jobtop.sample.stacks import Frame, ProcessStacks, Thread
from jobtop.snapshot import Process

PEER_KINDS = frozenset({"collective", "rendezvous"})


class Role(IntEnum):
    """A thread's part in a wait, the likeliest culprit first."""

    HALTED = 0  # stopped, or in an uninterruptible wait
    OWN = 1
    TIMER = 2
    QUEUE = 3
    JOIN = 4
    PEER = 5  # it waits for the other ranks
    BYSTANDER = 6  # it runs the program's own code, and nothing waits for it
    LAUNCHER = 7
    IDLE = 8  # a library's worker or side thread, with nothing to do


_ROLES: dict[Kind, Role] = {
    "own": Role.OWN,
    "timer": Role.TIMER,
    "queue": Role.QUEUE,
    "serving": Role.QUEUE,
    "join": Role.JOIN,
    "collective": Role.PEER,
    "rendezvous": Role.PEER,
}


@dataclass(eq=False)
class Member:
    """A process with its stacks. `host` is None unless several hosts are merged."""

    process: Process
    stacks: ProcessStacks
    host: str | None = None
    parent: "Member | None" = None  # the nearest ancestor that has stacks
    children: "list[Member]" = field(default_factory=list)
    is_peer: bool = False  # it is a rank itself, and no helper or launcher of one

    @property
    def main(self) -> Thread | None:
        return next((thread for thread in self.stacks.threads if thread.main), None)

    @property
    def program(self) -> Program:
        return program_for(self.process)

    def ancestors(self) -> Iterator["Member"]:
        above = self.parent
        while above:
            yield above
            above = above.parent


class Placed(NamedTuple):
    member: Member
    thread: Thread
    role: Role


class Group(NamedTuple):
    """The threads that are at the same place."""

    placed: tuple[Placed, ...]
    still: bool
    role: Role

    @property
    def thread(self) -> Thread:
        return self.placed[0].thread

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.thread.frames

    @property
    def members(self) -> list[Member]:
        return list(dict.fromkeys(placed.member for placed in self.placed))


def program_for(process: Process) -> Program:
    launch = Launch(process.command)
    return program_of(ProcessSample(process.pid, 0, 0, process.name, process.state, launch=launch))


def members_of(
    processes: Iterable[Process], stacks: Iterable[ProcessStacks], host: str | None = None
) -> list[Member]:
    """The processes of one host that were looked at, linked into their tree."""
    known = {process.pid: process for process in processes}
    members = {
        read.process.pid: Member(process, read, host)
        for read in stacks
        if (process := known.get(read.process.pid)) and process.id == read.process
    }
    for member in members.values():
        seen, pid = {member.process.pid}, member.process.ppid
        while pid in known and pid not in seen and not (pid in members and members[pid].main):
            seen.add(pid)
            pid = known[pid].ppid
        above = members.get(pid) if pid not in seen else None
        if above and member not in above.ancestors():
            member.parent = above
            above.children.append(member)
    _find_peers(list(members.values()))
    return list(members.values())


def merge(members: Sequence[Member]) -> list[Group]:
    """The groups of all threads, the likeliest culprit first."""
    launchers = {above for member in members if member.is_peer for above in member.ancestors()}
    waiting = _wait_unseen([member for member in members if member.is_peer])
    awaited: dict[Member, bool] = {}
    groups: dict[Hashable, list[Placed]] = {}
    for member in sorted(members, key=lambda member: len(list(member.ancestors()))):
        if not (main := member.main):
            continue
        above = member.parent
        is_awaited = member.is_peer or not above or awaited[above]
        role = Role.PEER if member in waiting else _main_role(member, main, is_awaited, member in launchers)
        # Ranks are awaited in any case, and whatever else their launcher starts is not.
        awaited[member] = is_awaited and (
            role in {Role.TIMER, Role.QUEUE, Role.JOIN} or (role >= Role.LAUNCHER and member not in launchers)
        )
        for thread in member.stacks.threads:
            placed = Placed(member, thread, role if thread.main else _side_role(thread, main, role))
            groups.setdefault(_key(thread, member.is_peer), []).append(placed)
    # A place that some threads wait at with no one waiting for them is an ordinary one.
    merged = [
        Group(tuple(all_), is_still(all_[0].thread), max(p.role for p in all_)) for all_ in groups.values()
    ]
    return _with_loops_moving(sorted(merged, key=_order))


def _with_loops_moving(groups: list[Group]) -> list[Group]:
    """A loop of light steps is asleep at every look, just as one that polls. Only a rank that waits tells."""
    if not groups or any(g.role == Role.PEER and g.still for g in groups):
        return groups
    role = groups[0].role
    if not (least := {Role.TIMER: 1, Role.QUEUE: MIN_WAKES}.get(role)):
        return groups
    return [
        g._replace(still=False) if g.role == role and (g.thread.wakes or 0) >= least else g for g in groups
    ]


def _find_peers(members: list[Member]) -> None:
    python = [member for member in members if member.main]
    for member in python:
        rank, above = member.process.rank, member.parent
        has_own_rank = rank is not None and not (above and above.process.rank == rank)
        meets = any(kind_of(thread) in PEER_KINDS for thread in member.stacks.threads if thread.main)
        is_launched = above is not None and above.program.role in LAUNCHERS
        member.is_peer = (has_own_rank or meets or is_launched) and member.program.role in {"work", "worker"}
    # Ranks that a script forks or spawns have no tags, but they start in the same function.
    entries = {(m.process.ppid, _entry(m)) for m in python if m.is_peer and m.process.rank is None}
    for member in python:
        if _entry(member) and (member.process.ppid, _entry(member)) in entries:
            member.is_peer = True


def _entry(member: Member) -> tuple[str, str] | None:
    frame = own_frame(member.main.frames[::-1]) if member.main else None
    return (frame.file, frame.function) if frame else None


def _wait_unseen(peers: list[Member]) -> set[Member]:
    """The ranks that seem to wait for the others, where no stack shows a collective.

    MPI's calls have no Python frame, and NCCL's return early, so that ranks spin at a later line.
    """
    mains = {peer: main for peer in peers if (main := peer.main)}
    if any(kind_of(main) in PEER_KINDS for main in mains.values()):
        return set()
    still = {
        peer: _key(main, True) for peer, main in mains.items() if is_still(main) and kind_of(main) == "own"
    }
    key, count = next(iter(Counter(still.values()).most_common(1)), (None, 0))
    if len(mains) / 2 < count < len(mains):
        return {peer for peer in still if still[peer] == key}
    spinning = {peer for peer in still if mains[peer].wait == "running"}
    return spinning if any(is_still(mains[peer]) for peer in mains.keys() - spinning) else set()


def _main_role(member: Member, main: Thread, is_awaited: bool, launches: bool) -> Role:
    if main.wait in {"stopped", "disk"} and main.held:
        return Role.HALTED
    kind, has_own = kind_of(main), bool(own_frame(main.frames))
    if not member.is_peer:
        is_blocked = kind == "own" and has_own and main.wait != "running"  # it may be the first rank
        if (launches and not is_blocked) or member.program.role in LAUNCHERS:
            return Role.LAUNCHER
        if member.program.role == "tracker" or (
            member.parent and not has_own and kind in {"queue", "serving"}
        ):
            return Role.IDLE
    if not is_awaited:
        return Role.BYSTANDER
    return _ROLES[kind]


def _side_role(thread: Thread, main: Thread, main_role: Role) -> Role:
    kind = kind_of(thread)
    if kind in PEER_KINDS:
        return Role.PEER
    if not own_frame(thread.frames) and not (
        kind == "own" and main_role == Role.JOIN and _in_package(thread)
    ):
        return Role.IDLE
    if main_role == Role.JOIN and (kind == "own" or not (kind == "serving" or joins_process(main))):
        return _ROLES[kind]
    # A thread on a timer or a queue is a heartbeat or a logger, unless the main one joins it.
    may_wait = main_role in {Role.TIMER, Role.QUEUE} or (main_role == Role.OWN and main.wait == "lock")
    return Role.OWN if may_wait and kind == "own" else Role.BYSTANDER


def _in_package(thread: Thread) -> bool:
    """Whether it runs a task of a pool of threads, as opposed to a library's own loop."""
    return any(frame.file.endswith("concurrent/futures/thread.py") for frame in thread.frames[1:])


def _key(thread: Thread, is_peer: bool) -> Hashable:
    frames, still = thread.frames, is_still(thread)
    if not still:  # it moves about, so only the function that it stays in counts
        place = place_of(frames)
        return still, thread.main, is_peer, place and (place.file, place.function)
    if thread.wait == "running" and frames and not frames[0].library and thread.lines > 1:
        return still, thread.main, is_peer, (frames[0].file, frames[0].function), frames[1:]
    # Hosts may keep their libraries in different folders, and one that polls may be at any of its lines.
    path = tuple((f.function, None if f.library else (f.file, f.line)) for f in frames)
    return still, thread.main, is_peer, thread.wait == "stopped", path


def _order(group: Group) -> tuple[object, ...]:
    member, thread, _ = group.placed[0]
    depth = len(list(member.ancestors()))
    is_side = not thread.main
    # What a thread joins comes before it. Of two that wait on queues, the one that the job waits for does.
    nearness = -depth - is_side if group.role == Role.JOIN else is_side
    return (
        group.role,
        not own_frame(group.frames),
        not group.still,
        nearness,
        len(group.placed),
        member.process.rank or 0,
        member.process.pid,
    )
