import contextlib
import mmap
import os
import random
import signal
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from jobtop.sources.attached.attachment import Attachment
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import table as table_module
from jobtop.sources.process.activity import Activity
from jobtop.sources.process.selection import Selection
from jobtop.sources.process.table import ProcessTable
from tests.support.needs import needs
from tests.support.processes import is_alive, wait_until

STATES = {"sleeping": "sleeping", "zombie": "zombie", "stopped": "stopped"}


class Watcher:
    """Rebuilds the table from the differences alone, as the analysis does."""

    def __init__(self, attach=None):
        self.procfs = Procfs()
        attachment = attach and Attachment(self.procfs, self.procfs.find(attach), adopted=False)
        self.sweep, self.table, self.skipped = ProcessTable(self.procfs, attachment), {}, 0

    def refresh(self):
        self.sweep.refresh(self.procfs.clock() + self.skipped)
        for pid in self.sweep.ended:
            del self.table[pid]
        self.table |= self.sweep.changed
        return self.table


def at_rest(pid):
    try:
        return psutil.Process(pid).status() in STATES
    except psutil.NoSuchProcess:
        return True


def order(puppet, pid, verb):
    print(pid, verb, file=puppet.stdin, flush=True)
    return int(puppet.stdout.readline())


def by_psutil(pids):
    found = {}
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            found[pid] = (process.ppid(), process.name(), process.status(), process.username())
    return found


@pytest.mark.isolated
@pytest.mark.parametrize("clocks", [True, False], ids=["by CPU clock", "in a sandbox"])
def test_the_sweep_agrees_with_psutil_as_processes_start_grow_reparent_and_end(spawn, monkeypatch, clocks):
    if not clocks:
        monkeypatch.setattr(Activity, "_clocks_work", lambda self: False)
    puppet, dice, watcher = spawn("puppet"), random.Random(7), Watcher()
    alive = [int(puppet.ready)]
    everyone = set(alive)
    for _ in range(120):
        pid = dice.choice(alive)
        verb = dice.choice(["fork", "fork", "grow", "rename", *["exit"] * (len(alive) > 2)])
        answered = order(puppet, pid, verb)
        if verb == "fork":
            alive.append(answered)
            everyone.add(answered)
        if verb == "exit":
            alive.remove(pid)
            wait_until(lambda pid=pid: not is_alive(pid))
        # Pid 1 reaps the zombies that it adopts, in its own time.
        wait_until(lambda: not any(p[0] == 1 and p[2] == "zombie" for p in by_psutil(everyone).values()))
        wait_until(lambda: all(map(at_rest, everyone)))
        table = {pid: p for pid, p in watcher.refresh().items() if pid in everyone}
        assert {pid: (p.ppid, p.name, p.state, p.user) for pid, p in table.items()} == by_psutil(everyone)
        for pid in alive:
            assert table[pid].rss == pytest.approx(psutil.Process(pid).memory_info().rss, abs=1 << 20)


def test_a_process_has_the_command_start_time_and_cpu_time_that_psutil_gives(spawn):
    child = spawn.command(sys.executable, "-c", "sum(range(10**7)); print(flush=True); input()", "two words")
    child.stdout.readline()
    wait_until(lambda: at_rest(child.pid))
    seen, truth = Watcher(child.pid).refresh()[child.pid], psutil.Process(child.pid)
    assert list(seen.launch.command) == truth.cmdline()
    assert seen.launch.executable == truth.exe()
    assert seen.start_time == pytest.approx(truth.create_time(), abs=1.5)
    assert seen.cpu_seconds == pytest.approx(sum(truth.cpu_times()[:2]))


def test_a_process_that_did_not_run_is_not_read_again(spawn):
    child = spawn.command("sleep", "60")
    wait_until(lambda: at_rest(child.pid))
    watcher = Watcher(child.pid)
    first = watcher.refresh()[child.pid]
    assert watcher.refresh()[child.pid] is first
    assert watcher.sweep.ran == []


def test_a_stop_and_an_exec_are_seen_at_the_next_refresh(spawn):
    child = spawn.command("sh", "-c", "read _; exec sleep 60")
    watcher = Watcher(child.pid)
    watcher.refresh()
    print(file=child.stdin, flush=True)
    wait_until(lambda: psutil.Process(child.pid).cmdline() == ["sleep", "60"])
    assert watcher.refresh()[child.pid].launch.command == ("sleep", "60")
    child.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(child.pid).status() == "stopped")
    assert watcher.refresh()[child.pid].state == "stopped"


def test_a_selection_follows_execs_and_ends(spawn):
    child = spawn.command("sh", "-c", "read _; exec cat")
    watcher = Watcher(child.pid)
    shells, cats = (Selection(lambda process, name=name: process.name == name) for name in ("sh", "cat"))

    def selected():
        watcher.refresh()
        shells.update(watcher.sweep)
        cats.update(watcher.sweep)
        return len(shells.of(watcher.sweep)), len(cats.of(watcher.sweep))

    assert selected() == (1, 0)
    print(file=child.stdin, flush=True)
    wait_until(lambda: selected() == (0, 1))
    child.kill()
    child.wait()
    assert (selected(), watcher.sweep.cgroups) == ((0, 0), {})


@pytest.mark.isolated
def test_a_reused_pid_is_another_process(spawn):
    last_pid = Path("/proc/sys/kernel/ns_last_pid")
    needs(os.access(last_pid, os.W_OK), "ns_last_pid")
    old, watcher = spawn.command("sleep", "60"), Watcher()
    before = watcher.refresh()[old.pid]
    wait_until(lambda: watcher.procfs.clock() > before.start_time + 0.05)
    old.kill()
    old.wait()
    last_pid.write_text(str(old.pid - 1))
    new = spawn.command("cat")
    assert new.pid == old.pid
    after = watcher.refresh()[new.pid]
    assert (after.name, after.id != before.id, old.pid in watcher.sweep.ended) == ("cat", True, True)


def test_threads_are_not_processes():
    watcher, stop = Watcher(), threading.Event()
    watcher.refresh()
    thread = threading.Thread(target=stop.wait)
    thread.start()
    assert thread.native_id not in watcher.refresh()
    stop.set()


def test_attaching_follows_descendants_after_they_are_reparented_and_no_others(spawn):
    puppet, bystander = spawn("puppet"), spawn.command("sleep", "60")
    root = int(puppet.ready)
    watcher = Watcher(root)
    child = order(puppet, root, "fork")
    watcher.refresh()
    order(puppet, root, "exit")
    grandchild = order(puppet, child, "fork")
    assert watcher.refresh().keys() == {root, child, grandchild}
    assert bystander.pid in watcher.sweep.outside


def test_attaching_finds_an_orphan_whose_parent_came_and_went_unseen(spawn):
    shell = spawn.command("sh", "-c", "read _; (sleep 60 & echo $!); echo; read _")
    watcher = Watcher(shell.pid)
    watcher.refresh()
    print(file=shell.stdin, flush=True)
    orphan = int(shell.stdout.readline())
    shell.stdout.readline()
    assert watcher.refresh().keys() == {shell.pid, orphan}


def test_a_leader_that_ended_before_its_threads_is_alive_and_holds_its_memory(spawn):
    code = "import ctypes, threading, time; threading.Thread(target=time.sleep, args=[60]).start()\n"
    child = spawn.command(sys.executable, "-c", code + "ctypes.CDLL(None).pthread_exit(0)")
    wait_until(lambda: psutil.Process(child.pid).status() == "zombie")
    seen = Watcher(child.pid).refresh()[child.pid]
    assert seen.state != "zombie"
    assert seen.rss > 1 << 20
    assert seen.launch.command[1] == "-c"
    assert 0 < seen.cache < seen.rss


def test_a_command_line_that_blocks_for_good_holds_up_no_other(spawn, monkeypatch):
    shell = spawn.command("sh", "-c", "sleep 60 & echo $!; read _")
    sleeper, read_launch, release = int(shell.stdout.readline()), table_module.read_launch, threading.Event()

    def blocking(procfs, process):
        if process.pid == shell.pid:
            release.wait()
        return read_launch(procfs, process)

    monkeypatch.setattr(table_module, "read_launch", blocking)
    watcher = Watcher(shell.pid)
    wait_until(lambda: watcher.refresh()[sleeper].launch.command == ("sleep", "60"))
    assert (watcher.table[shell.pid].name, watcher.table[shell.pid].launch.command) == ("sh", ())
    release.set()
    wait_until(lambda: watcher.refresh()[shell.pid].launch.command)


def test_a_user_that_is_slow_to_name_goes_by_number_meanwhile(spawn, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr("jobtop.sources.linux.users._names", {})
    monkeypatch.setattr("pwd.getpwuid", lambda uid: release.wait() and SimpleNamespace(pw_name="late"))
    child = spawn.command("sleep", "60")
    watcher = Watcher(child.pid)
    assert watcher.refresh()[child.pid].user == str(os.getuid())
    release.set()
    wait_until(lambda: watcher.refresh()[child.pid].user == "late")


@pytest.mark.isolated
def test_a_fork_storm_leaves_no_ghosts(spawn):
    storm, watcher = spawn.command("sh", "-c", "for i in $(seq 1500); do /bin/true & done; wait"), Watcher()
    while storm.poll() is None:
        watcher.refresh()
    assert watcher.refresh().keys() == set(psutil.pids())


def test_a_sleeping_process_that_is_moved_to_another_cgroup_is_found_there(spawn, make_cgroup):
    child, cgroup = spawn.command("sleep", "60"), make_cgroup()
    wait_until(lambda: at_rest(child.pid))
    watcher = Watcher(child.pid)
    watcher.refresh()
    watcher.refresh()
    (cgroup.folder / "cgroup.procs").write_text(str(child.pid))
    watcher.skipped = table_module.FULL_ROUND_SECONDS
    wait_until(lambda: watcher.refresh()[child.pid].launch.cgroup == cgroup.path)
    assert watcher.sweep.cgroups == {cgroup.path: 1}


def test_without_swap_a_rise_is_still_told_apart_as_heap_or_shared_memory(spawn):
    code = (
        "import mmap; kept = []\n"
        "while not print(flush=True):\n"
        "    kept.append(mmap.mmap(-1, 32 << 20, int(input()) | mmap.MAP_POPULATE))"
    )
    child = spawn.command(sys.executable, "-c", code)
    child.stdout.readline()
    watcher = Watcher(child.pid)
    watcher.sweep.may_swap = False
    seen = [watcher.refresh()[child.pid]]
    for flags in (mmap.MAP_PRIVATE, mmap.MAP_SHARED, mmap.MAP_PRIVATE):
        print(flags, file=child.stdin, flush=True)
        child.stdout.readline()
        seen.append(watcher.refresh()[child.pid])
    steps = [(round((p.held - seen[0].held) / (32 << 20)), round(p.shared / (32 << 20))) for p in seen[1:]]
    assert steps == [(1, 0), (2, 1), (3, 1)]
