"""Recognises the daemons of a Ray cluster, which `ray start` leaves behind with no common parent."""

import re
from collections.abc import Iterable

from jobtop.analysis.jobs.group import JobKey
from jobtop.analysis.jobs.programs import Program
from jobtop.sample.process import ProcessSample

_DAEMON = re.compile(
    r"(^|/)(raylet|gcs_server)$|/ray/(_private|autoscaler|core|dashboard)/|^ray\.(util\.client|dashboard)\."
)
_SESSION = re.compile(r"--[\w-]+=(\S*?/session_\d{4}-\d\d-\d\d_[\d_-]+_(\d+))(/|$)")


def is_daemon(process: ProcessSample, program: Program) -> bool:
    return bool(_DAEMON.search(program.path or "".join(process.launch.command[:1])))


def cluster_of(daemon: ProcessSample, siblings: Iterable[ProcessSample]) -> JobKey | None:
    """The cluster whose session folder a daemon names, or else that of the daemon started just before it."""
    if key := _named_cluster(daemon):
        return key
    earlier = [p for p in siblings if (p.uid, p.group) == (daemon.uid, daemon.group)]
    earlier = [p for p in earlier if p.start_time <= daemon.start_time]
    earlier.sort(key=lambda process: process.start_time, reverse=True)
    return next(filter(None, map(_named_cluster, earlier)), None)


def _named_cluster(process: ProcessSample) -> JobKey | None:
    session = next(filter(None, map(_SESSION.match, process.launch.command)), None)
    return session and JobKey(f"ray:{session[2]}", "launch", f"{process.uid}:{session[1]}", "ray")
