"""Finds open files or tasks that have reached their limit, or will within the horizon."""

import re
from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.jobs.ranks import with_rank
from jobtop.analysis.limits.count_wording import counted_things, in_use, remedy, setting
from jobtop.config.findings import FindingsConfig
from jobtop.snapshot import Finding, Forecast, Limit
from jobtop.text import counted
from jobtop.units import (
    format_count_growth,
    format_estimate_range,
)

MIN_HISTORY = 20  # seconds in which even a near limit may have no forecast yet
NEAR_SHARE = 0.5  # of a limit; below it a rise may be a start-up, and must last
LASTING_SECONDS, LASTING_SHARE = 10, 0.05  # the share is of the time left
_EXAMPLE = re.compile(r" such as \S+$")  # which the evidence has room for


class LimitSoon(Rule):
    kind = "limit-soon"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._near_since: dict[str, float] = {}
        self._reported: set[str] = set()

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now, horizon = context.sample.clock, self.config.oom_horizon
        near = [(it.forecast, it) for it in context.counts if it.forecast and it.forecast.seconds <= horizon]
        self._near_since = {limit.name: self._near_since.get(limit.name, now) for _, limit in near}
        near = [(forecast, limit) for forecast, limit in near if self._is_due(context, limit, forecast)]
        self._reported = {limit.name for _, limit in near}
        # Every rank of a job has the same leak, and one leak of threads nears several limits.
        alike: dict[str, list[tuple[Forecast, Limit]]] = {}
        for forecast, limit in sorted(near, key=lambda pair: pair[0].seconds):
            alike.setdefault(f"{limit.kind}:{_job(context, limit) or limit.name}", []).append(
                (forecast, limit)
            )
        for subject, ((forecast, limit), *others) in alike.items():
            limits = [limit, *(other for _, other in others)]
            pids = dict.fromkeys(pid for it in limits for pid in (it.holder, *it.growing) if pid)
            yield Finding(
                self.kind,
                tuple(pids),
                _summary(context, limit, forecast),
                id=f"{self.kind}:{subject}",
                evidence=tuple(_evidence(context, limits)),
                remedy=remedy(limit),
                job=_job(context, limit),
            )

    def lacks_history(self, context: RuleContext) -> bool:
        return context.watched < MIN_HISTORY

    def _is_due(self, context: RuleContext, limit: Limit, forecast: Forecast) -> bool:
        job = context.jobs.get(_job(context, limit) or "")
        if job and job.end_time and 0 < job.end_time - context.sample.time < forecast.earliest:
            return False
        lasted = context.sample.clock - self._near_since[limit.name]
        return (
            limit.name in self._reported
            or forecast.latest == 0
            or (limit.used or 0) >= NEAR_SHARE * limit.limit
            or lasted >= max(LASTING_SECONDS, LASTING_SHARE * forecast.seconds)
        )


def _job(context: RuleContext, limit: Limit) -> str | None:
    return limit.job or (context.processes[limit.holder].job if limit.holder else None)


def _named(context: RuleContext, pid: int) -> str:
    return with_rank(f"{context.grouping.programs[pid].title} {pid}", context.processes[pid].rank)


def _summary(context: RuleContext, limit: Limit, forecast: Forecast) -> str:
    who = _named(context, limit.holder) if limit.holder else None
    if limit.kind == "files":
        subject = who
    elif limit.job:
        job = context.jobs[limit.job]
        subject = job.id if job.kind == "slurm" else job.name
    else:
        subject = f"{'Cgroup' if setting(limit) == 'pids.max' else 'User'} {limit.name.partition(' of ')[2]}"
    ceiling = f"its limit of {limit.limit:,} {counted_things(limit)} ({setting(limit)})"
    if forecast.latest == 0:
        what = (
            f"they are {limit.piling_up}"
            if limit.kind == "files"
            else f"{who} has most, as {limit.piling_up}"
        )
        return f"{subject} has reached {ceiling}" + f": {what}" * bool(limit.piling_up)
    when = f"in {format_estimate_range(forecast.seconds, forecast.earliest, forecast.latest)}"
    where = f" in {who}" if who and limit.kind == "tasks" else ""
    what = _EXAMPLE.sub("", limit.piling_up or "they")
    cause = f"{what} pile up{where}, {format_count_growth(limit.growth or 0)}"
    return f"{subject} reaches {ceiling} {when}: {cause}"


def _evidence(context: RuleContext, limits: list[Limit]) -> Iterator[str]:
    limit, *others = limits
    yield f"{limit.name}: {in_use(limit)}."
    for count in context.sample.traces.counts or ():
        if count.process and count.process.pid == limit.holder and count.newest and limit.kind == "files":
            total = sum(number for _, number in count.newest)
            shares = [f"{number / total:.0%} {kind}" for kind, number in count.newest]
            yield f"A sample of its highest descriptors: {'; '.join(shares)}."
    if limit.kind == "tasks" and limit.holder:
        threads, children = context.tree.processes[limit.holder].threads, context.tree.children(limit.holder)
        has = f"{counted(threads, 'thread')} and {counted(len(children), 'child process')}"
        yield f"{_named(context, limit.holder)} has {has}."
    if limit.refused:
        yield f"The kernel has refused it {counted(limit.refused, 'new task')} while jobtop watched."
    if setting(limit) == "ulimit -u" and context.sample.contained:
        yield "This user's threads outside this pid namespace count too, and jobtop cannot see them."
    error = "EMFILE, 'Too many open files'" if limit.kind == "files" else "EAGAIN"
    yield f"At the limit, {'opening' if limit.kind == 'files' else 'starting'} one more fails with {error}."
    if others:
        yield f"The same is true of {', '.join(other.name for other in others)}."
