"""A living job is not stale by another clock or in another time zone, and its dead twin still is."""

import os
import signal
import sys
import time

import psutil
import pytest

from jobtop import config
from jobtop.errors import RefusedError
from jobtop.metadata.context import HeartbeatTracker, OwnerTracker, ScanContext
from jobtop.metadata.scan import Scanner
from tests.support.metadata import (
    CUSTOM,
    DAY,
    FAILED,
    HOUR,
    TRAINING,
    Tao,
    custom_file,
    mlflow_run,
    reset,
    sacred_run,
    utc,
    verdict,
    write,
)
from tests.support.processes import wait_until

SLOW = 6 * 60
HERE = os.uname().nodename


@pytest.fixture
def step(monkeypatch):
    """Moves the wall clock forward. What the kernel has dated keeps its time, as after a real step."""
    real = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: real() + seconds)


@pytest.fixture
def watched():
    """A function that gives a file's verdict, and remembers what it saw as a watch does."""
    owners, beats = OwnerTracker(), HeartbeatTracker()

    def judge(path):
        settings = config.load().metadata
        context = ScanContext(settings, owners, beats, now=time.time())
        return next(Scanner(settings).judge([str(path)], context)).verdict

    return judge


@pytest.mark.parametrize("seconds", [10, 30, 2 * HOUR, 30 * DAY])
def test_a_step_of_the_clock_does_not_make_a_pid_file_stale(folder, spawn, step, seconds):
    owner = spawn("status_writer", folder / "a.pid", "pid")
    psutil.Process(owner.pid)  # as `ps` would have looked at it
    step(seconds)
    assert verdict(folder) == "unknown"
    with pytest.raises(RefusedError, match="a clock may have stepped"):
        reset(folder / "a.pid")
    owner.kill()
    owner.wait()
    assert verdict(folder) == "stale"


@pytest.mark.parametrize("seconds", [10, SLOW])
def test_a_pid_file_that_a_slow_clock_dated_is_not_stale(folder, spawn, seconds):
    assert verdict(write(folder / "a.pid", f"{spawn.command('cat').pid}\n", seconds)) == "unknown"


def test_an_owner_that_was_seen_before_a_step_is_live_after_it(folder, spawn, step, watched):
    spawn("status_writer", folder / "a.pid", "pid")
    assert watched(folder / "a.pid") == "live"
    step(HOUR)
    assert watched(folder / "a.pid") == "live"


def test_an_old_heartbeat_does_not_outweigh_a_pid_that_may_be_the_owners(folder, spawn, step, write_config):
    write_config(CUSTOM)
    path = custom_file(folder, pid=spawn.command("cat").pid, updated=time.time() - 2 * DAY)
    step(30)
    assert verdict(path) == "unknown"


def test_a_silent_run_is_not_stale_after_a_step_while_its_script_runs(folder, spawn, step, watched):
    script = write(folder / "train.py", "print(flush=True); input()")
    run = spawn.command(sys.executable, script)
    run.stdout.readline()
    psutil.Process(run.pid)
    paths = [mlflow_run(folder, age=0)]
    write(paths[0].parent / "tags/mlflow.source.name", str(script))
    about = {"experiment": {"base_dir": str(folder), "mainfile": script.name}, "host": {"hostname": HERE}}
    paths.append(sacred_run(folder, age=0, start_time=utc(0).isoformat(), **about))
    step(2 * DAY)
    assert list(map(watched, paths)) == ["unknown", "unknown"]
    run.kill()
    run.wait()
    assert list(map(watched, paths)) == ["stale", "stale"]


def test_a_later_run_of_its_script_keeps_a_dead_run_in_doubt_only_while_it_is_stopped(folder, spawn):
    script = write(folder / "train.py", "print(flush=True); input()")
    run = spawn.command(sys.executable, script)
    run.stdout.readline()
    about = {"experiment": {"base_dir": str(folder), "mainfile": script.name}, "host": {"hostname": HERE}}
    path = sacred_run(folder, age=SLOW, **about)
    assert verdict(path) == "stale"
    run.send_signal(signal.SIGSTOP)
    wait_until(lambda: verdict(path) == "unknown")


@pytest.mark.parametrize("hours", [-12, -8, -3.5, 5.75, 14])
def test_a_heartbeat_in_another_time_zone_goes_by_the_files_own_time(folder, write_config, hours):
    write_config(CUSTOM)

    def last_beat(age):
        return verdict(custom_file(folder, age, updated=utc(age - hours * HOUR).isoformat()))

    assert (last_beat(5), last_beat(HOUR)) == ("unknown", "stale")


@pytest.mark.parametrize("dated", [0, SLOW], ids=["by the file server", "by the node"])
def test_a_heartbeat_from_a_slow_clock_is_not_stale(folder, write_config, dated):
    write_config(CUSTOM)
    sacred = sacred_run(folder, age=dated, heartbeat=utc(SLOW).isoformat())
    custom = custom_file(folder, dated, updated=time.time() - SLOW)
    assert (verdict(sacred), verdict(custom)) == ("unknown", "unknown")


def test_a_tao_job_on_a_slow_clock_is_not_stale(tmp_path):
    resumed = Tao(tmp_path / "resumed", age=SLOW).logged(FAILED, 2 * HOUR)
    quiet = Tao(tmp_path / "quiet", age=SLOW).logged(TRAINING, 2 * HOUR)
    between_trials = Tao(tmp_path / "automl").automl(SLOW, "Execution status: PASS\n", SLOW)
    assert {verdict(job.record) for job in (resumed, quiet, between_trials)} == {"unknown"}
    assert verdict(Tao(tmp_path / "failed", age=SLOW).logged(FAILED, SLOW).record) == "stale"


@pytest.mark.parametrize(
    "beat",
    [lambda root, age: sacred_run(root, age=age), lambda root, age: Tao(root, age=age).record],
)
def test_a_heartbeat_that_is_seen_to_advance_is_live_by_any_clock(tmp_path, watched, beat):
    assert watched(beat(tmp_path, 3 * DAY)) == "stale"
    assert watched(beat(tmp_path, 3 * DAY - 10)) == "live"
