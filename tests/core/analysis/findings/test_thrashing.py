"""`thrashing`, on made-up counters and on real jobs under a real limit."""

import json
import os
import subprocess

import psutil
import pytest

from jobtop.sample.tick import CgroupSample
from jobtop.sources.linux.host import paging
from jobtop.sources.linux.procfs import PAGE
from jobtop.units import GIB, MIB
from tests.support.feeds import attached, snapshot_where
from tests.support.needs import needs
from tests.support.processes import run_jobtop
from tests.support.samples import Machine, findings_of, process


def watch(share, refaults, faults, stalled=None, limit=GIB, seconds=40, active=lambda _: True):
    """The findings of each second, in a job that pages at these rates while it is `active`."""
    machine, found, paged, held = Machine(), [], 0, int(share * limit)
    for second in range(seconds):
        paged += active(second)
        counters = {"refaulted": refaults and refaults * paged, "major_faults": faults * paged}
        snapshot = machine.tick(
            process(10, rss=held, cgroup="/job"),
            process(11, 10, cgroup="/job", session=10, major_faults=faults * paged),
            cgroups=(CgroupSample("/job", limit, held=held, stalled_percent=stalled, **counters),),
        )
        found.append(findings_of(snapshot, "thrashing"))
    return found


@pytest.mark.parametrize(
    ("share", "refaults", "faults", "stalled", "limit", "thrashes"),
    [
        pytest.param(0.97, 18 * MIB, 150, None, GIB, True, id="its code is evicted"),
        pytest.param(0.85, 50 * MIB, 400, None, GIB, True, id="large libraries"),
        pytest.param(0.99, None, 500, None, GIB, True, id="a kernel that counts no refaults"),
        pytest.param(0.99, 80 * MIB, 0, None, GIB, True, id="a database with no cache left"),
        pytest.param(0.98, 8 * MIB, 2000, None, 16 * GIB, True, id="a page at a time"),
        pytest.param(0.93, 4 * MIB, 900, None, GIB, True, id="slowly, in little room"),
        pytest.param(0.9, 20 * MIB, 80, 60.0, 64 * GIB, True, id="a slow disk"),
        pytest.param(0.3, 900 * MIB, 0, 30.0, GIB, False, id="epochs over a large file"),
        pytest.param(0.3, 900 * MIB, 5000, 30.0, GIB, False, id="epochs over a large mapping"),
        pytest.param(0.9, 900 * MIB, 0, 30.0, GIB, False, id="epochs beside a large model"),
        pytest.param(0.96, 500 * MIB, 0, None, 64 * GIB, False, id="epochs with gigabytes of cache"),
        pytest.param(0.97, 0, 900, None, GIB, False, id="a first read"),
        pytest.param(0.99, 0, 0, 0.0, GIB, False, id="full and at rest"),
    ],
)
def test_thrashing_is_told_from_streaming(share, refaults, faults, stalled, limit, thrashes):
    found = watch(share, refaults, faults, stalled, limit)
    assert [bool(each) for each in found] == [False] + [thrashes] * 39


def test_the_finding_names_who_waits_and_who_holds_the_memory():
    (finding,) = watch(0.97, 18 * MIB, 150)[-1]
    assert finding.summary.startswith("train.py is at 97% of its 1G limit and thrashing: it reads back 18M/s")
    assert (finding.pids, finding.job) == ((11,), "tree:10")
    assert " 10 holds the most" in finding.evidence[-1]


def test_one_burst_of_refaults_is_no_finding():
    assert not any(watch(0.97, 200 * MIB, 2000, active=lambda second: second == 20))


def test_a_finding_stands_through_pauses_and_goes_when_the_paging_ends():
    found = watch(0.97, 18 * MIB, 150, seconds=130, active=lambda s: 20 <= s < 90 and s % 20 < 8)
    assert [bool(each) for each in (found[19], *found[26:90], found[-1])] == [False, *[True] * 64, False]


@pytest.mark.parametrize(("in_cgroup", "name"), [(False, "RAM"), (True, "/job")])
def test_the_host_thrashes_unless_a_cgroup_explains_its_counters(in_cgroup, name):
    machine = Machine()
    for second in range(10):
        counters = {"refaulted": second * 90 * MIB, "major_faults": second * 700}
        cgroups = (CgroupSample("/job", GIB, held=GIB - MIB, **counters),) * in_cgroup
        snapshot = machine.tick(host={"memory_available": 100 * MIB, **counters}, cgroups=cgroups)
    assert [finding.id for finding in snapshot.findings] == [f"thrashing:{name}"]


def test_refaults_are_read_under_their_old_and_new_names():
    assert paging({b"workingset_refault": b"2", b"pgmajfault": b"0"}) == (2 * PAGE, 0)
    assert paging({b"workingset_refault_file": b"2", b"workingset_refault_anon": b"1"}) == (3 * PAGE, None)
    assert paging({b"total_pgmajfault": b"5", b"pgmajfault": b"1"}, b"total_") == (None, 5)


@pytest.fixture
def pager(spawn, make_cgroup, tmp_path):
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", tmp_path], text=True)
    needs(kind.strip() != "tmpfs", "a temporary folder on disk")

    def start(file_mib, held_mib, how):
        (tmp_path / "file").write_bytes(os.urandom(MIB) * file_mib)
        return spawn("pager", tmp_path / "file", held_mib, how, preexec_fn=make_cgroup(100 * MIB).enter)

    return start


@pytest.mark.component
def test_a_real_job_that_thrashes_fails_a_plain_check(pager):
    job = pager(24, 86, "jump")
    with attached(job.pid, interval=0.5) as feed:
        snapshot_where(feed, lambda s: findings_of(s, "thrashing") and s.processes[0].read_rate)
    result = run_jobtop("check", "--json", "-p", job.pid)
    findings = [(finding["kind"], finding["pids"]) for finding in json.loads(result.stdout)["findings"]]
    assert (result.returncode, findings) == (1, [("thrashing", [job.pid])])


@pytest.mark.component
def test_real_epochs_over_a_file_larger_than_the_limit_are_healthy(pager):
    job = pager(40, 78, "scan")
    with attached(job.pid, interval=0.5) as feed:
        for snapshot in feed.snapshots():
            assert not findings_of(snapshot, "thrashing")
            if psutil.Process(job.pid).io_counters().read_bytes > 5 * 40 * MIB:
                break
