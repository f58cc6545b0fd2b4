"""Gives each job the end of its time, and the limit that it will reach first."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from jobtop.analysis.tree import ProcessTree
from jobtop.sample.probes import SlurmJob
from jobtop.sample.tick import Sample
from jobtop.snapshot import TIME_LIMIT, Job, Limit, Process
from jobtop.units import DAY

ENDLESS = 360 * DAY  # Slurm gives a job with no time limit an end that is a year away


class Deadlines:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._slurm_jobs: Mapping[str, SlurmJob] | None = None
        self._forecast: set[str] = set()  # the jobs that had a forecast at the last tick

    def update(
        self,
        jobs: dict[str, Job],
        rebuilt: set[str],
        processes: Mapping[int, Process],
        sample: Sample,
        limits: Iterable[Limit],
    ) -> None:
        """Set `end_time` and `first_limit` in `jobs`. A job stays the same object unless they change."""
        soonest: dict[str, tuple[float, str]] = {}
        for limit in limits:
            if limit.forecast:
                this = limit.forecast.seconds, limit.name
                for name in filter(None, {limit.job, *(processes[pid].job for pid in limit.growing)}):
                    soonest[name] = min(this, soonest.get(name, this))
        answered = sample.traces.slurm_jobs is not self._slurm_jobs
        stale = set(jobs) if answered else rebuilt | self._forecast | soonest.keys()
        self._slurm_jobs, self._forecast = sample.traces.slurm_jobs, set(soonest)
        for job in filter(None, map(jobs.get, stale)):
            end = self._end_time(job, sample) if job.kind == "slurm" else None
            seconds, first = soonest.get(job.id, (None, None))
            if end is not None and (seconds is None or end - sample.time < seconds):
                first = TIME_LIMIT
            if (end, first) != (job.end_time, job.first_limit):
                jobs[job.id] = replace(job, end_time=end, first_limit=first)

    def _end_time(self, job: Job, sample: Sample) -> float | None:
        """When Slurm will end the job. Unlike the environment, squeue follows an extension."""
        for pid in job.pids:
            process = self._tree.processes[pid]
            tags = process.launch.tags or {}
            if number := tags.get("SLURM_JOB_ID"):
                stated = tags.get("SLURM_JOB_END_TIME", "")
                end = float(stated) if stated.isdecimal() else None
                if answer := (sample.traces.slurm_jobs or {}).get(number):
                    end = None if answer.ended else answer.end_time
                return end if end and end - process.start_time < ENDLESS else None
        return None
