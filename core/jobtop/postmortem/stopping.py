"""The sentences on a job that was told to stop, by SIGTERM and perhaps then by SIGKILL."""

from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.analysis.jobs.env_tags import tagged_job
from jobtop.postmortem.assessment import Assessment
from jobtop.recording.format import Note, NotedSignal
from jobtop.text import signal_name
from jobtop.units import format_duration

# Slurm looks for overdue jobs every 30 s, and then gives them KillWait. Any later, the limit was extended.
OVERDUE_SECONDS = 180


def received_clause(facts: Assessment, note: Note, noted: NotedSignal) -> str:
    """A clause such as `received SIGTERM 3s before the end, from systemd 1, with 1G (20%) of ... in use`."""
    ahead = facts.tracker.end - note.clock
    when = f"{format_duration(round(ahead))} before the end" if ahead >= 0.5 else "just before the end"
    if facts.stop == "growing" and not facts.ending:
        when = f"at {facts.timestamp(note.clock)}"
    return f"received {signal_name(noted.number)} {when}, {noted.circumstances}"


def deadline_sentence(facts: Assessment) -> str | None:
    """That a job ended just after Slurm's time limit, unless it shows another cause."""
    deadline, ending = facts.tracker.deadline, facts.ending
    if deadline is None or not 0 <= (late := facts.tracker.end - deadline) <= OVERDUE_SECONDS:
        return None
    exited = ending and ending.exit_code is not None and not facts.told_to_stop
    if exited or facts.kill or (not ending and facts.stop != "cut"):
        return None
    return (
        f"Slurm's time limit had run out {format_duration(max(round(late), 1))} before the end. Ask for more"
        " `--time`, or save in time with `jobtop run --save-signal`."
    )


def batch_sentence(facts: Assessment) -> str | None:
    """What it means when a Slurm job and its recorder vanish with no signal on record."""
    job = facts.tracker.root and tagged_job(facts.tracker.root, "slurm")
    if not job or facts.job or facts.stop != "cut" or facts.ending or facts.near or facts.told_to_stop:
        return None
    return (
        "That fits scancel, the time limit or preemption, since Slurm kills all that a batch script runs as"
        f" soon as its shell gets SIGTERM; `sacct -j {job.removeprefix('slurm:')}` tells. `exec jobtop run`"
        " leaves no shell, and lets jobtop record the signal."
    )


def sender_sentence(facts: Assessment, noted: NotedSignal) -> str | None:
    """Why this sender stops a job. It does not tell the job which reason it had."""
    if not noted.pid:
        # An evicted or deleted pod has gone, and only its events are left.
        kubelet = "a kubelet for a failed probe, an eviction or a deletion; `kubectl get events` tells which"
        owner = owner_of(facts.tracker.root and facts.tracker.root.launch.cgroup)
        runtime = owner.id.partition(":")[0] if owner else ""
        if runtime in {"docker", "podman"}:
            return f"A container gets that from `{runtime} stop`, and when it or its host is restarted."
        if runtime == "pod":
            return f"A pod gets that from {kubelet}."
        return f"A container gets that from `docker stop`, or from {kubelet}."
    return {
        "slurmstepd": "Slurm sends that for scancel, the time limit or preemption; `sacct` tells which.",
        "systemd": "systemd sends that to a unit that is stopped or runs out of time; its journal tells why.",
    }.get(noted.sender or "")
