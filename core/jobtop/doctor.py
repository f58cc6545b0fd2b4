"""What jobtop can and cannot see on this machine, and why."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from jobtop.actions import audit
from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.config import Config
from jobtop.sample.tick import Sample
from jobtop.sources.linux.cgroups import Cgroups
from jobtop.sources.linux.kernel_log import KernelLog
from jobtop.sources.linux.pidfd import open_pidfd
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.visibility import hides_processes
from jobtop.sources.process.activity import Activity
from jobtop.sources.process.py_spy import MISSING, find_py_spy, why_denied, yama_scope
from jobtop.sources.sampler import Sampler
from jobtop.text import counted
from jobtop.units import format_size


class Check(NamedTuple):
    subject: str
    works: bool | None  # None where there is nothing to see
    detail: str


def run_checks(config: Config) -> list[Check]:
    with contextlib.closing(Sampler(config)) as sampler:
        sample = sampler.sample(wait=True)
    return [
        *_processes(sample, config),
        *_memory(sample),
        *_containers(sample),
        _gpus(sample),
        *_actions(config),
        _program("squeue", "tells when a Slurm job has ended", "only needed under Slurm"),
        _stacks(),
        _program("jcmd", "forces a JVM to collect", "a JVM needs it on the PATH or in its own JDK"),
    ]


def _processes(sample: Sample, config: Config) -> Iterator[Check]:
    count = counted(len(sample.changed), "process")
    if hides_processes():
        yield Check("processes", False, f"{count}; hidepid on /proc hides other users'")
    elif sample.contained:
        yield Check("processes", False, f"{count}; none outside this pid namespace")
    else:
        yield Check("processes", True, count)
    if denied := sum(bool(p.launch.command) and p.launch.tags is None for p in sample.changed):
        yield Check("job tags, PSS", False, f"denied for {counted(denied, 'process')} of other users")
    elif not config.pss:
        yield Check("job tags, PSS", False, "PSS is off in the config: totals may be upper bounds")
    else:
        yield Check("job tags, PSS", True, "readable for every process")
    cheap = Activity(Procfs()).is_cheap
    how = "reads only processes that ran" if cheap else "this sandbox hides what ran, so each tick costs more"
    yield Check("sweep", cheap, how)


def _memory(sample: Sample) -> Iterator[Check]:
    cgroups, limits = Cgroups(), [cgroup.limit for cgroup in sample.cgroups if cgroup.limit]
    launches = [process.launch for process in sample.changed if process.launch.owner_cgroup and process.rss]
    hidden = sum(not (launch.cgroup and cgroups.sees(launch.cgroup)) for launch in launches)
    if (version := cgroups.version) and hidden:
        cure = "give this container the node's /sys/fs/cgroup and its cgroup namespace"
        yield Check(
            "cgroups", False, f"v{version}; blind to the limits of {counted(hidden, 'process')}: {cure}"
        )
    elif version:
        lowest = f", the lowest {format_size(min(limits))}" if limits else ""
        yield Check("cgroups", True, f"v{version}; {counted(len(limits), 'memory limit')} in sight{lowest}")
    else:
        yield Check("cgroups", False, "no memory controller is mounted; limits are unknown")
    with contextlib.closing(KernelLog(sample.contained)) as log:
        denied = "no kernel log: seen only as they happen, without a name"
        yield Check(
            "OOM kills", log.readable, "from counters and the kernel's log" if log.readable else denied
        )
    pressure = sample.host.stalled_percent is not None
    yield Check("thrashing", pressure, "from PSI" if pressure else "the kernel has PSI off")


def _containers(sample: Sample) -> Iterator[Check]:
    owners = {owner_of(process.launch.owner_cgroup) for process in sample.changed}
    owners.discard(owner_of(sample.own_cgroup))
    if jobs := {owner.id for owner in owners if owner and owner.kind in ("pod", "container")}:
        if unnamed := jobs - (sample.traces.containers or {}).keys():
            why = "their runtime is closed to you, or does not answer"
            yield Check("containers", False, f"{len(unnamed):,} of {len(jobs):,} have no name: {why}")
        else:
            yield Check("containers", True, f"{len(jobs):,} known by name, pods included")


def _gpus(sample: Sample) -> Check:
    reading = sample.gpus
    if fault := reading.fault or next((gpu.fault for gpu in reading.gpus if gpu.fault), None):
        return Check("GPUs", False, fault)
    if not reading.gpus:
        return Check("GPUs", None, "no NVIDIA driver or GPU; other makes are not read")
    found = counted(len(reading.gpus), "GPU")
    if any(gpu.processes is None or any(use.pid is None for use in gpu.processes) for gpu in reading.gpus):
        return Check("GPUs", False, f"{found}; some of their processes cannot be identified")
    return Check("GPUs", True, found)


def _actions(config: Config) -> Iterator[Check]:
    if config.read_only:
        yield Check("actions", False, f"read-only: {config.read_only_source}")
    else:
        yield Check("actions", True, "on any process" if os.geteuid() == 0 else "on your own processes")
    try:
        os.close(open_pidfd(os.getpid()))
        yield Check("signals", True, "sent through pidfds, which a reused pid cannot redirect")
    except OSError as error:
        yield Check("signals", False, f"start times are checked; no pidfds: {error.strerror}")
    try:
        file = audit.path()
    except RuntimeError:
        yield Check("audit log", False, "you have no home; set XDG_STATE_HOME")
        return
    writable = os.access(next(path for path in (file, *file.parents) if os.path.exists(path)), os.W_OK)
    yield Check("audit log", writable, f"{file}" if writable else f"{file} cannot be written")


def _program(name: str, present: str, absent: str) -> Check:
    return Check(name, True, present) if shutil.which(name) else Check(name, None, f"not found; {absent}")


def _stacks() -> Check:
    if not find_py_spy():
        return Check("py-spy", None, MISSING)
    scope = yama_scope()
    if scope >= 3 or (scope and os.geteuid()):
        return Check("py-spy", False, why_denied())
    return Check("py-spy", True, "reads Python stacks for `why`, `stuck` and the details")
