"""Narrows a snapshot to one user."""

from msgspec.structs import replace

from jobtop.snapshot import Finding, Snapshot


def only_user(snapshot: Snapshot, user: str) -> Snapshot:
    """Limits and GPUs stay, since others' use of them can end this user's jobs too."""
    processes = tuple([process for process in snapshot.processes if process.user == user])
    pids, jobs = {process.pid for process in processes}, {process.job for process in processes}

    def theirs(candidates: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(filter(pids.__contains__, candidates))

    def concerns_them(finding: Finding) -> bool:
        return bool(theirs(finding.pids)) if finding.pids else finding.job is None or finding.job in jobs

    return replace(
        snapshot,
        processes=processes,
        jobs=tuple(replace(job, pids=theirs(job.pids)) for job in snapshot.jobs if job.id in jobs),
        findings=tuple(replace(f, pids=theirs(f.pids)) for f in snapshot.findings if concerns_them(f)),
    )
