"""Reads which container a shim serves. A shim, containerd's or conmon, is the parent of a container."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

NAMES = frozenset({"containerd-shim", "conmon"})  # as the kernel cuts them

_FULL_ID = re.compile(r"[0-9a-f]{64}")
_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,127}", re.ASCII)


class Shim(NamedTuple):
    runtime: Literal["docker", "podman", "containerd"]  # CRI-O has conmon too, and counts as Podman
    id: str
    namespace: str = ""  # containerd's
    name: str = ""  # conmon's name for the container when it started
    bundle: str = ""  # the folder of its config.json, if that is not the shim's working folder
    execs: bool = False  # it serves a `podman exec`, and not the container's main process

    @property
    def job(self) -> str:
        """The id of the container's job."""
        if _FULL_ID.fullmatch(self.id):
            return f"{self.runtime}:{self.id[:12]}"
        return f"{self.runtime}:{self.id if self.namespace == 'default' else f'{self.namespace}/{self.id}'}"

    def holds(self, cgroup: str | None, own_cgroup: str | None) -> bool:
        """Whether a child in that cgroup is in the container, and is no helper such as nerdctl's logger.

        Only Podman runs containers that have no cgroup.
        """
        return self.runtime == "podman" or cgroup != own_cgroup


def shim_of(name: str, command: Sequence[str]) -> Shim | None:
    """The shim that a process is, given its name and its command line."""
    if name not in NAMES:
        return None
    options = dict(pairwise(command))
    if name == "conmon":
        if not _FULL_ID.fullmatch(container := options.get("-c", "")):
            return None
        execs = "--exec-process-spec" in options
        return Shim("podman", container, "", options.get("-n", ""), options.get("-b", ""), execs)
    container, namespace = options.get("-id", ""), options.get("-namespace", "")
    if not (_ID.fullmatch(container) and _ID.fullmatch(namespace)):
        return None
    return Shim("docker" if namespace == "moby" else "containerd", container, namespace)
