"""Finds a limit that will be reached within the horizon."""

from collections.abc import Iterator

from jobtop.analysis.findings.oom_soon import wording
from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.config.findings import FindingsConfig
from jobtop.snapshot import Finding, Forecast, Limit
from jobtop.units import format_estimate_range, format_size

MIN_HISTORY = 20  # seconds in which even a near limit may have no forecast yet
MARGIN = 2  # times by which a forecast must lengthen, or another be sooner, before its finding gives way
UNEXPLAINED_SHARE = 0.5  # of the time left, for which a rise with no cause must already have been forecast


class OomSoon(Rule):
    kind = "oom-soon"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._near_since: dict[str, float] = {}
        self._standing: set[str] = set()  # the limits that have a finding

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now, before, self._standing = context.sample.clock, self._standing, set()
        horizon = self.config.oom_horizon
        near = [
            (limit.forecast, limit)
            for limit in context.limits
            if limit.forecast and limit.forecast.seconds <= horizon * (MARGIN if limit.name in before else 1)
        ]
        self._near_since = {limit.name: self._near_since.get(limit.name, now) for _, limit in near}
        near.sort(key=lambda pair: pair[0].seconds / (MARGIN if pair[1].name in before else 1))
        reported: set[tuple[bool, int]] = set()
        warned: set[str] = set()  # the jobs that near the limit of one of their cgroups
        for forecast, limit in near:
            # One leak nears its cgroup's limit, its parent's and the host's. Only the first matters.
            drivers = {(limit.kind == "gpu", pid) for pid in limit.growing}
            if drivers and drivers <= reported and limit.kind != "gpu":
                continue
            reported |= drivers
            job = limit.kind == "cgroup" and ("attached" if context.sample.attached else limit.job)
            if job and job in warned:
                continue
            stands, lasted = limit.name in before, now - self._near_since[limit.name]
            if not (
                _is_unused_gpu(context, limit)
                or (not stands and _may_be_transient(limit, forecast, lasted))
                or _ends_first(context, limit, forecast.earliest / (MARGIN if stands else 1))
            ):
                self._standing.add(limit.name)
                warned |= {job} if job else set()
                yield self._finding(context, limit, forecast)

    def lacks_history(self, context: RuleContext) -> bool:
        return context.watched < MIN_HISTORY

    def _finding(self, context: RuleContext, limit: Limit, forecast: Forecast) -> Finding:
        when = f"in {format_estimate_range(forecast.seconds, forecast.earliest, forecast.latest)}"
        summary = f"{wording.subject(context, limit)} {when} at this rate: {wording.cause(context, limit)}"
        if not limit.growth:
            summary = wording.full(context, limit)
        if is_past := (limit.used or 0) > limit.limit:
            summary = f"{wording.subject(context, limit, 'is past')}: it holds {format_size(limit.used or 0)}"
        jobs = {context.processes[pid].job for pid in limit.growing}
        collects = any(context.processes[pid].can_collect for pid in limit.growing)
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
    is_explained = limit.growing or wording.shared_growth(limit)
    return limit.kind == "host" and not is_explained and lasted < UNEXPLAINED_SHARE * forecast.seconds


def _is_unused_gpu(context: RuleContext, limit: Limit) -> bool:
    """Whether the limit is a GPU that the attached job does not use."""
    used = {gpu.label for gpu in context.gpus if gpu.pids or gpu.unattributed}
    return context.sample.attached is not None and limit.kind == "gpu" and limit.name not in used


def _ends_first(context: RuleContext, limit: Limit, earliest: float) -> bool:
    """Whether Slurm will end every job that drives the limit before it could be reached."""
    pids = limit.growing or (context.jobs[limit.job].pids[:1] if limit.job else ())
    ends = [context.jobs[context.processes[pid].job].end_time for pid in pids]
    now = context.sample.time
    return bool(ends) and all(end is not None and now < end < now + earliest for end in ends)
