"""The gate, its audit log, and the four sources of read-only mode."""

import json
import os
import pwd
import stat
import subprocess
import sys

import pytest

from jobtop import config
from jobtop.actions import audit
from jobtop.actions.base import Outcome, Plan, Request
from jobtop.actions.gate import Gate
from jobtop.errors import RefusedError


class Touched(Outcome, frozen=True):
    def summary(self):
        return "touched"


class TouchPlan(Plan[Touched], frozen=True):
    action = "touch"
    path: str

    def apply(self, config):
        os.close(os.open(self.path, os.O_CREAT))
        return Touched()


class TouchRequest(Request[TouchPlan], frozen=True):
    action = "touch"
    path: str

    def plan(self, config):
        return TouchPlan(self.path)


def logged():
    return [json.loads(line) for line in audit.path().read_text().splitlines()]


@pytest.fixture
def load(tmp_path, monkeypatch, write_config):
    """The config that results from these settings."""

    def load(flag=False, variable="", user="", site=""):
        monkeypatch.setenv("JOBTOP_READ_ONLY", variable)
        write_config(user)
        (tmp_path / "site.toml").write_text(site)
        return config.load(read_only=flag, site_file=tmp_path / "site.toml")

    return load


OFF = {"flag": False, "variable": "0", "user": "read_only = false", "site": "read_only = false"}
SETTINGS = [
    ({"flag": True}, "--read-only"),
    ({"variable": "1"}, "JOBTOP_READ_ONLY"),
    ({"user": "read_only = true"}, "jobtop/config.toml"),
    ({"site": "read_only = true"}, "site.toml"),
]


@pytest.mark.parametrize(("setting", "source"), SETTINGS)
def test_each_source_of_read_only_mode_holds_against_the_other_three(load, tmp_path, setting, source):
    gate, file = Gate(load(**OFF | setting)), tmp_path / "touched"
    with pytest.raises(RefusedError, match=f"read-only.*{source}"):
        gate.plan(TouchRequest(str(file)))
    with pytest.raises(RefusedError, match="read-only"):
        gate.apply(TouchPlan(str(file)))
    assert not file.exists()
    assert [entry["event"] for entry in logged()] == ["refused", "refused"]


def test_a_site_exempts_by_uid_and_only_from_its_own_ban(load, monkeypatch):
    site = f'read_only = true\nread_only_except = ["{pwd.getpwuid(os.geteuid()).pw_name}"]'
    assert not load(site=site).read_only
    assert load(site=site, flag=True).read_only
    monkeypatch.setenv("USER", "operator")
    assert load(site='read_only = true\nread_only_except = ["operator"]').read_only


def test_an_action_is_logged_before_and_after_for_its_user_alone(load, tmp_path):
    gate = Gate(load())
    gate.apply(gate.plan(TouchRequest(str(tmp_path / "new\nline"))))
    started, done = logged()
    assert (started["event"], started["action"], started["uid"]) == ("started", "touch", os.getuid())
    assert started["plan"]["path"] == str(tmp_path / "new\nline")
    assert (done["event"], done["summary"]) == ("done", "touched")
    assert stat.S_IMODE(audit.path().stat().st_mode) == 0o600


def test_a_home_that_cannot_be_written_does_not_stop_an_action(load, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null/state")
    Gate(load()).apply(TouchPlan(str(tmp_path / "touched")))
    assert (tmp_path / "touched").exists()
    assert caplog.text.count("audit log was not written") == 1


def test_a_torn_line_does_not_swallow_the_next_entry():
    audit.path().parent.mkdir(parents=True)
    audit.path().write_text('{"format": 1, "ti')
    audit.log("kill", "started")
    torn, entry = audit.path().read_text().splitlines()
    assert (torn, json.loads(entry)["event"]) == ('{"format": 1, "ti', "started")


def test_an_entry_that_does_not_fit_is_reported_and_leaves_nothing():
    audit.log("kill", "first")
    max_size = audit.path().stat().st_size + 20
    code = f"""
import resource
from jobtop.actions import audit
resource.setrlimit(resource.RLIMIT_FSIZE, ({max_size}, {max_size}))
audit.log("kill", "lost")"""
    result = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True, check=True)
    assert "audit log was not written" in result.stderr
    audit.log("kill", "last")
    assert [entry["event"] for entry in logged()] == ["first", "last"]


def test_the_log_does_not_follow_a_link(load, tmp_path):
    other = tmp_path / "other"
    other.write_text("kept")
    audit.path().parent.mkdir(parents=True)
    audit.path().symlink_to(other)
    Gate(load()).apply(TouchPlan(str(tmp_path / "touched")))
    assert other.read_text() == "kept"
