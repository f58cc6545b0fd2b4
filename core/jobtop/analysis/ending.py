"""Says how the attached process ended, and no more than the evidence shows."""

import os
import signal
from collections.abc import Collection

from jobtop.analysis.oom_kills import Kill
from jobtop.cgroup_paths import is_within
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample
from jobtop.snapshot import Ending
from jobtop.text import signal_name
from jobtop.units import GIB

EVIDENCE_SECONDS = 3  # between a kill and the death that it causes, beyond one tick
SECONDS_PER_GIB = 0.25  # a large process takes that much longer to give its memory back
AFTERMATH_SECONDS = 60  # a launcher notices a dead worker, and gives up, within this
KILLED_CHILD = 128 + signal.SIGKILL  # what a shell exits with


def ending(
    sample: Sample, root: ProcessSample | None, kills: Collection[Kill], elapsed: float
) -> Ending | None:
    """How the attached process ended, or None while it lives.

    `root` is the attached process as it last was alive, and `elapsed` the time since the sample before.
    """
    if not sample.exit:
        return None
    pid, status = sample.exit.process.pid, sample.exit.wait_status
    who = f"{root.name} {pid}" if root else f"pid {pid}"
    lost = any(other != pid for other in sample.ended)
    related = [
        k
        for k in kills
        if root and _may_concern(k, root, sample) and sample.clock - k.clock <= elapsed + AFTERMATH_SECONDS
    ]
    window = elapsed + EVIDENCE_SECONDS + (SECONDS_PER_GIB * root.rss / GIB if root else 0)
    just_now = [kill for kill in related if sample.clock - kill.clock <= window]
    aside = ", after the kernel OOM-killed a process in its cgroup" if related else ""
    if status is not None and os.WIFEXITED(status):
        code = os.WEXITSTATUS(status)
        summary = f"{who} exited with code {code}{aside}"
        # Among neighbours in one cgroup, the victim is the job's only if the job has lost a process.
        shared = root and root.launch.cgroup in sample.outside_cgroups
        by_oom = code == KILLED_CHILD and any(kill.deaths or lost or not shared for kill in just_now)
        # A client such as srun has an exit code of its own for a task that was killed in another cgroup.
        if code and root and any(_is_elsewhere(kill, root, sample, window) for kill in kills):
            return Ending(
                pid, "oom-killed", f"{who} exited with code {code}, after its work was OOM-killed", code
            )
        return Ending(pid, "oom-killed" if by_oom else "exited", summary, code)
    number = None if status is None else os.WTERMSIG(status)
    if root and number in {None, signal.SIGKILL} and any(_is_victim(kill, root, number) for kill in just_now):
        return Ending(pid, "oom-killed", f"{who} was OOM-killed by the kernel", signal=int(signal.SIGKILL))
    if number is None:
        return Ending(pid, "unknown", f"{who} has ended{aside}; only its parent was told how")
    if number == signal.SIGKILL and not related:
        aside = "; jobtop saw no evidence of an OOM kill"
    return Ending(pid, "signalled", f"{who} was killed by {signal_name(number)}{aside}", signal=number)


def _may_concern(kill: Kill, root: ProcessSample, sample: Sample) -> bool:
    """Whether the kill may have hit the attached process or another in its cgroup."""
    if kill.clock < root.start_time:
        return False
    if kill.logged and kill.logged.pid == root.pid:
        return True
    own = root.launch.cgroup
    if not own or not kill.cgroup:
        return False
    if kill.logged or kill.cgroup == own:
        return is_within(kill.cgroup, own)
    # An ancestor counts other jobs' kills too, so it stands in only for a cgroup that cannot tell any more.
    tells = _has_counter(own, sample)
    return not tells and sample.clock - kill.clock <= EVIDENCE_SECONDS and is_within(own, kill.cgroup)


def _is_elsewhere(kill: Kill, root: ProcessSample, sample: Sample, seconds: float) -> bool:
    """Whether the kill hit the attached tree in the last seconds, outside the cgroup of its first process."""
    own = root.launch.cgroup
    if (
        not (own and kill.cgroup and kill.in_tree)
        or kill.cgroup == own
        or sample.clock - kill.clock > seconds
    ):
        return False
    return not is_within(own, kill.cgroup) or _has_counter(own, sample)


def _has_counter(path: str, sample: Sample) -> bool:
    return any(cgroup.path == path and cgroup.oom_kills is not None for cgroup in sample.cgroups)


def _is_victim(kill: Kill, root: ProcessSample, number: int | None) -> bool:
    """Whether the log names the process, or it died of SIGKILL at the time of a kill that names none."""
    if kill.logged and kill.logged.pid is not None:
        return kill.logged.pid == root.pid
    if kill.deaths >= kill.count:  # others died first, and account for it
        return False
    return number is not None and (kill.logged is None or kill.logged.name in {"", root.name})
