"""Finds the job that a user names."""

from jobtop.errors import BadInputError
from jobtop.snapshot import Job, Snapshot


def find_job(snapshot: Snapshot, given: str) -> Job:
    """A bare number is a Slurm job's."""
    given = given.strip()
    for job in snapshot.jobs:
        if job.id in (given, f"slurm:{given}"):
            return job
    known = ", ".join(job.id for job in snapshot.jobs if job.kind != "system")
    raise BadInputError(
        f"no job {given!r}; {f'the jobs here are {known}' if known else 'there are no jobs here'}"
    )
