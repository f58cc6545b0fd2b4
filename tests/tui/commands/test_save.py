import json
import shlex
import subprocess
import sys

import pytest

from tests.support.needs import needs_program
from tests.support.processes import JOBTOP, WORKLOADS, is_alive, run_jobtop, wait_until

SAVER = WORKLOADS / "saver.py"
# It catches the signal too, as a launcher that would stop its ranks on it does.
LAUNCHER = """
import os, signal, subprocess, sys
signal.signal(signal.SIGUSR1, lambda *_: open(f"{sys.argv[2]}/{os.getpid()}", "w"))
tags = {"WORLD_SIZE": "2", "MASTER_PORT": "29500"}
ranks = [subprocess.Popen([sys.executable, *sys.argv[1:]], env=os.environ | tags | {"RANK": n}) for n in "01"]
ranks[0].wait()
"""


def saves(folder):
    return {int(file.name): file.read_text().count("saved") for file in folder.glob("[0-9]*")}


def launch(spawn, folder):
    launcher = spawn.command(sys.executable, "-c", LAUNCHER, SAVER, folder)
    ranks, workers = zip(*(map(int, launcher.stdout.readline().split()) for _ in range(2)), strict=True)
    return launcher.pid, sorted(ranks), workers


def test_each_rank_gets_it_once_and_no_launcher_or_worker_does(spawn, tmp_path):
    launcher, ranks, _ = launch(spawn, tmp_path)
    result = run_jobtop("save", launcher, "--signal", "usr1", "--yes", "--json")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["targets"], answer["signalled"]) == (0, ranks, ranks)
    wait_until(lambda: saves(tmp_path) == dict.fromkeys(ranks, 1))


def test_a_plan_for_some_of_the_ranks_says_so(spawn, tmp_path):
    _, ranks, _ = launch(spawn, tmp_path)
    assert "Only 1 of the launch's 2" in run_jobtop("save", ranks[0], "--signal", "USR1", "--dry-run").stdout
    assert not saves(tmp_path)


def test_a_script_that_traps_it_is_passed_over_for_its_program(spawn, tmp_path):
    program = shlex.join(map(str, (sys.executable, SAVER, tmp_path)))
    shell = spawn.command("bash", "-c", f"trap 'echo > {tmp_path}/$$' USR1; {program} & wait")
    pid = int(shell.stdout.readline().split()[0])
    assert run_jobtop("save", shell.pid, "--signal", "USR1", "--yes").returncode == 0
    wait_until(lambda: saves(tmp_path) == {pid: 1})


def test_a_busy_helper_that_catches_term_in_order_to_stop_does_not_get_it(spawn):
    needs_program("perl")
    helper = '$SIG{TERM} = sub { exit }; $_ = "x" x 5e7; 1 while (times)[0] < .3; $| = 1; print "\\n"; sleep'
    script = (
        f"import signal, subprocess; signal.signal(15, print); subprocess.run(['perl', '-e', {helper!r}])"
    )
    job = spawn.command(sys.executable, "-c", script)
    job.stdout.readline()
    plan = run_jobtop("save", job.pid, "--signal", "TERM", "--dry-run", "--json")
    assert json.loads(plan.stdout)["targets"] == [job.pid]


@pytest.mark.parametrize(
    ("whom", "options", "status", "words"),
    [
        (0, "--yes", 2, "never guesses"),
        (0, "--signal USR2 --yes", 3, "does not catch SIGUSR2"),
        (0, "--signal KILL --yes", 3, "does not catch SIGKILL"),
        (0, "--signal USR1", 3, "no terminal"),
        (0, "--signal USR1 --yes --read-only", 3, "read-only"),
        (1, "--signal USR1 --yes", 3, "is a worker"),
    ],
)
def test_a_refusal_sends_nothing(spawn, tmp_path, whom, options, status, words):
    pids = [int(pid) for pid in spawn("saver", tmp_path).ready.split()]
    result = run_jobtop("save", pids[whom], *options.split())
    assert (result.returncode, words in result.stderr) == (status, True), result.stderr
    assert all(map(is_alive, pids))
    assert not saves(tmp_path)


def test_run_sends_it_once_before_the_limit_and_tells_the_log_and_the_report(spawn, tmp_path):
    options = ("--limit", "150M", "--interval", "0.1", "--save-signal", "USR1", "--record", tmp_path / "r")
    job = spawn.command(
        JOBTOP, "run", *options, "--", sys.executable, SAVER, tmp_path, 60, 170, stderr=subprocess.PIPE
    )
    pid = int(job.stdout.readline().split()[0])
    next(line for line in job.stderr if "checkpoint signal: SIGUSR1 was sent to 1 process, because" in line)
    wait_until(lambda: saves(tmp_path) == {pid: 1})
    job.terminate()
    assert "checkpoint signal" not in job.stderr.read()
    assert "SIGUSR1 was sent" in run_jobtop("report", tmp_path / "r").stdout
