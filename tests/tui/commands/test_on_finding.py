"""`--on-finding` on the commands other than `watch`, and the manual's recipe for chat."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from msgspec.structs import replace

from jobtop.automation.notify import Notifier
from jobtop.snapshot import Finding
from tests.support import scripted
from tests.support.hosts import FakeTransport
from tests.support.needs import needs_program
from tests.support.processes import JOBTOP, is_alive, run_jobtop, wait_until
from tests.support.terminal import Terminal

ZOMBIE = "import os, sys; os.fork() or os._exit(0); print(flush=True); input(); sys.exit(1)"
FINDINGS_PAGE = Path(__file__).parents[3] / "docs/findings.md"


def kinds_in(log):
    return [json.loads(line)["kind"] for line in log.read_text().splitlines()] if log.exists() else []


@pytest.fixture
def parent(spawn):
    process = spawn.command(sys.executable, "-c", ZOMBIE)
    process.stdout.readline()
    return process


def test_record_takes_it_from_the_config(spawn, parent, tmp_path, write_config):
    write_config(f'on_finding = "tee -a {tmp_path}/log"')
    spawn.command(JOBTOP, "record", tmp_path / "r", "-p", parent.pid, "--interval", 0.2)
    wait_until(lambda: kinds_in(tmp_path / "log") == ["zombies"])


def test_the_screen_runs_it_and_shows_none_of_its_output(parent, tmp_path):
    hook = shlex.join(["sh", "-c", f"echo NOISE; echo NOISE >&2; cat >> {tmp_path}/log"])
    with Terminal(JOBTOP, "-p", str(parent.pid), "--interval", "0.2", "--on-finding", hook) as terminal:
        wait_until(lambda: terminal.read() and kinds_in(tmp_path / "log") == ["zombies"])
        assert b"NOISE" not in terminal.output


def test_the_screen_of_other_hosts_runs_it_over_its_one_connection(parent, tmp_path):
    transport, log = FakeTransport(tmp_path), tmp_path / "log"
    options = "-p", parent.pid, "--interval", 0.2, "--on-finding", f"tee -a {log}"
    with Terminal(JOBTOP, *transport.options("a,b"), *options) as terminal:
        terminal.wait_for(r"(?s)zombie.*zombie")
        wait_until(lambda: terminal.read() and kinds_in(log) == ["zombies"] * 2)
    assert [len(transport.pids(host)) for host in "ab"] == [1, 1]


@pytest.mark.parametrize("detach", ["", "setsid env -i"], ids=["in its session", "a daemon"])
def test_run_logs_a_finding_at_once_and_does_not_take_the_command_for_part_of_the_job(
    spawn, tmp_path, detach
):
    # It leaves a process behind, as `mail` does to deliver.
    script = (
        f"grep SigBlk /proc/$$/status > mask; {detach} sleep 60 >/dev/null 2>&1 & echo $! > left; cat >> log"
    )
    options = ("--interval", 0.2, "--on-finding", shlex.join(["bash", "-c", script]))
    job = spawn.command(
        JOBTOP, "run", *options, "--", sys.executable, "-c", ZOMBIE, cwd=tmp_path, stderr=subprocess.PIPE
    )
    assert re.match("jobtop: warning: .*zombie", job.stderr.readline())
    wait_until(lambda: kinds_in(tmp_path / "log") == ["zombies"])
    assert "no leftovers" in job.communicate("\n")[1]
    left = int((tmp_path / "left").read_text())
    assert is_alive(left)
    os.kill(left, signal.SIGKILL)
    assert not int((tmp_path / "mask").read_text().split()[1], 16) & 1 << 14  # SIGTERM can end it


def test_a_command_that_hangs_ends_with_jobtop(tmp_path, caplog):
    file = tmp_path / "pid"
    notifier = Notifier(shlex.join(["sh", "-c", f"sleep 600 & echo $! > {file}; wait"]))
    finding = Finding("zombies", (10,), "a zombie", id="zombies:10")
    notifier.announce(replace(scripted.snapshot(scripted.process(10)), findings=(finding,)))
    wait_until(lambda: file.exists() and file.read_text())
    notifier.finish(0)
    wait_until(lambda: not is_alive(int(file.read_text())))
    assert "was killed" in caplog.text


def test_a_job_runs_even_if_the_command_does_not_exist():
    result = run_jobtop("run", "--on-finding", "no-such-command", "--", "sh", "-c", "exit 7")
    assert (result.returncode, "is not a command" in result.stderr) == (7, True)


def test_the_chat_recipe_posts_a_summary_as_text(tmp_path):
    needs_program("jq"), needs_program("curl")
    posted = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    recipe = re.search(r"#!/bin/sh\njq .*\n", FINDINGS_PAGE.read_text())[0]
    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        finding = json.dumps({"host": "gpu-07", "summary": '"$(x)" <!channel> leaks'})
        variables = {"WEBHOOK": f"http://127.0.0.1:{server.server_port}", "PATH": "/usr/bin:/bin"}
        subprocess.run(["sh", "-c", recipe], input=finding, text=True, env=variables, check=True)
    assert posted == [{"text": 'gpu-07: "$(x)"  !channel  leaks'}]
