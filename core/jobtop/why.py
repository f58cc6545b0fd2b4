"""`why`: gathers the stacks, variables and memory of some processes, and answers in one sentence."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from jobtop.actions.heap import HeapOutcome, ProcessMemory
from jobtop.actions.locals import LocalsOutcome
from jobtop.analysis.stacks.calls import is_still, own_frame
from jobtop.analysis.stacks.merge import Member, Role, members_of, merge, program_for
from jobtop.analysis.stacks.values import Difference, differences, split
from jobtop.analysis.stacks.wording import WAITS, named, verdict_on
from jobtop.background import in_parallel
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import Frame, Local
from jobtop.snapshot import Process
from jobtop.units import format_growth

T = TypeVar("T")
R = TypeVar("R")

STACK_SECONDS = 1.0
TIMER_SECONDS = 3.0  # what sleeps may be in the middle of a slow step, so it is watched for longer


class Part(NamedTuple):
    """The processes in question on one machine. `host` is None unless there are several machines."""

    feed: Feed
    processes: tuple[Process, ...]
    host: str | None = None


def with_descendants(roots: Iterable[Process], processes: Iterable[Process]) -> tuple[Process, ...]:
    children: dict[int, list[Process]] = {}
    for process in processes:
        children.setdefault(process.ppid, []).append(process)
    found, unvisited = {}, list(roots)
    while unvisited:
        process = unvisited.pop()
        found[process.pid] = process
        unvisited += children.pop(process.pid, ())
    return tuple(found[pid] for pid in sorted(found))


def on_each(items: Sequence[T], call: Callable[[T], R]) -> list[R | BadInputError | RefusedError]:
    """Make a call for each host at the same time. One that fails gives its error, and holds up no other."""

    def attempt(item: T) -> R | BadInputError | RefusedError:
        try:
            return call(item)
        except (BadInputError, RefusedError) as error:
            return error

    return in_parallel(attempt, items)


def sort_out(results: Sequence[R | BadInputError | RefusedError]) -> tuple[list[R], list[str]]:
    """The hosts' results, and why the other hosts have none. Raises the first error if all failed."""
    errors = [result for result in results if isinstance(result, BadInputError | RefusedError)]
    if errors and len(errors) == len(results):
        raise errors[0]
    return [it for it in results if not isinstance(it, BadInputError | RefusedError)], list(map(str, errors))


class Answer:
    """All that is known so far. Variables and memory are added once the user has agreed to a look at them."""

    def __init__(self, parts: Sequence[Part], members: list[Member], failures: Sequence[str] = ()) -> None:
        self.parts, self.members = parts, members
        self.failures = list(failures)  # why a host gave no answer
        self.notes: list[str] = []  # why the variables or the memory were not looked at
        self.groups = merge(members)
        self._verdict = verdict_on(self.groups, members) if self.groups else None
        self.differences: list[Difference] | None = None
        self.memory: list[tuple[Member, ProcessMemory]] | None = None
        self._variables: dict[Member, tuple[Local, ...]] = {}
        self._skips: dict[Member, tuple[Frame, ...]] = {}

    @property
    def waits(self) -> bool:
        return self._verdict is not None and self._verdict.state == "waits"

    @property
    def unread(self) -> list[Member]:
        return [member for member in self.members if member.stacks.reason]

    @property
    def summary(self) -> str:
        """The sentence that answers the likeliest question: a leak, then a wait, then growth."""
        if leak := next(((member, memory) for member, memory in self.memory or () if memory.found), None):
            return self._of(*leak)
        if not (verdict := self._verdict):
            return self._nothing_read()
        if self.differences and self.differences[0].odd and self.waits:
            odd = self.differences[0]
            return "; ".join(filter(None, (odd.skipped(self._skips), verdict.sentence, str(odd))))
        if self.memory and all(memory.cause == "none" for _, memory in self.memory):
            steady = f"{verdict.sentence}, and its memory did not grow steadily"
            return verdict.sentence if self.waits else steady
        # The growth of a job that hangs is a leftover of its history.
        if (growing := self.growing) and (not self.waits or self.groups[0].role == Role.TIMER):
            return (
                f"{named([growing])} grows {format_growth(growing.process.growth or 0)}; {verdict.sentence}"
            )
        # That an idle parent could not be counted says little, if its workers were.
        counted = [entry for entry in self.memory or () if entry[1].growth is not None]
        doubts = [entry for entry in counted or self.memory or () if entry[1].cause == "unknown"]
        return (
            f"{verdict.sentence}; {self._of(*doubts[0])}" if doubts and not self.waits else verdict.sentence
        )

    def _of(self, member: Member, memory: ProcessMemory) -> str:
        return f"{named([member])}: {memory.summary}" if len(self._pythons()) > 1 else memory.summary

    @property
    def growing(self) -> Member | None:
        growing = [member for member in self.members if member.process.growth]
        return max(growing, key=lambda member: member.process.growth or 0, default=None)

    @property
    def are_alike(self) -> bool:
        """Whether all ranks wait at one place, so that only their variables can tell them apart."""
        chain = [group for group in self.groups if group.role <= Role.PEER]
        return self.waits and len(chain) == 1 and len(chain[0].members) > 1

    def for_locals(self, part: Part) -> tuple[ProcessId, ...]:
        members = (m for m in self.members if m.host == part.host)
        return tuple(m.process.id for m in members if any(own_frame(t.frames) for t in m.stacks.threads))

    def for_census(self, part: Part) -> tuple[ProcessId, ...]:
        """The processes that could be leaking. One that hangs runs no code, its own or a census's."""
        launchers = {m for g in self.groups if g.role == Role.LAUNCHER for m in g.members}
        waits = self.waits
        chosen = [
            member
            for member in self._pythons()
            if member.process.growth
            or not (
                member in launchers or member.program.role == "tracker" or (waits and _is_blocked(member))
            )
        ]
        return tuple(member.process.id for member in chosen if member.host == part.host)

    def add_locals(self, part: Part, outcome: LocalsOutcome) -> None:
        members = {member.process.id: member for member in self.members if member.host == part.host}
        for read in outcome.processes:
            if member := members.get(read.process):
                self._variables[member], self._skips[member] = read.variables, read.skips
                if read.reason:
                    self.notes.append(f"No variables of {named([member])}: {read.reason}.")
        self.differences = differences(self._variables)
        self.groups = list(split(groups, self.differences)) if (groups := merge(self.members)) else []

    def add_memory(self, part: Part, outcome: HeapOutcome) -> None:
        members = {member.process.pid: member for member in self.members if member.host == part.host}
        kept = [entry for entry in self.memory or () if entry[0].host != part.host]
        added = [(members[memory.pid], memory) for memory in outcome.memory if memory.pid in members]
        if kept:
            added = sorted(kept + added, key=lambda entry: entry[1].order)
        self.memory = added
        self.notes += (f"No census: {reason}." for reason in outcome.skipped)

    def _pythons(self) -> list[Member]:
        return [m for m in self.members if m.stacks.python and m.process.state != "zombie"]

    def _nothing_read(self) -> str:
        if not self.members:
            return self.failures[0] if self.failures else "there is no process to look at"
        # A shell says less than what it runs.
        member = max(self.members, key=lambda m: (m.stacks.python, m.stacks.wait != "child", m.process.rss))
        name, wait = f"{member.process.name} {member.process.pid}", member.stacks.wait
        state = (
            f"it waits for {WAITS[wait]}" if wait in WAITS else "" if wait == "unknown" else f"it is {wait}"
        )
        if member.stacks.python:
            return f"no stack of {name}: {member.stacks.reason}"
        way_out = f"`gdb -p {member.process.pid}` shows a native stack, but stops the process meanwhile"
        return "; ".join(
            filter(None, (f"{name} is not Python, so jobtop cannot read its stack", state, way_out))
        )


def look(parts: Sequence[Part], seconds: float | None = None) -> Answer:
    """Take the stacks on every machine. Raises BadInputError or RefusedError if none answers."""
    answer = _look(parts, seconds or STACK_SECONDS)
    if seconds is None and answer.waits and answer.groups[0].role == Role.TIMER:
        return _look(parts, TIMER_SECONDS)
    return answer


def _look(parts: Sequence[Part], seconds: float) -> Answer:
    def read(part: Part) -> list[Member]:
        ids = tuple(
            process.id for process in part.processes if not (_is_jobtop(process) or _is_slurms(process))
        )
        return members_of(part.processes, part.feed.stacks(ids, seconds), part.host)

    found, failures = sort_out(on_each(parts, read))
    # Several of Slurm's nodes can be one machine, and then each shows the same ranks.
    machines: dict[object, list[Member]] = {}
    for number, members in enumerate(found):
        ranks = frozenset((m.process.id, m.process.rank) for m in members if m.is_peer and m.process.rank)
        machines.setdefault(ranks or number, members)
    return Answer(parts, [member for members in machines.values() for member in members], failures)


def _is_jobtop(process: Process) -> bool:
    """Whether it is `jobtop run`, or the jobtop that serves a Slurm job's node from inside that job."""
    return program_for(process).title == "jobtop"


def _is_slurms(process: Process) -> bool:
    """Whether it is the `sleep` with which slurmstepd keeps a job's extern step open."""
    return process.user == "root" and process.name == "sleep" and process.command[1:] == ("100000000",)


def _is_blocked(member: Member) -> bool:
    """Whether none of its threads has run the program's code, or will when a timer ends."""
    threads = [thread for thread in member.stacks.threads if own_frame(thread.frames)]
    is_awake = (not is_still(t) or t.wakes or t.wait in {"timer", "running"} for t in threads)
    return bool(member.stacks.threads) and not any(is_awake)
