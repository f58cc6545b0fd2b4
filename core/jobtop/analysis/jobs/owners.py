"""The Slurm job, pod, container or service that a cgroup's path names."""

import functools
import re
from typing import NamedTuple

from jobtop.snapshot import JobKind

_SLURM = re.compile(r"/(?:slurm[^/]*/uid_\d+|[^/]*slurmstepd\.scope)/job_(\d+)(?:/|$)")
_POD = re.compile(r"[/-]pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})[^/]*(?:/[^/]+)?")
_CONTAINER = re.compile(r"/(docker[-/]|libpod-)([0-9a-f]{12})[0-9a-f]{52}")
_SERVICE = re.compile(r".*/([^/]+)\.service(?:/(?!.*\.scope)|$)")
# Whatever people start through one of these lies in its cgroup.
_WAYS_IN = re.compile(
    r"(sshd?|crond?|atd|slurmd|containerd|docker|user|(\w+-)?getty|tmux|rc-local)(@|$)|jupyter|.*terminal"
)


class Owner(NamedTuple):
    id: str
    kind: JobKind
    path: str  # of its own cgroup, since two users' services can have one name


@functools.lru_cache(maxsize=4096)
def owner_of(cgroup: str | None) -> Owner | None:
    """Where they nest, as pods do in a container that plays a node, the innermost."""
    path = cgroup or ""
    if slurm := _SLURM.search(path):
        return Owner(f"slurm:{slurm[1]}", "slurm", "")
    found = {
        match.end(): Owner(f"{'podman' if match[1] == 'libpod-' else 'docker'}:{match[2]}", "container", "")
        for match in _CONTAINER.finditer(path)
    }
    # A pod's match takes in the container below it, and so ends later.
    found |= {m.end(): Owner(f"pod:{m[1].replace('_', '-')}", "pod", "") for m in _POD.finditer(path)}
    if found:
        return found[max(found)]
    if (service := _SERVICE.match(path)) and not _WAYS_IN.match(service[1]):
        return Owner(f"service:{service[1]}", "service", path[: service.end(1)])
    return None
