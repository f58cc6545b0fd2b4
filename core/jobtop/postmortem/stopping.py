"""The sentences on a job that was told to stop, by SIGTERM and perhaps then by SIGKILL."""

from jobtop.analysis.jobs.env_tags import tagged_job
from jobtop.postmortem.assessment import Assessment
from jobtop.recording.format import Note, NotedSignal
from jobtop.text import signal_name
from jobtop.units import format_duration


def received_clause(facts: Assessment, note: Note, noted: NotedSignal) -> str:
    """A clause such as `received SIGTERM 3s before the end, from systemd 1, with 1G (20%) of ... in use`."""
    ahead = facts.tracker.end - note.clock
    when = f"{format_duration(round(ahead))} before the end" if ahead >= 0.5 else "just before the end"
    if facts.stop == "growing" and not facts.ending:
        when = f"at {facts.timestamp(note.clock)}"
    return f"received {signal_name(noted.number)} {when}, {noted.circumstances}"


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


def sender_sentence(noted: NotedSignal) -> str | None:
    """Why this sender stops a job. It does not tell the job which reason it had."""
    if not noted.pid:
        return (
            "A container gets that from `docker stop`, or from a kubelet for a failed probe, an eviction or"
            " a deletion; `kubectl describe pod` tells which."
        )
    return {
        "slurmstepd": "Slurm sends that for scancel, the time limit or preemption; `sacct` tells which.",
        "systemd": "systemd sends that to a unit that is stopped or runs out of time; its journal tells why.",
    }.get(noted.sender or "")
