"""Jobs, leftovers and look-alikes on a real Slurm cluster, and the scripts that docs/findings.md prints."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.namespaces import INSIDE
from tests.support.needs import RIGS, needs_program, needs_root
from tests.support.processes import JOBTOP, run_jobtop, wait_until
from tests.support.scenarios import (
    THRESHOLDS,
    Case,
    Scenarios,
    case_of,
    killed_as_orphans,
    pids_of,
    private_shm,
)

pytestmark = [pytest.mark.component, pytest.mark.timeout(300)]

UP = "until [ -s up ]; do sleep .1; done"
ENDED = 'while [ "$(squeue -h -j $job)" ]; do sleep .3; done'
DETACHED = f"setsid -f $SCENE finish live >up </dev/null 2>&1; {UP}"

CASES = (
    Case(
        "survivor of scancel",
        f'job=$(sbatch --parsable --wrap "{DETACHED}; sleep 1000"); {UP}; scancel $job; {ENDED}; echo ready',
        "orphans",
    ),
    Case(
        "survivor of a finished job",
        f'job=$(sbatch --parsable --wrap "{DETACHED}"); {UP}; {ENDED}; echo ready',
        "orphans",
    ),
    Case("steps", f'sbatch -J train-llm -N2 --wrap "srun $SCENE pool fork live >up"; {UP}; echo ready'),
    Case("daemon of a running job", f'sbatch --wrap "{DETACHED}; sleep 1000"; {UP}; echo ready'),
    Case("salloc shell", "(echo 'echo ready'; sleep 1000) | salloc -Q bash --norc -i"),
    Case("nohup that outlives salloc", f'salloc -Q sh -c "{DETACHED}"; {UP}; echo ready'),
    Case(
        "tmux with an old job id",
        f"""job=$(sbatch --parsable --wrap "tmux -S socket new -d '{DETACHED}; $SCENE finish live'; {UP}")
        {UP}; {ENDED}; echo ready""",
    ),
)


def on_a_cluster(test):
    """Runs the test again inside a cluster of its own, which is a PID namespace too."""

    @functools.wraps(test)
    def run(**fixtures):
        if INSIDE in os.environ:
            test(**fixtures)
            return
        needs_root()
        needs_program("slurmctld")
        again = [sys.executable, "-m", "pytest", "-q", "-m", "", "-p", "no:cacheprovider"]
        again += ["--basetemp", fixtures["tmp_path"] / "inside", f"{__file__}::{test.__name__}"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        subprocess.run([RIGS / "with-slurm", *again], env=environment | {INSIDE: "1"}, check=True)

    return run


@on_a_cluster
def test_only_what_slurm_started_and_has_finished_with_is_an_orphan(spawn, tmp_path, write_config):
    needs_program("tmux")
    write_config(THRESHOLDS)

    snapshot = Scenarios(spawn, tmp_path, CASES).check()

    processes = {process.pid: process for process in snapshot.processes}
    (job,) = (job for job in snapshot.jobs if job.name == "train-llm")
    assert re.fullmatch(r"slurm:\d+", job.id)
    assert set(job.pids) == {pid for pid in pids_of("steps") if processes[pid].name != "slurmstepd"}
    beside = [p for p in snapshot.processes if p.name in {"slurmstepd", "tmux: server", "salloc"}]
    beside += [p for p in snapshot.processes if p.name == "bash" and case_of(p.pid) == "salloc shell"]
    assert len(beside) >= 4
    assert not [process for process in beside if process.job.startswith("slurm:")]
    assert killed_as_orphans(CASES) == {"survivor of scancel": 1, "survivor of a finished job": 1}


@on_a_cluster
def test_the_documented_epilog_ends_only_its_own_jobs_leftovers(tmp_path):
    log = tmp_path / "log"
    private_shm()
    Path("/dev/shm/batch").write_bytes(bytes(64 << 20))
    os.utime("/dev/shm/batch", (0, 0))
    _run_and_leave_sleep(1001)
    _install_scripts(tmp_path, log)

    _run_and_leave_sleep(1002)

    wait_until(lambda: not subprocess.check_output(["squeue", "-h"]), seconds=90, every=0.3)
    sleeps = [
        p.info["cmdline"][1] for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"][:1] == ["sleep"]
    ]
    assert sleeps == ["1001"]
    assert "before job 2:\nshm-leftovers" in log.read_text()
    assert "1 process outlived slurm:2" in log.read_text()
    assert subprocess.check_output(["sinfo", "-h", "-o", "%D %t"], text=True) == "2 idle\n"
    assert "1 process outlived slurm:1" in run_jobtop("check", "--job", 1).stdout


def _run_and_leave_sleep(seconds):
    options = "start_new_session=True, stdout=DEVNULL, stderr=DEVNULL"
    leave = f"from subprocess import *; Popen(['sleep', '{seconds}'], {options})"
    subprocess.run(["srun", "-w", "node1", sys.executable, "-c", leave], check=True, timeout=100)


def _install_scripts(folder, log):
    page = (RIGS.parents[1] / "docs/findings.md").read_text()
    wait_until(lambda: not subprocess.check_output(["squeue", "-h"]), every=0.3)
    for text, name in re.findall(r"```sh\n(#!/bin/sh\n# /etc/slurm/jobtop-(\w+)\n.*?)```", page, re.DOTALL):
        script = folder / name
        script.write_text(
            text.replace("/usr/local/bin/jobtop", JOBTOP).replace("/var/log/jobtop-slurm.log", str(log))
        )
        script.chmod(0o755)
        with open(os.environ["SLURM_CONF"], "a") as settings:
            settings.write(f"{name}={script}\n")
    subprocess.run(["scontrol", "reconfigure"], check=True)
    wait_until(lambda: "epilog" in subprocess.check_output(["scontrol", "show", "config"], text=True))
