"""Sorts the processes that a job has left behind into its workers and those with other work to do."""

import contextlib
import functools
import os
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from jobtop.analysis.jobs.env_tags import rank_of
from jobtop.analysis.jobs.orphan_activity import SOON_SECONDS
from jobtop.analysis.jobs.orphan_verdicts import OrphanClassifier, OrphanKind
from jobtop.analysis.jobs.programs import SESSION_ROLES, program_of
from jobtop.analysis.tree import ProcessTree
from jobtop.background import within
from jobtop.run.streams import Streams, file_id, read_streams
from jobtop.run.supervisor import Supervisor
from jobtop.sample.probes import Traces
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import HostSample, Sample
from jobtop.sample.waits import OrphanEvidence
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.orphan_evidence import read_evidence
from jobtop.sources.process.launch import read_launch

READ_SECONDS = 2  # a process that is stuck holding its memory lock cannot be read


class LeftoverKinds:
    def __init__(self, supervisor: Supervisor) -> None:
        self._procfs = procfs = Procfs()
        self._job_input = supervisor.input
        self._job_output = supervisor.output and file_id(supervisor.output)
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
        classifier = OrphanClassifier(self._tree, self._programs, parent_deaths={}, timeout=None)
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
        return {process.pid for process in self._with_descendants(filter(self._is_reader, self._left))}

    def useful_readers(self) -> set[int]:
        """The readers whose end would lose some of the job's output, with their shells and descendants."""
        readers = sorted(filter(self._is_reader, self._left), key=lambda pid: self._left[pid].id[::-1])
        useful: set[int] = set()
        # Youngest first: each stage of a pipeline starts before the one that it feeds, and a worker after.
        for pid in reversed(readers):
            feeds = any(self._streams[pid].outputs & self._streams[other].inputs for other in useful)
            if feeds or self._keeps_output(pid, readers):
                useful.add(pid)
        for pid in list(useful):
            while (pid := self._left[pid].ppid) in readers and self._programs[pid].shell:
                useful.add(pid)
        return {process.pid for process in self._with_descendants(useful)}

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

    @functools.cached_property
    def _streams(self) -> dict[int, Streams]:
        found = dict.fromkeys(self._left, Streams())

        def read() -> None:
            for pid in self._left:
                with contextlib.suppress(OSError):
                    found[pid] = read_streams(self._procfs, pid, ignored={self._job_input})

        within(READ_SECONDS, read)
        return dict(found)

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
        if process.session == os.getsid(0) or (_is_rank(process) and not process.forked):
            return False
        if pid not in self._roots or role in {"worker", "tracker"}:
            return False
        evidence = self._evidence.get(pid)
        serves = evidence and evidence.listens and not evidence.multiprocessing
        return role in SESSION_ROLES or bool(process.forked and serves)

    def _is_reader(self, pid: int) -> bool:
        process, program = self._left[pid], self._programs[pid]
        if program.role in {"worker", "tracker"} or (process.forked and not program.shell):
            return False
        if _is_rank(process) and process.group == pid:
            return False
        streams, evidence = self._streams[pid], self._evidence.get(pid)
        below = {child.pid for child in self._with_descendants([pid])}
        if streams.given or streams.unread.difference(*(self._streams[child].outputs for child in below)):
            return True
        reads = evidence and evidence.threads == {"reading"} and not evidence.peers <= below
        return bool(reads and streams.inputs)

    def _keeps_output(self, pid: int, readers: Collection[int]) -> bool:
        """Whether this reader turns its input into a file or a connection, or may yet do so."""
        process, streams, evidence = self._left[pid], self._streams[pid], self._evidence.get(pid)
        if not (evidence and evidence.threads):
            return True
        if streams.has_file or self._has_own_stdout(pid, readers):
            return True
        if evidence.connected and not (evidence.tcp_peers and evidence.tcp_peers <= self._left.keys()):
            return True
        if streams.unread and (evidence.writes_files or (streams.stdout and evidence.wrote)):
            return True
        if evidence.threads == {"reading"}:  # it finishes by itself when its last writer has gone
            return not evidence.peers <= {child.pid for child in self._with_descendants([pid])}
        # The subshell of a `>(...)` may pause before it opens its file. One that `&` started is a worker.
        is_substitution = process.forked and not process.background
        return is_substitution and any(map(self._wakes_soon, self._with_descendants([pid])))

    def _has_own_stdout(self, pid: int, readers: Collection[int]) -> bool:
        """Whether its standard output is a file of its own, and no log that the job's workers share."""
        stdout = self._streams[pid].stdout
        if not stdout or stdout == self._job_output:
            return False
        inputs = self._streams[pid].inputs
        others = (self._streams[other] for other in readers if other in self._roots)
        return not any(other.stdout == stdout and other.inputs.isdisjoint(inputs) for other in others)

    def _wakes_soon(self, process: ProcessSample) -> bool:
        evidence = self._evidence.get(process.pid)
        return bool(evidence and evidence.wakes and evidence.wakes - self._sample.clock < SOON_SECONDS)


def _is_rank(process: ProcessSample) -> bool:
    """Whether it has a rank's tags. Those of srun say nothing, since all that runs in a task has them."""
    rank = rank_of(process)
    return bool(rank and rank.launcher != "srun")
