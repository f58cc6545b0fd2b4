"""Read and write rates, from a made-up /proc and from real processes."""

import subprocess
import sys

import pytest

from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.io_rates import IoRates
from jobtop.units import MIB
from tests.support.feeds import attached, snapshot_where
from tests.support.samples import process


@pytest.fixture
def rates(tmp_path):
    (tmp_path / "stat").write_text("btime 0\n")
    return IoRates(Procfs(str(tmp_path)))


@pytest.fixture
def read(rates, tmp_path):
    def at(now, pid=10, ppid=1, rchar=0, wchar=0, fetched=0):
        (tmp_path / str(pid)).mkdir(exist_ok=True)
        text = f"rchar: {rchar}\nwchar: {wchar}\nsyscr: 1\nsyscw: 1\nread_bytes: {fetched}\nwrite_bytes: 0\n"
        (tmp_path / str(pid) / "io").write_text(text)
        found = rates.read(process(pid, ppid), now)
        return found.read_rate, found.write_rate

    return at


def test_a_read_counts_once_whether_it_came_from_the_cache_the_disk_or_a_mapping(read):
    read(0)
    assert read(2, rchar=8 * MIB, wchar=2 * MIB) == (4 * MIB, MIB)
    assert read(3, rchar=9 * MIB, wchar=2 * MIB, fetched=MIB) == (MIB, 0)
    assert read(4, rchar=9 * MIB, wchar=2 * MIB, fetched=4 * MIB) == (3 * MIB, 0)


def test_a_process_is_read_until_its_rate_is_zero_and_then_only_if_it_runs(rates, read):
    read(0)
    read(1, rchar=MIB)
    assert rates.due(ran=[], now=2) == [10]
    assert read(2, rchar=MIB) == (0, 0)
    assert (rates.due([], 1000), rates.due([10], 3), rates.due([10], 7)) == ([], [], [10])


def test_a_parent_is_not_charged_with_the_reads_of_a_child_that_it_reaps(rates, read):
    read(0)
    read(0, pid=11, ppid=10, rchar=900 * MIB)
    rates.forget(process(11, 10))
    assert read(1, rchar=901 * MIB) == (MIB, 0)


def test_rates_that_cannot_be_read_are_unknown(rates):
    assert rates.read(process(10, read_rate=5, write_rate=5), 0).read_rate is None


def test_a_real_writer_has_a_rate_that_ends_with_its_writing(spawn):
    code = (
        "import os, select\n"
        "while not select.select([0], [], [], 0.02)[0]: os.write(2, bytes(1 << 20))\n"
        "select.select([], [], [])"
    )
    job = spawn.command(sys.executable, "-Sc", code, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with attached(job.pid) as feed:
        assert feed.tick().processes[0].write_rate is None
        busy = snapshot_where(feed, lambda s: (s.processes[0].write_rate or 0) > MIB)
        assert busy.jobs[0].write_rate == busy.processes[0].write_rate
        job.stdin.close()
        assert snapshot_where(feed, lambda s: s.processes[0].write_rate == 0).processes[0].read_rate == 0
