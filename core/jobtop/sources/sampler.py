"""Reads every source once, and returns a sample."""

import os
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jobtop.config import Config
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import CgroupSample, MetadataFile, Sample
from jobtop.sources.gpu.nvml import Nvml
from jobtop.sources.linux.cgroups import Cgroups, Usage, membership
from jobtop.sources.linux.host import read_host
from jobtop.sources.linux.kernel_log import KernelLog
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.visibility import hides_processes, is_contained
from jobtop.sources.probes.runner import ProbeRunner
from jobtop.sources.process.pss import Pss
from jobtop.sources.process.table import ProcessTable

if TYPE_CHECKING:
    from jobtop.sources.attached.attachment import Attachment
    from jobtop.sources.attached.own_job import OwnJob
    from jobtop.sources.attached.peaks import Peaks, Reaped
    from jobtop.sources.probes.cuda.exits import PythonExits

PSS_WAIT_SECONDS = 0.1
WAIT_SECONDS = 5  # a driver that has not answered by then counts as unavailable
WAIT_PSS_SECONDS = 0.5


class Sampler:
    def __init__(
        self, config: Config, attach: ProcessId | None = None, *, adopted: bool = False, proc: str = "/proc"
    ) -> None:
        self._procfs = Procfs(proc)
        self._attachment: Attachment | None = None
        if attach:
            from jobtop.sources.attached import attachment

            self._attachment = attachment.Attachment(self._procfs, attach, adopted)
        self._nvml = Nvml(config.interval)
        self._table = ProcessTable(self._procfs, self._attachment)
        self._pss = Pss(self._procfs, attached=bool(attach)) if config.pss else None
        self._traces = ProbeRunner(self._procfs, config.findings, attached=bool(attach))
        self._cgroups = Cgroups(proc)
        self._oom_kills: int | None = None
        self._peaks: Peaks | None = None
        self._own_job: OwnJob | None = None
        if attach:
            from jobtop.sources.attached import own_job, peaks

            self._peaks, self._own_job = peaks.Peaks(self._procfs, self._cgroups), own_job.OwnJob()
        self._contained = is_contained(proc)
        self._complete = not (attach or self._contained or hides_processes(proc))
        self._kernel_log = KernelLog(self._contained)
        self._own_cgroup = membership(self._procfs, os.getpid())[0]
        self._own_ancestry = set(self._procfs.ancestry(os.getpid()))
        # Returns the children of jobtop that it has not adopted from the attached tree.
        self.bystanders: Callable[[], set[int]] = set
        self._adopted = adopted

    @property
    def helper_pids(self) -> set[int]:
        """The children that sources have started."""
        return {self._nvml.pid} if self._nvml.pid else set()

    def processes(self) -> list[ProcessSample]:
        """The processes of the last sample, without kernel threads."""
        return [process for process in self._table.processes.values() if not process.kernel]

    def focus(self, pids: Collection[int] | None) -> None:
        """Let small processes other than these take turns on a busy node. None reads all that ran."""
        self._table.turns.focus = pids

    def want_gpu_details(self) -> None:
        self._nvml.want_details()

    def exited(self, wait_status: int) -> None:
        """Record how the attached process ended. Only that process's parent knows."""
        if self._attachment:
            self._attachment.exited(wait_status)

    def started_in(self, cgroup: CgroupSample, usage: Usage | None) -> None:
        """Record the state of the attached tree's cgroup before its parent started it."""
        if self._peaks and self._own_job:
            self._own_job.begin(cgroup)
            if usage:
                self._peaks.begin(cgroup, usage)

    def listen_to(self, exits: "PythonExits") -> None:
        """Record what the attached tree's Pythons say as they exit."""
        self._traces.python_exits = exits

    def reaped(self, reaped: "Reaped") -> None:
        """Record the resource usage that the kernel gave the attached tree's parent."""
        if self._peaks:
            self._peaks.reaped(reaped)

    def sample(self, wait: bool = False, metadata: tuple[MetadataFile, ...] = ()) -> Sample:
        """Take a sample. With `wait`, wait for the slow sources, as a command that samples once must."""
        sample, table = self._sample(wait, metadata), self._table
        if not (self._peaks and self._own_job):
            return sample
        sample = replace(sample, peak=self._peaks.read(sample, table.processes, table.ran))
        return self._own_job.only(sample, table.outside)

    def _sample(self, wait: bool, metadata: tuple[MetadataFile, ...]) -> Sample:
        procfs, table, attachment = self._procfs, self._table, self._attachment
        gpus = self._nvml.reading(WAIT_SECONDS if wait else 0)
        bystanders = self.bystanders()
        if attachment:
            attachment.helpers = self.helper_pids | bystanders
        now = procfs.clock()
        earlier_kills = self._kernel_log.kills(now)  # so that one during the first sample is known to be new
        table.refresh(now)
        # Read after the processes, so that the evidence for an OOM kill is never later than the death.
        host = read_host(procfs.root)
        table.may_swap = host.swap_total > 0 or host.memory_total is None
        used = set(table.cgroups)
        if self._adopted and self._own_cgroup:  # the job starts there, and may be dead already
            used.add(self._own_cgroup)
        # After an OOM kill every counter is read, so that none can later pass for another kill.
        killed, self._oom_kills = host.oom_kills != self._oom_kills, host.oom_kills
        active = self._active() | used if attachment else self._active()
        active |= self._cgroups.with_new_kills() if killed else set()
        woken = {
            process.launch.cgroup or "/" for process in filter(None, map(table.processes.get, table.ran))
        }
        kills_known = not killed and host.oom_kills is not None
        cgroups = self._cgroups.sample(
            now, used, active, host.swap_total > 0, woken - active, kills_known=kills_known
        )
        if self._pss:
            self._pss.look_for_lazy(host, cgroups, filter(None, map(table.processes.get, table.ran)))
            self._read_pss(now, wait)
            cgroups = self._pss.with_reused(cgroups, table.processes)
        ours = self._own_ancestry | self.helper_pids | bystanders
        return Sample(
            time=time.time(),
            clock=now,
            host=host,
            changed=tuple(table.changed.values()),
            ended=tuple(table.ended),
            cgroups=cgroups,
            own_pid=os.getpid(),
            own_cgroup=self._own_cgroup,
            outside_cgroups=frozenset(
                path for pid, path in table.outside.items() if path and pid not in ours
            ),
            attached=attachment.root if attachment else None,
            contained=self._contained,
            complete=self._complete,
            gpus=gpus,
            oom_kills=earlier_kills + self._kernel_log.kills(now),
            log_closed=not self._kernel_log.readable,
            exit=attachment.exit(table.processes) if attachment else None,
            traces=self._traces.read(now, table, gpus, wait),
            metadata=metadata,
        )

    def close(self) -> None:
        for source in (self._nvml, self._table, self._pss, self._kernel_log, self._traces, self._attachment):
            if source:
                source.close()

    def _active(self) -> set[str]:
        table = self._table
        changed = filter(None, map(table.changed.get, table.ran))
        return {process.launch.cgroup or "/" for process in (*changed, *table.ended.values())}

    def _read_pss(self, now: float, wait: bool) -> None:
        if not self._pss:
            return
        table = self._table
        if wait:
            self._pss.grant(WAIT_PSS_SECONDS)
        seconds = WAIT_SECONDS if wait else PSS_WAIT_SECONDS
        for process in self._pss.refresh(now, table.processes, table.changed, table.ended, seconds):
            table.store(process)
