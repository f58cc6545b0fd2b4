"""Looks for what dead jobs leave behind: seldom, off the tick, and only when there is a reason to."""

import functools
import time
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from jobtop.config.findings import FindingsConfig
from jobtop.sample import GpuReading, ProcessId, ProcessSample, Traces
from jobtop.sources.background import Background
from jobtop.sources.descriptors import gpu_holders_among, without_pipe_to_parent
from jobtop.sources.procfs import Procfs
from jobtop.sources.scheduler import resting_threads
from jobtop.sources.shm import Shm
from jobtop.sources.squeue import Squeue

LOOK_SECONDS = 10
PATIENT_SECONDS, POLL_SECONDS = 5, 0.002


class TraceReader:
    def __init__(self, procfs: Procfs, config: FindingsConfig, attached: bool) -> None:
        self._procfs = procfs
        self._shm = None if attached else Shm(procfs, config.shm_size)  # the files are no one tree's
        self._squeue = Squeue()
        self._stall_after = config.stall_after
        self._reads: Background[str, object] = Background()
        self._unanswered: set[str] = set()
        self._traces = Traces()
        self._helpers: set[ProcessId] = set()
        self._due = 0.0

    def read(
        self, now: float, processes: Mapping[int, ProcessSample], gpus: GpuReading, patient: bool
    ) -> Traces:
        """The same object for as long as nothing changes. With `patient`, it waits for fresh answers."""
        if patient:
            self._collect(now + PATIENT_SECONDS)
        if not self._due:  # from here on, jobtop sees for itself who runs
            everyone = list(processes.values())
            self._submit("resting", lambda: resting_threads(self._procfs, everyone, self._stall_after))
        if patient or now >= self._due:
            self._due = now + LOOK_SECONDS
            self._look(now, processes, gpus)
        self._collect(now + PATIENT_SECONDS if patient else now)
        return self._traces

    def close(self) -> None:
        self._reads.close()
        self._squeue.close()

    def _look(self, now: float, processes: Mapping[int, ProcessSample], gpus: GpuReading) -> None:
        if self._shm:
            self._submit("shm_files", functools.partial(self._shm.files, now))
        if any(gpu.used for gpu in gpus.gpus):
            forks = [process.id for process in processes.values() if _may_have_inherited(process, processes)]
            self._submit("gpu_holders", functools.partial(gpu_holders_among, self._procfs, forks))
        helpers = {process.id: process for process in processes.values() if _may_be_helper(process)}
        # Once is enough for one that is with its parent, since jobtop will see that parent end.
        if new := helpers.keys() - self._helpers:
            due = [helpers[id] for id in helpers.keys() & {*new, *(self._traces.unpiped or ())}]
            self._submit("unpiped", functools.partial(without_pipe_to_parent, self._procfs, due))
        self._helpers = set(helpers)
        if question := self._squeue.question(now, processes.values()):
            self._submit("slurm_jobs", question)

    def _submit(self, field: str, read: Callable[[], object]) -> None:
        self._unanswered.add(field)
        self._reads.submit(field, read)

    def _collect(self, deadline: float) -> None:
        while self._unanswered:
            answers = self._reads.results()
            self._unanswered -= answers.keys()
            if (traces := replace(self._traces, **answers)) != self._traces:
                self._traces = traces
            if not self._unanswered or self._procfs.clock() >= deadline:
                return
            time.sleep(POLL_SECONDS)


def _may_have_inherited(process: ProcessSample, processes: Mapping[int, ProcessSample]) -> bool:
    """Only a fork inherits the driver's descriptors, and one that is still its parent's copy is no stray."""
    if not process.forked or not process.stack:  # without its stack, its descriptors are denied too
        return False
    parent = processes.get(process.ppid)
    return not parent or parent.stack != process.stack


def _may_be_helper(process: ProcessSample) -> bool:
    if process.forked:
        return False
    return any("multiprocessing" in argument or "loky" in argument for argument in process.launch.command)
