"""Nothing that a long-running jobtop holds grows with the number of processes or jobs that have ended."""

import contextlib
import gc
import types
from collections import deque
from statistics import median

import msgspec
import pytest

from jobtop.analysis.analyser import Analyser
from jobtop.analysis.history import Histories
from jobtop.config import Config
from jobtop.postmortem.tracker import JobTracker
from jobtop.recording.downsample import MAX_ENDED
from jobtop.recording.events import NewFindings
from jobtop.recording.format import Origin
from jobtop.recording.writer import Writer
from jobtop.sample.tick import CgroupSample, Sample
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.sampler import Sampler
from jobtop.units import GIB, MIB
from tests.support.recordings import read
from tests.support.samples import HOST, START, process

_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.FrameType)


def entries(*roots):
    """How many entries all the containers that can be reached from these hold."""
    seen, unvisited, count = set(), list(roots), 0
    while unvisited:
        held = unvisited.pop()
        if id(held) in seen or isinstance(held, _CODE):
            continue
        seen.add(id(held))
        count += len(held) if isinstance(held, dict | list | set | frozenset | tuple | deque) else 0
        unvisited += (
            msgspec.structs.astuple(held) if isinstance(held, msgspec.Struct) else gc.get_referents(held)
        )
    return count


def short_jobs(ticks, largest=None):
    """At each tick a job of two processes in a cgroup of its own takes the place of the one before."""
    for tick in range(ticks):
        pid, clock, path = 1000 + 2 * tick, START + 10 * tick, f"/slurm/uid_1000/job_{tick}"
        size = GIB if tick == largest else MIB * (1 + tick % 7)
        figures = {"cgroup": path, "start_time": clock - 1, "rss": size, "session": pid}
        yield Sample(
            clock,
            clock,
            HOST,
            changed=(process(pid, **figures), process(pid + 1, pid, **figures)),
            ended=(pid - 2, pid - 1) if tick else (),
            cgroups=(CgroupSample(path, limit=4 * GIB, held=2 * size, oom_kills=0),),
        )


def test_a_nodes_recorder_holds_no_more_after_many_short_jobs_and_keeps_the_largest(tmp_path):
    analyser, histories, findings, counts = Analyser(Config()), Histories(), NewFindings(), {}
    with contextlib.closing(Writer(str(tmp_path / "node"), Origin())) as writer:
        for tick, sample in enumerate(short_jobs(1600, largest=70)):
            snapshot = analyser.analyse(sample)
            histories.add(snapshot)
            findings.notes(snapshot)
            writer.add(sample, snapshot)
            if tick in {520, 1544}:  # at the same point in the stretches of every level that has had one
                writer.save()
                counts[tick] = entries(analyser, histories, findings, writer)
        writer.save()
    assert counts[1544] - counts[520] < 500  # half an entry for each job
    thinned = read(tmp_path / "node", effort=0)
    assert max(p.rss for sample in thinned for p in sample.changed) == GIB
    assert max(len(sample.changed) for sample in thinned) <= 2 * (MAX_ENDED + 1)


def test_a_report_holds_no_more_after_many_short_jobs():
    analyser, samples, counts = Analyser(Config()), short_jobs(1200), []
    first = next(samples)
    tracker = JobTracker(first, analyser.analyse(first))
    for sample in samples:
        tracker.add(sample, analyser.analyse(sample))
        counts.append(entries(tracker) if len(counts) % 20 == 0 else 0)
    assert max(counts[600:]) <= 1.1 * max(counts[:600])


@pytest.mark.isolated  # the sources also hold the pids of the machine's other processes
def test_the_sources_forget_the_real_processes_that_have_ended(spawn):
    shell = spawn.command("sh", "-c", "while read line; do sh -c 'echo; head -n 1; :'; echo; done")
    sampler, counts = Sampler(Config(), Procfs().find(shell.pid)), []
    with contextlib.closing(sampler):
        for _ in range(240):
            for _ in "started", "ended":
                print(file=shell.stdin, flush=True)
                shell.stdout.readline()
                sampler.sample()
            counts.append(entries(sampler))
    assert median(counts[200:]) - median(counts[:40]) < 90  # under half an entry for each round
