"""Picks the method that fits each process, or says how to make it collectable."""

import contextlib
from fnmatch import fnmatchcase

from msgspec.structs import replace

from jobtop.actions.gc import GcPlan, GcRequest, hook, jvm, late_hook, own_handler
from jobtop.actions.gc.outcome import Target
from jobtop.actions.inject.target_process import TargetProcess, refuse_if_denied
from jobtop.analysis.jobs.programs import program_of
from jobtop.config import Config
from jobtop.config.gc import parse_signal
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample.process import Launch, ProcessId
from jobtop.sources.linux.procfs import Procfs
from jobtop.text import counted


def make_plan(request: GcRequest, config: Config) -> GcPlan:
    procfs = Procfs()
    targets: list[Target] = []
    skipped: list[str] = []
    for process in dict.fromkeys(request.processes):
        try:
            with refuse_if_denied(process):
                if not (target := _choose(proc := TargetProcess(procfs, process), request, config)):
                    raise RefusedError(_advice(proc, alone=len(request.processes) == 1))
                targets.append(target)
        except RefusedError as refusal:
            skipped.append(str(refusal))
        except (ProcessLookupError, FileNotFoundError):
            continue
    if targets:
        return GcPlan(tuple(targets), tuple(skipped), request.cuda, request.automatic, config.gc.auto_percent)
    if not skipped:
        alone = len(request.processes) == 1
        raise BadInputError(f"pid {request.processes[0].pid} has ended" if alone else "they have all ended")
    if len(skipped) > 1:
        # The youngest is the likeliest to be the job itself and not its wrapper.
        raise RefusedError(f"none of {counted(len(skipped), 'process')} can collect: {skipped[-1]}")
    raise RefusedError(skipped[0])


def would_work(process: ProcessId, config: Config) -> bool:
    """Whether a plain request to collect in the process would be taken."""
    try:
        return bool(_choose(TargetProcess(Procfs(), process), GcRequest((process,)), config))
    except (RefusedError, OSError):
        return False


def _choose(proc: TargetProcess, request: GcRequest, config: Config) -> Target | None:
    if request.signal is not None:
        return own_handler.offer(proc, request.signal)
    if target := hook.offer(proc):
        return target
    if request.automatic:
        raise RefusedError(f"{proc} has no hook")
    for rule in config.gc.rules:
        if fnmatchcase(" ".join(proc.command), f"*{rule.command.replace('[', '[[]')}*"):
            return own_handler.offer(proc, parse_signal(rule.signal))
    return jvm.offer(proc) or (None if _is_jobtop(proc) else late_hook.offer(proc))


def _is_jobtop(proc: TargetProcess) -> bool:
    """Whoever names a `jobtop run` means the job below it."""
    process = replace(proc.procfs.stat(proc.pid), launch=Launch(command=tuple(proc.command)))
    return program_of(process).title == "jobtop"


def _advice(proc: TargetProcess, alone: bool) -> str:
    if alone and (below := _hooked_descendant(proc)):
        return f"{proc} has no hook, but {below} below it has: try `jobtop gc {below.pid}`"
    if proc.is_python:
        return f"{proc} is jobtop itself"
    if proc.mapped(r"(?:lib)?julia"):
        return (
            f"{proc} has no hook; start it with `jobtop run -- COMMAND`, "
            "or have it load what `jobtop gc --hook julia` prints"
        )
    return (
        f"{proc} is not a Python, a JVM, or a Julia under `jobtop run`; "
        "if it collects on a signal of its own, name that with --signal"
    )


def _hooked_descendant(proc: TargetProcess) -> TargetProcess | None:
    """A descendant that has a hook.

    People often have the pid of a wrapper, such as a shell or `jobtop run`.
    """
    children: dict[int, list[ProcessId]] = {}
    for process in proc.procfs.processes():
        children.setdefault(process.ppid, []).append(process.id)
    queue = children.pop(proc.pid, [])
    for descendant in queue:
        with contextlib.suppress(OSError):
            if hook.offer(found := TargetProcess(proc.procfs, descendant)):
                return found
        queue += children.pop(descendant.pid, [])
    return None
