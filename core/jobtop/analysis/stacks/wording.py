"""Puts merged stacks into words."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from jobtop.analysis.jobs.ranks import listed_ranks
from jobtop.analysis.stacks.calls import (
    calls_of,
    collective_of,
    in_idle_loop,
    is_still,
    join_of,
    kind_of,
    located,
    name_of,
    own_frame,
    place_of,
)
from jobtop.analysis.stacks.merge import PEER_KINDS, Group, Member, Role
from jobtop.sample.stacks import Thread, ThreadWait
from jobtop.text import counted

MAX_PIDS, MAX_CLAUSES = 4, 3

WAITS: dict[ThreadWait, str] = {
    "timer": "a timer",
    "signal": "a signal",
    "child": "a child to end",
    "file-lock": "a file lock",
    "connection": "a connection",
    "input": "its standard input",
    "read": "data to read",
    "write": "room to write",
    "poll": "input",
    "lock": "a lock",
    "disk": "a disk or a file server",
}


class Verdict(NamedTuple):
    state: Literal["waits", "works"]
    place: str  # who is where
    lead: str = ""  # the words before it, if it works

    @property
    def sentence(self) -> str:
        return f"{self.lead}: {self.place}" if self.lead else self.place


def verdict_on(groups: Sequence[Group], members: Sequence[Member]) -> Verdict:
    """Whether the processes wait or work, and the sentence that says where. There must be a group."""
    chain = [group for group in groups if group.role <= Role.PEER] or [groups[0]]
    waiting = [group for group in chain if group.role == Role.PEER and group.still]
    # A rank that moves while every other stays in a collective is what they all wait for.
    peers_move = any(group.role == Role.PEER and not group.still for group in chain)
    busy = next((group for group in chain if not group.still or group.thread.wait == "running"), None)
    if busy and (peers_move or not waiting) and chain[0].role != Role.HALTED:
        if busy.still and busy.role == Role.PEER and not peers_move:
            return Verdict("waits", _waits(chain, members))
        if busy.still:  # a long computation and an endless loop look the same
            return Verdict("works", _waits(chain, members), "it is working, but stays in one place")
        may_poll = all(is_still(group.thread) for group in chain)
        return Verdict(
            "works", _works(busy, chain), "it is working, or polling" if may_poll else "it is working"
        )
    # Outside Python's lock it computes, as in a long matmul, however long the others wait.
    computes = (
        chain[0].role == Role.OWN and chain[0].thread.wait == "running" and not chain[0].thread.holds_gil
    )
    if waiting and (computes or not chain[0].still):
        return Verdict("works", _waits(chain, members), "it is working")
    return Verdict("waits", _waits(chain, members))


def who(group: Group) -> str:
    """The threads of a group: `ranks 0, 1, 3`, `pid 812 (rank 2's worker)` or `thread writer of pid 812`."""
    processes = named(group.members)
    if group.thread.main:
        return processes
    if len(group.placed) > 1:
        return f"{counted(len(group.placed), 'thread')} of {processes}"
    return f"{f'thread {group.thread.name}' if group.thread.name else 'a thread'} of {processes}"


def named(members: Sequence[Member]) -> str:
    ranks = [member.process.rank for member in members if member.process.rank is not None]
    has_ranks = len(ranks) == len(members)
    hosts = {member.host for member in members}
    on = f" on {members[0].host}" if len(hosts) == 1 and members[0].host else ""
    if has_ranks and all(member.is_peer for member in members) and len(set(ranks)) == len(ranks):
        return listed_ranks(ranks) + on
    if len(members) > MAX_PIDS or len(hosts) > 1:
        return counted(len(members), "process") + (f" of {listed_ranks(ranks)}" if has_ranks else "") + on
    pids = f"pid{'s' * (len(members) > 1)} {', '.join(str(member.process.pid) for member in members)}"
    parent = members[0].parent
    if has_ranks and all(not member.is_peer and member.parent for member in members):
        pids = pids.replace("pid", "worker")
    if not has_ranks and len(members) == 1 and parent and parent.is_peer and not members[0].is_peer:
        return f"{pids} (child of {parent.process.pid}){on}"
    return pids + (f" of {listed_ranks(ranks)}" if has_ranks else "") + on


def awaited_by(thread: Thread) -> str:
    """What a thread waits in or for, such as `in all_reduce` or `for a lock`; empty if that is unknown."""
    if collective := collective_of(thread):
        return f"in {name_of(collective)}"
    if thread.wait in {"running", "stopped"}:
        return ""
    if in_idle_loop(thread):
        return "for an event, as all its asyncio tasks do"
    if (join := join_of(thread)) and join.file.endswith("dataloader.py"):
        return "for its DataLoader"
    calls = calls_of(thread.frames)
    if calls and own_frame(thread.frames) and thread.wait != "disk" and name_of(calls[-1])[:2] != "__":
        return f"in {(join or calls[-1]).function}"
    return f"for {WAITS[thread.wait]}" if thread.wait in WAITS else ""


def _where(group: Group) -> str:
    place = place_of(group.frames)
    return f"in {located(place)}" if place else "outside Python code"


def _verb(group: Group, singular: str, plural: str) -> str:
    return f"{who(group)} {plural if len(group.placed) > 1 else singular}"


def _clause(group: Group) -> str:
    if group.thread.wait == "stopped":
        return f"{_verb(group, 'is', 'are')} stopped {_where(group)}"
    if not group.still:
        return f"{_verb(group, 'works', 'work')} {_where(group)}"
    if group.thread.wait == "running" and kind_of(group.thread) not in PEER_KINDS:
        return f"{_verb(group, 'keeps', 'keep')} running {_where(group)}"
    return ", ".join(
        filter(None, (f"{_verb(group, 'waits', 'wait')} {_where(group)}", awaited_by(group.thread)))
    )


def _works(busy: Group, chain: Sequence[Group]) -> str:
    moving = [group for group in chain if not group.still and _where(group) == _where(busy)]
    placed = tuple(p for group in moving for p in group.placed if p.thread.main == busy.thread.main)
    return f"{_verb(busy._replace(placed=placed), 'runs', 'run')} {_where(busy)}"


def _waits(chain: Sequence[Group], members: Sequence[Member]) -> str:
    first, *rest = chain
    it = "it" if len(first.placed) == 1 else "them"
    clauses, in_collectives = [_clause(first)], [group for group in rest if group.role == Role.PEER]
    if first.role == Role.PEER:
        clauses += map(_clause, in_collectives)
    else:
        clauses += (_clause(group) for group in rest if group.role == first.role == Role.OWN)
        if len(clauses) > 1:
            it = "them"
        clauses += _unread_child(first)
        for group in in_collectives:
            seen = collective_of(group.thread)
            clauses.append(
                f"{_verb(group, 'waits', 'wait')} for {it} in {name_of(seen)}" if seen else _clause(group)
            )
        if len(clauses) == 1:
            clauses += map(_clause, [group for group in rest if own_frame(group.frames)][:1])
    if len(clauses) > MAX_CLAUSES:
        clauses[MAX_CLAUSES:] = [f"others are at {counted(len(clauses) - MAX_CLAUSES, 'more place')}"]
    if first.role == Role.PEER and (absent := _absent_ranks(members)):
        clauses.append(f"{listed_ranks(absent)} {'were' if absent[1:] else 'was'} not seen")
    return "; ".join(clauses)


def _unread_child(group: Group) -> list[str]:
    """The program that is not Python, for which a thread seems to wait."""
    others = [child for child in group.members[0].children if not child.stacks.python]
    if group.role != Role.JOIN or not others:
        return []
    child, wait = others[-1].process, others[-1].stacks.wait
    state = (
        f"waits for {WAITS[wait]}"
        if wait in WAITS
        else "is not Python"
        if wait == "unknown"
        else f"is {wait}"
    )
    return [f"below it, {child.name} {child.pid} {state}"]


def _absent_ranks(members: Sequence[Member]) -> list[int]:
    """The gaps among the ranks that have stacks."""
    ranks = sorted({rank for m in members if m.is_peer and (rank := m.process.rank) is not None})
    is_dense = ranks and ranks[-1] - ranks[0] < 2 * len(ranks) + 1
    return sorted(set(range(ranks[0], ranks[-1])).difference(ranks)) if is_dense else []
