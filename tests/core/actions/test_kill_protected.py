"""A kill touches nothing that it should not."""

import errno
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from jobtop.actions import signals
from jobtop.actions.kill import KillRequest, ZombieError
from jobtop.actions.kill.descendants import Descendants
from jobtop.actions.kill.protected import HELPER, Protections
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.procfs import Procfs
from tests.support.killing import GATE, children_of, is_stopped, kill, needs_other_users, pids_of, plan_kill
from tests.support.needs import needs, needs_program
from tests.support.processes import WORKLOADS, is_alive, wait_until

isolated = pytest.mark.isolated


@isolated
def test_jobtop_and_those_it_depends_on_are_refused_even_in_an_edited_plan(spawn):
    helper = spawn.command(*HELPER, "-c", "print(flush=True); input()")
    helper.stdout.readline()
    [mps] = children_of(spawn("stubborn_tree", "mps"))
    plan = plan_kill(spawn.command("sleep", 120).pid)
    for pid, reason in {1: "first process", os.getpid(): "itself", helper.pid: "helper", mps: "MPS"}.items():
        with pytest.raises(RefusedError, match=reason):
            plan_kill(pid)
        forged = replace(plan.targets[0], pid=pid, start_time=Procfs().find(pid).start_time)
        with pytest.raises(RefusedError, match=reason):
            GATE.apply(replace(plan, targets=(forged,)))


def test_a_kernel_thread_is_refused():
    thread = ProcessSample(pid=1 << 30, start_time=0, ppid=2, name="kswapd0", state="idle", kernel=True)
    assert Protections(Procfs()).objection(thread) == "is a kernel thread"


@isolated
def test_a_job_that_holds_jobtop_and_a_shared_server_loses_only_the_rest(spawn):
    outside = spawn.command("sleep", 120)
    tree = spawn("stubborn_tree", "mps")
    [mps] = children_of(tree)
    outcome = kill(os.getpid(), tree.pid, job="tree:1")
    assert (pids_of(outcome.ended), pids_of(outcome.spared)) == ({tree.pid}, {os.getpid(), mps})
    assert is_alive(outside.pid)
    assert is_alive(mps)


@isolated
def test_a_reused_pid_is_never_hit(spawn):
    last_pid = Path("/proc/sys/kernel/ns_last_pid")
    needs(os.access(last_pid, os.W_OK), "to choose the next pid")
    first = spawn.command("sleep", 120)
    plan = plan_kill(first.pid)
    first.kill()
    first.wait()
    wait_until(lambda: Procfs().clock() > plan.targets[0].start_time + 0.05)
    last_pid.write_text(str(first.pid - 1))
    second = spawn.command("sleep", 120)
    assert second.pid == first.pid
    with pytest.raises(BadInputError, match="already ended"):
        GATE.apply(plan)
    with pytest.raises(ProcessLookupError):
        signals.send(plan.targets[0].id, signal.SIGKILL)
    assert is_alive(second.pid)


@isolated
def test_without_pidfds_the_start_time_is_still_checked(spawn, monkeypatch):
    def unknown(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(signals, "open_pidfd", unknown)
    child = spawn.command("sleep", 120)
    process = Procfs().find(child.pid)
    with pytest.raises(ProcessLookupError):
        signals.send(ProcessId(process.pid, process.start_time - 1), signal.SIGKILL)
    signals.send(process, signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM


@isolated
def test_one_process_alone_leaves_its_children_running(spawn):
    tree = spawn("stubborn_tree", "plain", "reparented")
    assert pids_of(kill(tree.pid, tree=False).targets) == {tree.pid}
    assert all(is_alive(pid) and not is_stopped(pid) for pid in children_of(tree))


@isolated
def test_a_worker_takes_no_relative_with_it_and_a_server_outlives_its_client(spawn):
    tree = spawn("stubborn_tree", "own_session", "plain", "daemon", "server")
    worker, sibling, daemon, server = children_of(tree)
    assert pids_of(kill(worker).targets) == {worker}
    assert pids_of(kill(tree.pid).targets) == {tree.pid, sibling, daemon}
    assert is_alive(server)


@isolated
def test_daemons_that_a_relative_forks_during_the_kill_are_not_taken(spawn):
    launcher = spawn("forker", "daemons")
    reference = psutil.Process(launcher.pid)

    def daemons():
        everyone = psutil.process_iter(["ppid", "cmdline"])
        return [p.pid for p in everyone if p.info["ppid"] == 1 and p.info["cmdline"] == reference.cmdline()]

    one = wait_until(daemons)[0]
    assert pids_of(kill(one, grace=0.5).targets) == {one}


@isolated
def test_what_a_spared_process_forks_during_the_kill_is_not_taken():
    if not (worker := os.fork()):
        signal.pause()  # until the namespace ends
    procfs = Procfs()
    descendants = Descendants(procfs, [procfs.stat(os.getpid()), procfs.stat(worker)], tree=True, owners=None)
    if not os.fork():
        signal.pause()
    descendants.scan()
    assert pids_of(descendants.living()) == {worker}


@isolated
def test_an_equal_stack_proves_nothing_without_aslr(spawn):
    fixed = [needs_program("setarch"), "-R"]
    needs(subprocess.run([*fixed, "true"], check=False).returncode == 0, "to turn off ASLR")
    command = [*fixed, sys.executable, WORKLOADS / "stubborn_tree.py", "daemon"]
    target = spawn.command(*command)
    target.stdout.readline()
    other = spawn.command(*command)
    unrelated = int(other.stdout.readline())
    other.kill()
    other.wait()
    assert Procfs().stat(unrelated).stack == Procfs().stat(target.pid).stack
    assert unrelated not in pids_of(plan_kill(target.pid).targets)


@isolated
def test_a_zombie_is_explained_and_its_parent_offered(spawn):
    tree = spawn("stubborn_tree", "zombie")
    [zombie] = children_of(tree)
    wait_until(lambda: not is_alive(zombie))
    with pytest.raises(ZombieError, match="only its parent") as refusal:
        plan_kill(zombie)
    assert refusal.value.parent.pid == tree.pid

    own = spawn.command("true")
    wait_until(lambda: not is_alive(own.pid))
    with pytest.raises(ZombieError, match="jobtop itself") as refusal:
        plan_kill(own.pid)
    assert refusal.value.parent is None


@isolated
def test_another_users_process_is_spared_unless_asked_for(spawn):
    needs_other_users()
    tree = spawn("stubborn_tree", "nobody")
    [theirs] = children_of(tree)
    assert theirs in pids_of(plan_kill(tree.pid, all_users=True).targets)
    assert theirs in pids_of(plan_kill(theirs).targets)
    outcome = kill(tree.pid, theirs, job="tree:1")
    assert (pids_of(outcome.ended), pids_of(outcome.spared)) == ({tree.pid}, {theirs})
    assert is_alive(theirs)
    assert not is_stopped(theirs)


@isolated
def test_no_permission_refuses_a_kill_or_explains_a_survivor(spawn):
    needs_other_users()
    tree = spawn("stubborn_tree", "nobody")
    [own] = children_of(tree)
    kill(spawn.command("sleep", 120).pid)  # loads the modules, which the other user may be unable to read
    os.setresuid(65534, 65534, 0)
    try:
        with pytest.raises(RefusedError, match="belongs to root"):
            plan_kill(tree.pid)
        outcome = kill(tree.pid, own, job="tree:1")
    finally:
        os.setresuid(0, 0, 0)
    assert pids_of(outcome.ended) == {own}
    assert [(left.pid, "no permission" in left.reason) for left in outcome.survivors] == [(tree.pid, True)]


@isolated
def test_a_launcher_that_stops_with_its_child_is_not_left_stopped(spawn):
    launcher = spawn.command(
        needs_program("nsenter"), "--pid=/proc/self/ns/pid", "sh", "-c", "echo $$; read x"
    )
    kill(int(launcher.stdout.readline()))
    assert launcher.wait(30) == -signal.SIGTERM


@isolated
def test_a_foreground_job_keeps_its_terminal_while_it_ends(spawn):
    keyboard, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal, "start_new_session": False}
    shell = spawn.command(
        needs_program("setsid"), "-c", needs_program("bash"), "--norc", "+o", "history", "-i", **streams
    )
    os.write(keyboard, b"sh -c 'trap \"stty sane; exit 7\" TERM; sleep 120 & wait'; exit\n")
    wait_until(
        lambda: "sleep" in [child.name() for child in psutil.Process(shell.pid).children(recursive=True)]
    )
    [job] = psutil.Process(shell.pid).children()
    assert kill(job.pid, grace=20).forced == 0
    assert shell.wait(30) == 7


HOLD = """
import sys, time
from jobtop.actions.kill.descendants import Descendants
from jobtop.actions.kill.freeze import Freezer
from jobtop.sources.linux.procfs import Procfs
procfs = Procfs()
descendants = Descendants(procfs, [procfs.stat(int(sys.argv[1]))], tree=True, owners=None)
with Freezer(procfs, descendants) as freezer, freezer.held(forking=False):
    print(flush=True)
    while True:  # Python misses a signal that comes just before a wait until that wait ends
        time.sleep(0.05)
"""


@isolated
def test_an_interrupted_kill_leaves_stopped_only_what_was_stopped_before(spawn):
    tree = spawn("stubborn_tree", "plain", "own_session")
    running, paused = children_of(tree)
    os.kill(paused, signal.SIGSTOP)
    wait_until(lambda: is_stopped(paused))
    for interruption in (signal.SIGINT, signal.SIGKILL):
        jobtop = spawn.command(sys.executable, "-c", HOLD, tree.pid, stderr=subprocess.DEVNULL)
        jobtop.stdout.readline()
        wait_until(lambda: is_stopped(tree.pid) and is_stopped(running))
        os.killpg(jobtop.pid, interruption)
        wait_until(lambda: not is_stopped(tree.pid) and not is_stopped(running))
        assert is_stopped(paused)


@pytest.mark.parametrize("options", [{"signal": 0}, {"signal": 999}, {"grace": -1}, {"grace": float("nan")}])
def test_a_request_that_makes_no_sense_is_bad_input(options):
    with pytest.raises(BadInputError, match=r"not a signal|grace"):
        GATE.plan(KillRequest((), **options))
