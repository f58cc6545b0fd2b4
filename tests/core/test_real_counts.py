"""Real programs against real limits on open files and tasks, and a real private /dev/shm."""

import json
import os
import random
import sys
import uuid
from pathlib import Path

import pytest

from jobtop.units import MIB
from tests.support.feeds import attached, snapshot_where
from tests.support.needs import needs, needs_root
from tests.support.processes import WORKLOADS, run_jobtop, wait_until
from tests.support.samples import findings_of, limit_of

HOARDER = (sys.executable, WORKLOADS / "hoarder.py")


@pytest.fixture
def pids_cgroup(spawn):
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next((f"/sys/fs/cgroup/pids{path}" for _, names, path in lines if names == "pids"), None)
    needs(own and os.access(own, os.W_OK), "a cgroup v1 pids controller that it may write to")
    folder = Path(own, f"jobtop-test-{uuid.uuid4().hex[:8]}")
    folder.mkdir()
    yield folder
    spawn.close()
    wait_until(lambda: not (folder / "cgroup.procs").read_text())
    folder.rmdir()


@pytest.mark.component
def test_a_job_that_runs_out_of_open_files_is_warned_and_told_why(tmp_path):
    job = ("prlimit", "--nofile=100:500", *HOARDER, "sockets", 0, 0.12)
    log = run_jobtop("--interval", 0.5, "run", "--record", tmp_path / "r", "--", *job).stderr
    assert log.count("reaches its limit of 100 open files (ulimit -n)") == 1
    report = json.loads(run_jobtop("report", tmp_path / "r", "--json").stdout)
    assert (report["cause"], report["exit_code"], bool(report["first_warning"])) == ("exited", 1, True)
    for text in log, report["summary"]:
        assert "out of open files" in text
        assert "What piled up was sockets" in text
        assert "`ulimit -n 500`" in text


@pytest.mark.component
def test_a_job_that_runs_out_of_threads_in_its_cgroup_is_told_why(pids_cgroup):
    (pids_cgroup / "pids.max").write_text("60")
    enter = f'echo $$ > {pids_cgroup}/cgroup.procs; exec "$@"'
    log = run_jobtop(
        "--interval", 0.5, "run", "--", "sh", "-c", enter, "-", *HOARDER, "threads", 0, 0.15
    ).stderr
    assert "It ran out of processes and threads" in log
    assert "of the 60 that pids.max allows" in log


@pytest.mark.parametrize("has_size", [True, False])
def test_a_process_that_sits_at_its_limit_of_open_files_is_found(spawn, monkeypatch, has_size):
    job = spawn.command("prlimit", "--nofile=64", *HOARDER, "sockets", 64, 0, 60)
    job.stdout.readline()
    if not has_size:  # as before Linux 6.2
        real = os.stat
        monkeypatch.setattr(
            os, "stat", lambda p, **k: real("/proc/self/stat" if f"{p}".endswith("/fd") else p, **k)
        )
    with attached(job.pid) as feed:
        snapshot = feed.tick(wait=True)
    assert (limit_of(snapshot, "files").used, limit_of(snapshot, "files").limit) == (63, 64)
    assert findings_of(snapshot, "limit-soon")[0].summary.endswith("(ulimit -n): they are sockets")


@pytest.mark.parametrize("is_root", [False, True])
def test_ulimit_u_counts_all_of_a_users_tasks_and_does_not_bind_root(spawn, is_root):
    needs_root()
    user = 0 if is_root else random.randrange(1 << 20, 1 << 30)
    jobs = [spawn.command("prlimit", "--nproc=20", "cat", user=user) for _ in range(7)]
    for job in jobs:
        print(file=job.stdin, flush=True)
        job.stdout.readline()
    with attached(jobs[0].pid) as feed:
        limits = feed.tick(wait=True).limits
    found = [(limit.used, limit.limit) for limit in limits if limit.name.startswith("RLIMIT_NPROC")]
    assert found == ([] if is_root else [(7, 20)])


def test_a_private_dev_shm_is_one_limit_for_all_its_processes(spawn):
    needs_root()
    script = "mount -t tmpfs -o size=8m shm /dev/shm; head -c 3M /dev/zero >/dev/shm/a; echo; sleep 600 & cat"
    job = spawn.command("unshare", "-m", "sh", "-c", script)
    needs(job.stdout.readline(), "a mount namespace")
    with attached(job.pid) as feed:
        snapshot = snapshot_where(feed, lambda s: [x.limit for x in s.limits if x.kind == "shm"] == [8 * MIB])
    assert (limit_of(snapshot, "shm").used, limit_of(snapshot, "shm").job) == (3 * MIB, snapshot.jobs[0].id)
