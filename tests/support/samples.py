"""Made-up samples, for what cannot be set up on real processes or would take hours."""

from msgspec.structs import replace

from jobtop.analysis.analyser import Analyser
from jobtop.config import Config
from jobtop.sample.process import Launch, ProcessSample
from jobtop.sample.tick import HostSample, Sample
from jobtop.units import GIB

START = 1_800_000_000.0
HOST = HostSample("node", cpus=8, memory_total=512 * GIB, memory_available=500 * GIB)


def process(pid, ppid=1, name="python", cgroup=None, tags=None, address_limit=None, oom_adjust=0, **fields):
    launch = Launch(
        (name, "train.py"), f"/usr/bin/{name}", tags or {}, cgroup, cgroup, address_limit, oom_adjust
    )
    defaults = {"start_time": START - 86400 + pid, "state": "sleeping", "user": "ml", "uid": 1000}
    return ProcessSample(pid, ppid=ppid, name=name, launch=launch, **defaults | {"session": pid} | fields)


class Machine:
    """Feeds an analyser the differences between the whole tables of processes that it is given."""

    def __init__(self, config=None, limit=None, user=None):
        self.analyser = Analyser(config or Config(), limit, user)
        self.clock = START
        self._processes = {}

    def tick(self, *processes, seconds=1, host=None, **fields):
        before, self._processes = self._processes, {p.pid: p for p in processes}
        self.clock += seconds
        ids = {p.id for p in processes}
        sample = Sample(
            time=self.clock,
            clock=self.clock,
            host=replace(HOST, **host or {}),
            changed=tuple(p for p in processes if before.get(p.pid) != p),
            ended=tuple(pid for pid, p in before.items() if p.id not in ids),
            **fields,
        )
        return self.analyser.analyse(sample)


def limit_of(snapshot, kind):
    (limit,) = (limit for limit in snapshot.limits if limit.kind == kind)
    return limit


def findings_of(snapshot, kind):
    return [finding for finding in snapshot.findings if finding.kind == kind]


def by_pid(snapshot):
    return {process.pid: process for process in snapshot.processes}
