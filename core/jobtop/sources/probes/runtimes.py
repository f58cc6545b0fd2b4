"""Reads a container's name and restart policy from its runtime's files, or else from Docker's socket.

Any user can start a process that passes for a shim, so each path here is untrusted.
"""

import contextlib
import os
import re
import socket
import stat
import time
from typing import TypeVar

import msgspec
from msgspec import Struct

from jobtop.sample.probes import Container
from jobtop.sample.process import ProcessSample
from jobtop.shims import Shim
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MIB

T = TypeVar("T")

DOCKER_SECONDS = 2
MAX_BYTES = 4 * MIB
MAX_NAME = 253  # of a pod

_POD_UID = r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_POD = rf"(?P<namespace>[a-z0-9-]+)_(?P<name>[a-z0-9.-]+)_(?P<uid>{_POD_UID})"
_POD_LOGS = re.compile(_POD)
# How CRI-O and cri-dockerd name each container of a pod.
_POD_CONTAINER = re.compile(
    rf"k8s_[^_]+_(?P<name>[a-z0-9.-]+)_(?P<namespace>[a-z0-9-]+)_(?P<uid>{_POD_UID})_\d+"
)


class _Mount(Struct):
    destination: str = ""
    source: str = ""


class _Spec(Struct):
    """The parts of an OCI config.json that tell of the container's name. Its environment is never decoded."""

    annotations: dict[str, str] = {}
    mounts: list[_Mount] = []


class _Stored(Struct):
    id: str
    names: list[str] = []


class _Policy(Struct, rename="pascal"):
    name: str = ""


class _HostConfig(Struct, rename="pascal"):
    restart_policy: _Policy = msgspec.field(default_factory=_Policy)


class Inspected(Struct, rename="pascal"):
    """What `docker inspect` and `podman inspect` say of a container."""

    name: str
    host_config: _HostConfig | None = None


def name_container(procfs: Procfs, process: ProcessSample, shim: Shim) -> dict[str, Container]:
    """The name of a shim's container or pod, by its job's id. It is empty if that cannot be read."""
    name = None
    if shim.runtime == "docker":
        name = (found := inspect_docker(procfs, process, shim)) and found.name.removeprefix("/")
    elif shim.runtime == "podman":
        name = shim.name if _POD_CONTAINER.fullmatch(shim.name) else _podman_name(procfs, process, shim)
    else:
        notes = _spec(procfs, process).annotations
        pod = "_".join(notes.get(f"io.kubernetes.cri.sandbox-{part}", "") for part in _POD_LOGS.groupindex)
        if match := _POD_LOGS.fullmatch(pod):
            return _pod(match) if process.uid == 0 else {}
        name = notes.get("nerdctl/name") or (shim.id if shim.job.endswith(shim.id) else None)
    if match := _POD_CONTAINER.fullmatch(name or ""):
        return _pod(match) if process.uid == 0 else {}
    return {shim.job: Container(name[:MAX_NAME])} if name else {}


def name_pods(procfs: Procfs) -> dict[str, Container]:
    """The pods for which the kubelet keeps logs, whatever their runtime, by their jobs' ids."""
    pods: dict[str, Container] = {}
    for root in ("", f"{procfs.root}/1/root"):  # the second is the node's, as seen from a pod
        with contextlib.suppress(OSError):
            for match in filter(None, map(_POD_LOGS.fullmatch, os.listdir(f"{root}/var/log/pods"))):
                pods |= _pod(match)
    return pods


def inspect_docker(procfs: Procfs, process: ProcessSample, shim: Shim) -> Inspected | None:
    """Docker's record of a container. Its files need no answer from the daemon, but are closed to users."""
    for mount in _spec(procfs, process).mounts:
        folder = os.path.dirname(mount.source)
        if os.path.basename(folder) == shim.id:
            folder = f"{procfs.root}/{process.pid}/root{folder}"
            if found := _read_json(f"{folder}/config.v2.json", process.uid, Inspected):
                return Inspected(
                    found.name, _read_json(f"{folder}/hostconfig.json", process.uid, _HostConfig)
                )
    try:
        answer = _ask_docker(_docker_address(process.uid), f"/containers/{shim.id}/json")
        return msgspec.json.decode(answer, type=Inspected)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def _docker_address(uid: int) -> str:
    """The socket of the daemon that runs as `uid` on this machine."""
    if uid not in (0, os.geteuid()):  # another user could link that path to any socket
        raise PermissionError(uid)
    if uid:
        return f"/run/user/{uid}/docker.sock"
    host = os.environ.get("DOCKER_HOST", "")
    is_rootful = host.startswith("unix://") and not host.startswith("unix:///run/user/")
    return host.removeprefix("unix://") if is_rootful else "/var/run/docker.sock"


def _ask_docker(address: str, path: str) -> bytes:
    deadline, answer = time.monotonic() + DOCKER_SECONDS, b""
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.settimeout(DOCKER_SECONDS)
        daemon.connect(address)
        daemon.sendall(f"GET {path} HTTP/1.0\r\nHost: docker\r\n\r\n".encode())
        while more := daemon.recv(MAX_BYTES):
            answer += more
            if len(answer) > MAX_BYTES or time.monotonic() > deadline:
                raise TimeoutError
    return answer.partition(b"\r\n\r\n")[2]


def _podman_name(procfs: Procfs, process: ProcessSample, shim: Shim) -> str | None:
    """The name in Podman's storage, which follows a rename, or else the one that it started with."""
    if shim.execs:
        return None
    storage = f"{procfs.root}/{process.pid}/root{shim.bundle.partition(f'/{shim.id}')[0]}"
    stored = _read_json(f"{storage}/containers.json", process.uid, list[_Stored]) or ()
    return next((entry.names[0] for entry in stored if entry.id == shim.id and entry.names), shim.name)


def _pod(match: re.Match[str]) -> dict[str, Container]:
    return {f"pod:{match['uid']}": Container(match["name"][:MAX_NAME], match["namespace"][:MAX_NAME])}


def _spec(procfs: Procfs, shim: ProcessSample) -> _Spec:
    return _read_json(f"{procfs.root}/{shim.pid}/cwd/config.json", shim.uid, _Spec) or _Spec()


def _read_json(path: str, uid: int, shape: type[T]) -> T | None:
    """A plain file of that user's, or None. It is checked first, since opening a device can act on it."""
    try:
        handle = os.open(path, os.O_PATH)
        try:
            status = os.fstat(handle)
            if not stat.S_ISREG(status.st_mode) or status.st_uid != uid or status.st_size > MAX_BYTES:
                return None
            with open(f"/proc/self/fd/{handle}", "rb") as file:
                return msgspec.json.decode(file.read(status.st_size), type=shape)
        finally:
            os.close(handle)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError):
        return None
