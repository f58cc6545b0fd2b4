"""A kill says what a supervisor will do about it. tests/cluster has the real supervisors."""

import os
import sys
from signal import SIGUSR1

import pytest

from jobtop.actions.kill import restarts
from jobtop.actions.kill.restarts import Unit
from jobtop.sources.linux.procfs import Procfs
from tests.support.killing import plan_kill
from tests.support.typed import started

SERVER = 'import subprocess as s; p = s.Popen(["/bin/sleep", "600"]); print(p.pid, flush=True); p.wait()'


@pytest.fixture
def systemctl(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "systemctl").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "systemctl").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


@pytest.mark.parametrize(
    ("policy", "main", "start"),
    [
        ("always", 7, "systemd will start"),
        ("always", 6, "systemd may start"),  # a script above the target
        ("on-failure", 7, "systemd may start"),
        ("always", 5, None),
        ("no", 7, None),
    ],
)
def test_only_what_is_sure_is_said_to_be_sure(systemctl, policy, main, start):
    systemctl(f"echo Restart={policy}; echo MainPID={main}")
    warning = restarts.of_unit(Unit("a.service", None), targets={7}, wrappers={6})
    assert warning == (
        start and f"{start} a.service again (Restart={policy}). To stop it: `systemctl stop a.service`"
    )


def test_a_systemd_that_hangs_leaves_the_policy_unknown(systemctl, monkeypatch):
    systemctl("exec /bin/sleep 600")
    monkeypatch.setattr(restarts, "ASK_SECONDS", 0.1)
    assert restarts.of_unit(Unit("-a\\x2db.service", os.geteuid()), {7}) == (
        "systemd may start -a\\x2db.service again (its restart policy could not be read). "
        "To stop it: `systemctl --user stop -- '-a\\x2db.service'`"
    )


@pytest.mark.parametrize(
    ("cgroup", "unit"),
    [
        ("/system.slice/a.service/inner/b.service", Unit("a.service", None)),
        ("/user.slice/user@7.service/app.slice/_cpu.service", Unit("cpu.service", 7)),
        ("/system.slice/ssh.service", None),
        ("/user.slice/user@7.service/app.slice/run-1.scope", None),
    ],
)
def test_a_unit_is_known_by_its_cgroup(cgroup, unit):
    assert restarts.unit_of(started(9, 1, "python a.py", cgroup=cgroup)) == unit


@pytest.mark.parametrize(
    ("main", "warned"),
    [
        ("echo $$; exec /bin/sleep 600", "will"),
        ("/bin/sh -c 'echo $$; exec /bin/sleep 600'; :", "may"),
        (f"exec {sys.executable} -c '{SERVER}'", None),
    ],
    ids=["main", "script", "server"],
)
def test_a_container_s_warning_needs_a_kill_that_can_end_it(spawn, tmp_path, monkeypatch, main, warned):
    inspected = '[{"Name": "web", "HostConfig": {"RestartPolicy": {"Name": "always"}}}]'
    for name, script in {"podman": f"echo '{inspected}'", "a" * 64: main}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "conmon").symlink_to(sys.executable)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(restarts, "_unit", lambda cgroup: None)  # the tests may run in a unit
    (tmp_path / "shim.py").write_text("import subprocess, sys; subprocess.call(sys.argv[2])")
    shim = spawn.command(tmp_path / "conmon", tmp_path / "shim.py", "-c", "a" * 64)
    pid = int(shim.stdout.readline())
    said = f"Podman {warned} start web again (its restart policy is always). To stop it: `podman stop web`"
    assert plan_kill(pid).warnings == ((said,) if warned else ())
    assert plan_kill(pid, signal=int(SIGUSR1)).warnings == ()


def test_a_static_pod_is_not_said_to_be_stopped_by_kubectl():
    assert "kubectl" not in restarts.of_pod(Procfs(), f"pod:{'a' * 32}", None)
