"""Findings about GPUs, with real processes on the stand-in driver."""

import os
import signal

import pytest

from jobtop import config
from jobtop.live import LiveFeed, Scope
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import py_spy
from tests.support.gpus import StandInDriver
from tests.support.processes import run_jobtop, wait_until
from tests.support.samples import findings_of
from tests.support.stacks import needs_stacks

pytestmark = pytest.mark.component

STALL_AFTER = 3
SPINS, IDLE, WORKS = "util=100 power=110", "util=0 power=70", "util=100 power=600"


@pytest.fixture
def driver(tmp_path, monkeypatch, write_config):
    write_config(f"[findings]\nstall_after = {STALL_AFTER}\nidle_gpu_after = 1\nthrottled_after = 1\n")
    return StandInDriver(tmp_path).install(monkeypatch)


def watch(pid, kind, seconds=None, saying=""):
    """The first findings of a kind that say something, or none if there are none in that time."""
    with LiveFeed(config.load(), Scope(attach=Procfs().find(pid))) as feed:
        start = feed.tick(wait=True).clock

        def is_over():
            snapshot = feed.tick()
            found = any(saying in finding.summary for finding in findings_of(snapshot, kind))
            return (found or (seconds and snapshot.clock - start > seconds)) and snapshot

        return findings_of(wait_until(is_over, 60, 0.2), kind)


def launch(spawn, driver, modes, gpus):
    launcher = spawn("spinning_ranks", *modes)
    launcher.ranks = list(map(int, launcher.ready.split()))
    driver.set(
        *(f"gpu {index} used=9G limit=700 {state}" for index, state in enumerate(gpus)),
        *(f"proc {index} pid={pid} bytes=8G" for index, pid in enumerate(launcher.ranks)),
        *(f"proc 0 pid={pid} bytes=400M" for pid in launcher.ranks[1:]),
    )
    return launcher


@pytest.mark.parametrize(
    ("modes", "odd_gpu", "words"),
    [
        (("spins", "load_shard"), IDLE, ": rank 1 waits in load_shard"),
        (("sleeps", "load_shard"), SPINS, ": rank 1 waits in load_shard"),
        (("sleeps", "sleeps"), IDLE, ": rank 1 runs no kernel; "),
    ],
    ids=["its GPU is idle", "the others block", "one stack"],
)
def test_ranks_that_spin_are_stuck_and_the_odd_one_comes_first(spawn, driver, modes, odd_gpu, words):
    needs_stacks()
    # The GPUs can tell of the stall before py-spy has answered.
    [finding] = watch(launch(spawn, driver, modes, [SPINS, odd_gpu, SPINS]).pid, "stuck", 50, words)
    assert words in finding.summary
    assert (finding.suspected, finding.action) == (True, None)


@pytest.mark.parametrize("stopped", [False, True])
def test_without_stacks_the_driver_alone_names_the_odd_rank(spawn, driver, monkeypatch, stopped):
    monkeypatch.setattr(py_spy, "find_py_spy", lambda: None)
    launcher = launch(spawn, driver, ("sleeps", "sleeps"), [SPINS, SPINS if stopped else IDLE, SPINS])
    if stopped:
        os.kill(launcher.ranks[1], signal.SIGSTOP)
    [finding] = watch(launcher.pid, "stuck")
    odd = "is stopped" if stopped else "runs no kernel"
    assert finding.summary.endswith(f": rank 1 {odd}; ranks 0, 2 spin on their GPUs (suspected)")


@pytest.mark.parametrize(("odd", "odd_gpu"), [("logs", IDLE), ("sleeps", WORKS)])
def test_ranks_that_spin_while_another_works_are_healthy(spawn, driver, odd, odd_gpu):
    launcher = launch(spawn, driver, ("sleeps", odd), [SPINS, odd_gpu, SPINS])
    assert watch(launcher.pid, "stuck", 1.7 * STALL_AFTER) == []


def test_a_job_that_leaves_one_of_eight_gpus_given_by_uuid_is_found(spawn, driver):
    uuids = [f"GPU-{index:08}-0000-0000-0000-{0:012}" for index in range(8)]
    job = spawn.command("sleep", 600, env={"CUDA_VISIBLE_DEVICES": ",".join(uuids)})
    gpus = (f"gpu {index} uuid={uuid} util={90 * (index < 7)}" for index, uuid in enumerate(uuids))
    driver.set(*gpus, *(f"proc {index} pid={job.pid} bytes=8G util=90" for index in range(7)))
    assert "was given 8 GPUs, and has not used GPU7 for" in watch(job.pid, "idle-gpu")[0].summary


def test_check_reports_each_fault_of_the_driver(spawn, driver):
    job = spawn.command("sleep", 600)
    gpus = "gpu 0 uncorrected=1", "gpu 1 throttle=0x88", "gpu 2 throttle=0x4", "gpu 3", "gpu 4"
    driver.set(*gpus, f"proc 1 pid={job.pid} bytes=1G", "xid 2 31", "xid 3 119", "fault lost 4")
    result = run_jobtop("check", "--kind", "gpu-fault", "--seconds", 5)
    assert result.returncode == 1
    for words in (
        "GPU0 has had 1 unc",
        "by the power brake",
        "it affects sleep",
        "GPU3 reported Xid 119",
        "GPU4 has fallen",
    ):
        assert words in result.stdout
    assert "GPU2" not in result.stdout
