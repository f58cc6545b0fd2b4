"""Works out what a kill would touch, and refuses one that cannot or must not be done."""

import contextlib
import functools
from collections.abc import Iterable, Iterator

from jobtop.actions.kill import KillPlan, KillRequest
from jobtop.actions.kill.descendants import Descendants, may_signal
from jobtop.actions.kill.memory import gpu_roles
from jobtop.actions.kill.outcome import ENDING_SIGNALS, Remaining, Target, ZombieError
from jobtop.actions.kill.protected import MPS, Protections
from jobtop.actions.kill.schedulers import check_one_job, scheduler_notes
from jobtop.actions.kill.supervisors import restart_warnings
from jobtop.background import Background
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample.process import Launch, ProcessId, ProcessSample
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.users import user_name
from jobtop.sources.process.launch import read_launch
from jobtop.text import counted, signal_name

READ_SECONDS = 2  # a command line cannot be read while its process is stuck holding its memory lock


def make_plan(request: KillRequest) -> KillPlan:
    procfs = Procfs()
    seeds = find_seeds(procfs, request.processes)
    if all(seed.state == "zombie" for seed in seeds):
        raise _zombie_error(procfs, seeds[0])
    owners = None if request.all_users else _owners(procfs, seeds, whole_job=request.job is not None)
    tree = Descendants(procfs, seeds, tree=request.tree, owners=owners)
    check_tree(tree, seeds)
    members = tree.living()
    launches = read_launches(procfs, [*members, *tree.foreign])
    if request.job:
        check_one_job(request.job, set(request.processes), [*members, *tree.foreign], launches)
    targets = tuple(
        Target(
            pid=process.pid,
            start_time=process.start_time,
            name=process.name,
            command=launches.get(process.pid, Launch()).command,
            user=user_name(process.uid),
            uid=process.uid,
            memory=process.rss,
        )
        for process in members
    )
    ends = request.signal in ENDING_SIGNALS
    return KillPlan(
        targets=targets,
        spared=spared_of(tree),
        warnings=restart_warnings(procfs, members, launches, request.job) if ends else (),
        notes=(*scheduler_notes(request.job, launches.values()), *_notes(procfs, request, tree, targets)),
        tree=request.tree,
        signal=int(request.signal),
        grace=request.grace,
        job=request.job,
        all_users=request.all_users,
    )


def find_seeds(procfs: Procfs, processes: Iterable[ProcessId]) -> list[ProcessSample]:
    """The named processes that still exist. Raises BadInputError if none does."""
    wanted = list(dict.fromkeys(processes))
    seeds = []
    for process in wanted:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if found := procfs.current(process):
                seeds.append(procfs.with_status(found))
    if not seeds:
        which = f"pid {wanted[0].pid}" if len(wanted) == 1 else "every one of those processes"
        raise BadInputError(f"{which} has already ended, so nothing was signalled")
    return seeds


def check_tree(tree: Descendants, seeds: Iterable[ProcessSample]) -> None:
    """Refuse unless a named process may be signalled: the caller's login lies below root's sshd too."""
    named, living = {seed.id for seed in seeds}, tree.living()
    members = [member for member in living if member.id in named] or living
    if any(map(may_signal, members)):
        return
    if members:
        raise RefusedError(f"pid {members[0].pid} ({members[0].name}) {no_permission(members[0].uid)}")
    if spared := spared_of(tree):
        raise RefusedError(f"{spared[0]}; it will not be signalled")
    raise BadInputError("every one of those processes has already ended, so nothing was signalled")


def spared_of(tree: Descendants) -> tuple[Remaining, ...]:
    foreign = (
        Remaining(p.pid, p.start_time, p.name, f"belongs to another user, {user_name(p.uid)}")
        for p in tree.foreign
    )
    return (*tree.protected, *foreign)


def no_permission(uid: int) -> str:
    return f"belongs to {user_name(uid)}: no permission; run jobtop as that user to kill it"


def is_shm_cleaner(target: Target) -> bool:
    """Whether it is a helper that removes its job's files from /dev/shm once the rest of the job has gone."""
    return target.name == "torch_shm_manag" or any(
        word.startswith("from ") and ".resource_tracker import main" in word for word in target.command
    )


def _owners(procfs: Procfs, seeds: list[ProcessSample], *, whole_job: bool) -> set[int]:
    """The uids that own what was named. A whole job belongs to the owners of its top processes."""
    protections = Protections(procfs)
    named = {seed.pid: seed for seed in seeds if not protections.objection(seed)}
    return {seed.uid for seed in named.values() if not (whole_job and seed.ppid in named)}


def read_launches(procfs: Procfs, members: list[ProcessSample]) -> dict[int, Launch]:
    """How each was started, by pid. One that cannot be read in time is left out."""
    with contextlib.closing(Background[int, Launch]()) as reads:
        for process in members:
            reads.submit(process.pid, functools.partial(read_launch, procfs, process))
        return reads.results(READ_SECONDS)


def _zombie_error(procfs: Procfs, zombie: ProcessSample) -> ZombieError:
    fact = (
        f"pid {zombie.pid} ({zombie.name}) is a zombie: it has ended and holds no memory, "
        "and only its parent can reap it"
    )
    try:
        parent = procfs.with_status(procfs.stat(zombie.ppid))
    except (ProcessLookupError, PermissionError):
        return ZombieError(f"{fact}; that is not visible from here")
    fact += f". That is pid {parent.pid} ({parent.name})"
    if objection := Protections(procfs).objection(parent):
        return ZombieError(f"{fact}, which {objection}")
    if not may_signal(parent):
        return ZombieError(f"{fact}, which {no_permission(parent.uid)}")
    return ZombieError(fact, parent.id)


def _notes(
    procfs: Procfs, request: KillRequest, tree: Descendants, targets: tuple[Target, ...]
) -> Iterator[str]:
    members = tree.living()
    if denied := [process for process in members if not may_signal(process)]:
        yield (
            f"No permission to signal {counted(len(denied), 'process')}, "
            f"such as pid {denied[0].pid} of {user_name(denied[0].uid)}."
        )
    if tree.foreign:
        yield "`jobtop kill --all-users` takes other users' processes too."
    if request.signal not in ENDING_SIGNALS:
        yield f"{signal_name(request.signal)} is sent once, and no SIGKILL follows."
        return
    if tree.zombies:
        yield f"{counted(tree.zombies, 'zombie')} will go when the parent does."
    cleaners = [str(target.pid) for target in targets if is_shm_cleaner(target)]
    if 0 < len(cleaners) < len(targets):
        yield f"Left until last, to clean up /dev/shm: pid {', '.join(cleaners)}."
    for process in members:
        if _leads_namespace(procfs, process):
            yield f"pid {process.pid} is the first of a container: all else in there ends with it."
    if any(process.name == MPS for process in procfs.processes()):
        roles = gpu_roles()
        if clients := [str(process.pid) for process in members if roles.get(process.pid) == "mps"]:
            yield (
                f"MPS clients: pid {', '.join(clients)}. Killing one with GPU work in flight can hang the "
                "others; give nvidia-cuda-mps-control `terminate_client SERVER_PID CLIENT_PID` first."
            )


def _leads_namespace(procfs: Procfs, process: ProcessSample) -> bool:
    try:
        return procfs.inner_pid(process.pid) == 1
    except (ProcessLookupError, PermissionError):
        return False
