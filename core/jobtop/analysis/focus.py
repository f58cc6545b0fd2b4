"""Chooses the processes that must be read at every tick, even when no screen shows them."""

from collections.abc import Iterable

from jobtop.snapshot import Snapshot

NEAR = 0.8  # of a limit


def in_focus(snapshot: Snapshot, shown: Iterable[int]) -> set[int] | None:
    """The pids that are shown, grow, or have a finding or a limit that is near. None stands for all."""
    near = {
        limit.job
        for limit in snapshot.limits
        # A full GPU is normal, and its figures do not come from /proc.
        if limit.kind != "gpu" and (limit.forecast or (limit.used or 0) >= NEAR * limit.limit)
    }
    if None in near:  # several jobs share it
        return None
    jobs = near | {finding.job for finding in snapshot.findings}
    return {
        *shown,
        *[process.pid for process in snapshot.processes if process.growth],
        *(pid for finding in snapshot.findings for pid in finding.pids),
        *(pid for job in snapshot.jobs if job.id in jobs for pid in job.pids),
    }
