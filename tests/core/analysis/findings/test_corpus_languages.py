"""Orphans in any language, beside programs that were left running on purpose."""

import subprocess

import pytest

from tests.support.needs import needs_program
from tests.support.processes import WORKLOADS
from tests.support.scenarios import THRESHOLDS, Case, Scenarios, killed_as_orphans

pytestmark = [pytest.mark.isolated, pytest.mark.component]

START = 'exec "$PYTHON" "$WORKLOADS/starter.py"'
SLEEPS = "perl -e 'sleep 1e6'"
WRITES = """perl -e 'open F, ">log"; syswrite F, 1 while select(undef, undef, undef, .1) + 1'"""
SERVES = """perl -MIO::Socket -e 'IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1")->accept'"""
SSH = f"{START} stdin,stdout,stderr,setsid 1 sh -c"  # a session with no terminal
RANK = "MASTER_PORT={} LOCAL_RANK={} WORLD_SIZE=2".format
DEEPSPEED = f"env {RANK(1, '{number}')} RANK={{number}} CROSS_RANK=0 LOCAL_SIZE=2"
SCRIPT = 'echo "import time; time.sleep(1e6)" >a.py'

CASES = (
    Case("C forks", "exec ../worker sleeps", "orphans"),
    Case("C forks that spin", "exec ../worker spins", "orphans"),
    Case("Perl on its streams", f"{START} stdin,stdout 2 {SLEEPS}", "orphans"),
    Case("Perl on a socket", f"{START} socket 2 {SLEEPS}", "orphans"),
    Case("lone Perl on a socket", f"{START} socket 1 {SLEEPS}", "orphans"),
    Case("Perl whose results nobody reads", f"{START} stdout 1 {SLEEPS}", "orphans"),
    Case("shell loop", f"{START} stdin,stdout 2 sh -c 'while sleep 1; do :; done'", "orphans"),
    Case("parent in its arguments", f"{START} setsid 1 {SLEEPS} -- --parent-pid={{pid}}", "orphans"),
    Case(
        "server for its parent, behind a wrapper",
        f"""{START} setsid 1 env APP_PARENT_PID={{pid}} sh -c '"$@"; exit' sh {SERVES}""",
        "orphans",
    ),
    Case(
        "DeepSpeed's ranks",
        f'{SCRIPT}; {START} none 2 {DEEPSPEED} "$PYTHON" -u a.py --local_rank={{number}}',
        "orphans",
    ),
    Case(
        "Lightning's second rank",
        f'{SCRIPT}; {START} none 1 env {RANK(2, 1)} NODE_RANK=0 "$PYTHON" "$PWD/a.py"',
        "orphans",
    ),
    Case("launch without rank 0", f"{RANK(3, 1)} RANK=1 {SLEEPS} & echo ready", "orphans"),
    Case("ranks by hand", f"for n in 0 1; do {RANK(4, '$n')} RANK=$n nohup {SLEEPS} & done; echo ready"),
    Case(
        "Lightning's ranks by hand",
        f'{SCRIPT}; for n in 1 0; do {RANK(6, "$n")} NODE_RANK=0 "$PYTHON" "$PWD/a.py" & done; echo ready',
    ),
    Case("rank of another machine", f"{RANK(5, 0)} RANK=1 {SLEEPS} & echo ready"),
    Case("daemon of an srun task", f"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 setsid -f {SLEEPS}; echo ready"),
    Case("C daemon", "exec ../worker daemon"),
    Case("worker that writes on", f"{START} stdin,stdout 2 {WRITES}"),
    Case("server on a broken socket", f"{START} socket 2 {SERVES}"),
    Case("started and left", f"{START} none 2 {SLEEPS}"),
    Case("detached with a socket", f"{START} socket,setsid 1 {SLEEPS}"),
    Case("background over ssh", f"{SSH} 'sleep 1000 & sleep 1000 &'"),
    Case("pipeline over ssh", f"{SSH} 'echo | sleep 1000 &'"),
    Case("nohup over ssh", f"{SSH} 'nohup sleep 1000 &'"),
    Case("setsid over ssh", f"{SSH} 'setsid -f sleep 1000'"),
    Case("process substitution", "bash -c 'sh -c \"sleep 1000; :\" <(:) >(:) &'; echo ready"),
    Case("nohup from a notebook", f"{START} setsid 1 env JPY_PARENT_PID={{pid}} nohup {SERVES}"),
    Case("work from a notebook", f"{START} setsid 1 env JPY_PARENT_PID={{pid}} {WRITES}"),
    Case("parent that lives", f"APP_PARENT_PID=$PPID setsid -f {SLEEPS}; echo ready"),
)
RUNTIMES = (
    Case("Node", f"{START} socket 2 env NODE_CHANNEL_FD={{fd}} node -e 'setInterval(Date, 1e3)'", "orphans"),
    Case("Ruby", f"{START} stdin,stdout 2 ruby -e 'sleep 1e6'", "orphans"),
)


def test_workers_in_any_language_are_told_from_programs_that_were_left(spawn, tmp_path, write_config):
    for program in ("gcc", "perl", "node", "ruby"):
        needs_program(program)
    write_config(THRESHOLDS)
    subprocess.run(["gcc", "-o", tmp_path / "worker", WORKLOADS / "worker.c"], check=True)
    Scenarios(spawn, tmp_path, CASES + RUNTIMES).check(age=1)

    assert killed_as_orphans(CASES) == {
        "C forks": 2,
        "Perl on its streams": 2,
        "Perl on a socket": 2,
        "DeepSpeed's ranks": 2,
        "Lightning's second rank": 1,
    }
