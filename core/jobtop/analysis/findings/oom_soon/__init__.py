"""Finds a limit that will be reached within the horizon."""

from collections.abc import Iterator

from jobtop.analysis.findings.oom_soon import wording
from jobtop.analysis.findings.oom_soon.loading import Loading
from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.config.findings import FindingsConfig
from jobtop.sample import ProcessSample
from jobtop.snapshot import Finding, Forecast, Limit
from jobtop.units import format_duration, format_range, format_size

MIN_HISTORY = 20  # seconds in which even a near limit may have no forecast yet
NEARLY_FULL = 0.9  # from here a load that does not fit is as fatal as a leak
UNEXPLAINED_SHARE = 0.5  # of the time left, for which a rise with no cause must already have been forecast
NAMING_SECONDS = 5  # a process is seen to grow this much later than its limit, and may be only loading


class OomSoon(Rule):
    kind = "oom-soon"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._near_since: dict[str, float] = {}
        self._loading = Loading()

    def check(self, context: RuleContext) -> Iterator[Finding]:
        near = [
            (limit.forecast, limit)
            for limit in context.limits
            if limit.forecast and limit.forecast.seconds <= self.config.oom_horizon
        ]
        now = context.sample.clock
        self._near_since = {limit.name: self._near_since.get(limit.name, now) for _, limit in near}
        loading = self._loading.limits(context, [limit for _, limit in near])
        reported: set[tuple[bool, int]] = set()
        warned: set[str] = set()  # the jobs that near the limit of one of their cgroups
        for forecast, limit in sorted(near, key=lambda pair: pair[0].seconds):
            # One leak nears its cgroup's limit, its parent's and the host's. Only the first matters.
            drivers = {(limit.kind == "gpu", pid) for pid in limit.growing}
            if drivers and drivers <= reported and limit.kind != "gpu":
                continue
            reported |= drivers
            job = limit.kind == "cgroup" and ("attached" if context.sample.attached else limit.job)
            if job and job in warned:
                continue
            if _may_be_transient(limit, forecast, now - self._near_since[limit.name]):
                continue
            if not (
                _is_unused_gpu(context, limit)
                or (limit.name in loading and _may_fit(limit))
                or _ends_first(context, limit, forecast)
            ):
                warned |= {job} if job else set()
                yield self._finding(context, limit, forecast)

    def lacks_history(self, context: RuleContext) -> bool:
        return context.watched < MIN_HISTORY

    def _finding(self, context: RuleContext, limit: Limit, forecast: Forecast) -> Finding:
        when = f"in ~{format_duration(forecast.seconds)} ({format_range(forecast.earliest, forecast.latest)})"
        summary = f"{wording.subject(context, limit)} {when}: {wording.cause(context, limit)}"
        if is_past := (limit.used or 0) > limit.limit:
            summary = f"{wording.subject(context, limit, 'is past')}: it holds {format_size(limit.used or 0)}"
        jobs = {context.processes[pid].job for pid in limit.growing}
        collects = any(context.grouping.programs[pid].collects for pid in limit.growing)
        return Finding(
            self.kind,
            limit.growing,
            summary,
            id=f"{self.kind}:{limit.name}",
            evidence=tuple(wording.evidence(context, limit)),
            remedy="Restart the job with more memory." if is_past else wording.remedy(limit, collects),
            action="gc" if collects else "kill" if limit.growing else None,
            job=limit.job or (jobs.pop() if len(jobs) == 1 else None),
        )


def _may_be_transient(limit: Limit, forecast: Forecast, lasted: float) -> bool:
    """Whether a rise with no known cause is still too young to report.

    Jobs that start one after another raise the host's use for a while.
    """
    if limit.growing or wording.shared_growth(limit):
        return False
    return lasted < UNEXPLAINED_SHARE * forecast.seconds and (limit.kind == "host" or lasted < NAMING_SECONDS)


def _is_unused_gpu(context: RuleContext, limit: Limit) -> bool:
    """Whether the limit is a GPU that the attached job does not use."""
    used = {gpu.label for gpu in context.gpus if gpu.pids or gpu.unattributed}
    return context.sample.attached is not None and limit.kind == "gpu" and limit.name not in used


def _may_fit(limit: Limit) -> bool:
    return not wording.shared_growth(limit) and (limit.used or 0) < NEARLY_FULL * limit.limit


def _ends_first(context: RuleContext, limit: Limit, forecast: Forecast) -> bool:
    """Whether Slurm will end every job that drives the limit before it could be reached."""
    pids = limit.growing or (context.jobs[limit.job].pids[:1] if limit.job else ())
    ends = [_slurm_end(context, context.tree.processes[pid]) for pid in pids]
    now = context.sample.time
    return bool(ends) and all(end is not None and now < end < now + forecast.earliest for end in ends)


def _slurm_end(context: RuleContext, process: ProcessSample) -> float | None:
    job = context.jobs[context.processes[process.pid].job]
    if job.kind != "slurm":
        return None
    number = context.grouping.groups[job.id].key.id.removeprefix("slurm:")
    if slurm_job := (context.sample.traces.slurm_jobs or {}).get(number):
        return slurm_job.end_time  # unlike the tag, it follows an extension
    tag = (process.launch.tags or {}).get("SLURM_JOB_END_TIME", "")
    return float(tag) if tag.isdecimal() else None
