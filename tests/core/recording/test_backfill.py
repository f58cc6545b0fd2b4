import contextlib
import os
import time

import pytest
from msgspec.structs import replace

from jobtop.config import Config
from jobtop.live import LiveFeed, Scope
from jobtop.recording import backfill, paths
from jobtop.recording.format import Origin
from jobtop.recording.writer import Writer
from jobtop.sample.gpu import GpuReading, GpuSample
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import OomKill
from jobtop.snapshot import Node, Snapshot
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.sampler import Sampler
from jobtop.units import HOUR, MIB
from tests.support.needs import needs_root
from tests.support.recordings import FIRST_PID, JOB_SIZE, Machine

HERE = Origin(boot_id="a", pid_namespace=1, boot_time=100.0)


class Running:
    """A recorder of a made-up node, and the first sample of a feed that starts now."""

    def __init__(self, path, recorded=HERE, edit=lambda sample: sample):
        self.path, self.machine = path, Machine(2 * JOB_SIZE, busy=0, attached=False)
        self.writer = Writer(str(path), recorded)
        for _ in range(30):
            sample, snapshot = self.machine.tick()
            self.writer.add(edit(sample), snapshot)
        self.writer.save()

    def first(self, **changes):
        sample = replace(self.machine.tick()[0], changed=tuple(self.machine.processes.values()), ended=())
        return replace(sample, **changes)

    def find(self, first=None, here=HERE):
        return backfill.find([str(self.path)], first or self.first(), here)


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as started:

        def start(**options):
            running = Running(tmp_path / "node.jobtop", **options)
            started.callback(running.writer.close)
            return running

        yield start


def test_processes_that_ended_or_lost_their_pid_meanwhile_end_in_the_first_sample(start):
    running = start()
    running.machine.end(FIRST_PID + 1)
    running.machine.set(FIRST_PID + 2, start_time=running.machine.clock)
    first = running.first()
    joined = running.find(first).join(first)
    assert set(joined.ended) == {FIRST_PID + 1, FIRST_PID + 2}
    assert [process.pid for process in joined.changed] == [FIRST_PID + 2]


def test_an_attached_feed_takes_only_its_tree_from_a_nodes_recorder(start):
    running = start()
    running.machine.end(FIRST_PID + 1)
    whole, root = running.first(), running.machine.root
    tree = tuple(process for process in whole.changed if process.pid < FIRST_PID + JOB_SIZE)
    first = replace(whole, changed=tree, cgroups=whole.cgroups[:1], attached=root)
    oldest = running.find(first, replace(HERE, attach=root)).history[0]
    assert {process.pid for process in oldest.changed} == set(range(FIRST_PID, FIRST_PID + JOB_SIZE))
    assert (oldest.attached, len(oldest.cgroups)) == (root, 1)


def test_a_recorder_that_put_the_boot_a_second_earlier_still_means_the_same_processes(start):
    running = start()
    first = running.first()
    later = tuple(replace(process, start_time=process.start_time + 1) for process in first.changed)
    first = replace(first, clock=first.clock + 1, changed=later)
    joined = running.find(first, replace(HERE, boot_time=101.0)).join(first)
    assert (joined.ended, joined.changed) == ((), ())


def test_slow_sources_keep_the_recorders_figures_and_a_kill_is_not_counted_twice(start):
    gpus, kill = GpuReading((GpuSample(0, "GPU-0", "A100", used=MIB),)), OomKill(1.0, 7, "worker")
    running = start(edit=lambda sample: replace(sample, gpus=gpus, oom_kills=(kill,)))
    first = running.first(gpus=GpuReading(pending=True), oom_kills=(replace(kill, clock=2.0),))
    first = replace(first, changed=tuple(replace(process, overlap=None) for process in first.changed))
    found = running.find(first)
    joined = found.join(first)
    assert (joined.gpus, joined.oom_kills, joined.changed) == (gpus, (), ())
    answered = replace(first, gpus=GpuReading(), changed=())
    assert found.join(answered).gpus == GpuReading()


@pytest.mark.parametrize("difference", [{"boot_id": "b"}, {"pid_namespace": 2}])
def test_another_boot_or_pid_namespace_gives_no_history(start, difference):
    assert start(recorded=replace(HERE, **difference)).find() is None


def test_a_recorder_that_has_gone_silent_or_ended_gives_no_history(start):
    running = start()
    assert running.find()
    assert running.find(running.first(clock=running.machine.clock + HOUR)) is None
    running.writer.close()
    assert running.find() is None


def test_a_file_that_others_can_write_or_that_is_damaged_gives_no_history(start):
    running = start()
    running.path.chmod(0o666)
    assert running.find() is None
    running.path.chmod(0o600)
    os.truncate(running.path, 5000)
    assert running.find() is None


def test_another_users_file_gives_no_history(start):
    needs_root()
    running = start()
    os.chown(running.path, 12345, -1)
    assert running.find() is None


def test_the_first_tick_has_hours_of_history_and_a_forecast(spawn, tmp_path):
    job = spawn("ballast", 100, 0)
    root, path = ProcessId(*Procfs().find(job.pid)), str(tmp_path / "job.jobtop")
    with contextlib.closing(Sampler(Config(), root)) as sampler:
        now = sampler.sample()
    [process] = now.changed
    with contextlib.closing(Writer(path, paths.local_origin(10, root, None))) as writer:
        for ago in range(2 * HOUR, 0, -10):
            then = replace(process, rss=process.rss - 80 * MIB * ago // (2 * HOUR))
            sample = replace(now, clock=now.clock - ago, time=now.time - ago, changed=(then,))
            writer.add(sample, Snapshot(time=time.time(), clock=sample.clock, host="", node=Node(1)))
        writer.save()
        paths.announce(path)
        with LiveFeed(Config(), Scope(root, limit=process.held + 20 * MIB), backfill=True) as feed:
            snapshot = feed.tick()
    assert snapshot.clock - feed.histories.memory(root).start >= 2 * HOUR
    [limit] = [limit for limit in snapshot.limits if limit.kind == "manual"]
    assert limit.forecast.seconds == pytest.approx(HOUR / 2, rel=0.2)
    assert [process.pid for process in snapshot.processes] == [job.pid]
