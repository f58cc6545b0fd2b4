"""Reports the kernel's recent OOM kills."""

from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.oom_kills import RECENT_SECONDS, Kill
from jobtop.cgroup_paths import lineage
from jobtop.snapshot import Finding
from jobtop.text import counted
from jobtop.units import format_duration, format_size

# Any other job that is alone in a cgroup may be a neighbour that outlived the victim, or a later run.
OWN_THEIR_CGROUP = {"slurm", "pod", "container", "service"}


class OomKilled(Rule):
    kind = "oom-killed"

    def check(self, context: RuleContext) -> Iterator[Finding]:
        by_cgroup: dict[str | None, list[Kill]] = {}
        for kill in context.oom_kills:
            by_cgroup.setdefault(kill.cgroup, []).append(kill)
        jobs = {
            limit.name: limit.job
            for limit in (context.limits if by_cgroup else ())
            if limit.job and context.jobs[limit.job].kind in OWN_THEIR_CGROUP
        }
        for cgroup, kills in by_cgroup.items():
            count, last = sum(kill.count for kill in kills), kills[-1]
            job = next((jobs[path] for path in lineage(cgroup) if path in jobs), None) if cgroup else None
            who = _victim(last) if count == 1 else counted(count, "process")
            where = f" in {job or cgroup}" if job or (cgroup and cgroup != "/") else ""
            ago = format_duration(context.sample.clock - last.clock)
            yield Finding(
                self.kind,
                (),  # a victim's pid may be another process's by now
                f"The kernel OOM-killed {who}{where}, {'the last ' * (count > 1)}{ago} ago",
                id=f"{self.kind}:{cgroup}:{last.clock:.0f}:{last.number}",  # each kill is a new finding
                evidence=tuple(map(_evidence, kills[-5:])),
                remedy="Ask for more memory, or find what grows: `jobtop run --record` keeps the history.",
                job=job,
            )

    def lacks_history(self, context: RuleContext) -> bool:
        """Whether a kill may be too old to date: without the log there is only a counter, with no times."""
        sample = context.sample
        return sample.log_closed and bool(sample.host.oom_kills) and context.watched < RECENT_SECONDS


def _victim(kill: Kill) -> str:
    if not kill.logged or not kill.logged.name:
        return "a process"
    return kill.logged.name if kill.logged.pid is None else f"{kill.logged.name} {kill.logged.pid}"


def _evidence(kill: Kill) -> str:
    logged = kill.logged
    if not logged:
        return f"The oom_kill counter of {kill.cgroup or 'the host'} rose by {kill.count}."
    held = f", which held {format_size(logged.held)}" if logged.held else ""
    limit = f", at the limit of {logged.limit_cgroup}" if logged.limit_cgroup else ""
    limit = limit or (", when the host ran out" if logged.cgroup else "")
    return f"The kernel's log names {_victim(kill)}{held}{limit}."
