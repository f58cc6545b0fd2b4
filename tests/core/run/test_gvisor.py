"""`run` and `gc` inside gVisor, whose /proc says little about signals and memory."""

import json
import subprocess
import sys

import pytest

from tests.support.needs import needs_program, needs_root
from tests.support.processes import JOBTOP, WORKLOADS

pytestmark = pytest.mark.component

START = f"""
import os, signal, subprocess, sys, time
def start(workload, *arguments):
    command = [{JOBTOP!r}, "run", "--", sys.executable, {str(WORKLOADS)!r} + "/" + workload, *arguments]
    job = subprocess.Popen(command, stdout=-1, stdin=-1, text=True, start_new_session=True)
    return job, job.stdout.readline().split()[0]
def gc(*arguments):
    subprocess.run([{JOBTOP!r}, "gc", "--json", *arguments])
"""


def in_gvisor(code):
    needs_root()
    sandbox = ["unshare", "-n", needs_program("runsc"), "--network=none", "--ignore-cgroups", "do"]
    result = subprocess.run(
        [*sandbox, sys.executable, "-uc", START + code], capture_output=True, text=True, check=False
    )
    assert "Traceback" not in result.stderr
    return result.stdout


@pytest.mark.parametrize("send", ["kill", "killpg"])
def test_each_signal_reaches_the_job_once(send):
    code = f"""
job, _ = start("signal_log.py")
for number in (signal.SIGTERM, signal.SIGUSR1):
    time.sleep(1)
    os.{send}(job.pid, number)
    print(job.stdout.readline().strip())
time.sleep(1)
job.send_signal(signal.SIGUSR2)
print(repr(job.stdout.read()), job.wait())
"""
    assert in_gvisor(code).split() == ["SIGTERM", "SIGUSR1", "''", "7"]


def test_the_hook_collects_and_a_signal_that_cannot_be_checked_is_refused():
    code = "job, pid = start('garbage.py', 'working'); gc(pid); gc(pid, '--signal', 'USR1'); job.terminate()"
    collected, refused = map(json.loads, in_gvisor(code).splitlines())
    assert collected["freed"] > 90 << 20
    assert "does not say whether" in refused["reason"]
