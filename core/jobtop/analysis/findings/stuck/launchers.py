"""Finds an mpirun or a torchrun whose ranks are dead, and a script that outlives its launcher."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.findings.stuck.blocking import waits_by_pid, waits_for_outside
from jobtop.analysis.findings.zombies import IDLERS, death_of, how_it_ended
from jobtop.analysis.jobs.env_tags import Rank, rank_of, tag
from jobtop.analysis.jobs.programs import LAUNCHERS, SESSION_ROLES
from jobtop.analysis.jobs.ranks import listed_ranks
from jobtop.analysis.jobs.totals import format_held
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.snapshot import Finding, held_by
from jobtop.text import counted
from jobtop.units import DAY, HOUR, MINUTE

FIRST_COMMAND_SECONDS = 1  # a script's child that started later than this was not its first
MAX_POLL_SECONDS = MINUTE
MAX_RANKS = 4096  # on one machine; a tag can claim any number
WORKING_PERCENT = 5  # of a CPU; a process that only polls uses less

_SLEEP_UNITS = {"m": MINUTE, "h": HOUR, "d": DAY}


class _Fault(NamedTuple):
    summary: str
    evidence: str
    certain: bool  # otherwise it could be a pause, and must last as long as a stall
    progress: int = 0  # the fault starts afresh whenever this moves
    earliest: float = 0.0  # it cannot have begun before this


@dataclass
class _Watch:
    """What is remembered of one launcher or script between ticks."""

    had_ranks: bool = False
    fault: _Fault | None = None
    since: float = 0.0


class Launchers(Rule):
    kind = "stuck"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._watches: dict[ProcessId, _Watch] = {}  # of launchers, and of the scripts that started them

    def check(self, context: RuleContext) -> Iterator[Finding]:
        processes, programs = context.tree.processes, context.grouping.programs
        for launcher in [
            processes[pid] for pid in context.grouping.job_starters if programs[pid].role in LAUNCHERS
        ]:
            self._watches.setdefault(launcher.id, _Watch())
            script = context.grouping.reparenting.original_parent(launcher)
            if script and programs[script.pid].shell and programs[script.pid].role not in SESSION_ROLES:
                self._watches.setdefault(script.id, _Watch())
        for watched, watch in list(self._watches.items()):
            process = processes.get(watched.pid)
            if not process or process.id != watched:
                del self._watches[watched]
            elif fault := self._lasting_fault(context, process, watch):
                yield self._finding(context, process, fault)

    def _lasting_fault(self, context: RuleContext, process: ProcessSample, watch: _Watch) -> _Fault | None:
        now, is_launcher = context.sample.clock, context.grouping.programs[process.pid].role in LAUNCHERS
        fault = _launcher_fault(context, process, watch) if is_launcher else _script_fault(context, process)
        if fault and fault != watch.fault:
            # What was already so at the first sample may have been so for as long as the launcher has lived.
            began = max(process.start_time, fault.earliest)
            watch.since = began if fault.certain and not context.watched else now
        watch.fault = fault
        wait = self.config.launcher_after if fault and fault.certain else self.config.stall_after
        return fault if context.watched and now - watch.since >= wait else None

    def _finding(self, context: RuleContext, process: ProcessSample, fault: _Fault) -> Finding:
        job = context.jobs[context.grouping.job_of[process.pid]]
        below = [member.pid for member in context.tree.descendants(process.pid) if member.state != "zombie"]
        program = context.grouping.programs[process.pid]
        name = "torchrun" if program.role == "torchrun" else program.title
        return Finding(
            self.kind,
            (process.pid, *below),
            f"{name} {process.pid} {fault.summary}{'' if fault.certain else ' (suspected)'}",
            id=f"{self.kind}:launcher:{process.pid}@{process.start_time}",
            evidence=(fault.evidence, f"{job.id} holds {format_held(job)}."),
            remedy="Look in the job's log for a rank that failed."
            + (" If one did, kill what is left." if fault.certain else ""),
            action="kill" if fault.certain else None,
            job=job.id,
            memory=held_by(job),
            gpu_memory=job.gpu_memory or None,
            suspected=not fault.certain,
        )


def _script_fault(context: RuleContext, script: ProcessSample) -> _Fault | None:
    if (
        script.state == "zombie"
        or not context.grouping.programs[script.pid].shell
        or _work_in(context, script)
    ):
        return None
    if any(child.state == "zombie" for child in context.tree.children(script.pid)):
        return None  # the launcher's own finding says more
    below = [process for process in context.tree.descendants(script.pid) if process.name in IDLERS]
    if not below or any(map(_will_go_on, below)):
        return None  # it pauses, or reads its input
    return _Fault("is all that is left of its launch", "Its launcher has ended, and it runs nothing.", False)


def _launcher_fault(context: RuleContext, launcher: ProcessSample, watch: _Watch) -> _Fault | None:
    if launcher.state == "zombie":
        if launcher.wait_status == 0 and _has_other_work(context, launcher):
            return None  # its parent finishes that first
        waiter = f"Its parent, pid {launcher.ppid}, has not noticed."
        return _Fault(f"{how_it_ended(launcher)}, and its job has not ended", waiter, True)
    children = context.tree.children(launcher.pid)
    dead = [child for child in children if child.state == "zombie"]
    if _is_wrapper(context, launcher) and not (watch.had_ranks or any(map(_own_rank, children))):
        return None
    work = {child.pid: _work_in(context, child) for child in children if child.state != "zombie"}
    if any(work.values()):
        watch.had_ranks |= any(_is_program(context, launcher, p) for found in work.values() for p in found)
        return _missing_ranks(context, children, work)
    if dead:
        return _Fault("has no living rank", f"{death_of(context, dead[0])}.", True)
    if work:
        return _only_wrappers(context, children, watch)
    unconnected = context.sample.traces.unconnected
    if unconnected is not None and launcher.id not in unconnected:
        return None  # its ranks are on other machines, or it waits there for its peers
    if watch.had_ranks or _starts_ranks_at_once(context, launcher):
        return _Fault("has no living rank", "It has no child.", True)
    return None


def _only_wrappers(context: RuleContext, scripts: list[ProcessSample], watch: _Watch) -> _Fault | None:
    fault = _Fault("has no living rank", "Only their wrapper scripts are left.", True)
    if watch.had_ranks:
        return fault
    if not all(_ran_something(context, script) for script in scripts):
        return None
    # A script that has yet to start its program polls, with one `sleep` after another.
    below = [process for script in scripts for process in context.tree.descendants(script.pid)]
    if any(_sleep_seconds(process) <= MAX_POLL_SECONDS for process in below):
        return None
    return fault._replace(earliest=max(process.start_time for process in below))


def _missing_ranks(
    context: RuleContext, children: list[ProcessSample], work: dict[int, list[ProcessSample]]
) -> _Fault | None:
    ranks = {child.pid: rank for child in children if work.get(child.pid) and (rank := _own_rank(child))}
    if failed := next((child for child in children if child.wait_status), None):
        evidence = f"{death_of(context, failed)}, and the launcher has not noticed."
        return _Fault("has lost a rank, and the others wait for it", evidence, True)
    expected = max((rank.local_size or 0 for rank in ranks.values()), default=0)
    alive = len(set(ranks.values()))
    if alive >= expected or any(not child.launch.command for child in children if child.pid in work):
        return None
    survivors = [process for pid in ranks for process in work[pid]]
    if all(process.launch.uses_mpi is False for process in survivors):
        return None  # copies of a plain program, each of which ends in its own time
    waits = waits_by_pid(context, context.sample.traces.waits or ())
    if all(waits_for_outside(waits.get(process.pid, ())) for process in survivors):
        return None
    if all(process.state == "running" and process.threads == 1 for process in survivors):
        return None  # it has left the collective library's threads behind, and computes alone
    # Between MPI_Init and MPI_Finalize a rank has helper threads, polls as it waits, and has all its peers.
    spinning = all(rank.launcher in {"mpi", "mpich"} for rank in ranks.values()) and all(
        any(process.state == "running" and process.threads > 1 for process in work[pid]) for pid in ranks
    )
    # Where the launch spans machines, the tags do not say which of its ranks were on this one.
    is_whole = all(rank.size == expected for rank in ranks.values())
    lost = (
        set(range(expected)).difference(rank.number for rank in ranks.values())
        if is_whole and expected <= MAX_RANKS
        else ()
    )
    return _Fault(
        f"has lost {expected - alive} of {counted(expected, 'rank')}, and the rest seem to wait",
        f"They {'spin, and ' if spinning else ''}neither read, write nor touch new memory."
        + (f" It has lost {listed_ranks(lost)}." if lost else ""),
        spinning,
        sum(p.faults + (p.read_bytes or 0) + (p.written_bytes or 0) for p in survivors),
    )


def _own_rank(child: ProcessSample) -> Rank | None:
    """The rank of a launcher's child, unless it only has the tags of the step in which the launcher runs."""
    rank = rank_of(child)
    return rank if rank and rank.launcher != "srun" else None


def _work_in(context: RuleContext, top: ProcessSample) -> list[ProcessSample]:
    """The process itself or, for a shell, what runs below it besides shells, `sleep`, `tee` and the like."""
    programs = context.grouping.programs
    if not programs[top.pid].shell:
        return [top]
    living = [process for process in (top, *context.tree.descendants(top.pid)) if process.state != "zombie"]
    return [
        process
        for process in living
        if _is_working(context, process) or not (programs[process.pid].shell or process.name in IDLERS)
    ]


def _is_program(context: RuleContext, launcher: ProcessSample, process: ProcessSample) -> bool:
    """Whether it is a rank's program, and not one of the short commands of its script."""
    if context.grouping.programs[process.pid].shell:
        return False
    lasts = process.name not in IDLERS and context.sample.clock - process.start_time > FIRST_COMMAND_SECONDS
    return process.ppid == launcher.pid or lasts


def _is_working(context: RuleContext, process: ProcessSample) -> bool:
    percent = context.processes[process.pid].cpu_percent or 0
    return process.state in {"running", "disk-wait"} or percent >= WORKING_PERCENT


def _is_wrapper(context: RuleContext, launcher: ProcessSample) -> bool:
    """Whether it is a Python script named like an MPI launcher, which starts the real one when ready."""
    program = context.grouping.programs[launcher.pid]
    return program.role == "mpi" and program.python


def _will_go_on(idler: ProcessSample) -> bool:
    """Whether it copies some input or sleeps for a while, where `sleep infinity` and `tail -f` never end."""
    return idler.name == "cat" or _sleep_seconds(idler) < DAY


def _sleep_seconds(process: ProcessSample) -> float:
    """The time that a `sleep` was given, or infinity for any other program."""
    try:
        spans = [
            float(span.rstrip("smhd")) * _SLEEP_UNITS.get(span[-1:], 1) for span in process.launch.command[1:]
        ]
    except ValueError:
        return math.inf
    return sum(spans) if process.name == "sleep" else math.inf


def _has_other_work(context: RuleContext, launcher: ProcessSample) -> bool:
    if (parent := context.tree.parent(launcher)) and _is_working(context, parent):
        return True
    siblings = context.tree.children(launcher.ppid)
    return any(p.state != "zombie" and p.name not in IDLERS and _work_in(context, p) for p in siblings)


def _ran_something(context: RuleContext, script: ProcessSample) -> bool:
    children = context.tree.children(script.pid)
    return any(child.start_time - script.start_time > FIRST_COMMAND_SECONDS for child in children)


def _starts_ranks_at_once(context: RuleContext, launcher: ProcessSample) -> bool:
    """Whether the launcher needs no wait before it starts its ranks.

    torchrun waits for its peers first, and a daemon such as orted waits for orders.
    """
    if launcher.launch.tags is None or tag(launcher, "PBS_JOBID") or tag(launcher, "LSB_JOBID"):
        return False
    return context.grouping.programs[launcher.pid].title.startswith(("mpirun", "mpiexec"))
