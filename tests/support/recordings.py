"""Made-up samples, for recordings that are longer than a test can wait for."""

import contextlib
import random
import signal

from msgspec.structs import replace

from jobtop.analysis.analyser import Analyser
from jobtop.config import Config
from jobtop.postmortem.load import EFFORT, examine
from jobtop.recording.codec import Processes
from jobtop.recording.format import Origin
from jobtop.recording.reader import Recording
from jobtop.recording.recorder import Recorder
from jobtop.recording.writer import Writer
from jobtop.sample.process import Launch, Overlap, ProcessSample
from jobtop.sample.tick import CgroupSample, Exit, HostSample, Sample
from jobtop.snapshot import Job, Node, Snapshot
from jobtop.units import GIB, MIB

START = 1_800_000_000.0
FIRST_PID = 1000
JOB_SIZE = 20
LIMIT = 64 * GIB


class Machine:
    """Jobs of 20 processes, each in a cgroup. A busy process changes every figure on every tick."""

    def __init__(self, processes=JOB_SIZE, busy=1.0, attached=True):
        self.clock, self._random, self._attached = START, random.Random(1), attached
        self.processes = {pid: _process(pid) for pid in range(FIRST_PID, FIRST_PID + processes)}
        self.root = self.processes[FIRST_PID].id
        self._busy = list(self.processes)[: round(busy * processes)]
        self._changed, self._ended = dict(self.processes), []
        self._jobs, self._cgroups = {}, {}
        self._stale = set(range(FIRST_PID, FIRST_PID + processes, JOB_SIZE))
        self.oom_kills = 0
        self.exit = None

    def set(self, pid, **figures):
        self.processes[pid] = self._changed[pid] = replace(
            self.processes.get(pid) or _process(pid), **figures
        )
        self._stale.add(_leader(pid))

    def grow(self, size, pid=FIRST_PID):
        self.set(pid, rss=self.processes[pid].rss + size)

    def end(self, pid, wait_status=None):
        del self.processes[pid]
        self._changed.pop(pid, None)
        self._ended.append(pid)
        self._stale.add(_leader(pid))
        if pid == FIRST_PID:
            self.exit = Exit(self.root, wait_status)

    def tick(self):
        """A sample, and as much of its snapshot as a writer reads."""
        noise = self._random.randrange
        self.clock += 1 + noise(-999, 1000) / 1e6
        for process in filter(None, map(self.processes.get, self._busy)):
            self.set(
                process.pid,
                cpu_seconds=round(process.cpu_seconds + noise(60, 100) / 100, 2),
                faults=process.faults + noise(5000),
                rss=process.rss - process.rss % (16 * MIB) + 4096 * noise(4096),
                virtual=20 * GIB + 4096 * noise(4096),
                read_bytes=process.read_bytes + noise(1 << 24),
                written_bytes=process.written_bytes + noise(1 << 20),
            )
        for leader in self._stale:
            self._total(leader)
        used = sum(job.memory for job in self._jobs.values())
        elapsed = self.clock - START
        sample = Sample(
            time=self.clock,
            clock=self.clock,
            host=HostSample(
                "gpu-07", 64, 20 * elapsed, 64 * elapsed, 1024 * GIB, 1000 * GIB - used, used, 0, GIB
            ),
            changed=tuple(self._changed.values()),
            ended=tuple(self._ended),
            cgroups=tuple(self._cgroups.values()),
            attached=self.root if self._attached else None,
            exit=self.exit if self._attached else None,
        )
        self._changed, self._ended, self._stale = {}, [], set()
        jobs = tuple(job for job in self._jobs.values() if job.pids)
        return sample, Snapshot(time=self.clock, clock=self.clock, host="gpu-07", node=Node(64), jobs=jobs)

    def _total(self, leader):
        pids = tuple(pid for pid in range(leader, leader + JOB_SIZE) if pid in self.processes)
        held, path = sum([self.processes[pid].held for pid in pids]), _cgroup(leader)
        self._jobs[leader] = Job(f"slurm:{leader}", "train", "slurm", "ml", START, pids, held, "cgroup")
        kills = self.oom_kills if leader == FIRST_PID else 0
        self._cgroups[leader] = CgroupSample(path, LIMIT, None, held, held, 0, GIB, oom_kills=kills)


def record(path, machine, ticks, before_tick=lambda tick: None, origin=None, closing=True):
    """Record the ticks, and return the last sample."""
    with contextlib.closing(Writer(str(path), origin or Origin())) as writer:
        for tick in range(ticks):
            before_tick(tick)
            sample, snapshot = machine.tick()
            writer.add(sample, snapshot)
            if tick % 64 == 0:
                writer.save()
        writer.save(closing)
    return sample


def record_leak(path, machine=None):
    """Two minutes in which a job leaks until it is OOM-killed, with their findings."""
    machine, analyser = machine or Machine(2, busy=0), Analyser(Config())
    with contextlib.closing(Recorder(str(path), Origin(), print)) as recorder:
        for tick in range(126):
            if tick < 125:
                machine.grow(GIB // 2)
            else:
                machine.oom_kills += 1
                machine.end(FIRST_PID, signal.SIGKILL)
            sample = machine.tick()[0]
            recorder.add(sample, analyser.analyse(sample))


def read(path, until=None, effort=10**9):
    """Every sample on the way to a moment of the last part, each listing every process."""
    with contextlib.closing(Recording(str(path))) as recording:
        processes = Processes()
        for part in recording.parts()[-1:]:
            segments = recording.approach(part, until or part.end, effort)
            return [processes.whole(sample) for sample in recording.samples(part, segments, processes)]
    return []


def report_of(path, effort=EFFORT):
    with contextlib.closing(Recording(str(path))) as recording:
        return examine(recording, recording.parts()[-1], Config(), effort).report()


def _leader(pid):
    return pid - (pid - FIRST_PID) % JOB_SIZE


def _cgroup(pid):
    return f"/slurm/uid_1000/job_{_leader(pid)}"


def _process(pid):
    leader = _leader(pid)
    command = ("python", "train.py", *(f"--option-{n}=/data/run-{leader}/{n * 7919}" for n in range(12)))
    return ProcessSample(
        pid,
        START - 5,
        ppid=1 if pid == leader else leader,
        name="python" if pid == leader else "pt_data_worker",
        state="running",
        uid=1000,
        user="ml",
        session=leader,
        group=leader,
        forked=pid != leader,
        stack=140_000_000_000_000 + leader,
        rss=512 * MIB,
        overlap=Overlap(64 * MIB, 48 * MIB),
        read_bytes=0,
        written_bytes=0,
        launch=Launch(command, "/opt/env/bin/python3.11", {"SLURM_JOB_ID": str(leader)}, *[_cgroup(pid)] * 2),
    )
