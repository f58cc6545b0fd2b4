"""Sorts the processes that a job has left behind into its workers and those with other work to do."""

import contextlib
import functools
import os
import stat
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from jobtop.analysis.jobs.env_tags import rank_of
from jobtop.analysis.jobs.orphan_verdicts import SOON_SECONDS, OrphanClassifier, OrphanKind
from jobtop.analysis.jobs.programs import SESSION_ROLES, program_of
from jobtop.analysis.tree import ProcessTree
from jobtop.background import within
from jobtop.run.supervisor import Supervisor
from jobtop.sample import HostSample, OrphanEvidence, ProcessSample, Sample, Traces
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.orphan_evidence import read_evidence
from jobtop.sources.process.launch import read_launch

READ_SECONDS = 2  # a process that is stuck holding its memory lock cannot be read


class LeftoverKinds:
    def __init__(self, supervisor: Supervisor) -> None:
        self._procfs = procfs = Procfs()
        self._job_input = supervisor.input
        self._roots = [orphan.pid for orphan in supervisor.orphans()]
        self._tree = tree = ProcessTree()
        self._sample = Sample(0, procfs.clock(), HostSample("", 0))
        tree.update(replace(self._sample, changed=tuple(procfs.processes())))
        left = self._with_descendants(self._roots)
        left = within(READ_SECONDS, lambda: list(map(self._with_launch, left))) or left
        tree.update(replace(self._sample, changed=tuple(left)))
        self._left = {process.pid: process for process in left}
        self._programs = {process.pid: program_of(process) for process in left}

    def proven_orphans(self) -> list[ProcessSample]:
        """The orphans, by the proof that `kill --orphans` needs, without the parts that take time."""
        roots = {pid: kind for pid in self._roots if pid in self._left and (kind := self._orphan_kind(pid))}
        if set(roots.values()) <= {"tracker"}:
            return []
        classifier = OrphanClassifier(self._tree, self._programs, timeout=None)
        classifier.update(
            replace(self._sample, traces=Traces(orphan_evidence=tuple(self._evidence.values())))
        )
        return [
            self._left[pid]
            for pid, verdict in classifier.verdicts(roots).items()
            if verdict.state == "proven"
        ]

    def daemons(self) -> set[int]:
        """The processes that detached to serve anyone, such as tmux or an ssh master, with descendants."""
        return {process.pid for process in self._with_descendants(filter(self._is_daemon, self._left))}

    def readers(self) -> set[int]:
        """The processes that read the job's output from a pipe, such as gzip or tee, with descendants."""
        found = [pid for pid in self._left if self._is_reader(pid, self._evidence.get(pid))]
        return {process.pid for process in self._with_descendants(found)}

    def idle_readers(self, readers: Collection[int], before: "LeftoverKinds") -> list[ProcessSample]:
        """All these readers if none has run since `before` or has work under way, and otherwise none."""
        left = [process for pid, process in self._left.items() if pid in readers]
        for process in left:
            now = self._evidence.get(process.pid)
            if not (now and now.last_ran) or now.last_ran > before._sample.clock:
                return []
            if now.connected or now.writes_files or now.peers or "running" in now.threads:
                return []
            if now.wakes is not None and now.wakes - self._sample.clock < SOON_SECONDS:
                return []
        return left

    def others(self, kept: Collection[int]) -> list[ProcessSample]:
        return [process for pid, process in self._left.items() if pid not in kept]

    def any_alive(self, pids: Iterable[int]) -> bool:
        return any(
            (now := self._procfs.current(self._left[pid].id)) and now.state != "zombie" for pid in pids
        )

    def without_trackers(self) -> list[ProcessSample]:
        """The leftovers except resource trackers, which end by themselves once the others have."""
        return [process for pid, process in self._left.items() if self._programs[pid].role != "tracker"]

    @functools.cached_property
    def _evidence(self) -> dict[int, OrphanEvidence]:
        ids = [process.id for process in self._left.values()]
        found = within(READ_SECONDS, lambda: read_evidence(self._procfs, ids, watch=0)) or ()
        return {evidence.process.pid: evidence for evidence in found}

    def _with_descendants(self, pids: Iterable[int]) -> list[ProcessSample]:
        tree = self._tree
        tops = filter(None, map(tree.processes.get, pids))
        found = {p.pid: p for top in tops for p in (top, *tree.descendants(top.pid)) if p.state != "zombie"}
        return list(found.values())

    def _with_launch(self, process: ProcessSample) -> ProcessSample:
        with contextlib.suppress(OSError):
            return replace(process, launch=read_launch(self._procfs, process))
        return process

    def _orphan_kind(self, pid: int) -> OrphanKind | None:
        process, program = self._left[pid], self._programs[pid]
        if program.role in {"worker", "tracker"}:
            return "worker" if program.role == "worker" else "tracker"
        if process.forked:
            return "fork" if program.python and process.session != pid else None
        return None

    def _is_daemon(self, pid: int) -> bool:
        process, role = self._left[pid], self._programs[pid].role
        if role == "shared":
            return True
        if process.session == os.getsid(0) or (rank_of(process) and not process.forked):
            return False
        if pid not in self._roots or role in {"worker", "tracker"}:
            return False
        evidence = self._evidence.get(pid)
        serves = evidence and evidence.listens and not evidence.multiprocessing
        return role in SESSION_ROLES or bool(process.forked and serves)

    def _is_reader(self, pid: int, evidence: OrphanEvidence | None) -> bool:
        process, program = self._left[pid], self._programs[pid]
        if program.role in {"worker", "tracker"} or (process.forked and not program.shell):
            return False
        if rank_of(process) and process.group == pid:
            return False
        if evidence and evidence.threads == {"reading"} and evidence.writes_files:
            return True
        source = within(READ_SECONDS, lambda: os.stat(f"{self._procfs.root}/{pid}/fd/0"))
        return bool(source and stat.S_ISFIFO(source.st_mode) and source.st_ino != self._job_input)
