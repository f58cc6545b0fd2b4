"""Remembers whose each OOM kill was, since the victim and often its job are gone when it is reported."""

from collections import deque
from typing import NamedTuple

from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.analysis.oom_kills import SAME_KILL_SECONDS, Kill
from jobtop.cgroup_paths import lineage
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import BATCH_KINDS, Job

# Any other job that is alone in a cgroup may be a neighbour that outlived the victim, or a later run.
OWN_THEIR_CGROUP = BATCH_KINDS | {"pod", "container", "service"}


class Victim(NamedTuple):
    job: Job | None
    user: str | None
    rank: int | None = None


class _Seen(NamedTuple):
    process: ProcessSample
    job: Job
    rank: int | None


class Victims:
    def __init__(self) -> None:
        self.by_kill: dict[int, Victim] = {}  # by the number of the kill
        self._live: dict[int, _Seen] = {}
        self._gone: deque[tuple[float, _Seen]] = deque()

    def update(self, context: RuleContext) -> None:
        now = context.sample.clock
        while self._gone and now - self._gone[0][0] > SAME_KILL_SECONDS:
            self._gone.popleft()
        self._gone.extend((now, self._live.pop(pid)) for pid in context.change.ended if pid in self._live)
        for process in context.sample.changed:
            if process.state != "zombie":  # it has lost its cgroup and its tags
                shown = context.processes[process.pid]
                self._live[process.pid] = _Seen(process, context.jobs[shown.job], shown.rank)
        known = self.by_kill
        self.by_kill = {k.number: known.get(k.number) or self._victim(k, context) for k in context.oom_kills}

    def _victim(self, kill: Kill, context: RuleContext) -> Victim:
        logged, seen = kill.logged, [*(each for _, each in self._gone), *self._live.values()]
        for process, job, rank in seen if logged else ():
            if logged and logged.pid == process.pid and process.start_time <= kill.clock:
                return Victim(None if job.kind == "system" else job, process.user, rank)
        user = logged.user if logged else None
        found = _job_of_cgroup(kill.cgroup, seen, context, user) if kill.cgroup else None
        return Victim(found, (found and found.user) or user)


def _job_of_cgroup(cgroup: str, seen: list[_Seen], context: RuleContext, user: str | None) -> Job | None:
    owner = owner_of(cgroup)
    for process, job, _ in seen if owner else ():
        if owner and job.kind == owner.kind and owner_of(process.launch.cgroup) == owner:
            return job
    sole = {limit.name: context.jobs[limit.job] for limit in context.limits if limit.job}
    for each in filter(None, map(sole.get, lineage(cgroup))):
        if each.kind in OWN_THEIR_CGROUP:
            return each
    # Seen from inside, a container or a service is the machine and no job.
    if not owner or (owner.kind not in BATCH_KINDS and owner == owner_of(context.sample.own_cgroup)):
        return None
    # It ended before jobtop started, so its cgroup's name is all that is left of it.
    return Job(owner.id, owner.id, owner.kind, user or "", 0.0, (), 0, "rss")
