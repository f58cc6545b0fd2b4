"""Picks the processes that can take a census, and says why the others cannot."""

import resource
import secrets
from collections import Counter
from collections.abc import Iterable

from jobtop.actions.heap import HeapPlan, HeapRequest
from jobtop.actions.heap.watching import size_of
from jobtop.actions.inject import Route
from jobtop.actions.inject.planning import plan_route
from jobtop.cgroup_paths import lineage
from jobtop.errors import BadInputError, RefusedError
from jobtop.sources.linux.cgroups import Cgroups, membership
from jobtop.sources.linux.host import read_host
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.rlimits import read_rlimit
from jobtop.units import MIB, format_size

WORKING_MEMORY = 48 * MIB  # the most that a count's own tables take
MAX_COPIED = 256 * MIB  # of pages that a forked process shares, and must copy when its objects are read
MARGIN = 2  # the job goes on growing meanwhile


def make_plan(request: HeapRequest) -> HeapPlan:
    routes: list[Route] = []
    skipped: list[str] = []
    ended = 0
    for process in (processes := dict.fromkeys(request.processes)):
        try:
            routes += filter(None, [plan_route(process)])
        except RefusedError as refusal:
            skipped.append(str(refusal))
        except ProcessLookupError:
            ended += 1
    if ended == len(processes):
        raise BadInputError("every process has ended")
    routes, short = with_room(routes)
    if not routes:
        # The youngest is the likeliest to be the job itself and not its wrapper.
        raise RefusedError([*skipped, *short][-1] if skipped or short else "no process here is a Python")
    return HeapPlan(tuple(routes), (*skipped, *short), request.seconds, secrets.token_hex(8))


def with_room(routes: Iterable[Route]) -> tuple[list[Route], list[str]]:
    """The processes in which there is memory for a census, all at once, and why the others have none."""
    procfs, cgroups = Procfs(), Cgroups()
    taken: Counter[str] = Counter()
    chosen, reasons = [], []
    for route in routes:
        try:
            resident = size_of(procfs, route.process).resident
            rooms = _rooms(procfs, cgroups, route.process.pid)
        except ProcessLookupError:
            continue
        need = WORKING_MEMORY + min(resident // 4, MAX_COPIED)
        if tight := [name for name, room in rooms.items() if room - taken[name] < MARGIN * need]:
            left = format_size(max(rooms[tight[0]] - taken[tight[0]], 0))
            reasons.append(
                f"{route.name} {route.process.pid} has {left} left {tight[0]}, "
                f"and a census needs {format_size(MARGIN * need)} to be safe"
            )
        else:
            taken.update(dict.fromkeys(rooms, need))
            chosen.append(route)
    return chosen, reasons


def _rooms(procfs: Procfs, cgroups: Cgroups, pid: int) -> dict[str, int]:
    """The bytes that are left below each limit on a process's memory."""
    rooms = {}
    if (available := read_host().memory_available) is not None:
        rooms["on the host"] = available
    cgroup = membership(procfs, pid)[0]
    for path in lineage(cgroup) if cgroup else ():
        sample = cgroups.read(path, swap=False)
        if sample and sample.held is not None and (limits := [x for x in (sample.limit, sample.high) if x]):
            rooms[f"in the cgroup {path}"] = min(limits) - sample.held
    status = dict(line.split(b":", 1) for line in procfs.status(pid).splitlines() if line.startswith(b"Vm"))
    for which, name, field in (
        (resource.RLIMIT_DATA, "data size", b"VmData"),
        (resource.RLIMIT_AS, "address space", b"VmSize"),
    ):
        if (soft := read_rlimit(procfs, pid, which)[0]) is not None and field in status:
            rooms[f"below the {name} limit of pid {pid}"] = soft - (int(status[field].split()[0]) << 10)
    return rooms
