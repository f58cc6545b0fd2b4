"""Reports the kernel's recent OOM kills."""

from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.jobs.ranks import with_rank
from jobtop.analysis.oom_kills import RECENT_SECONDS, Kill
from jobtop.cgroup_paths import lineage
from jobtop.config.findings import FindingsConfig
from jobtop.snapshot import Finding
from jobtop.text import counted
from jobtop.units import format_duration, format_size

# Any other job that is alone in a cgroup may be a neighbour that outlived the victim, or a later run.
OWN_THEIR_CGROUP = {"slurm", "pbs", "lsf", "pod", "container", "service"}


class OomKilled(Rule):
    kind = "oom-killed"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._ranks: dict[int, tuple[float, int]] = {}  # by pid: the start time and the rank
        self._victims: dict[int, int] = {}  # the ranks that were killed, by the number of the kill

    def check(self, context: RuleContext) -> Iterator[Finding]:
        self._follow_ranks(context)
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
            who = self._victim(last) if count == 1 else counted(count, "process")
            where = f" in {job or cgroup}" if job or (cgroup and cgroup != "/") else ""
            ago = format_duration(context.sample.clock - last.clock)
            yield Finding(
                self.kind,
                (),  # a victim's pid may be another process's by now
                f"The kernel OOM-killed {who}{where}, {'the last ' * (count > 1)}{ago} ago",
                id=f"{self.kind}:{cgroup}:{last.clock:.0f}:{last.number}",  # each kill is a new finding
                evidence=tuple(_evidence(kill, self._victim(kill)) for kill in kills[-5:]),
                remedy="Ask for more memory, or find what grows: `jobtop run --record` keeps the history.",
                job=job,
            )

    def lacks_history(self, context: RuleContext) -> bool:
        """Whether a kill may be too old to date: without the log there is only a counter, with no times."""
        sample = context.sample
        return sample.log_closed and bool(sample.host.oom_kills) and context.watched < RECENT_SECONDS

    def _follow_ranks(self, context: RuleContext) -> None:
        """Note the rank of each victim, which is gone by the time that its kill is reported."""
        known, self._victims = self._victims, {}
        for kill in context.oom_kills:
            pid = kill.logged.pid if kill.logged else None
            if kill.number in known:
                self._victims[kill.number] = known[kill.number]
            elif pid in self._ranks and self._ranks[pid][0] <= kill.clock:
                self._victims[kill.number] = self._ranks[pid][1]
        for pid in context.change.ended:
            self._ranks.pop(pid, None)
        for process in context.sample.changed:
            if (rank := context.processes[process.pid].rank) is not None:
                self._ranks[process.pid] = process.start_time, rank
            else:
                self._ranks.pop(process.pid, None)

    def _victim(self, kill: Kill) -> str:
        if not kill.logged or not kill.logged.name:
            return "a process"
        if kill.logged.pid is None:
            return kill.logged.name
        return with_rank(f"{kill.logged.name} {kill.logged.pid}", self._victims.get(kill.number))


def _evidence(kill: Kill, victim: str) -> str:
    logged = kill.logged
    if not logged:
        return f"The oom_kill counter of {kill.cgroup or 'the host'} rose by {kill.count}."
    held = f", which held {format_size(logged.held)}" if logged.held else ""
    limit = f", at the limit of {logged.limit_cgroup}" if logged.limit_cgroup else ""
    limit = limit or (", when the host ran out" if logged.cgroup else "")
    return f"The kernel's log names {victim}{held}{limit}."
