"""What `jobtop run` and `jobtop report` say of a job's end under Slurm and systemd."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.cluster.guest import sbatch, script, sh, until

HOME = Path("/home/alice")
MIB = 1 << 20
STUBBORN = "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(999)"


def finished(number):
    until(lambda: not sh(f"squeue -h -j {number}", check=False).stdout)


def report(path, options=""):
    return json.loads(sh(f"jobtop report --json {path} {options}").stdout)


def has_run_for(path, seconds):
    result = sh(f"jobtop report --json {path}", check=False)
    return not result.returncode and (r := json.loads(result.stdout))["end_time"] - r["start_time"] > seconds


def test_run_follows_a_step_that_is_oom_killed_inside_a_batch_job():
    command = f"jobtop run --record outer.jobtop -- srun python3 {script('dies.py')} 30"
    finished(sbatch("--mem=200M -o outer.out", command))
    found, log = report(HOME / "outer.jobtop"), (HOME / "outer.out").read_text()
    assert (found["cause"], found["limit"]) == ("oom-killed", 200 * MIB), log
    assert 130 * MIB < found["peak_memory"] <= 215 * MIB  # the srun client lies outside the limit
    assert "OOM-killed a process (python3 " in log
    assert "had not reached" not in log


def test_run_follows_each_step_of_a_script_and_no_other_job_of_the_user():
    other = sbatch("--mem=200M -o /dev/null", f"srun python3 {script('other.py')} 999 150")
    steps = "srun -n2 --mem=100M sleep 3; srun --export=NONE --mem=100M /usr/local/bin/leak 20"
    log = sh(f"jobtop run --record steps.jobtop -- sh -c '{steps}'", "alice", check=False).stderr
    found = report(HOME / "steps.jobtop")
    assert (found["cause"], found["limit"]) == ("oom-killed", 100 * MIB), log
    assert 60 * MIB < found["peak_memory"] <= 115 * MIB  # the srun client lies outside the limit
    assert "did not see" not in log
    assert sh(f"squeue -h -o %T -j {other}; scancel {other}").stdout == "RUNNING\n"


def test_run_leaves_a_step_that_it_follows_to_slurm():
    steps = "srun --mem=50M -J outlives sleep 999 & sleep 4; exit 3"
    sh(f"setsid jobtop run --keep-leftovers -- sh -c '{steps}' >left.out 2>&1", "alice", check=False)
    until(lambda: "left running" in (HOME / "left.out").read_text())
    assert sh("squeue -h -o %T -n outlives; scancel -n outlives").stdout == "RUNNING\n"


def test_the_memory_of_an_srun_whose_step_ran_elsewhere_is_not_the_jobs():
    log = sh(
        "jobtop run --record away.jobtop -- srun --begin=now+1hour --immediate=3 true", "alice", check=False
    )
    assert "The job's memory is unknown" in log.stderr
    assert "peak" not in log.stderr
    assert report(HOME / "away.jobtop")["peak_memory"] is None


@pytest.mark.parametrize("start", ["exec", "srun", "env"])
def test_a_cancelled_job_is_told_so_though_jobtop_is_killed_with_it(start):
    """A script's shell dies of the SIGTERM, and Slurm may then kill jobtop before it hears of it."""
    name = f"cancelled-{start}"
    command = f"{start} jobtop run --record {name}.jobtop -- python3 {script(f'{name}.py', STUBBORN)}"
    number = sbatch(f"--mem=200M -o {name}.out", command)
    until(lambda: has_run_for(HOME / f"{name}.jobtop", 1))
    sh(f"scancel {number}")
    until(lambda: "scancel, the time limit or preemption" in report(HOME / f"{name}.jobtop")["summary"], 20)
    # In place of Slurm's own SIGKILL, since it starts no other job on the node in the 30 s until then.
    sh(f"kill -9 $(scontrol listpids {number} | awk 'NR > 1 {{print $1}}' | sort -n)", "alice", check=False)
    finished(number)
    if start == "exec":
        assert "jobtop: received SIGTERM from slurmstepd" in (HOME / f"{name}.out").read_text()
        assert report(HOME / f"{name}.jobtop")["stop_signal"] == 15


def test_a_unit_that_does_not_stop_in_time_is_told_so():
    job = f"jobtop run --record /root/unit.jobtop -- python3 {script('unit.py', STUBBORN)}"
    sh(f"systemd-run --unit slow-to-stop -p TimeoutStopSec=3 -p MemoryMax=200M {job}")
    until(lambda: has_run_for("/root/unit.jobtop", 1))
    sh("systemctl stop slow-to-stop")
    found = report("/root/unit.jobtop")
    assert (found["cause"], found["signal"], found["stop_signal"]) == ("unknown", None, 15)
    assert "before the end, from systemd 1, with " in found["verdict"][0]


def test_a_nodes_recording_keeps_a_killed_job_and_its_user():
    with subprocess.Popen(["jobtop", "record", "/root/node.jobtop"]) as recorder:
        until(lambda: has_run_for("/root/node.jobtop", 0))
        number = sbatch("--mem=100M -J greedy -o /dev/null", f"srun python3 {script('greedy.py')} 15", "bob")
        finished(number)
        until(lambda: report("/root/node.jobtop", "--job greedy")["cause"] == "oom-killed", 20)
        recorder.terminate()
    found = report("/root/node.jobtop", f"--job {number}")
    assert (found["job"], found["limit"]) == (f"slurm:{number}", 100 * MIB)
    assert f"greedy (slurm:{number}, bob) ended" in found["summary"]
