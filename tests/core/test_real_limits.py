"""Real programs against real limits."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from jobtop.sources.linux.kernel_log import KernelLog
from jobtop.units import MIB
from tests.support.feeds import attached, snapshot_where
from tests.support.needs import RIGS, needs, needs_program, needs_root
from tests.support.samples import findings_of, limit_of


def named(snapshot, name):
    return next(limit for limit in snapshot.limits if limit.name == name)


@pytest.mark.component
def test_the_forecast_of_a_real_leak_is_when_the_kernel_kills_it(spawn, make_cgroup):
    cgroup = make_cgroup(200 * MIB)
    leak = spawn("leak", 8, preexec_fn=cgroup.enter)
    started, forecasts = time.monotonic(), {}
    with attached(leak.pid, interval=0.5) as feed:
        for snapshot in feed.snapshots():
            if snapshot.ending:
                break
            forecasts[time.monotonic()] = snapshot.processes[0].oom_seconds
            last_alive = snapshot
    died = (
        started + (200 * MIB - named(last_alive, cgroup.path).used) / (8 * MIB) + (max(forecasts) - started)
    )
    assert max(forecasts) - 1 <= died <= time.monotonic() + 1
    # Close to the end, a loaded machine's delays would outweigh a tenth of the time left.
    last_third = {at: left for at, left in forecasts.items() if (started + 2 * died) / 3 <= at <= died - 4}
    assert last_third
    assert last_third == {at: pytest.approx(died - at, rel=0.1, abs=0.7) for at in last_third}
    assert snapshot.ending.cause == "oom-killed"
    assert findings_of(snapshot, "oom-killed")


def test_a_limit_on_a_parent_cgroup_is_seen(spawn, make_cgroup):
    parent = make_cgroup(300 * MIB)
    leak = spawn("leak", 10, 200, preexec_fn=make_cgroup(parent=parent).enter)
    with attached(leak.pid) as feed:
        snapshot = snapshot_where(feed, lambda s: s.processes[0].oom_limit == parent.path)
    assert (snapshot.jobs[0].limit, snapshot.jobs[0].memory_source) == (300 * MIB, "cgroup")
    assert named(snapshot, parent.path).victim == leak.pid


@pytest.mark.component
def test_a_copy_to_disk_fills_its_cgroup_and_is_healthy(spawn, make_cgroup, tmp_path):
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", tmp_path], text=True)
    needs(kind.strip() != "tmpfs", "a temporary folder on disk")
    cgroup = make_cgroup(100 * MIB)
    copy = spawn("write_file", tmp_path / "data", 25, 200, preexec_fn=cgroup.enter)
    most_cache = 0
    with attached(copy.pid) as feed:
        for snapshot in feed.snapshots():
            limit = named(snapshot, cgroup.path)
            most_cache = max(most_cache, limit.cache)
            assert limit.used < 30 * MIB
            assert f"oom-soon:{cgroup.path}" not in {finding.id for finding in snapshot.findings}
            if psutil.Process(copy.pid).io_counters().write_chars >= 200 * MIB:
                break
    assert most_cache > 30 * MIB  # more than was ever counted; a host may reclaim cache before the limit does


def test_the_same_copy_to_a_tmpfs_is_doomed_although_no_rss_grows(spawn, make_cgroup):
    cgroup = make_cgroup(300 * MIB)
    copy = spawn("write_file", f"/dev/shm/{cgroup.folder.name}", 8, 250, preexec_fn=cgroup.enter)

    def warned(snapshot):
        return any(
            f.id == f"oom-soon:{cgroup.path}" and "shared memory grows" in f.summary
            for f in snapshot.findings
        )

    with attached(copy.pid) as feed:
        snapshot = snapshot_where(feed, warned)
    assert snapshot.processes[0].growth is None
    assert snapshot.jobs[0].oom_seconds is not None


def test_workers_that_copy_pages_are_seen_to_grow_while_their_rss_is_flat(spawn):
    job = spawn("copy_on_write", 30)
    with attached(job.pid, limit=300 * MIB) as feed:
        first = feed.tick(wait=True)
        last = snapshot_where(
            feed, lambda s: limit_of(s, "manual").forecast and limit_of(s, "manual").growing
        )
    summed_rss = [sum(process.rss for process in snapshot.processes) for snapshot in (first, last)]
    assert summed_rss[1] == pytest.approx(summed_rss[0], rel=0.03)
    assert first.jobs[0].memory_source == "pss"
    assert first.jobs[0].memory + 10 * MIB < last.jobs[0].memory < summed_rss[1]


def test_with_pss_off_a_jobs_memory_is_marked_as_an_upper_bound(spawn, write_config):
    write_config("pss = false")
    with attached(spawn("copy_on_write", 600).pid) as feed:
        snapshot = feed.tick(wait=True)
    assert {process.pss for process in snapshot.processes} == {None}
    assert snapshot.jobs[0].memory_source == "rss"


def test_an_address_space_limit_is_forecast(spawn):
    leak = spawn("leak", 10, 400, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (600 * MIB,) * 2))
    with attached(leak.pid) as feed:
        snapshot = snapshot_where(feed, lambda s: limit_of(s, "rlimit").forecast)
    limit = limit_of(snapshot, "rlimit")
    assert limit.forecast.seconds == pytest.approx((600 * MIB - limit.used) / (10 * MIB), rel=0.3)
    assert snapshot.processes[0].oom_limit == limit.name


def test_a_sigkill_under_a_limit_is_not_called_an_oom_kill(spawn, make_cgroup):
    child = spawn.command("sleep", "60", preexec_fn=make_cgroup(100 * MIB).enter)
    with attached(child.pid) as feed:
        feed.tick()
        child.kill()
        ending = snapshot_where(feed, lambda s: s.ending).ending
    assert (ending.cause, ending.signal) == ("signalled", 9)


def test_an_oom_kill_that_empties_its_cgroup_is_seen_at_once_without_the_log(spawn, make_cgroup, monkeypatch):
    monkeypatch.setattr(KernelLog, "kills", lambda log, now: ())
    options = {"stdin": subprocess.PIPE, "preexec_fn": make_cgroup(20 * MIB).enter}
    child = spawn.command("sh", "-c", "read go; exec tail /dev/zero", **options)
    with attached(child.pid) as feed:
        feed.tick()
        child.stdin.close()
        child.wait()
        snapshot = feed.tick()
    assert findings_of(snapshot, "oom-killed")
    assert snapshot.ending.cause in {"oom-killed", "unknown"}  # an older kernel tells only the parent


@pytest.mark.component
@pytest.mark.timeout(420)
def test_cgroup_v2_in_a_virtual_machine():
    needs_root()
    needs_program("qemu-system-x86_64")
    guest = [sys.executable, "-m", "tests.support.cgroup2_guest"]
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"VM_TIMEOUT": "400"}, "text": True}
    result = subprocess.run([RIGS / "in-cgroup2-vm", *guest], capture_output=True, check=False, **options)
    assert result.stdout.split() == ["killed", "throttled", "lazy", "peaked", "contained"], result.stderr
