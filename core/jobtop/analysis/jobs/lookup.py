"""Finds the job that a user's `--job` means."""

import re
from collections.abc import Callable, Sequence

from jobtop.analysis.jobs.aliases import called
from jobtop.errors import AmbiguousJobError, BadInputError, RefusedError
from jobtop.snapshot import Job

MAX_LISTED, MAX_NAME = 10, 40


def job_among(
    all_jobs: Sequence[Job], given: str, caller: Callable[[], str], *, own_only: bool = False
) -> Job:
    """Find a job by its id, by its scheduler's own id, or by a name that no other job has.

    A command that acts on the job gives `own_only`, and then a name that another user chose is refused.
    """
    given = given.strip()
    ids = {given, f"slurm:{given}", f"pbs:{given}", f"lsf:{given}"}
    by_id = [job for job in all_jobs if job.id in ids]
    if len(by_id := by_id or [job for job in all_jobs if not ids.isdisjoint(job.aliases)]) == 1:
        return by_id[0]
    # Anyone can choose a name, and an epilog that gives the id of a job that has gone must find nothing.
    is_id = re.fullmatch(r"[\d_+]+(\[\d*\]\S*)?|[a-z]+:[^:\s]\S*", given)
    jobs = [job for job in all_jobs if job.kind != "system"]
    named = by_id or called(jobs, given, not is_id, caller)
    if len(named) == 1:
        [job] = named
        if own_only and _is_users_name(job, given) and job.user != caller():
            raise RefusedError(
                f"the job named {given!r} belongs to {job.user}; if you mean it, give its id, {job.id}"
            )
        return job
    if named:
        which = ", ".join(
            f"{job.id} ({job.user}{f' in {job.folder}' if job.folder else ''})" for job in named
        )
        raise AmbiguousJobError(f"{len(named):,} jobs are named {given!r}; give one of their ids: {which}")
    known = ", ".join(f"{job.id} ({job.name[:MAX_NAME]})" for job in jobs[:MAX_LISTED])
    if len(jobs) > MAX_LISTED:
        known += f" and {len(jobs) - MAX_LISTED:,} more"
    raise BadInputError(
        f"no job has the {'id' if is_id else 'id or name'} {given!r}; "
        f"{f'the jobs here are {known}' if known else 'there are no jobs here'}"
    )


def id_to_act_on(job: Job, given: str) -> str:
    """An id that is surely this job's. Raises RefusedError if `given` may be the id of another job."""
    if not job.id_suspected:
        return job.id
    [numbered] = job.aliases
    if job.id in {given.strip(), f"slurm:{given.strip()}"}:
        number = numbered.removeprefix("slurm:")
        raise RefusedError(
            f"squeue has not confirmed that job {number} ({job.name[:MAX_NAME]}) is {job.id}, and not a job "
            f"that this task submitted; try again, or give its number, {number}, if you mean it"
        )
    return numbered


def _is_users_name(job: Job, given: str) -> bool:
    """Whether `given` is a name that any user could have chosen, and not one that is unique on the node."""
    if job.id.startswith("podman:"):
        return not given.removeprefix("podman:").startswith(job.id.removeprefix("podman:"))
    return job.id.startswith("service:user@") or job.kind not in {"pod", "container", "service"}
