"""Finds the units, containers and pods whose main process a kill would end."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from jobtop.actions.kill import restarts
from jobtop.analysis.jobs.programs import program_of
from jobtop.background import Background, within
from jobtop.sample.process import Launch, ProcessSample
from jobtop.shims import Shim, shim_of
from jobtop.sources.linux.cgroups import membership
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.launch import read_launch
from jobtop.text import printable

READ_SECONDS = 1
WAIT_SECONDS, POLL_SECONDS = 3 * restarts.ASK_SECONDS, 0.002

_INITS = frozenset({"tini", "docker-init", "podman-init", "dumb-init", "catatonit"})  # end with their child


def restart_warnings(
    procfs: Procfs, targets: Collection[ProcessSample], launches: Mapping[int, Launch], job: str | None
) -> tuple[str, ...]:
    """A warning for each unit, container or pod that may run again after these processes have ended."""
    relatives, pids = _Relatives(procfs), {process.pid for process in targets}
    wrappers: set[int] = set()
    questions: dict[object, Callable[[], str | None]] = {}
    for target in (process for process in targets if process.ppid not in pids):
        main = replace(target, launch=launches.get(target.pid, Launch()))
        while (parent := relatives.get(main.ppid)) and _ends_with_its_child(parent):
            wrappers.add((main := parent).pid)
        if not parent:
            continue
        if (shim := shim_of(parent.name, parent.launch.command)) and relatives.is_main(main, parent, shim):
            pod = restarts.pod_of(main)
            questions[pod or parent.pid] = (
                functools.partial(restarts.of_pod, procfs, pod, parent)
                if pod
                else functools.partial(restarts.of_container, procfs, parent, shim, main.pid in pids)
            )
        elif parent.name == "systemd" and (unit := restarts.unit_of(main)):
            questions[unit] = functools.partial(restarts.of_unit, unit, pids, wrappers)
    if job and job.startswith("pod:"):
        questions.setdefault(job, functools.partial(restarts.of_pod, procfs, job, None))
    return tuple(map(printable, _answers(list(questions.values()))))


class _Relatives:
    """The processes around the targets, each read once."""

    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._read: dict[int, ProcessSample | None] = {}

    def get(self, pid: int) -> ProcessSample | None:
        if pid not in self._read:
            self._read[pid] = within(READ_SECONDS, functools.partial(self._process, pid))
        return self._read[pid]

    def is_main(self, process: ProcessSample, parent: ProcessSample, shim: Shim) -> bool:
        """Whether a child of a shim is the first in its cgroup, and so was not added by `docker exec`."""
        cgroup = process.launch.owner_cgroup
        if shim.execs or not shim.holds(cgroup, parent.launch.owner_cgroup):
            return False
        return not any(
            other.ppid == parent.pid
            and other.start_time < process.start_time
            and membership(self._procfs, other.pid)[1] == cgroup
            for other in self._everyone
        )

    @functools.cached_property
    def _everyone(self) -> list[ProcessSample]:
        return list(self._procfs.processes())

    def _process(self, pid: int) -> ProcessSample:
        process = self._procfs.with_status(self._procfs.stat(pid))
        return replace(process, launch=read_launch(self._procfs, process))


def _ends_with_its_child(process: ProcessSample) -> bool:
    """Whether it is a script or a wrapper. A server, a notebook or a prompt outlives what it starts."""
    if process.pid == os.getpid():  # `jobtop run`, which is ending what its job left
        return False
    program = program_of(process)
    return program.role == "wrapper" or process.name in _INITS or (program.shell and program.role == "work")


def _answers(questions: list[Callable[[], str | None]]) -> list[str]:
    """Ask side by side, so that supervisors which hang cost one wait between them."""
    answers: dict[int, str | None] = {}
    deadline = time.monotonic() + WAIT_SECONDS
    with contextlib.closing(Background[int, str | None]()) as reads:
        for number, question in enumerate(questions):
            reads.submit(number, question)
        while len(answers := answers | reads.results()) < len(questions) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
    return [answer for _, answer in sorted(answers.items()) if answer]
