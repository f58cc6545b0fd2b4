"""Asks a supervisor whether it will undo a kill, and gives the command that stops the job."""

import contextlib
import os
import pwd
import re
import shlex
import subprocess
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec

from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.sample.process import ProcessSample
from jobtop.shims import Shim, shim_of
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.users import user_name
from jobtop.sources.probes.runtimes import Inspected, inspect_docker, name_container, name_pods

ASK_SECONDS = 3  # a person is waiting for the plan

_MANAGER = re.compile(r"/user@(\d+)\.service/")
_UNIT = re.compile(r"/_?([^/]+\.service)(?=/|$)")  # systemd escapes some names with a leading _
_TITLES = {"docker": "Docker", "podman": "Podman", "containerd": "containerd"}
_UNKNOWN = "its restart policy could not be read"


class Unit(NamedTuple):
    name: str
    uid: int | None  # whose systemd runs it; None for the system's


class _Labelled(msgspec.Struct, rename="pascal"):
    """What `ctr containers info` says."""

    labels: dict[str, str] | None = None


def pod_of(process: ProcessSample) -> str | None:
    owner = owner_of(process.launch.owner_cgroup)
    return owner.id if owner and owner.kind == "pod" else None


def unit_of(process: ProcessSample) -> Unit | None:
    cgroup = process.launch.owner_cgroup or ""
    owner = owner_of(cgroup)
    return _unit(cgroup) if owner and owner.kind == "service" else None


def of_unit(unit: Unit, targets: Collection[int], wrappers: Collection[int] = ()) -> str | None:
    """The warning for a unit whose main process is one of `targets`, or a wrapper that may end with them."""
    manager = [] if unit.uid is None else ["--user"]
    shown = _output(["systemctl", *manager, "show", "-p", "Restart,MainPID", "--", unit.name], unit.uid)
    said = dict(line.partition("=")[::2] for line in (shown or b"").decode(errors="replace").splitlines())
    policy, main = said.get("Restart"), int(said["MainPID"]) if said.get("MainPID", "").isdecimal() else None
    if policy == "no" or (main is not None and main not in targets and main not in wrappers):
        return None
    if unit.uid not in (None, os.geteuid()):
        manager.append(f"--machine={user_name(unit.uid or 0)}@")
    stop = ["systemctl", *manager, "stop", *["--"] * unit.name.startswith("-"), unit.name]
    reason = f"Restart={policy}" if policy else _UNKNOWN
    return _warning("systemd", policy == "always" and main in targets, unit.name, reason, stop)


def of_container(procfs: Procfs, process: ProcessSample, shim: Shim, ends: bool) -> str | None:
    """The warning for a shim's container. `ends` says whether the kill is sure to end it."""
    # Quadlet's units have conmon as their main process, and it ends with the container.
    unit = _unit(process.launch.owner_cgroup or "") if shim.runtime == "podman" else None
    if unit and (warning := of_unit(unit, [process.pid] * ends, [process.pid])) and _UNKNOWN not in warning:
        return warning
    name, policy = shim.id if shim.runtime == "containerd" else shim.job.partition(":")[2], None
    stop: list[str] = [shim.runtime]
    if shim.runtime == "containerd":
        stop, policy = ["nerdctl", "--namespace", shim.namespace], _containerd_policy(shim)
    elif (
        found := inspect_docker(procfs, process, shim) if shim.runtime == "docker" else _podman(process, shim)
    ):
        name = found.name.removeprefix("/") or name
        policy = found.host_config.restart_policy.name if found.host_config else None
    if policy in ("", "no"):
        return None
    if process.uid not in (0, os.geteuid()):
        stop = ["sudo", "-iu", user_name(process.uid), *stop]
    reason = f"its restart policy is {policy}" if policy else _UNKNOWN
    is_sure = ends and policy in ("always", "unless-stopped")
    return _warning(_TITLES[shim.runtime], is_sure, name, reason, [*stop, "stop", name])


def of_pod(procfs: Procfs, job: str, process: ProcessSample | None) -> str:
    """The warning for a pod, given its shim if that is known. Only the API server has its policy."""
    shim = process and shim_of(process.name, process.launch.command)
    names = name_container(procfs, process, shim) if process and shim else {}
    pod, uid = names.get(job) or name_pods(procfs).get(job), job.partition(":")[2]
    may = f"Kubernetes may start {f'pod {pod.name}' if pod else f'the pod with uid {uid}'} again"
    if "-" not in uid:  # the hash of a manifest, which the API server does not control
        return f"{may}. It is a static pod: to stop it, move its manifest out of the kubelet's folder."
    which = f"-n {pod.namespace} {pod.name}" if pod else "NAME"
    return f"{may}. To stop it: `kubectl delete pod {which}`, or delete the Job or Deployment that owns it."


def _warning(supervisor: str, is_sure: bool, name: str, reason: str, stop: list[str]) -> str:
    verb = "will" if is_sure else "may"
    return f"{supervisor} {verb} start {name} again ({reason}). To stop it: `{shlex.join(stop)}`"


def _unit(cgroup: str) -> Unit | None:
    manager = _MANAGER.search(cgroup)
    names = _UNIT.findall(cgroup, manager.end() - 1 if manager else 0)
    return Unit(names[0], int(manager[1]) if manager else None) if names else None


def _podman(process: ProcessSample, shim: Shim) -> Inspected | None:
    shown = _output(["podman", "container", "inspect", shim.id], process.uid)
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        return next(iter(msgspec.json.decode(shown or b"", type=list[Inspected])), None)
    return None


def _containerd_policy(shim: Shim) -> str | None:
    shown = _output(["ctr", "--namespace", shim.namespace, "containers", "info", shim.id], None)
    try:
        labels = msgspec.json.decode(shown or b"", type=_Labelled).labels or {}
    except (ValueError, msgspec.DecodeError):
        return None
    is_kept_up = labels.get("containerd.io/restart.status") == "running"
    return (labels.get("containerd.io/restart.policy") or "always") if is_kept_up else "no"


def _output(command: list[str], uid: int | None) -> bytes | None:
    """What a supervisor's own client prints, or None if it fails. For a user's, it runs as that user."""
    identity: dict[str, Any] = {}
    try:
        if uid is not None and uid != os.geteuid():
            user = pwd.getpwuid(uid)
            environment = {"HOME": user.pw_dir, "PATH": "/usr/local/bin:/usr/bin:/bin"}
            identity = {"user": uid, "group": user.pw_gid, "extra_groups": []}
        else:
            environment = dict(os.environ)
        if uid:
            environment.setdefault("XDG_RUNTIME_DIR", f"/run/user/{uid}")
        shown: bytes = subprocess.run(
            command,
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=ASK_SECONDS,
            check=True,
            **identity,
        ).stdout
    except (OSError, KeyError, subprocess.SubprocessError):
        return None
    return shown
