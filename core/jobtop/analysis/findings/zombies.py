"""Finds children that have ended and that their parent does not reap."""

import os
from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.jobs.programs import SHELLS
from jobtop.analysis.jobs.ranks import with_rank
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import Finding
from jobtop.text import counted, signal_name
from jobtop.units import format_duration

MAX_LISTED = 5
FEW = 2  # a busy parent may leave this many successful children unreaped
BATCH_SECONDS = 30  # children that started this close together are one batch
READ_SECONDS = 3  # for the sampler to learn what a parent waits on
BUSY_SECONDS, BUSY_SHARE = 1, 0.1  # of CPU, and of its life, for a parent that has work of its own
IDLERS = frozenset({"sleep", "tail", "tee", "cat"})  # keep a script or a container alive, and do no work


class Zombies(Rule):
    kind = "zombies"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._since: dict[int, float] = {}
        self._found_dead: set[int] = set()  # in the first sample, so there is no telling for how long
        self._execed: dict[int, float] = {}  # by pid, when it was last seen as the program before its exec
        self._last_clock = 0.0

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now = context.sample.clock
        for pid in context.change.ended:
            self._since.pop(pid, None)
            self._found_dead.discard(pid)
            self._execed.pop(pid, None)
        for process in context.sample.changed:
            before = context.change.before[process.pid]
            if before and before.stack and process.stack not in {0, before.stack}:
                self._execed[process.pid] = self._last_clock
            if process.state == "zombie":
                self._since.setdefault(process.pid, now)
            else:  # its main thread had ended, and another has called exec
                self._since.pop(process.pid, None)
        self._last_clock = now
        if not context.watched:
            self._found_dead = set(self._since)
            return
        by_parent: dict[int, list[ProcessSample]] = {}
        for pid, since in self._since.items():
            if pid in self._found_dead or now - since >= self.config.zombie_after:
                zombie = context.tree.processes[pid]
                by_parent.setdefault(zombie.ppid, []).append(zombie)
        for zombies in by_parent.values():
            parent = context.tree.parent(zombies[0])
            if neglected := self._neglected(context, parent, zombies) if parent else zombies:
                yield self._finding(context, neglected)

    def lacks_history(self, context: RuleContext) -> bool:
        return not context.watched

    def _neglected(
        self, context: RuleContext, parent: ProcessSample, zombies: list[ProcessSample]
    ) -> list[ProcessSample]:
        """The zombies to report: all but those that a healthy program has."""
        if parent.name in IDLERS:
            return zombies
        own = [zombie for zombie in zombies if not self._is_inherited(context, parent, zombie)]
        waited = context.sample.clock - min(self._since[zombie.pid] for zombie in zombies)
        if waited < self.config.zombie_after + READ_SECONDS and _is_unread(context, parent):
            return []
        awaited = _awaited_child(context, parent)
        own = [
            zombie
            for zombie in own
            if zombie.wait_status
            or not awaited
            or abs(zombie.start_time - awaited.start_time) > BATCH_SECONDS
        ]
        is_busy = parent.cpu_seconds >= max(
            BUSY_SECONDS, BUSY_SHARE * (context.sample.clock - parent.start_time)
        )
        return [] if is_busy and len(own) <= FEW and not any(zombie.wait_status for zombie in own) else own

    def _is_inherited(self, context: RuleContext, parent: ProcessSample, zombie: ProcessSample) -> bool:
        """Whether a script started it and then called exec, so that the parent has never heard of it."""
        if zombie.wait_status and os.WIFSIGNALED(zombie.wait_status):
            return False
        if zombie.start_time <= self._execed.get(parent.pid, 0):
            return True
        program = context.grouping.programs[parent.pid]
        if program.shell or zombie.start_time - parent.start_time > BATCH_SECONDS:
            return False
        if zombie.forked:  # it has the name that its parent had then
            is_shell = zombie.name in SHELLS or zombie.name.endswith(".sh")
            never_forks = program.collects and not program.python  # as a JVM does not, without exec
            if zombie.name != parent.name and (is_shell or never_forks):
                return True
        # No interpreter is up within one clock tick.
        at_once = program.collects and not zombie.forked and zombie.start_time == parent.start_time
        return at_once or (zombie.background and not parent.background)

    def _finding(self, context: RuleContext, zombies: list[ProcessSample]) -> Finding:
        first = zombies[0]
        parent = context.tree.parent(first)
        who = f"{context.grouping.programs[parent.pid].title} {parent.pid}" if parent else f"pid {first.ppid}"
        who = with_rank(who, context.processes[parent.pid].rank if parent else None)
        waited = format_duration(context.sample.clock - self._since[first.pid])
        evidence = [f"{death_of(context, zombie)}." for zombie in zombies[:MAX_LISTED]]
        evidence.append(f"Unreaped for at least {waited}. A zombie holds a pid, and no memory.")
        if first.ppid == 1:
            remedy = "Pid 1 must reap its children and the orphans that it adopts. An init does (--init)."
        elif parent and parent.state == "stopped":
            remedy = f"{who} is stopped, and cannot reap until it is continued."
        else:
            remedy = f"A zombie cannot be killed. It goes when {who} waits for it, or ends."
        return Finding(
            self.kind,
            tuple(zombie.pid for zombie in zombies),
            f"{who} has not reaped {counted(len(zombies), 'zombie')}",
            id=f"{self.kind}:{first.ppid}@{parent.start_time if parent else ''}",
            evidence=tuple(evidence),
            remedy=remedy,
            action="kill" if parent and parent.pid != 1 and parent.name in IDLERS else None,
            job=context.grouping.job_of[(parent or first).pid],
        )


def _is_unread(context: RuleContext, parent: ProcessSample) -> bool:
    """Whether the sampler has yet to read what the parent waits on."""
    waits = context.sample.traces.parent_waits
    if waits is None or parent.read_bytes is None or any(wait.process == parent.id for wait in waits):
        return False
    return any(child.state != "zombie" for child in context.tree.children(parent.pid))


def _awaited_child(context: RuleContext, parent: ProcessSample) -> ProcessSample | None:
    """The living child for which the parent waits. One that joins them in turn gets to the rest later."""
    for wait in context.sample.traces.parent_waits or ():
        if wait.process == parent.id and wait.leading and wait.on == "process":
            children = filter(None, map(context.tree.processes.get, wait.others))
            return max(children, key=lambda child: child.start_time, default=None)
    return None


def death_of(context: RuleContext, zombie: ProcessSample) -> str:
    """A clause that names a zombie and says how it ended."""
    name = with_rank(f"{zombie.name} {zombie.pid}", context.processes[zombie.pid].rank)
    return f"{name} {how_it_ended(zombie)}"


def how_it_ended(zombie: ProcessSample) -> str:
    status = zombie.wait_status
    if status is None:
        return "has ended"
    if os.WIFSIGNALED(status):
        return f"was ended by {signal_name(os.WTERMSIG(status))}"
    return f"exited with status {os.WEXITSTATUS(status)}"
