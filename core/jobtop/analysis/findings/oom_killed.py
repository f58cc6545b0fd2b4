"""Reports the kernel's recent OOM kills."""

from collections.abc import Iterator

from jobtop.analysis.findings.oom_victims import OWN_THEIR_CGROUP, Victims
from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.jobs.ranks import with_rank
from jobtop.analysis.oom_kills import RECENT_SECONDS, Kill
from jobtop.config.findings import FindingsConfig
from jobtop.snapshot import Finding
from jobtop.text import counted
from jobtop.units import format_duration, format_size


class OomKilled(Rule):
    kind = "oom-killed"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._victims = Victims()

    def check(self, context: RuleContext) -> Iterator[Finding]:
        self._victims.update(context)
        alike: dict[tuple[str | None, str | None, str | None], list[Kill]] = {}
        for kill in context.oom_kills:
            job, user, _ = self._victims.by_kill[kill.number]
            alike.setdefault((kill.cgroup, job.id if job else None, user), []).append(kill)
        for (cgroup, job_id, user), kills in alike.items():
            count, last = sum(kill.count for kill in kills), kills[-1]
            job = self._victims.by_kill[last.number].job
            who = self._victim(last) if count == 1 else counted(count, "process")
            place = cgroup if not job else job.id if job.kind in OWN_THEIR_CGROUP else f"job {job.name}"
            where = f" in {place}" if place and place != "/" else ""
            age = context.sample.clock - last.clock
            ago = f"{format_duration(age)} ago" if age >= 1 else "just now"
            yield Finding(
                self.kind,
                (),  # a victim's pid may be another process's by now
                f"The kernel OOM-killed {who}{where}, {'the last ' * (count > 1)}{ago}",
                id=f"{self.kind}:{cgroup}:{last.clock:.0f}:{last.number}",  # each kill is a new finding
                evidence=tuple(_evidence(kill, self._victim(kill)) for kill in kills[-5:]),
                remedy="Ask for more memory, or find what grows: `jobtop run --record` keeps the history.",
                job=job_id,
                user=user,
                job_aliases=job.aliases if job else (),
            )

    def lacks_history(self, context: RuleContext) -> bool:
        """Whether a kill may be too old to date: without the log there is only a counter, with no times."""
        sample = context.sample
        return sample.log_closed and bool(sample.host.oom_kills) and context.watched < RECENT_SECONDS

    def _victim(self, kill: Kill) -> str:
        if not kill.logged or not kill.logged.name:
            return "a process"
        if kill.logged.pid is None:
            return kill.logged.name
        return with_rank(f"{kill.logged.name} {kill.logged.pid}", self._victims.by_kill[kill.number].rank)


def _evidence(kill: Kill, victim: str) -> str:
    logged = kill.logged
    if kill.removed:
        return f"The host's oom_kill counter rose just as {kill.cgroup}, which was full, was removed."
    if not logged:
        return f"The oom_kill counter of {kill.cgroup or 'the host'} rose by {kill.count}."
    held = f", which held {format_size(logged.held)}" if logged.held else ""
    limit = f", at the limit of {logged.limit_cgroup}" if logged.limit_cgroup else ""
    limit = limit or (", when the host ran out" if logged.cgroup else "")
    return f"The kernel's log {'names' if logged.name else 'has the kill of'} {victim}{held}{limit}."
