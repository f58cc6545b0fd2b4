"""Finds the job that a user names."""

from jobtop.errors import BadInputError
from jobtop.snapshot import Job, Snapshot

MAX_LISTED, MAX_NAME = 10, 40


def find_job(snapshot: Snapshot, given: str) -> Job:
    """A bare number is a Slurm job's."""
    given = given.strip()
    for job in snapshot.jobs:
        if job.id in (given, f"slurm:{given}"):
            return job
    jobs = sorted((job for job in snapshot.jobs if job.kind != "system"), key=lambda job: job.name != given)
    known = ", ".join(f"{job.id} ({job.name[:MAX_NAME]})" for job in jobs[:MAX_LISTED])
    if len(jobs) > MAX_LISTED:
        known += f" and {len(jobs) - MAX_LISTED:,} more"
    raise BadInputError(
        f"no job has the id {given!r}; {f'the jobs here are {known}' if known else 'there are no jobs here'}"
    )
