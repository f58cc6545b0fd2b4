"""Plans a checkpoint signal from a fresh look at the machine, and sends it."""

import contextlib
import os
import re
from collections.abc import Iterator
from signal import SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2

from msgspec.structs import replace

from jobtop.actions import signals
from jobtop.actions.kill.descendants import may_signal
from jobtop.actions.kill.outcome import Remaining
from jobtop.actions.kill.planning import find_seeds, read_launches
from jobtop.actions.kill.protected import Protections
from jobtop.actions.save import SaveOutcome, SavePlan, SaveRequest, SaveTarget
from jobtop.actions.save.choice import ranks_among
from jobtop.analysis.jobs.env_tags import ranks_in
from jobtop.analysis.jobs.ranks import Ranks
from jobtop.analysis.tree import ProcessTree
from jobtop.errors import RefusedError
from jobtop.sample import HostSample, ProcessSample, Sample
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.users import user_name
from jobtop.text import signal_name

# Threads do not survive a fork, so a DataLoader's worker has none of these.
_GROUP_THREAD = re.compile(rb"pt_gloo_runloop|gloo_tcp_loop|pt_nccl_")
# These runtimes catch a signal whether or not the program does.
_ALWAYS_CAUGHT = {
    "java": {SIGUSR2},
    "julia": {SIGUSR1, SIGUSR2},
    "node": {SIGUSR1},
    "ruby": {SIGUSR1, SIGUSR2},
}


def make_plan(request: SaveRequest) -> SavePlan:
    procfs, name = Procfs(), signal_name(request.signal)
    seeds = find_seeds(procfs, request.processes)
    tree, pids, numbers = _family(procfs, seeds)
    protections = Protections(procfs)
    ranks = ranks_among(
        tree,
        [pid for pid in pids if not protections.objection(tree.processes[pid])],
        numbers,
        in_group=lambda process: _is_in_group(procfs, process),
        catches=lambda process: not _objection(procfs, process, request.signal),
    )
    if not ranks:
        raise RefusedError(
            f"pid {seeds[0].pid} ({seeds[0].name}) is a worker, a launcher or a shell, and has no rank "
            "below it; name the job, or the process that runs the script"
        )
    objections = {process.pid: _objection(procfs, process, request.signal) for process in ranks}
    skipped = tuple(Remaining(p.pid, p.start_time, p.name, why) for p in ranks if (why := objections[p.pid]))
    able = [process for process in ranks if not objections[process.pid]]
    if not able:
        raise RefusedError(f"{skipped[0]}; {name} was not sent")
    targets = (SaveTarget(p.id, p.name, p.launch.command, user_name(p.uid), numbers.get(p.pid)) for p in able)
    notes = tuple(_notes(able, request.signal, len(ranks)))
    return SavePlan(int(request.signal), tuple(targets), skipped, notes, request.reason)


def apply_plan(plan: SavePlan) -> SaveOutcome:
    procfs, failed, ready = Procfs(), [], []
    for target in plan.targets:  # all are checked first, so that the ranks get it at nearly the same moment
        process = procfs.current(target.process)
        if why := _objection(procfs, process, plan.signal) if process else "has ended":
            failed.append(Remaining(*target.process, target.name, why))
        else:
            ready.append(target)
    signalled = []
    for target in ready:
        try:
            signals.send(target.process, plan.signal)
            signalled.append(target.process)
        except (ProcessLookupError, PermissionError):
            failed.append(Remaining(*target.process, target.name, "has ended"))
    if not signalled:
        raise RefusedError(f"{failed[0] if failed else 'there is no target'}; nothing was sent")
    return SaveOutcome(plan.signal, tuple(signalled), tuple(failed), plan.reason)


def _family(procfs: Procfs, seeds: list[ProcessSample]) -> tuple[ProcessTree, set[int], dict[int, int]]:
    """The seeds with their descendants and ancestors, the pids of the first two, and their global ranks."""
    machine = ProcessTree()
    machine.update(_sample_of(list(procfs.processes())))
    below = {p.pid: p for seed in seeds for p in (seed, *machine.descendants(seed.pid))}
    above = {p.pid: p for seed in seeds for p in machine.ancestors(seed)}
    family = []
    for process in (above | below).values():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if process.state != "zombie":
                family.append(procfs.with_status(process))
    launches, tree = read_launches(procfs, family), ProcessTree()
    change = tree.update(_sample_of([replace(p, launch=launches.get(p.pid, p.launch)) for p in family]))
    ranks = Ranks(tree)
    ranks.update(change)
    # Without its command line, a launcher cannot be told from a rank.
    return tree, below.keys() & launches.keys(), ranks.numbers


def _sample_of(processes: list[ProcessSample]) -> Sample:
    return Sample(0, 0, HostSample("", 0), changed=tuple(processes))


def _is_in_group(procfs: Procfs, process: ProcessSample) -> bool:
    for thread in procfs.threads(process.pid) if process.threads > 1 else ():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if _GROUP_THREAD.match(procfs.read(process.pid, f"task/{thread}/comm")):
                return True
    return False


def _objection(procfs: Procfs, process: ProcessSample, signal: int) -> str | None:
    """Why a process cannot be given the signal, as the rest of a sentence that starts with its name."""
    name = signal_name(signal)
    try:
        credentials = read_credentials(procfs, process.pid)
    except (ProcessLookupError, PermissionError):
        return "has ended"
    if not may_signal(process):
        return f"belongs to {user_name(credentials.uid)}: no permission; run jobtop as that user"
    if credentials.caught is None:
        return f"may not catch {name}: this kernel does not say"
    if not credentials.catches(signal):
        return f"does not catch {name}, so that could not make it save"
    if signal == SIGUSR2 and _runtime(process) == "java":
        return f"is a JVM, which crashes on {name}"
    return None


def _runtime(process: ProcessSample) -> str:
    return os.path.basename(process.launch.executable or process.name).rstrip("0123456789.")


def _notes(targets: list[ProcessSample], signal: int, found: int) -> Iterator[str]:
    name = signal_name(signal)
    size = max([found, *(rank.size or 0 for process in targets for rank in ranks_in(process)[:1])])
    if len(targets) < size and any(map(ranks_in, targets)):
        yield (
            f"Only {len(targets):,} of the launch's {size:,} ranks get it. "
            "A checkpoint that they write together would wait for the others."
        )
    if signal in (SIGTERM, SIGINT, SIGHUP, SIGQUIT):
        yield f"Most programs that catch {name} stop, whether or not they save first."
    for runtime in sorted({_runtime(process) for process in targets}):
        if signal in _ALWAYS_CAUGHT.get(runtime, ()):
            yield f"{runtime} always catches {name}, so check that the program itself has a handler for it."
    if stopped := [str(process.pid) for process in targets if process.state == "stopped"]:
        yield f"Stopped, and so cannot save until it is continued: pid {', '.join(stopped)}."
