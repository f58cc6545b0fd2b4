"""A kill says what a supervisor will do about it. tests/cluster has the real supervisors."""

import os

import pytest

from jobtop.actions.kill import restarts
from jobtop.actions.kill.restarts import Unit
from jobtop.sources.linux.procfs import Procfs
from tests.support.typed import started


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


def test_a_static_pod_is_not_said_to_be_stopped_by_kubectl():
    assert "kubectl" not in restarts.of_pod(Procfs(), f"pod:{'a' * 32}", None)
