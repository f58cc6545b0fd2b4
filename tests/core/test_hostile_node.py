"""An ordinary user on a shared node, and clocks that misbehave."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from jobtop.sources.linux import users
from jobtop.sources.linux.procfs import Procfs
from tests.support.feeds import attached
from tests.support.needs import needs
from tests.support.processes import run_jobtop, wait_until

NAMELESS = 54321
# Everything is used once as root, since the interpreter and the checkout may be closed to other users.
AS_NAMELESS_USER = f"""
import json, os, resource, subprocess, msgspec, psutil
from jobtop import Monitor
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.details import read_details
Monitor().snapshot()
read_details(Procfs().find(os.getpid()))
os.setgid({NAMELESS}); os.setuid({NAMELESS})
os.environ.clear()
resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
own = subprocess.Popen(["/bin/sleep", "60"], stdout=subprocess.DEVNULL)
with Monitor() as monitor:
    snapshot = monitor.snapshot()
details = [read_details(process.id) for process in snapshot.processes]
print(json.dumps(msgspec.to_builtins([own.pid, snapshot, details])), flush=True)
own.kill()
"""


def as_nameless_user(*prefix):
    needs("4294967295" in Path("/proc/self/uid_map").read_text(), "root")
    own, snapshot, details = json.loads(
        subprocess.check_output([*prefix, sys.executable, "-c", AS_NAMELESS_USER])
    )
    return own, {p["pid"]: p for p in snapshot["processes"]}, {d["process"][0]: d for d in details}


@pytest.mark.isolated
def test_a_user_with_no_name_no_home_and_few_descriptors_sees_everyone(spawn):
    others = [spawn.command("sleep", "60").pid for _ in range(30)]
    own, processes, details = as_nameless_user()
    assert (processes[own]["user"], processes[own]["pss"] > 0) == (str(NAMELESS), True)
    for pid in others:
        assert (processes[pid]["command"], processes[pid]["pss"]) == (["sleep", "60"], None)
        assert "only its owner" in details[pid]["unknown"]["folder"]


@pytest.mark.isolated
@pytest.mark.parametrize("options", ["hidepid=1", "hidepid=2", "hidepid=2,subset=pid"])
def test_hidepid_leaves_the_users_own_processes(spawn, options):
    other = spawn.command("sleep", "60").pid
    mount = f'mount -t proc -o {options} proc /proc && exec "$@"'
    own, processes, _ = as_nameless_user("unshare", "-m", "sh", "-c", mount, "sh")
    assert own in processes
    assert other not in processes


def test_a_user_has_one_name_everywhere_however_late_the_directory_answers(monkeypatch):
    """`--user` and `kill --orphans` select processes by comparing names."""
    answer = threading.Event()
    monkeypatch.setattr(users, "_names", {})
    monkeypatch.setattr(users, "TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr("pwd.getpwuid", lambda uid: answer.wait() and SimpleNamespace(pw_name=f"u{uid}"))
    with contextlib.closing(users.Users()) as listed:
        assert listed.name(7) == users.user_name(7) == "7"
        answer.set()
        assert wait_until(listed.learned) == {7: "7"}
        monkeypatch.setattr(users, "TIMEOUT_SECONDS", 30)
        assert users.user_name(8) == listed.name(8) == "u8"


def test_a_home_that_does_not_exist_stops_nothing():
    homeless = {"HOME": "/nonexistent", "XDG_CONFIG_HOME": "", "XDG_STATE_HOME": "/proc/nowhere"}
    assert run_jobtop("snapshot", "--seconds", 0, env=homeless).returncode == 0


def test_a_jump_in_the_wall_clock_changes_no_identity_and_no_age(spawn, monkeypatch):
    with attached(spawn.command("sleep", "60").pid) as feed:
        before, real = feed.tick(), time.time
        monkeypatch.setattr(time, "time", lambda: real() - 86400)
        after = feed.tick()
    assert after.time < before.time
    assert 0 < after.clock - before.clock < 3600
    assert after.processes[0].id == before.processes[0].id


def test_a_suspend_is_a_gap_and_no_burst_of_cpu(spawn, monkeypatch):
    with attached(spawn.command("sh", "-c", "while :; do :; done").pid) as feed:
        feed.settled()
        real = Procfs.clock
        monkeypatch.setattr(Procfs, "clock", lambda self: real(self) + 8 * 3600)
        after = feed.tick()
    assert after.processes[0].cpu_percent == 0
    assert not [finding for finding in after.findings if finding.pids]


def test_a_directory_that_does_not_answer_holds_up_no_choice_of_user(monkeypatch):
    never = threading.Event()
    monkeypatch.setattr(users, "TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(users, "_names", {})
    for lookup in ("getpwnam", "getpwuid"):
        monkeypatch.setattr(users.pwd, lookup, lambda _: never.wait() and {}[0])
    with pytest.raises(ValueError, match="give the uid"):
        users.find_user("ml")
    assert users.find_user("4321") == "4321"
    never.set()
