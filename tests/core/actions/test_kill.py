"""A kill ends all that it should."""

import os
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import psutil
import pytest

from jobtop.actions.kill import KillOutcome, KillPlan
from jobtop.actions.kill.descendants import Descendants
from jobtop.units import GIB, MIB
from tests.support.killing import GATE, all_gone, children_of, is_stopped, kill, pids_of, plan_kill
from tests.support.needs import RIGS, needs, needs_program
from tests.support.processes import JOBTOP, is_alive, run_jobtop, wait_until

pytestmark = pytest.mark.isolated


def test_kill_ends_members_wherever_they_went(spawn):
    tree = spawn("stubborn_tree", "plain", "own_group", "own_session", "reparented", "daemon", "headless")
    outcome = kill(tree.pid, grace=60)
    assert pids_of(outcome.ended) == pids_of(outcome.targets) == {tree.pid, *children_of(tree)}
    assert (outcome.survivors, outcome.forced) == ((), 0)
    assert all_gone(tree)


def test_only_a_child_that_ignores_sigterm_gets_sigkill(spawn):
    tree = spawn("stubborn_tree", "deaf")
    outcome = kill(tree.pid, grace=2)
    assert tree.wait() == -signal.SIGTERM
    assert outcome.summary().startswith("2 processes ended (1 needed SIGKILL)")
    assert all_gone(tree)


def test_what_a_dying_tree_starts_in_a_new_session_is_ended_and_its_twin_outside_is_not(spawn, monkeypatch):
    scan = Descendants.scan  # slowed, so that no scan sees the child while it still has its parent
    monkeypatch.setattr(Descendants, "scan", lambda descendants: (time.sleep(0.3), scan(descendants)))
    twin = spawn.command("setsid", "--wait", "sleep", "600")
    tree = spawn.command("sh", "-c", "trap 'setsid -f sleep 600; exit' TERM; echo; read _")
    tree.stdout.readline()
    outcome = kill(tree.pid, grace=60)
    assert all_gone(tree)
    assert (outcome.survivors, twin.poll()) == ((), None)


def test_a_stopped_rank_gets_to_run_its_handler_and_the_program_that_it_starts(spawn, tmp_path):
    job = spawn("checkpointer", tmp_path / "checkpoint")
    os.kill(int(job.ready), signal.SIGSTOP)
    wait_until(lambda: is_stopped(int(job.ready)))
    assert kill(job.pid, grace=60).forced == 0
    assert (tmp_path / "checkpoint").read_text() == "saved\n"


@pytest.mark.parametrize("style", ["daemons", "programs", "hopper", "phoenix"])
def test_a_tree_that_keeps_forking_leaves_no_survivor(spawn, style):
    tree = spawn("forker", style)
    assert kill(tree.pid, grace=0.3).survivors == ()
    assert all_gone(tree)


def test_the_resource_tracker_outlives_the_workers_and_cleans_up(spawn):
    job = spawn("shm_owner", stderr=subprocess.DEVNULL)
    file = Path("/dev/shm", job.ready)
    try:
        wait_until(lambda: any("/dev/shm" in note for note in plan_kill(job.pid).notes))
        assert len(kill(job.pid, grace=0).ended) == 3
        assert not file.exists()
    finally:
        file.unlink(missing_ok=True)


def test_other_signals_are_sent_once_and_never_escalate(spawn):
    tree = spawn("stubborn_tree", "plain")
    pids = [tree.pid, *children_of(tree)]
    outcome = kill(tree.pid, signal=signal.SIGSTOP, grace=0)
    assert outcome.summary() == "SIGSTOP was sent to 2 processes"
    wait_until(lambda: all(map(is_stopped, pids)))
    assert kill(tree.pid, signal=signal.SIGCONT, grace=0).survivors == ()
    assert all(is_alive(pid) and not is_stopped(pid) for pid in pids)


@pytest.mark.component
def test_a_large_tree_needs_few_descriptors(spawn):
    tree = spawn.command("sh", "-c", "for i in $(seq 200); do sleep 120 & done; echo ready; wait")
    tree.stdout.readline()
    resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
    assert len(kill(tree.pid).ended) == 201


@pytest.mark.component
def test_memory_that_forked_workers_share_is_not_reported_once_for_each(spawn):
    def measured():
        job = spawn("ballast", 200, 4)
        # The figure is the whole node's, which other tests move too.
        return 150 * MIB < kill(job.pid).freed < 300 * MIB

    wait_until(measured)


def test_gpu_memory_that_comes_back_is_measured(spawn, tmp_path):
    needs_program("gcc")
    state = tmp_path / "gpus"
    (tmp_path / "after").write_text("gpu 0 total=80G used=1G\n")
    script = 'trap "mv after gpus; exit" TERM; echo ready; sleep 120 & wait'
    job = spawn.command("sh", "-c", script, cwd=tmp_path)
    job.stdout.readline()
    state.write_text(f"gpu 0 total=80G used=31G\nproc 0 pid={job.pid} bytes=30G type=mps\n")
    spawn("stubborn_tree", "mps")
    run = spawn.command(RIGS / "with-fake-nvml", state, JOBTOP, "kill", job.pid, "--yes", "--json")
    report = msgspec.json.decode(run.stdout.read())
    assert report["gpu_freed"] == 30 * GIB
    assert any("terminate_client" in note for note in report["notes"])


@pytest.mark.component
def test_a_process_that_the_kernel_holds_is_reported_as_a_survivor(spawn):
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next((Path(f"/sys/fs/cgroup/freezer{path}") for _, name, path in lines if name == "freezer"), None)
    needs(own and os.access(own, os.W_OK), "a cgroup v1 freezer that it may write to")
    tree = spawn("stubborn_tree", "plain")
    [frozen] = children_of(tree)
    cgroup = own / f"jobtop-test-{os.urandom(4).hex()}"
    cgroup.mkdir()
    try:
        (cgroup / "cgroup.procs").write_text(str(frozen))
        (cgroup / "freezer.state").write_text("FROZEN")
        wait_until(lambda: psutil.Process(frozen).status() == psutil.STATUS_DISK_SLEEP)
        result = run_jobtop("kill", tree.pid, "--grace", 0, "--yes")
    finally:
        (cgroup / "freezer.state").write_text("THAWED")
        spawn.close()
        wait_until(lambda: not (cgroup / "cgroup.procs").read_text())
        cgroup.rmdir()
    assert result.returncode == 1
    assert re.search(rf"1 process ended.*1 survived.*\nSurvived: pid {frozen} .*D state", result.stdout)


def test_plan_and_outcome_cross_to_another_host_without_secrets(spawn):
    job = spawn.command(
        sys.executable, "-c", "print(flush=True); input()", "--token=hunter2", env={"SLURM_JOB_ID": "48213"}
    )
    job.stdout.readline()
    sent = msgspec.json.encode(plan_kill(job.pid, job="slurm:48213", signal=signal.SIGKILL))
    assert b"--token" in sent
    assert b"hunter2" not in sent
    assert b"scancel 48213" in sent
    outcome = GATE.apply(msgspec.json.decode(sent, type=KillPlan))
    assert msgspec.json.decode(msgspec.json.encode(outcome), type=KillOutcome) == outcome
    assert job.wait() == -signal.SIGKILL
