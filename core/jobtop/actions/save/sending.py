"""Plans a checkpoint signal from a fresh look at the machine, and sends it."""

import contextlib
import re
from collections.abc import Iterator

from msgspec.structs import replace

from jobtop.actions import signals
from jobtop.actions.kill.outcome import Remaining
from jobtop.actions.kill.planning import find_seeds, read_launches
from jobtop.actions.kill.protected import Protections
from jobtop.actions.save import SaveOutcome, SavePlan, SaveRequest, SaveTarget
from jobtop.actions.save.choice import Handlers, ranks_among
from jobtop.actions.save.handlers import ALWAYS_CAUGHT, STOP_SIGNALS, is_caught_anyway, objection, runtime_of
from jobtop.analysis.jobs.env_tags import ranks_in
from jobtop.analysis.jobs.ranks import Ranks
from jobtop.analysis.tree import ProcessTree
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import HostSample, Sample
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.users import user_name
from jobtop.text import signal_name

# Threads do not survive a fork, so a DataLoader's worker has none of these.
_GROUP_THREAD = re.compile(rb"pt_gloo_runloop|gloo_tcp_loop|pt_nccl_")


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
        handlers=Handlers(
            catches=lambda process: not objection(procfs, process, request.signal),
            anyway=lambda process: is_caught_anyway(procfs, process, request.signal),
        ),
    )
    if not ranks:
        raise RefusedError(
            f"pid {seeds[0].pid} ({seeds[0].name}) is a worker, a launcher or a shell, and has no rank "
            "below it; name the job, or the process that runs the script"
        )
    objections = {process.pid: objection(procfs, process, request.signal) for process in ranks}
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
        if why := objection(procfs, process, plan.signal) if process else "has ended":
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


def _notes(targets: list[ProcessSample], signal: int, found: int) -> Iterator[str]:
    name = signal_name(signal)
    size = max([found, *(rank.size or 0 for process in targets for rank in ranks_in(process)[:1])])
    if len(targets) < size and any(map(ranks_in, targets)):
        yield (
            f"Only {len(targets):,} of the launch's {size:,} ranks get it. "
            "A checkpoint that they write together would wait for the others."
        )
    if signal in STOP_SIGNALS:
        yield f"Most programs that catch {name} stop, whether or not they save first."
    for runtime in sorted({runtime_of(process) for process in targets}):
        if signal in ALWAYS_CAUGHT.get(runtime, ()):
            yield f"{runtime} always catches {name}, so check that the program itself has a handler for it."
    if stopped := [str(process.pid) for process in targets if process.state == "stopped"]:
        yield f"Stopped, and so cannot save until it is continued: pid {', '.join(stopped)}."
