"""Every way by which a process's text leaves jobtop, tried with a secret in that text."""

import contextlib
import json
import shlex
import sqlite3
import subprocess
import sys
import zlib

import pytest

from jobtop.actions import audit
from jobtop.config import Config
from jobtop.metadata.watcher import Watcher
from jobtop.recording.codec import Processes
from jobtop.recording.format import Note, Origin
from jobtop.recording.reader import Recording
from jobtop.recording.writer import Writer
from jobtop.sample.process import Launch
from tests.support.hosts import FakeTransport
from tests.support.metadata import write
from tests.support.processes import JOBTOP, run_jobtop
from tests.support.recordings import FIRST_PID, Machine

SECRET = "zq7x" + "vw93"
ARGUMENTS = ("--openai-key", SECRET, f"https://a.example/b?sig={SECRET}")
# It has a zombie, so that there is a finding, and a name that it chose.
JOB = """
import os, sys
open("/proc/self/comm", "w").write("7z -p" + sys.argv[2])
child = os.fork() or os._exit(0)
os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
print(flush=True)
input()"""


@pytest.fixture
def job(spawn):
    variables = {"API_TOKEN": SECRET, "SLURM_JOB_ID": "7", "SLURM_JOB_NAME": f"sweep --token {SECRET}"}
    process = spawn.command(sys.executable, "-c", JOB, *ARGUMENTS, env=variables)
    process.stdout.readline()
    return process


def said(*args, **options):
    result = run_jobtop(*args, **options)
    return result.stdout + result.stderr


def assert_masked(text):
    assert "***" in text
    assert SECRET not in text


def stored(file):
    """What the file holds, and not what a reader makes of it."""
    with contextlib.closing(sqlite3.connect(file)) as database:
        rows = database.execute("SELECT data FROM samples WHERE level = 0 ORDER BY id").fetchall()
    samples = zlib.decompressobj(-zlib.MAX_WBITS).decompress(b"".join(data for (data,) in rows))
    return (samples + file.read_bytes()).decode(errors="replace")


@pytest.mark.parametrize("command", ["snapshot --json --seconds 0", "metrics --seconds 0"])
def test_no_view_shows_it(job, command):
    assert_masked(said(*command.split(), "--attach", job.pid))


def test_neither_a_kill_nor_the_audit_log_shows_it(job):
    assert_masked(said("gc", job.pid))
    assert_masked(said("kill", job.pid))
    run_jobtop("kill", job.pid, "--yes")
    assert json.loads(audit.path().read_text().splitlines()[-1])["event"] == "done"
    assert_masked(audit.path().read_text())


def test_neither_run_nor_its_recording_shows_it(tmp_path):
    file = tmp_path / "a.jobtop"
    assert SECRET not in said("run", "--record", file, "--", "sh", "-c", "sleep 1.5; exit 3", *ARGUMENTS)
    assert_masked(stored(file))


def test_a_mistake_is_not_repeated_with_it():
    assert_masked(said("run", "--", f"HF_TOKEN={SECRET}", "python"))
    assert_masked(said("doctor", f"HF_TOKEN={SECRET}"))


def test_a_recording_that_holds_it_is_masked_when_it_is_read(tmp_path):
    file, machine = tmp_path / "a.jobtop", Machine(1)
    launch = Launch(("mysql", f"-p{SECRET}"), tags={"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": f"TOKEN={SECRET}"})
    machine.set(FIRST_PID, name=f"7z -p{SECRET}", launch=launch)
    with contextlib.closing(Writer(str(file), Origin())) as writer:
        for _ in range(3):
            writer.add(*machine.tick())
        writer.note(Note("action", machine.clock, machine.clock, f"a kill of 7z -p{SECRET} 1000"))
        writer.save(closing=True)
    assert SECRET in stored(file)

    assert_masked(said("report", file, "--json"))
    assert_masked(said("report", file, "--html", "-"))
    with contextlib.closing(Recording(str(file))) as recording:  # as a replay reads it
        [part] = recording.parts()
        assert_masked(repr(list(recording.samples(part, recording.approach(part, part.end), Processes()))))
        assert_masked(repr(recording.notes(part)))


def test_a_command_for_findings_is_not_given_it_and_keeps_its_own(job, spawn, tmp_path):
    given = tmp_path / "given"
    hook = shlex.join(["sh", "-c", f"cat >> {given}; exit 1", *ARGUMENTS])
    options = "--interval", 0.2, "--attach", job.pid, "--on-finding", hook
    watch = spawn.command(JOBTOP, "watch", *options, stderr=subprocess.PIPE)
    assert_masked(watch.stderr.readline())
    assert_masked(given.read_text())


def test_another_host_does_not_show_it(job, tmp_path):
    options = FakeTransport(tmp_path).options("node")
    assert_masked(said("snapshot", "--json", "--seconds", 0, "--attach", job.pid, *options))


def test_a_transport_that_fails_does_not_show_its_own():
    way = shlex.join(["sh", "-c", 'echo "cannot run: $*" >&2', "{host}", "--token", SECRET])
    assert_masked(said("snapshot", "--host", "node", "--via", way))


def test_neither_a_metadata_file_nor_its_log_shows_it(tmp_path):
    file = tmp_path / "1/run.json"
    write(file, json.dumps({"status": f"FAILED TO FETCH HTTPS://ML:{SECRET}@A/", "heartbeat": None}))
    write(file.with_name("cout.txt"), f"+ tao ssd train -k {SECRET}\n")
    assert_masked(said("stale", tmp_path, "--json").lower())
    with contextlib.closing(Watcher(Config())) as watcher:
        assert watcher.log(str(file)) == ("+ tao ssd train -k ***",)
