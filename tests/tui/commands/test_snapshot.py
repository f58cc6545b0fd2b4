import json
import os
import subprocess
import sys

import pytest

from tests.support.processes import JOBTOP, run_jobtop

CONTRACT = {
    "processes": "pid start_time ppid name command user state cpu_percent rss pss gpu_memory job oom_seconds",
    "jobs": "id pids memory",
    "limits": "kind name used limit forecast",
}


def test_the_json_has_the_promised_fields(spawn):
    snapshot = json.loads(run_jobtop("snapshot", "--json", "-p", spawn.command("sleep", "60").pid).stdout)
    assert {"schema", "time", "host", "read_only", "gpus", "findings"} <= snapshot.keys()
    for table, fields in CONTRACT.items():
        assert set(fields.split()) <= snapshot[table][0].keys()


def test_options_work_before_and_after_the_subcommand(spawn):
    pid = spawn.command("sleep", "60").pid
    result = run_jobtop("--attach", pid, "--readonly", "snapshot", "--limit", "1Gi", "--json", "--seconds", 0)
    snapshot = json.loads(result.stdout)
    assert (snapshot["read_only"], snapshot["jobs"][0]["pids"], snapshot["jobs"][0]["limit"]) == (
        True,
        [pid],
        1 << 30,
    )


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("snapshot --attach 99999999", "99999999"),
        ("--attach abc", "abc"),
        ("snapshot -p {pid}@12.5", "12.5"),
        ("snapshot --interval 0", "interval"),
        ("snapshot --limit 64X", "64X"),
        ("snapshot --limit 64", "64G"),
        ("snapshot --limit 1G", "--attach"),
        ("snapshot --user no-such-user", "no-such-user"),
        ("snapshot --metadata /no/such/folder", "/no/such/folder"),
        ("snapshot --jsno", "--jsno"),
        ("snapshto", "snapshto"),
        ("--host other config", "--host"),
        ("watch --count 0", "--count"),
        ("watch --on-finding no-such-command", "no-such-command"),
    ],
)
def test_bad_input_is_one_line_that_names_it(arguments, named):
    result = run_jobtop(*arguments.format(pid=os.getpid()).split())
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert named in line


@pytest.mark.parametrize("form", [["--json"], []])
def test_any_bytes_in_a_command_stay_text(spawn, form):
    hostile = "\x1b]0;owned\x07\x9b[bold]\u202e\udcff\n" + "\u754c" * 30000
    child = spawn.command("sh", "-c", "printf '\\033[2J\\377' >/proc/$$/comm; echo; read _", hostile)
    child.stdout.readline()
    result = run_jobtop("snapshot", *form, "--seconds", 0, "-p", child.pid, env={"LC_ALL": "C"})
    assert result.returncode == 0
    assert str(child.pid) in result.stdout
    assert result.stdout.replace("\n", "").isprintable()


def test_a_command_with_no_screen_does_not_import_textual():
    command = [sys.executable, "-X", "importtime", JOBTOP, "snapshot", "--seconds", "0"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "jobtop.live" in imports
    assert "textual" not in imports
