"""Reads the Slurm, PBS or LSF job, pod, container or service from a cgroup's path."""

import functools
from typing import NamedTuple

from jobtop.patterns import pattern
from jobtop.snapshot import JobKind

_SLURM = pattern(r"/(?:slurm[^/]*/uid_\d+|[^/]*slurmstepd\.scope)/job_(\d+)(?:/|$)")
_SLUID = pattern(r"slurmstepd\.scope/(s[0-9A-Z]{13})(?:/|$)")  # from Slurm 26.05 on
_LSF = pattern(r"/lsf/[^/]+/job\.(\d+(?:\[\d+\])?)(?:\.[^/]*)?(?=/|$)")
_PBS = pattern(r"/(?:pbs\w*\.service/job(?:id|s)|pbspro|torque)/(\d[\w.\[\]-]*)(?:/|$)")
_POD = pattern(r"[/-]pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})[^/]*(?:/[^/]+)?")
_CONTAINER = pattern(r"/(docker|libpod|nerdctl)(?:-payload-|[-/])([0-9a-f]{12})[0-9a-f]{52}")
_RUNTIMES = {"docker": "docker", "libpod": "podman", "nerdctl": "containerd"}
_MANAGER = pattern(r"/(user@\d+)\.service/")
_SERVICE = pattern(r".*/([^/]+)\.service(?:/(?!.*\.scope)|$)")
# Whatever people start through one of these lies in its cgroup.
_LOGIN_SERVICES = pattern(
    r"(sshd?|crond?|atd|slurmd|containerd|docker|user|(\w+-)?getty|tmux|rc-local)(@|$)|jupyter|.*terminal"
    r"|(pbs|pbs_mom|pbs_jobs|lsfd|sgeexecd|gridengine-exec|condor)(\.|$)"
)


class Owner(NamedTuple):
    """The job that a cgroup belongs to."""

    id: str
    kind: JobKind
    path: str  # of its own cgroup, since two users' services can have one name


@functools.lru_cache(maxsize=4096)
def owner_of(cgroup: str | None) -> Owner | None:
    """The job that the path names.

    Where they nest, as pods do in a container that plays a node, it is the innermost.
    """
    path = cgroup or ""
    if slurm := _SLURM.search(path) or _SLUID.search(path):
        return Owner(f"slurm:{slurm[1]}", "slurm", "")
    if pbs := _PBS.search(path):
        return Owner(f"pbs:{pbs[1]}", "pbs", "")
    if lsf := _LSF.search(path):
        # The elements of an array share a number, and only their folders are sure to differ.
        return Owner(f"lsf:{lsf[1]}", "lsf", lsf[0])
    found = {
        match.end(): Owner(f"{_RUNTIMES[match[1]]}:{match[2]}", "container", "")
        for match in _CONTAINER.finditer(path)
    }
    # A pod's match takes in the container below it, and so ends later.
    found |= {m.end(): Owner(f"pod:{m[1].replace('_', '-')}", "pod", "") for m in _POD.finditer(path)}
    if found:
        return found[max(found)]
    if (service := _SERVICE.match(path)) and not _LOGIN_SERVICES.match(service[1]):
        # A scheduler gives each of its jobs a numbered cgroup below its own.
        below = path[service.end() :]
        name = f"{manager[1]}/{service[1]}" if (manager := _MANAGER.search(path)) else service[1]
        if any(map(str.isdigit, below)):
            return Owner(f"service:{name}/{below}", "service", path)
        return Owner(f"service:{name}", "service", path[: service.end(1)])
    return None
