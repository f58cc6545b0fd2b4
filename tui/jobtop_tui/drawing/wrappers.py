"""Tells the processes that do a job's work from the shells and wrappers around them."""

from collections.abc import Callable

from jobtop.analysis.jobs.programs import SHELLS, Program, program_named
from jobtop.analysis.jobs.scripts import name_of
from jobtop.snapshot import Job, Process, held_by
from jobtop.units import MIB
from jobtop_tui.drawing.process_tree import JobTrees

MAX_WRAPPER_RSS = 100 * MIB  # `conda run` is among the largest; more is worth a row of its own
MAX_IDLE_MEMORY = 256 * MIB  # of a job of shells
BUSY_PERCENT = 25  # of one core
MAX_CHILDREN = 4  # the work, and helpers such as `tee`
MAX_CHAIN = 16
MAX_ARGUMENTS = 64  # a wrapper names its program among the first


def unwrap(
    top: Process, trees: JobTrees, may_hide: Callable[[Process], bool]
) -> tuple[Process, tuple[Process, ...]]:
    """The process that does the work for `top`, and the wrappers and their helpers on the way to it.

    A process that is no wrapper does its own work.
    """
    worker, wrappers = top, list[Process]()
    found: tuple[Process, tuple[Process, ...]] = top, ()
    while len(wrappers) < MAX_CHAIN and 0 < len(pids := trees.children(worker.pid)) <= MAX_CHILDREN:
        children = [trees.processes[pid] for pid in sorted(pids)]
        helpers = [child for child in children if _is_helper(child, trees)]
        if len(children) != len(helpers) + 1:
            break
        child = next(child for child in children if child not in helpers)
        hidden = worker, *helpers
        if not _wraps(worker, child) or not all(
            _is_quiet(it) and it.rank in (None, child.rank) and may_hide(it) for it in hidden
        ):
            break
        worker, wrappers = child, [*wrappers, *hidden]
        if child.state != "zombie":
            found = worker, tuple(wrappers)
    return found


def is_idle_shell(process: Process, trees: JobTrees) -> bool:
    """Whether it is a shell at its prompt."""
    return process.name in SHELLS and not trees.children(process.pid) and _program(process).role == "terminal"


def only_starts_others(job: Job, trees: JobTrees) -> bool:
    """Whether a job has only terminals, jobtop itself, or the wrappers of other jobs."""
    if job.kind != "tree":
        return False
    members = []
    for process in filter(None, map(trees.processes.get, job.pids)):
        program = _program(process)
        if not (program.shell or program.role in ("wrapper", "terminal", "supervisor")):
            return False
        members.append((process, program))
    if any(program.title == "jobtop" or trees.starts_other_job(p.pid) for p, program in members):
        return True
    return all(program.role == "terminal" or trees.children(p.pid) for p, program in members)


def is_at_rest(job: Job) -> bool:
    """Whether a job uses too little to matter. jobtop itself is busy as it starts."""
    is_busy = (job.cpu_percent or 0) >= BUSY_PERCENT and job.name != "jobtop"
    return held_by(job) < MAX_IDLE_MEMORY and not (is_busy or job.gpu_memory or job.oom_seconds is not None)


def _program(process: Process) -> Program:
    return program_named(process.name, process.command)


def _is_helper(process: Process, trees: JobTrees) -> bool:
    return not trees.children(process.pid) and _program(process).role == "wrapper"


def _wraps(parent: Process, child: Process) -> bool:
    """Whether the parent is there to start the child: a shell, or a program that was given its name."""
    outer, inner = _program(parent), _program(child)
    if outer.shell or outer.role == "wrapper":
        return True
    return outer.title != inner.title and inner.title in map(name_of, parent.command[1:MAX_ARGUMENTS])


def _is_quiet(process: Process) -> bool:
    return (
        process.state in ("sleeping", "running")
        and process.rss < MAX_WRAPPER_RSS
        and (process.cpu_percent or 0) < BUSY_PERCENT
        and not (process.gpu_memory or process.oom_seconds is not None)
    )
