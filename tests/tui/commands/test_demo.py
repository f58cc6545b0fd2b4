"""`jobtop demo` shows real trouble, and leaves nothing behind."""

import os
import pty
import signal

import psutil
import pytest

from jobtop.config import Config
from jobtop_tui import demo
from tests.support.processes import JOBTOP, run_jobtop, wait_until

pytestmark = pytest.mark.isolated


def others():
    return [process for process in psutil.process_iter() if process.pid not in (1, os.getpid())]


@pytest.mark.component
def test_each_workload_is_its_own_job_with_its_own_finding():
    expected = {"oom-soon", "zombies", "orphans", "stale-metadata"}
    with demo.feed(Config(interval=0.25)) as feed:
        snapshots = feed.snapshots()
        wait_until(lambda: {finding.kind for finding in next(snapshots).findings} >= expected, seconds=60)
        snapshot = next(snapshots)
    names = {job.id: job.name for job in snapshot.jobs}
    assert {"train.py", "serve.py", "transcode.py"} <= set(names.values())
    healthy = {process.pid for process in snapshot.processes if names[process.job] == "serve.py"}
    assert not any(healthy.intersection(finding.pids) for finding in snapshot.findings)


def test_it_works_read_only_with_no_terminal_and_shows_nothing_else(spawn, tmp_path):
    bystander = spawn.command("sleep", 4321)
    result = run_jobtop("--read-only", "demo", env={"TMPDIR": str(tmp_path)})
    assert (result.returncode, result.stderr) == (0, "")
    assert "train.py" in result.stdout
    assert "sleep 4321" not in result.stdout
    assert [process.pid for process in others()] == [bystander.pid]
    assert not list(tmp_path.iterdir())


def test_sigkill_leaves_no_process_and_no_file(spawn, tmp_path):
    _, terminal = pty.openpty()
    environment = {"TMPDIR": str(tmp_path), "TERM": "xterm"}
    jobtop = spawn.command(JOBTOP, "demo", stdin=terminal, stdout=terminal, stderr=terminal, env=environment)
    workers = wait_until(
        lambda: [p for p in psutil.process_iter(["name"]) if p.info["name"] == "pt_data_worker"]
    )
    workers[0].suspend()
    assert list(tmp_path.iterdir())
    os.killpg(jobtop.pid, signal.SIGKILL)
    jobtop.wait()
    wait_until(lambda: not others())
    assert not list(tmp_path.iterdir())
